"""Sub-pixel positions by correlation. A track's observations are all aligned to one, so they stay one point."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.core.frames import read_at
from pointnet_desc.core.geometry import project, unproject
from pointnet_desc.core.progress import progress
from pointnet_desc.core.rigid import move
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.structure.records import KeypointTracks, Sparse

_SIDE, _STEP, _BLUR = 13, 2.0, 1.0
_STEPS = 4
_LEAST_CORRELATION, _FARTHEST = 0.75, 3.5
_NEIGHBOURS = 10

_RADIUS = _STEP * (_SIDE // 2)
_GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, _SIDE, dtype=np.float32)] * 2), -1).reshape(-1, 2)
_BASIS = np.column_stack([_GRID, np.ones(len(_GRID), np.float32)])
_WEIGHTS = np.exp(-0.75 * np.square(_GRID).sum(1))
_RAMPS = np.linalg.qr(_BASIS * _WEIGHTS[:, None])[0]


def _anchors(model: Sparse) -> np.ndarray:
    """(P,) each point's observation from the most central of its directions."""
    tracks = model.tracks
    sights = unit(model.points[tracks.point_ids] - model.centres[tracks.view_ids])
    total = np.zeros_like(model.points)
    np.add.at(total, tracks.point_ids, sights)
    order = np.lexsort([-np.sum(sights * total[tracks.point_ids], 1), tracks.point_ids])
    return order[np.unique(tracks.point_ids[order], return_index=True)[1]]


def _surface(model: Sparse, frame: int, chosen: np.ndarray) -> np.ndarray:
    """(N, 3, 3) the points at the right edge, the bottom and the middle of windows, on their neighbours' plane."""
    tracks, view, rows = model.tracks, model.views[frame], model.tracks.in_view(frame)
    pixels = tracks.positions[chosen]
    depths, own = (move(view.camera_from_world, model.points[tracks.point_ids[at]])[:, 2] for at in (rows, chosen))
    near = KDTree(tracks.positions[rows]).query(pixels, range(1, min(_NEIGHBOURS, len(rows)) + 1))[1]
    offsets = tracks.positions[rows][near] - pixels[:, None]
    rises = (depths[near] / own[:, None] - 1) * view.camera.matrix[0, 0]  # In pixels, like the offsets.
    # A neighbour counts less the farther it is in space, which keeps out those beyond a depth edge.
    weighted = offsets.mT / (np.square(offsets).sum(2) + rises**2 + _RADIUS**2)[:, None]
    slopes = np.linalg.solve(weighted @ offsets + 0.3 * np.eye(2), weighted @ rises[..., None])[..., 0]
    steps = _RADIUS * np.eye(3, 2)
    return np.stack(
        [unproject(view, pixels + step, own * (1 + slopes @ step / view.camera.matrix[0, 0])) for step in steps], 1
    )


def _windows(image: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Values (N, S) under warps (N, 2, 3) of the grid."""
    x, y = (warps[:, axis].astype(np.float32) @ _BASIS.T for axis in (0, 1))
    return read_at(image, np.stack([x.ravel(), y.ravel()]).T).reshape(x.shape)


def _detail(windows: np.ndarray) -> np.ndarray:
    """Weighted, and less the mean and the ramp, which differ from frame to frame."""
    weighted = windows * _WEIGHTS
    return weighted - weighted @ _RAMPS @ _RAMPS.T


def _align(image: np.ndarray, warps: np.ndarray, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slides windows to where they correlate best with their templates. Returns their middles (N, 2), and how well.

    Their shapes stay as the poses predict. Fitting those too follows the noise.
    """
    wanted = _detail(templates)
    lengths = np.linalg.norm(wanted, axis=1, keepdims=True) + 1e-20
    down, across = np.gradient((templates / lengths).reshape(-1, _SIDE, _SIDE), 2 / (_SIDE - 1), axis=(1, 2))
    slopes = np.stack([_detail(slope.reshape(len(warps), -1)) for slope in (across, down)], 1)
    solver, warps = (
        np.linalg.inv(slopes @ slopes.mT + np.float32(1e-6) * np.eye(2, dtype=np.float32)) @ slopes,
        warps.copy(),
    )
    for _ in range(_STEPS):
        found = unit(_detail(_windows(image, warps)))
        warps[:, :, 2:] += warps[:, :, :2] @ (solver @ (wanted / lengths - found)[..., None]).clip(-0.25, 0.25)
    return warps[:, :, 2], np.sum(wanted / lengths * found, 1)


def _smooth(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image - image.mean(), (0, 0), _BLUR)


def refined(model: Sparse, images: Sequence[np.ndarray]) -> KeypointTracks:
    """The model's tracks at their best positions, less the observations that do not correlate with their anchors."""
    tracks, anchors = model.tracks, _anchors(model)
    templates, corners = np.empty((len(anchors), len(_GRID)), np.float32), np.empty((len(anchors), 3, 3))
    for frame in progress(np.unique(tracks.view_ids[anchors]).tolist(), "cutting windows"):
        own = np.flatnonzero(tracks.view_ids[anchors] == frame)
        warps = np.dstack([np.tile(_RADIUS * np.eye(2), (len(own), 1, 1)), tracks.positions[anchors[own]]])
        templates[own], corners[own] = _windows(_smooth(images[frame]), warps), _surface(model, frame, anchors[own])
    positions, kept = tracks.positions.copy(), np.zeros(len(tracks.positions), bool)
    kept[anchors] = True
    for frame in progress(model.posed.tolist(), "refining"):
        rows = tracks.in_view(frame)
        if not len(rows := rows[~kept[rows]]):
            continue
        ids = tracks.point_ids[rows]
        seen = project(model.views[frame], corners[ids].reshape(-1, 3)).reshape(-1, 3, 2)
        warps = np.dstack([(seen[:, :2] - seen[:, 2:]).mT, positions[rows]])
        positions[rows], correlations = _align(_smooth(images[frame]), warps, templates[ids])
        moved = np.linalg.norm(positions[rows] - tracks.positions[rows], axis=1)
        kept[rows] = (correlations > _LEAST_CORRELATION) & (moved < _FARTHEST)
    result = replace(tracks, positions=positions).select(kept)
    return result.select(result.seen_in(2))
