"""RANSAC for a rigid motion, from matches of which as few as one in fifty is right. Lengths are in voxels.

A rigid motion keeps lengths and angles, so right matches all agree with each other, and wrong ones only by chance.
A trial therefore draws one match, where plain RANSAC draws three, and completes its sample with the matches that agree
both with it and with each other (second-order compatibility: Chen et al., SC2-PCR, CVPR 2022).
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core.rigid import fit_rigid

INLIER = 2.0
_LENGTH, _COSINE = 1.6, 0.35  # By which two matches may disagree.
_TRIALS, _SAMPLE = 200, 12
_REFITS = 3
_STRAY = 10  # Times the radius that holds nine points in ten.
_ALIKE = 4.0  # Hypotheses that put the matched points this close together, on average, are one.


@dataclass(frozen=True)
class Oriented:
    points: np.ndarray
    """(N, 3)"""
    normals: np.ndarray
    """(N, 3) of either sign."""

    def __len__(self) -> int:
        return len(self.points)

    def select(self, rows: np.ndarray | slice) -> Oriented:
        return Oriented(self.points[rows], self.normals[rows])

    def evenly(self, count: int) -> Oriented:
        """At most `count` points, from all over."""
        return self.select(np.linspace(0, len(self) - 1, min(count, len(self))).astype(int))


def _invariants(side: Oriented) -> tuple[Tensor, Tensor, Tensor]:
    """(M, M) each: the distance between two points, the cosine of their normals, and one's height over the other."""
    points, normals = (torch.from_numpy(values).float() for values in (side.points, side.normals))
    heights = (normals @ points.T).sub_((normals * points).sum(1, keepdim=True))
    return torch.cdist(points, points), (normals @ normals.T).abs_(), heights.abs_()


def _agreement(source: Oriented, target: Oriented) -> Tensor:
    """(M, M) from 0 to 1: how well two matches could both be right."""
    (lengths, cosines, heights), other = _invariants(source), _invariants(target)
    agreement = (1 - (lengths - other[0]).div_(_LENGTH).square_()).relu_()
    slants = (heights - other[2]).abs_().div_(lengths.mul(_COSINE).add_(1))
    agreement *= (cosines - other[1]).abs_().div_(_COSINE).maximum(slants).maximum(slants.T) < 1
    return agreement.mul_(lengths.div_(8).clamp_(max=1)).fill_diagonal_(0)  # Close neighbours agree under any motion.


def support(motions: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(H, M) from 1 for a match that a motion explains exactly, to 0 for one that it does not explain."""
    errors = (motions[:, :3, :3].reshape(-1, 3) @ source.T).reshape(len(motions), 3, -1) + motions[:, :3, 3:] - target.T
    return np.maximum(0, 1 - np.einsum("hcm,hcm->hm", errors, errors) / INLIER**2)


def moments(points: np.ndarray) -> np.ndarray:
    """(4, 4) of the homogeneous points, less far strays, which the slightest turn would move a long way."""
    radii = np.linalg.norm(points - np.median(points, 0), axis=1)
    whole = np.column_stack([points, np.ones(len(points))])[radii <= _STRAY * np.quantile(radii, 0.9)]
    return whole.T @ whole / len(whole)


def separation(motions: np.ndarray, other: np.ndarray, of_points: np.ndarray) -> np.ndarray:
    """(H,) the root-mean-square distance between where each of `motions` and `other` put points with these moments."""
    difference = (motions - other)[..., :3, :]
    return np.sqrt(np.maximum(0, np.sum(difference @ of_points * difference, (-2, -1))))


def distinct(motions: np.ndarray, scores: np.ndarray, points: np.ndarray, count: int) -> list[int]:
    """Up to `count` motions, best first, of which no two put the points in about the same place."""
    kept: list[int] = []
    waiting, of_points = np.argsort(-scores, kind="stable"), moments(points)
    while len(kept) < count and len(waiting):
        kept.append(int(waiting[0]))
        waiting = waiting[separation(motions[waiting], motions[kept[-1]], of_points) >= _ALIKE]
    return kept


def hypotheses(source: Oriented, target: Oriented, count: int, seed: int) -> np.ndarray:
    """Up to `count` distinct motions (H, 4, 4), from three or more matches that are given surest first."""
    agreement = _agreement(source, target)
    draws = np.random.default_rng(seed % 2**64).exponential(size=len(source))
    first = np.argsort(draws * (np.arange(len(source)) + _TRIALS))[:_TRIALS]
    rows = agreement[torch.from_numpy(first)]
    shared = (rows @ agreement) * rows
    weights, others = (values.numpy() for values in shared.topk(min(_SAMPLE, len(source) - 1)))
    samples, weights = np.column_stack([first, others]), np.column_stack([weights[:, 0], weights]) + 1e-6
    within = agreement.numpy()[samples[:, :, None], samples[:, None]]
    for _ in range(4):  # Towards the leading eigenvector, in which a sample's stray members weigh little.
        weights = (within @ weights[:, :, None])[..., 0] + 1e-6
        weights /= weights.max(1, keepdims=True)
    motions = fit_rigid(source.points[samples], target.points[samples], weights**2)

    motions = motions[distinct(motions, support(motions, source.points, target.points).sum(1), source.points, count)]
    for _ in range(_REFITS):
        motions = fit_rigid(source.points, target.points, support(motions, source.points, target.points) + 1e-9)
    return motions
