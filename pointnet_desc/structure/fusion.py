"""Depth maps, checked against each other and fused into one cloud."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pointnet_desc.core.geometry import pixel_rays, project, relative_pose
from pointnet_desc.core.progress import progress
from pointnet_desc.core.records import View
from pointnet_desc.core.rigid import inverse, move
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.structure.neighbours import onlookers
from pointnet_desc.structure.records import Sparse

WITNESSES = 6
_TOLERANCE, _MOST_DEPTH_ERROR = 1.5, 0.02  # Pixels of disparity; a share of the depth.
_CONFIRMATIONS, _SPARE = 2, 1
_ONLOOKERS, _SLACK, _MOST_AGAINST = 4, 3, 3


@dataclass(frozen=True)
class Dense:
    points: np.ndarray
    """(N, 3)"""
    normals: np.ndarray
    """(N, 3) toward the cameras."""
    values: np.ndarray
    """(N,) the mean of the frames that show each point, in their own units."""


def _normals(surface: np.ndarray) -> np.ndarray:
    """Of a camera's points (H, W, 3), which are NaN where there are none."""
    down, across = (cv2.blur(np.nan_to_num(step), (7, 7)) for step in np.gradient(surface, axis=(0, 1)))
    normals = np.cross(down, across)
    return np.where(normals.any(2, keepdims=True), normals, -surface)


def _witness(
    own: View, points: np.ndarray, other: View, depths: np.ndarray, slack: float = 1
) -> tuple[np.ndarray, ...]:
    """For points in `own`'s axes: the other's pixels, its depths over theirs, which agree, and which it has in view."""
    pose = relative_pose(own, other)
    x, y = project(View("", other.camera, pose), points).round().clip(-1, 2**20).astype(int).T
    height, width = depths.shape
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    pixels, expected = np.where(inside, y * width + x, 0), points @ pose[2, :3] + pose[2, 3]
    ratios = np.where(inside, depths.ravel()[pixels] / expected, np.nan)
    disparities = other.camera.matrix[0, 0] * np.linalg.norm(pose[:3, 3]) / expected
    return pixels, ratios, np.abs(ratios - 1) < slack * np.minimum(_TOLERANCE / disparities, _MOST_DEPTH_ERROR), inside


def fuse(
    model: Sparse,
    witnesses: Mapping[int, Sequence[int]],
    depth_maps: Sequence[np.ndarray],
    images: Sequence[np.ndarray],
) -> Dense:
    """A pixel becomes a point if two other frames confirm its depth, or one where no more have it in view.

    It must also have more frames for it than see through it. The pixels that confirm it are then used up.
    """
    fresh = {frame: np.ones(model.views[frame].camera.size, bool).ravel() for frame in witnesses}
    parts = []
    for frame, others in progress(witnesses.items(), "fusing"):
        view, depths = model.views[frame], depth_maps[frame]
        surface, rows = pixel_rays(view.camera) * depths[..., None], np.flatnonzero(fresh[frame] & (depths > 0).ravel())
        points, values = surface.reshape(-1, 3)[rows].astype(np.float64), images[frame].ravel()[rows].astype(np.float64)
        (agreeing, against, in_view), total, used = np.zeros((3, len(rows))), points.copy(), []
        for other in others:
            pixels, ratios, agree, inside = _witness(view, points, model.views[other], depth_maps[other])
            stand = relative_pose(model.views[other], view)[:3, 3]
            total[agree] += stand + (points[agree] - stand) * ratios[agree, None]
            values[agree] += images[other].ravel()[pixels[agree]]
            agreeing, against, in_view = agreeing + agree, against + (~agree & (ratios > 1)), in_view + inside
            used.append((other, pixels, agree))
        kept = (agreeing >= np.clip(in_view - _SPARE, 1, _CONFIRMATIONS)) & (agreeing > against)
        for other in onlookers(model, frame, _ONLOOKERS):
            _, ratios, agree, _ = _witness(view, points[kept], model.views[other], depth_maps[other], _SLACK)
            against[kept] += ~agree & (ratios > 1)
        kept &= (against < agreeing) & (against < _MOST_AGAINST)
        for other, pixels, agree in used:
            fresh[other][pixels[agree & kept]] = False
        counts, normals = 1 + agreeing[kept], unit(_normals(surface).reshape(-1, 3)[rows[kept]])
        parts.append(
            (
                move(inverse(view.camera_from_world), total[kept] / counts[:, None]).astype(np.float32),
                (normals @ view.camera_from_world[:3, :3]).astype(np.float32),
                (values[kept] / counts).astype(np.float32),
            )
        )
    return Dense(*map(np.concatenate, zip(*parts, strict=True)))
