"""RANSAC on matches between two images. PoseLib is called here alone, because its inputs need guarding."""

from dataclasses import dataclass

import numpy as np
import poselib

from pointnet_desc.core.geometry import undistort
from pointnet_desc.core.records import Camera

EPIPOLAR_TOLERANCE = 1.5
"""Pixels."""
TRANSFER_TOLERANCE = 3.0
"""Pixels."""
_LEAST_MATCHES = 8  # With too few, PoseLib returns a matrix that it never wrote to.
_TRIALS = 10_000


@dataclass(frozen=True)
class Fit:
    matrix: np.ndarray
    inliers: np.ndarray
    """(M,) boolean."""


def _options(seed: int) -> dict[str, float]:
    return {
        "max_epipolar_error": EPIPOLAR_TOLERANCE,
        "max_reproj_error": TRANSFER_TOLERANCE,
        "max_iterations": _TRIALS,
        "seed": seed % 2**32,
    }


def _solvable(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape:
        raise ValueError(f"matches need as many points on each side, not {first.shape} and {second.shape}")
    # Points on a line, or in one spot, fit a family of models, and would all count as inliers.
    return len(first) >= _LEAST_MATCHES and all(
        np.linalg.eigvalsh(np.cov(points.T))[0] > TRANSFER_TOLERANCE**2 for points in (first, second)
    )


def _fit(matrix: np.ndarray, evidence: dict[str, list[bool]], first: np.ndarray, second: np.ndarray) -> Fit | None:
    inliers = np.array(evidence["inliers"], bool)
    return Fit(matrix, inliers) if np.isfinite(matrix).all() and _solvable(first[inliers], second[inliers]) else None


def fit_homography(first: np.ndarray, second: np.ndarray, seed: int = 0) -> Fit | None:
    """`second_from_first` (3, 3)."""
    if not _solvable(first, second):
        return None
    matrix, evidence = poselib.estimate_homography(first, second, _options(seed))
    return _fit(matrix / (matrix[2, 2] or 1), evidence, first, second)


def fit_fundamental(first: np.ndarray, second: np.ndarray, seed: int = 0) -> Fit | None:
    """F (3, 3), with second' F first = 0."""
    if not _solvable(first, second):
        return None
    matrix, evidence = poselib.estimate_fundamental(first, second, _options(seed))
    return _fit(matrix, evidence, first, second)


def _pinhole(camera: Camera) -> dict[str, object]:
    (fx, _, cx), (_, fy, cy), _ = camera.matrix
    return {"model": "PINHOLE", "height": camera.size[0], "width": camera.size[1], "params": [fx, fy, cx, cy]}


def fit_relative_pose(
    first: np.ndarray, second: np.ndarray, cameras: tuple[Camera, Camera], seed: int = 0
) -> Fit | None:
    """`second_from_first` (3, 4), whose translation is known up to scale."""
    first, second = undistort(cameras[0], first), undistort(cameras[1], second)
    if not _solvable(first, second):
        return None
    pose, evidence = poselib.estimate_relative_pose(first, second, *map(_pinhole, cameras), _options(seed))
    return _fit(pose.Rt, evidence, first, second)
