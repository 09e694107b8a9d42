"""Matching images whose poses are known. A point is sought only along its epipolar line, and at the known roll."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from pointnet_desc.core.geometry import fundamental, homogeneous, undistort
from pointnet_desc.core.records import Features, Matches, View
from pointnet_desc.core.search import coherent, mutual_nearest
from pointnet_desc.pipeline.pattern import STILL

_BAND = 2.8  # Pixels from the line. All of a pair's error is counted in one image.
_RATIO = 0.85
_DECOYS = 32  # A lone feature on the line has no rival there, so it must beat the best of so many others.
_SUREST, _LEAST_OBEYING = 40, 0.2
_CLEAR = 0.6  # A distance ratio.
_PAIRS = 1024  # Of descriptors, which stay in the cache.


@dataclass(frozen=True)
class Guided:
    matches: Matches
    clear: int = 0
    """Of the surest matches found without the poses' help, those that leave no doubt."""
    obeying: int = 0
    """Those of them that lie on their epipolar lines."""


def _least(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    least = np.full(count, np.inf, values.dtype)
    np.minimum.at(least, groups, values)
    return least


def _along_lines(first: np.ndarray, second: np.ndarray, on_line: np.ndarray) -> Matches:
    """Mutual and distinct nearest neighbours among the few pairs of descriptors that `on_line` (A, B) allows."""
    left, right, step = torch.from_numpy(first), torch.from_numpy(second), max(1, len(second) // _DECOYS)
    by_chance = np.where(on_line[:, ::step], np.inf, torch.cdist(left, right[::step]).numpy()).min(1)
    rows, columns = np.divmod(np.flatnonzero(on_line), len(second))
    parts = zip(*(torch.from_numpy(index).split(_PAIRS) for index in (rows, columns)), strict=True)
    distances = torch.cat(
        [left.index_select(0, a).sub_(right.index_select(0, b)).norm(dim=1) for a, b in parts]
    ).numpy()
    nearest = np.flatnonzero(distances == _least(distances, rows, len(first))[rows])
    nearest = nearest[np.unique(rows[nearest], return_index=True)[1]]
    best, mutual = distances[nearest], (distances == _least(distances, columns, len(second))[columns])[nearest]
    distances[nearest] = np.inf
    rivals = np.minimum(_least(distances, rows, len(first)), by_chance)[rows[nearest]]
    kept = mutual & (best < _RATIO * rivals)
    return Matches(np.column_stack([rows, columns])[nearest[kept]], 1 - best[kept] / rivals[kept])


def guided_matches(
    views: tuple[View, View], a: Features, b: Features, ranked_in: torch.dtype = torch.float32
) -> Guided:
    """For descriptors at one roll. There are none unless the surest matches obey the poses without being led to."""
    nothing = Guided(Matches(np.empty((0, 2), np.int64), np.empty(0, np.float32)))
    if not len(a) or not len(b):
        return nothing
    lines = homogeneous(undistort(views[0].camera, a.points)) @ fundamental(*views).T
    lines /= np.maximum(np.linalg.norm(lines[:, :2], axis=1, keepdims=True), 1e-300)
    pixels = homogeneous(undistort(views[1].camera, b.points))
    on_line = ((torch.from_numpy(lines).float() @ torch.from_numpy(pixels).float().T).abs_() <= _BAND).numpy()
    free, ratios = mutual_nearest(a.descriptors, b.descriptors, ranked_in)
    moved = np.linalg.norm(a.points[free[:, 0]] - b.points[free[:, 1]], axis=1) > 2 * STILL
    surest = np.flatnonzero(moved)[np.argsort(ratios[moved])[:_SUREST]]
    obeys, clear = on_line[free[surest, 0], free[surest, 1]], ratios[surest] < _CLEAR
    counted = replace(nothing, clear=int(clear.sum()), obeying=int(obeys[clear].sum()))
    if obeys.sum() < _LEAST_OBEYING * _SUREST:
        return counted

    matches = _along_lines(a.descriptors, b.descriptors, on_line)
    return replace(counted, matches=matches.select(coherent(*matches.points(a, b), 12, 4)))
