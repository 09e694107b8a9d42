"""k-means++ on many small sets at once: one set of descriptors for each point."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pointnet_desc.core.chance import Chance

_BATCH_ROWS = 2**15
_ITERATIONS = 20
_BUFFER_BYTES = 2**27
_INTERIM = 40  # Centres that a point keeps while more views are to come.
_SHARE_OF_TEN, _MOST_CENTRES = 0.47, 20  # Adaptive counts sum to this share of what k = 10 would keep.


@dataclass(frozen=True)
class Sightings:
    """N descriptors of points. Each is one view of its point, or the centre of several."""

    descriptors: np.ndarray
    point_ids: np.ndarray
    directions: np.ndarray
    """(N, 3) the mean of the unit vectors from the point to the cameras. The more they differ, the shorter it is."""
    counts: np.ndarray
    """(N,) how many views each stands for."""

    def __len__(self) -> int:
        return len(self.point_ids)

    @classmethod
    def of(cls, descriptors: np.ndarray, point_ids: np.ndarray, directions: np.ndarray | None = None) -> Self:
        """Single views, from unknown directions if none are given."""
        directions = np.zeros((len(point_ids), 3)) if directions is None else directions
        return cls(descriptors, point_ids, directions.astype(np.float32), np.ones(len(point_ids), np.float32))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def merged(self, labels: np.ndarray) -> Self:
        """One centre for each label, in the labels' order."""
        _, firsts, groups = np.unique(labels, return_index=True, return_inverse=True)
        counts = np.bincount(groups, self.counts).astype(np.float32)
        means = sparse.csr_array(
            (self.counts / counts[groups], (groups, np.arange(len(self)))), (len(counts), len(self))
        )
        return type(self)(means @ self.descriptors, self.point_ids[firsts], means @ self.directions, counts)


def _seed_centres(sets: Tensor, weights: Tensor, k: int, chance: Chance) -> Tensor:
    """k-means++: each centre is drawn with probability in proportion to its squared distance from those before."""
    rows, odds, centres = torch.arange(len(sets), device=sets.device), weights, []
    for index in range(k):
        centres.append(sets[rows, torch.multinomial(odds + 1e-20 * weights, 1, generator=chance.generator)[:, 0]])
        distances = (sets - centres[-1][:, None]).square_().sum(2) * weights
        odds = torch.minimum(odds, distances) if index else distances
    return torch.stack(centres, 1)


def _k_means(sets: Tensor, weights: Tensor, k: int, chance: Chance) -> Tensor:
    """Each row's centre (S, N), for sets (S, N, D) whose padding has no weight."""
    centres, previous = _seed_centres(sets, weights, k, chance), None
    for _ in range(_ITERATIONS):
        choice = torch.baddbmm(centres.square().sum(2)[:, None], sets, centres.mT, alpha=-2).argmin(2)
        if previous is not None and torch.equal(choice, previous):
            break
        members = torch.nn.functional.one_hot(choice, k).float() * weights[:, :, None]
        sizes, previous = members.sum(1)[:, :, None], choice
        centres = torch.where(sizes > 0, members.mT @ sets / sizes.clamp(min=1), centres)
    return choice


def _adaptive_counts(seen: Sightings, groups: np.ndarray) -> np.ndarray:
    """Centres for each point, by the root of its scatter, which is what leaves the least scatter overall.

    A descriptor varies mainly with the two angles of the view, so k centres leave about 1 / k of a point's scatter.
    """
    means, sizes = seen.merged(groups).descriptors, np.bincount(groups)
    squares = np.einsum("ij,ij->i", seen.descriptors, seen.descriptors) - np.einsum("ij,ij->i", means, means)[groups]
    needs = np.sqrt(np.maximum(np.bincount(groups, squares * seen.counts), 0))
    budget = _SHARE_OF_TEN * np.minimum(sizes, 10).sum()
    return np.rint(1 + needs * max(0, budget - len(sizes)) / (needs.sum() or 1)).clip(1, _MOST_CENTRES).astype(np.int64)


def cluster(seen: Sightings, k: int | None, seed: int = 0, device: torch.device | str = "cpu") -> Sightings:
    """Up to k centres for each point, in the points' order. With no k, each point gets as many as it needs.

    A point with no more descriptors than that keeps them.
    """
    _, groups, sizes = np.unique(seen.point_ids, return_inverse=True, return_counts=True)
    order, starts = np.argsort(groups, kind="stable"), np.cumsum(sizes) - sizes
    wanted = _adaptive_counts(seen, groups) if k is None else np.full(len(sizes), min(k, len(seen)))
    labels, chance = np.argsort(order), Chance(seed, device)
    for count in np.unique(wanted[sizes > wanted]).tolist():
        waiting = np.flatnonzero((wanted == count) & (sizes > count))
        waiting = waiting[np.argsort(-sizes[waiting], kind="stable")]  # Largest first, so that little is padding.
        while len(waiting):
            slots = np.arange(sizes[waiting[0]])
            batch, waiting = np.split(waiting, [max(1, _BATCH_ROWS // len(slots))])
            rows = order[starts[batch, None] + np.minimum(slots, sizes[batch, None] - 1)]
            present = slots < sizes[batch, None]
            sets, weights = (
                torch.from_numpy(a).to(device) for a in (seen.descriptors[rows], seen.counts[rows] * present)
            )
            labels[rows[present]] = (starts[batch, None] + _k_means(sets, weights, count, chance).cpu().numpy())[
                present
            ]
    return seen.merged(labels)


def cluster_stream(
    views: Iterable[Sightings], k: int | None, seed: int = 0, device: torch.device | str = "cpu"
) -> Sightings:
    """As `cluster`, in memory that does not grow with the views: whenever it fills, each point is cut down."""
    parts: list[Sightings] = []
    free = _BUFFER_BYTES
    for view in views:
        parts.append(view)
        if (free := free - view.descriptors.nbytes) < 0:
            parts = [Sightings.joined(parts)]
            parts = [cluster(parts[0], max(_INTERIM, 2 * (k or 0)), seed, device)]
            free = max(_BUFFER_BYTES, parts[0].descriptors.nbytes // 2)
    parts = [Sightings.joined(parts)]
    return cluster(parts[0], k, seed, device)
