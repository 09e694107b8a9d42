"""Thinning a cloud to one point a voxel, and choosing the voxel's size. Neither depends on the cloud's frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pointnet_desc.core.clouds import as_cloud

_BITS = 21  # Of a voxel's index along each axis, so that three fit one integer.
_AXES_SAMPLE, _SIZE_SAMPLE = 3000, 120_000
_VOXELS = 4500  # About as many as the scans that the shipped model learned from had.
_LEAST_POINTS_A_VOXEL = 1.5
_FINER = 0.85  # What two clouds share is smaller than either.
_SIZES = (1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 8)


@dataclass(frozen=True)
class Scale:
    size: float
    """The voxel size that suits a cloud by itself."""
    sparse: bool
    """Whether that is set by the gaps between its points, so that a finer one would leave holes."""


def sample_rows(points: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows, the same ones each time. A stride would pick whole scan lines."""
    if len(points) <= count:
        return points
    return points[np.random.default_rng(0).choice(len(points), count, replace=False, shuffle=False)]


def principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Axes that turn with the cloud, as rows from the shortest, and its middle. Far outliers move neither."""
    sample = sample_rows(points, _AXES_SAMPLE)
    middle = sample.mean(0)
    for _ in range(2):
        distances = np.linalg.norm(sample - middle, axis=1)
        core = sample[distances <= 1.01 * np.quantile(distances, 0.95)]
        middle = core.mean(0)
    axes = np.linalg.eigh((core - middle).T @ (core - middle))[1].T
    along = axes @ (core - middle).T
    axes *= np.where((along * along * along).sum(1, keepdims=True) < 0, -1, 1)
    return axes, middle


def _principal_coordinates(points: np.ndarray) -> np.ndarray:
    axes, middle = principal_axes(points)
    return axes @ points.T - (axes @ middle)[:, None]


def _keys(coordinates: np.ndarray, size: float) -> np.ndarray:
    half = 2 ** (_BITS - 1)
    keys = np.zeros(coordinates.shape[1], np.int64)
    for values in coordinates:
        # Rounding, where flooring would split a flat cloud, which lies at zero, between two layers.
        keys = (keys << _BITS) + (np.rint(values / size).clip(-half, half - 1).astype(np.int64) + half)
    return keys


def thin(points: np.ndarray, size: float, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The mean (V, 3) of each occupied voxel's points, and their summed weight (V,)."""
    voxels = np.unique(_keys(_principal_coordinates(points), size), return_inverse=True)[1]
    totals = np.bincount(voxels, weights)
    offsets = (points[:, axis] - points[0, axis] for axis in range(3))
    sums = [np.bincount(voxels, values if weights is None else values * weights) for values in offsets]
    return np.column_stack(sums) / totals[:, None] + points[0], totals


def _filled(coordinates: np.ndarray, size: float) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(_keys(coordinates, size)))))


def scale_of(points: np.ndarray) -> Scale:
    """The voxel size at which a cloud fills about 4,500 voxels, or a larger one where its points are too sparse."""
    coordinates = _principal_coordinates(sample_rows(points, _SIZE_SAMPLE))
    size = float(np.quantile(np.abs(coordinates[2]), 0.9)) / 25 or float(np.abs(coordinates).max()) or 1.0
    distinct = _filled(coordinates, size / 100)  # A mesh may list each vertex many times.
    wanted = min(_VOXELS, distinct / _LEAST_POINTS_A_VOXEL)
    for _ in range(8):
        excess = _filled(coordinates, size) / wanted
        size *= math.sqrt(excess)  # A surface fills voxels in inverse proportion to their squared size.
        if abs(excess - 1) < 0.05:
            break
    return Scale(size, wanted < _VOXELS)


def _round_size(size: float) -> float:
    """The nearest of ten sizes a decade, which reads well and is the same in millimetres as in metres."""
    decade, step = divmod(round(10 * math.log10(size)), 10)
    return float(f"{_SIZES[step]}e{decade}")


def common_size(scales: Sequence[Scale]) -> float:
    """One voxel size for clouds that are to be matched: between their own, and never far too coarse or too fine."""
    sizes = [scale.size for scale in scales]
    between = _FINER * min(float(np.exp(np.mean(np.log(sizes)))), 2 * min(sizes))
    return _round_size(max(between, *(_FINER * scale.size * scale.sparse for scale in scales)))


def choose_voxel_size(*clouds: ArrayLike) -> float:
    """The voxel size that `register` would use for these clouds."""
    return common_size([scale_of(as_cloud(cloud)) for cloud in clouds])
