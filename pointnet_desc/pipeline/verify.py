"""RANSAC on the matches of images. PoseLib is called here alone, because its inputs need guarding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import poselib

from pointnet_desc.core.geometry import undistort
from pointnet_desc.core.records import Camera
from pointnet_desc.core.rigid import rigid

EPIPOLAR_TOLERANCE = 1.5
"""Pixels."""
TRANSFER_TOLERANCE = 3.0
"""Pixels."""
_LEAST_MATCHES = 8  # With too few, PoseLib returns a matrix that it never wrote to.
_TRIALS, _POSE_TRIALS = (1000, 10_000), (30, 2000)  # The fewest and the most.


@dataclass(frozen=True)
class Fit:
    matrix: np.ndarray
    inliers: np.ndarray
    """(M,) boolean."""
    trials: int


def _options(seed: int, trials: tuple[int, int] = _TRIALS) -> dict[str, float]:
    return {
        "max_epipolar_error": EPIPOLAR_TOLERANCE,
        "max_reproj_error": TRANSFER_TOLERANCE,
        "min_iterations": trials[0],
        "max_iterations": trials[1],
        "seed": seed % 2**32,
    }


def _solvable(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape:
        raise ValueError(f"matches need as many points on each side, not {first.shape} and {second.shape}")
    # Points on a line, or in one spot, fit a family of models, and would all count as inliers.
    return len(first) >= _LEAST_MATCHES and all(
        np.linalg.eigvalsh(np.cov(points.T))[0] > TRANSFER_TOLERANCE**2 for points in (first, second)
    )


def _fit(matrix: np.ndarray, evidence: dict[str, Any], first: np.ndarray, second: np.ndarray) -> Fit | None:
    inliers = np.array(evidence["inliers"], bool)
    sound = np.isfinite(matrix).all() and _solvable(first[inliers], second[inliers])
    return Fit(matrix, inliers, evidence["iterations"]) if sound else None


def fit_homography(first: np.ndarray, second: np.ndarray, seed: int = 0) -> Fit | None:
    """`second_from_first` (3, 3)."""
    if not _solvable(first, second):
        return None
    matrix, evidence = poselib.estimate_homography(first, second, _options(seed))
    return _fit(matrix / (matrix[2, 2] or 1), evidence, first, second)


def fit_fundamental(
    first: np.ndarray,
    second: np.ndarray,
    seed: int = 0,
    tolerance: float = EPIPOLAR_TOLERANCE,
    trials: tuple[int, int] = _TRIALS,
) -> Fit | None:
    """F (3, 3), with second' F first = 0."""
    if not _solvable(first, second):
        return None
    matrix, evidence = poselib.estimate_fundamental(
        first, second, _options(seed, trials) | {"max_epipolar_error": tolerance}
    )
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


def fit_absolute_pose(
    pixels: np.ndarray, points: np.ndarray, camera: Camera, seed: int = 0, tolerance: float = TRANSFER_TOLERANCE
) -> Fit | None:
    """`camera_from_points` (4, 4), from undistorted pixels."""
    if len(pixels) != len(points):
        raise ValueError(f"matches need as many points on each side, not {len(pixels)} and {len(points)}")
    if not _solvable(pixels, pixels):
        return None
    options = _options(seed, _POSE_TRIALS)
    options |= {"max_reproj_error": tolerance, "success_prob": 0.999, "dyn_num_trials_mult": 2.0}
    pose, evidence = poselib.estimate_absolute_pose(pixels, points, _pinhole(camera), options)
    return _fit(rigid(pose.R, pose.t), evidence, pixels, pixels)


def refine_absolute_pose(
    pixels: np.ndarray, points: np.ndarray, camera: Camera, start: np.ndarray, scale: float
) -> np.ndarray:
    """The nearest pose that fits undistorted pixels best, where errors past `scale` count less and less."""
    pose = poselib.CameraPose()
    pose.Rt = start[:3]
    options = {"loss_type": "CAUCHY", "loss_scale": scale, "max_iterations": 25, "step_tol": 1e-6}
    pose = poselib.refine_absolute_pose(pixels, points, pose, _pinhole(camera), options)[0]
    return rigid(pose.R, pose.t) if np.isfinite(pose.Rt).all() else start
