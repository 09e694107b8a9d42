"""Thinning a cloud to one point a voxel, and choosing the voxel's size. Neither depends on the cloud's frame."""

import math
from collections.abc import Sequence

import numpy as np

_BITS = 21  # Of a voxel's index along each axis, so that three fit one integer.
_SAMPLE = 30_000
_VOXELS = 4500  # About as many as the scans that the shipped model learned from had.
_LEAST_POINTS_A_VOXEL = 1.5
_SIZES = (1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 8)


def sample_rows(points: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows, the same ones each time. A stride would pick whole scan lines."""
    if len(points) <= count:
        return points
    return points[np.random.default_rng(0).choice(len(points), count, replace=False, shuffle=False)]


def principal_coordinates(points: np.ndarray) -> np.ndarray:
    """(3, N): the points along axes that turn with the cloud, about its middle. Far outliers move neither."""
    sample = sample_rows(points, _SAMPLE)
    middle = sample.mean(0)
    for _ in range(2):
        distances = np.linalg.norm(sample - middle, axis=1)
        core = sample[distances <= 1.01 * np.quantile(distances, 0.95)]
        middle = core.mean(0)
    axes = np.linalg.eigh((core - middle).T @ (core - middle))[1].T
    along = axes @ (core - middle).T
    axes *= np.where((along * along * along).sum(1, keepdims=True) < 0, -1, 1)
    return axes @ (points - middle).T


def _keys(coordinates: np.ndarray, size: float) -> np.ndarray:
    half = 2 ** (_BITS - 1)
    keys = np.zeros(coordinates.shape[1], np.int64)
    for values in coordinates:
        # Rounding, where flooring would split a flat cloud, which lies at zero, between two layers.
        keys = (keys << _BITS) + (np.rint(values / size).clip(-half, half - 1).astype(np.int64) + half)
    return keys


def thin(points: np.ndarray, size: float, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The mean (V, 3) of each occupied voxel's points, and their summed weight (V,)."""
    voxels = np.unique(_keys(principal_coordinates(points), size), return_inverse=True)[1]
    totals = np.bincount(voxels, weights)
    offsets = (points[:, axis] - points[0, axis] for axis in range(3))
    sums = [np.bincount(voxels, values if weights is None else values * weights) for values in offsets]
    return np.column_stack(sums) / totals[:, None] + points[0], totals


def natural_size(points: np.ndarray) -> float:
    """The voxel size at which a cloud fills about 4,500 voxels, or a larger one where its points are too sparse."""
    coordinates = principal_coordinates(sample_rows(points, 4 * _SAMPLE))
    wanted = min(_VOXELS, coordinates.shape[1] / _LEAST_POINTS_A_VOXEL)
    size = float(np.quantile(np.abs(coordinates[2]), 0.9)) / 25 or float(np.abs(coordinates).max()) or 1.0
    for _ in range(8):
        filled = 1 + np.count_nonzero(np.diff(np.sort(_keys(coordinates, size))))
        size *= math.sqrt(filled / wanted)  # A surface fills voxels in inverse proportion to their squared size.
        if abs(filled / wanted - 1) < 0.05:
            break
    return size


def round_size(size: float) -> float:
    """The nearest of ten sizes a decade, which reads well and is the same in millimetres as in metres."""
    decade, step = divmod(round(10 * math.log10(size)), 10)
    return float(f"{_SIZES[step]}e{decade}")


def choose_voxel_size(clouds: Sequence[np.ndarray]) -> float:
    return round_size(float(np.median([natural_size(cloud) for cloud in clouds])))
