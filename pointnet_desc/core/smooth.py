"""Smooth fields from scattered samples."""

import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.core.geometry import homogeneous

_NEIGHBOURS = 24
_STIFFNESS = np.diag([1e-2, 1e-2, 1e-9])  # Where the samples lie on a line, the plane is level across it.


def local_planes(positions: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Values (M,) at the pixels `at`, each from a plane through the nearest samples that heeds strays little."""
    count = min(_NEIGHBOURS, len(positions))
    distances, rows = KDTree(positions).query(at, list(range(1, count + 1)))
    reach = distances[:, -1:] + 1
    terms, near = homogeneous((positions[rows] - at[:, None]) / reach[..., None]), values[rows]
    closeness = (1 - (distances / reach) ** 2) ** 2
    misses = near - np.median(near, 1, keepdims=True)
    for _ in range(2):
        typical = 2 * np.median(np.abs(misses), 1, keepdims=True) + 1e-9 * np.abs(values).max() + 1e-300
        weights = closeness / (1 + (misses / typical) ** 2) ** 2
        weighted = terms.mT * (weights / weights.sum(1, keepdims=True))[:, None]
        planes = np.linalg.solve(weighted @ terms + _STIFFNESS, weighted @ near[..., None])
        misses = near - (terms @ planes)[..., 0]
    return planes[:, 2, 0].clip(near.min(1), near.max(1))
