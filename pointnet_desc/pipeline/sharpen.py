"""Matches to a fraction of a pixel. A detector places a point anew in each frame, and in a noisy one a pixel apart."""

import numpy as np
import torch
from scipy.spatial import KDTree

from pointnet_desc.patches.prepare import normalise
from pointnet_desc.pipeline.windows import RADIUS, align, cut

_NEIGHBOURS = 16
_STIFFNESS = np.diag([100.0, 100.0, 1 / 16])  # How firmly a local map keeps to the pair's: as one match 10 px away.
_LEAST_CORRELATION, _FARTHEST = 0.5, 5.0


def _local_maps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(M, 2, 2) steps in the first frame to steps in the second, by a robust fit to each match's neighbours."""
    near = KDTree(first).query(first, _NEIGHBOURS)[1]
    here, there = (points[near] - points[:, None] for points in (first, second))
    before, after = ((steps - steps.mean(1, keepdims=True)) @ [1, 1j] for steps in (here, there))
    similarities = np.sum(after * before.conj(), 1) / (np.square(np.abs(before)).sum(1) + 1e-9)
    cosine, sine = np.median(similarities.real), np.median(similarities.imag)
    maps = common = np.array([[cosine, sine], [-sine, cosine], [0, 0]])
    here = np.dstack([here, np.ones(near.shape)])
    for tolerance in (8, 3):
        weighted = here.mT / (1 + np.square(here @ maps - there).sum(2) / tolerance**2)[:, None] ** 2
        maps = np.linalg.solve(weighted @ here + _STIFFNESS, weighted @ there + _STIFFNESS @ common)
    return maps[:, :2].mT


def sharpened(frames: tuple[np.ndarray, np.ndarray], first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`second` (M, 2), each moved to where the second frame looks most as the first does about its partner."""
    if len(first) < _NEIGHBOURS:
        return second
    before, after = (normalise(torch.tensor(frame)[None, None])[0, 0].numpy() for frame in frames)
    found, correlations = align(after, np.dstack([RADIUS * _local_maps(first, second), second]), cut(before, first))
    trusted = (correlations > _LEAST_CORRELATION) & (np.linalg.norm(found - second, axis=1) < _FARTHEST)
    # A sensor's own pattern draws a window that comes near its partner's pixel onto it.
    trusted &= np.linalg.norm(np.array([second, found]) - first, axis=2).min(0) > _FARTHEST
    return np.where(trusted[:, None], found, second)
