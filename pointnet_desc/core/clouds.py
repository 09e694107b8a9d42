"""What counts as a point cloud."""

import logging

import numpy as np
from numpy.typing import ArrayLike

from pointnet_desc.core.errors import InputError

MOST_POINTS = 50_000_000
_LARGEST = 1e15


def check_count(count: int) -> None:
    if count > MOST_POINTS:
        raise InputError(f"it has {count:,} points, and the limit is {MOST_POINTS:,}")


def as_cloud(values: ArrayLike, name: str = "the cloud") -> np.ndarray:
    """Points (N, 3) in float64, less those with which a scanner marks a ray that did not return."""
    try:
        points = np.asarray(values, np.float64)
        if points.ndim != 2 or points.shape[1] != 3:
            raise InputError(f"expected points of shape (N, 3), not {points.shape}")
        check_count(len(points))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from None
    x, y, z = np.abs(points.T, order="C")
    largest = np.maximum(np.maximum(x, y), z)
    finite, at_origin = np.isfinite(largest), largest == 0
    kept = finite & ~at_origin if at_origin.sum() > 1 else finite  # One point at the origin may well be real.
    if not kept.any():
        cause = (
            "every point is (0, 0, 0)" if finite.any() else "no point is finite" if len(points) else "it has no points"
        )
        raise InputError(f"{name}: {cause}")
    if largest[kept].max() > _LARGEST:
        raise InputError(f"{name}: it has coordinates beyond {_LARGEST:g}, so it is probably damaged")
    if kept.all():
        return points
    dropped = len(points) - kept.sum()
    logging.getLogger(__name__).info("%s: dropped %d of %d points, not finite or (0, 0, 0)", name, dropped, len(points))
    return points[kept]


def check_voxel_size(size: float) -> float:
    if not 0 < size < _LARGEST:
        raise InputError(f"the voxel size must be a positive length, not {size}")
    return float(size)
