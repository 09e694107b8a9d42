"""Precision-recall of pairs of patches, by descriptor distance and by codebook vote, for any kind of data."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pointnet_desc.core.metrics import average_precision, false_positives_at_recall
from pointnet_desc.core.records import Tracks
from pointnet_desc.pipeline.vote import NEIGHBOURS, Votes, pair_probability, vote

FALSE_PER_TRUE = 10
_MOST_TRUE_PER_VIEW_PAIR = 50  # So that the easiest pairs of views, which share the most points, do not set the result.


@dataclass(frozen=True)
class PatchPairs:
    observations: np.ndarray
    """(K, 2) rows of the tracks."""
    labels: np.ndarray
    """(K,) true where both show one point."""


@dataclass(frozen=True)
class Scored:
    scores: np.ndarray
    labels: np.ndarray

    def summary(self) -> dict[str, float]:
        return {
            "average_precision": average_precision(self.scores, self.labels),
            "fpr95": false_positives_at_recall(self.scores, self.labels),
        }


def draw_pairs(tracks: Tracks, view_pairs: Iterable[tuple[int, int]], least_distance: float, seed: int) -> PatchPairs:
    """True pairs, each followed by ten false ones: its first patch with other points of its second view."""
    random, groups = np.random.default_rng(seed % 2**64), [np.empty((0, 1 + FALSE_PER_TRUE, 2), np.int64)]
    for a, b in view_pairs:
        in_a, in_b = tracks.in_view(a), tracks.in_view(b)
        _, of_a, of_b = np.intersect1d(tracks.point_ids[in_a], tracks.point_ids[in_b], return_indices=True)
        chosen = random.permutation(len(of_a))[:_MOST_TRUE_PER_VIEW_PAIR]
        first, second = in_a[of_a[chosen]], in_b[of_b[chosen]]
        far = np.linalg.norm(tracks.positions[second, None] - tracks.positions[in_b], axis=2) >= least_distance
        if (enough := far.sum(1) >= FALSE_PER_TRUE).any():
            others = in_b[np.argsort(random.random(far.shape) - far, 1)[:, :FALSE_PER_TRUE]]
            groups.append(np.stack(np.broadcast_arrays(first[:, None], np.column_stack([second, others])), 2)[enough])
    observations = np.concatenate(groups).reshape(-1, 2)
    return PatchPairs(observations, np.arange(len(observations)) % (1 + FALSE_PER_TRUE) == 0)


def by_distance(descriptors: np.ndarray, pairs: PatchPairs) -> Scored:
    """Minus the distance, for `descriptors` with one row an observation."""
    batches = np.array_split(pairs.observations, len(pairs.labels) // 4096 + 1)
    distances = [np.linalg.norm(descriptors[rows[:, 0]] - descriptors[rows[:, 1]], axis=1) for rows in batches]
    return Scored(-np.concatenate(distances), pairs.labels)


def by_vote(descriptors: np.ndarray, tracks: Tracks, pairs: PatchPairs) -> Scored:
    """The pair probability, where each patch is voted on by the observations of all views but its own."""
    ballots = np.empty((len(descriptors), NEIGHBOURS), np.int64)
    for view_id in np.unique(tracks.view_ids):
        own = tracks.view_ids == view_id
        ballots[own] = vote(descriptors[own], descriptors[~own], tracks.point_ids[~own]).ballots
    first, second = (Votes(ballots[rows]) for rows in pairs.observations.T)
    return Scored(pair_probability(first, second), pairs.labels)
