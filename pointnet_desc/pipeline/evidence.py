"""What speaks for a rigid motion between two described clouds. Lengths are in voxels."""

from dataclasses import dataclass

import numpy as np

from pointnet_desc.core.rigid import move
from pointnet_desc.pipeline.consensus import Oriented, support
from pointnet_desc.pipeline.icp import ALIGNED, Target, jacobian

_TOUCHING = 0.5
_HOVERING = (2.5, 10)
_SUREST = 300  # The rank at which a match counts half.


@dataclass(frozen=True)
class Keypoints:
    at: Target
    descriptors: np.ndarray


@dataclass(frozen=True)
class Weighed:
    """One value for each of H motions."""

    matches: int
    inliers: np.ndarray
    """Matches that the motion brings together."""
    support: np.ndarray
    """The same, each by how closely and by how sure a match it is."""
    spread: np.ndarray
    """Their root-mean-square distance from their middle."""
    overlap: np.ndarray
    """The share of the source's keypoints that land near the target's."""
    fit: np.ndarray
    """The share of those that lie on the target's surface."""
    likeness: np.ndarray
    """Of their descriptors to those that they land near: 0 as by chance, and 1 the same."""
    firmness: np.ndarray
    """By how much the touching surfaces part when the source moves one voxel in the way that parts them least."""

    def score(self, conflicts: np.ndarray | float = 1.0) -> np.ndarray:
        """Like the log-odds that a motion is right. Any corner fits any other, so no one term is enough."""
        return (
            1.5 * np.log(self.support + 1)
            + 2 * np.log(self.spread + 1)
            + 4 * np.log(self.likeness + 0.02)
            + 2.5 * np.log(self.fit + 0.02)
            + 2 * np.log(self.firmness + 0.02)
            - 2 * np.log(conflicts)
        )


def _about_middle(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points (H, N, 3) less their weighted mean, and their root-mean-square distance (H,) from it."""
    shares = weights / np.maximum(weights.sum(1, keepdims=True), 1e-9)
    arms = points - shares[:, None] @ points
    return arms, np.sqrt(np.einsum("hn,hnc,hnc->h", shares, arms, arms))


def weigh(
    motions: np.ndarray, source: Keypoints, target: Keypoints, matched: tuple[Oriented, Oriented], count: int
) -> Weighed:
    """By the matches, surest first, and by where `count` of the source's keypoints land, matched or not."""
    closeness = support(motions, matched[0].points, matched[1].points)
    own = source.at.select(slice(count))
    points = move(motions, own.points)
    found, rows = target.at.nearest(points)
    normals, landed = target.at.normals[rows], found.sum(1) + len(own) / 100  # A few that agree are no evidence.
    gaps = np.einsum("hnc,hnc->hn", points - target.at.points[rows], normals)
    cosines = np.einsum("hnc,hnc->hn", own.normals @ motions[:, :3, :3].mT, normals)
    touching = found & (np.abs(gaps) < _TOUCHING) & (np.abs(cosines) > ALIGNED)

    owners, columns = np.nonzero(found)
    differences = source.descriptors[columns] - target.descriptors[rows[owners, columns]]
    some, others = source.descriptors[:_SUREST], target.descriptors[:_SUREST]
    by_chance = some.var(0).sum() + others.var(0).sum() + np.sum((some.mean(0) - others.mean(0)) ** 2) + 1e-12
    alike = np.bincount(owners, 1 - np.einsum("ij,ij->i", differences, differences) / by_chance, len(motions))

    arms, radii = _about_middle(points, touching)
    rates = jacobian(arms / np.maximum(radii, 1)[:, None, None], normals) * touching[..., None]
    weakest = np.linalg.eigvalsh(rates.mT @ rates)[:, 0] / np.maximum(touching.sum(1), 1)
    return Weighed(
        matches=len(matched[0]),
        inliers=np.count_nonzero(closeness, 1),
        support=closeness @ (1 / (1 + (np.arange(closeness.shape[1]) / _SUREST) ** 2)),
        spread=_about_middle(matched[0].points[None], closeness > 0)[1],
        overlap=found.mean(1),
        fit=touching.sum(1) / landed,
        likeness=np.maximum(alike / landed, 0),
        firmness=np.sqrt(np.maximum(weakest, 0)),
    )


def _heights_over(points: np.ndarray, surface: Target) -> np.ndarray:
    """How far points (..., 3) lie above a surface. NaN for those beside it, or far from it."""
    distances, rows = surface.tree.query(points, distance_upper_bound=_HOVERING[1], eps=0.1)
    rows %= len(surface)
    heights = np.abs(np.einsum("...c,...c->...", points - surface.points[rows], surface.normals[rows]))
    return np.where(distances**2 - heights**2 < (1 + 0.15 * heights) ** 2, heights, np.nan)


def conflicts(motions: np.ndarray, source: Target, target: Target, count: int) -> np.ndarray:
    """(H,) of `count` points of each cloud, those over the other's surface: the share that hover well clear of it.

    A scanner that saw a wall would also have seen a chair in front of it. This needs no knowledge of where it stood.
    """
    there = _heights_over(move(motions, source.evenly(count).points), target)
    back = _heights_over(move(np.linalg.inv(motions), target.evenly(count).points), source)
    heights = np.hstack([there, back])
    return (np.sum(heights > _HOVERING[0], 1) + 2) / (np.sum(heights >= 0, 1) + 5)  # Few points prove nothing.
