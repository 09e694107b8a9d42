"""How well a dense cloud agrees with a scene whose depths are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.core.frames import inside
from pointnet_desc.core.geometry import centre, project, unproject
from pointnet_desc.core.records import View
from pointnet_desc.core.rigid import common_turn, move
from pointnet_desc.voxels.thin import sample_rows

_STRIDE = 4
_NEAR = 0.01  # Of the depth.


@dataclass(frozen=True)
class CloudScore:
    coverage: float
    """The share of the pixels whose surface two views see that have a point within 1% of their depth."""
    median_error: float
    """A point's least error in depth, in any view, as a share of that depth."""
    outliers: float
    """The share of points whose error is over 5%."""


def aligned(points: np.ndarray, found: Sequence[View], true: Sequence[View]) -> np.ndarray:
    """Into the true model's axes, by the cameras alone: their orientations, then their centres."""
    turn = common_turn(*(np.array([view.camera_from_world for view in views]) for views in (true, found)))
    own, wanted = np.array([centre(view) for view in found]) @ turn, np.array([centre(view) for view in true])
    scale = np.sqrt(wanted.var(0).sum() / own.var(0).sum())
    return scale * (points @ turn - own.mean(0)) + wanted.mean(0)


def _depth_errors(points: np.ndarray, views: Sequence[View], depths: Sequence[np.ndarray]) -> np.ndarray:
    """(V, N), and infinite where a view does not have the point before a surface."""
    errors = np.full((len(views), len(points)), np.inf)
    for row, view, depth in zip(errors, views, depths, strict=True):
        shown = inside(np.isfinite(depth), pixels := project(view, points))
        x, y = pixels[shown].round().astype(int).T
        row[shown] = np.abs(move(view.camera_from_world, points[shown])[:, 2] / depth[y, x] - 1)
    return errors


def score_cloud(points: np.ndarray, views: Sequence[View], depths: Sequence[np.ndarray]) -> CloudScore:
    tree, covered = KDTree(points), []
    for view, depth in zip(views, depths, strict=True):
        y, x = _STRIDE * np.argwhere(np.isfinite(depth[::_STRIDE, ::_STRIDE])).T
        surface = unproject(view, np.column_stack([x, y]), depth[y, x])
        twice = np.sum(_depth_errors(surface, views, depths) < _NEAR, 0) >= 2
        covered.append(tree.query(surface[twice], workers=-1)[0] < _NEAR * depth[y, x][twice])
    errors = _depth_errors(sample_rows(points, 100_000), views, depths).min(0)
    return CloudScore(
        float(np.concatenate(covered).mean()), float(np.median(errors)), float(np.mean(errors > 5 * _NEAR))
    )
