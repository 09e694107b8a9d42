"""Rigid motions of 3D points, as 4x4 matrices."""

import numpy as np


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """Matrices (..., 4, 4) from rotations (..., 3, 3) and translations (..., 3)."""
    matrix = np.zeros((*rotation.shape[:-2], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = rotation, translation, 1
    return matrix


def inverse(motion: np.ndarray) -> np.ndarray:
    return rigid(motion[:3, :3].T, -motion[:3, 3] @ motion[:3, :3])


def move(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (..., N, 3) under motions (..., 4, 4)."""
    return points @ matrix[..., :3, :3].mT + matrix[..., None, :3, 3]


def fit_rigid(source: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Least-squares `target_from_source` (..., 4, 4) for points (..., N, 3) and weights (..., N). Never a mirroring."""
    shares = (weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30))[..., None, :]
    source_mean, target_mean = shares @ source, shares @ target
    left, _, right = np.linalg.svd(((target - target_mean).mT * shares) @ (source - source_mean))
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    rotation = left @ right
    return rigid(rotation, (target_mean - source_mean @ rotation.mT)[..., 0, :])


def rotation_angle(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Degrees between the rotations of motions (..., 4, 4)."""
    cosine = (np.sum(a[..., :3, :3] * b[..., :3, :3], (-2, -1)) - 1) / 2
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))


def common_turn(true: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The rotation `found_from_true` that best aligns two models by their cameras' (N, 3 or 4, 4) orientations."""
    left, _, right = np.linalg.svd(np.sum(found[:, :3, :3].mT @ true[:, :3, :3], 0))
    left[:, 2] *= np.linalg.det(left @ right)
    return left @ right


def orientation_errors(true: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Degrees between two models' cameras, once the models are aligned by them."""
    return rotation_angle(true, found[:, :3, :3] @ common_turn(true, found))
