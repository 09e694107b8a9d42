"""Sub-pixel positions by correlation. A track's observations are all aligned to one, so they stay one point."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.core.geometry import project, unproject
from pointnet_desc.core.progress import progress
from pointnet_desc.core.rigid import move
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.pipeline.windows import AREA, RADIUS, align, cut
from pointnet_desc.structure.records import KeypointTracks, Sparse

_LEAST_CORRELATION, _FARTHEST = 0.75, 3.5
_NEIGHBOURS = 10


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
    weighted = offsets.mT / (np.square(offsets).sum(2) + rises**2 + RADIUS**2)[:, None]
    slopes = np.linalg.solve(weighted @ offsets + 0.3 * np.eye(2), weighted @ rises[..., None])[..., 0]
    steps = RADIUS * np.eye(3, 2)
    return np.stack(
        [unproject(view, pixels + step, own * (1 + slopes @ step / view.camera.matrix[0, 0])) for step in steps], 1
    )


def refined(model: Sparse, images: Sequence[np.ndarray]) -> KeypointTracks:
    """The model's tracks at their best positions, less the observations that do not correlate with their anchors."""
    tracks, anchors = model.tracks, _anchors(model)
    templates, corners = np.empty((len(anchors), AREA), np.float32), np.empty((len(anchors), 3, 3))
    for frame in progress(np.unique(tracks.view_ids[anchors]).tolist(), "cutting windows"):
        own = np.flatnonzero(tracks.view_ids[anchors] == frame)
        templates[own] = cut(images[frame], tracks.positions[anchors[own]])
        corners[own] = _surface(model, frame, anchors[own])
    positions, kept = tracks.positions.copy(), np.zeros(len(tracks.positions), bool)
    kept[anchors] = True
    for frame in progress(model.posed.tolist(), "refining"):
        rows = tracks.in_view(frame)
        if not len(rows := rows[~kept[rows]]):
            continue
        ids = tracks.point_ids[rows]
        seen = project(model.views[frame], corners[ids].reshape(-1, 3)).reshape(-1, 3, 2)
        warps = np.dstack([(seen[:, :2] - seen[:, 2:]).mT, positions[rows]])
        positions[rows], correlations = align(images[frame], warps, templates[ids])
        moved = np.linalg.norm(positions[rows] - tracks.positions[rows], axis=1)
        kept[rows] = (correlations > _LEAST_CORRELATION) & (moved < _FARTHEST)
    result = replace(tracks, positions=positions).select(kept)
    return result.select(result.seen_in(2))
