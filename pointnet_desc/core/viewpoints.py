"""Where virtual cameras stand, and how they are aimed."""

import math
from itertools import combinations, product

import numpy as np

from pointnet_desc.core.rigid import rigid


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def icosphere(least: int) -> np.ndarray:
    """The 10 n^2 + 2 directions of an icosahedron whose edges are cut into n, for the first n that gives `least`."""
    golden, cuts = (1 + math.sqrt(5)) / 2, max(1, math.ceil(math.sqrt(max(0, least - 2) / 10)))
    corners = np.array([np.roll([0, a, b * golden], shift) for a, b, shift in product((-1, 1), (-1, 1), range(3))])
    faces = [
        face
        for face in combinations(range(12), 3)
        if all(corners[a] @ corners[b] > 1 for a, b in combinations(face, 2))
    ]
    shares = [(a, b, cuts - a - b) for a in range(cuts + 1) for b in range(cuts + 1 - a)]
    mixtures = np.zeros((len(faces), len(shares), 12), np.int64)
    for index, face in enumerate(faces):
        mixtures[index][:, face] = shares
    return unit(np.unique(mixtures.reshape(-1, 12), axis=0) @ corners)


def looking_at(position: np.ndarray, target: np.ndarray, down: np.ndarray) -> np.ndarray:
    """`camera_from_world` (4, 4) with `target` in the middle of the image, in which `down` points down."""
    forward = unit(target - position)
    right = np.cross(down, forward)
    if np.linalg.norm(right) < 1e-6:  # Straight along `down`, any roll will do.
        right = np.cross(np.eye(3)[np.abs(forward).argmin()], forward)
    rotation = np.array([unit(right), np.cross(forward, unit(right)), forward])
    return rigid(rotation, -rotation @ position)
