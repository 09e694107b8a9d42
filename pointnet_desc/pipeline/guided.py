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


@dataclass(frozen=True)
class Guided:
    matches: Matches
    clear: int = 0
    """Of the surest matches found without the poses' help, those that leave no doubt."""
    obeying: int = 0
    """Those of them that lie on their epipolar lines."""


def guided_matches(views: tuple[View, View], a: Features, b: Features) -> Guided:
    """For descriptors at one roll. There are none unless the surest matches obey the poses without being led to."""
    nothing = Guided(Matches(np.empty((0, 2), np.int64), np.empty(0, np.float32)))
    if not len(a) or not len(b):
        return nothing
    lines = homogeneous(undistort(views[0].camera, a.points)) @ fundamental(*views).T
    lines /= np.maximum(np.linalg.norm(lines[:, :2], axis=1, keepdims=True), 1e-300)
    pixels = homogeneous(undistort(views[1].camera, b.points))
    on_line = ((torch.from_numpy(lines).float() @ torch.from_numpy(pixels).float().T).abs_() <= _BAND).numpy()
    free, ratios = mutual_nearest(a.descriptors, b.descriptors)
    moved = np.linalg.norm(a.points[free[:, 0]] - b.points[free[:, 1]], axis=1) > 2 * STILL
    surest = np.flatnonzero(moved)[np.argsort(ratios[moved])[:_SUREST]]
    obeys, clear = on_line[free[surest, 0], free[surest, 1]], ratios[surest] < _CLEAR
    counted = replace(nothing, clear=int(clear.sum()), obeying=int(obeys[clear].sum()))
    if obeys.sum() < _LEAST_OBEYING * _SUREST:
        return counted

    distances = torch.cdist(torch.from_numpy(a.descriptors), torch.from_numpy(b.descriptors)).numpy()
    decoys = np.s_[:, :: max(1, len(b) // _DECOYS)]
    by_chance = np.where(on_line[decoys], np.inf, distances[decoys]).min(1)
    distances[~on_line] = np.inf
    rows, partners = np.arange(len(a)), distances.argmin(1)
    best = distances[rows, partners]
    mutual = best <= distances.min(0)[partners]
    distances[rows, partners] = np.inf
    rivals = np.minimum(distances.min(1), by_chance)
    kept = np.flatnonzero(mutual & (best < _RATIO * rivals))
    matches = Matches(np.column_stack([kept, partners[kept]]), 1 - best[kept] / rivals[kept])
    return replace(counted, matches=matches.select(coherent(*matches.points(a, b), 12, 4)))
