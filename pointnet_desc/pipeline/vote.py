"""Naming a descriptor's point by the vote of its nearest codes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.search import nearest

NEIGHBOURS = 5


@dataclass(frozen=True)
class Votes:
    ballots: np.ndarray
    """(N, n) the point IDs of each query's n nearest codes, nearest first."""

    def __len__(self) -> int:
        return len(self.ballots)

    def select(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(self.ballots[chosen])

    def _tallies(self) -> np.ndarray:
        return np.sum(self.ballots[:, :, None] == self.ballots[:, None], 2)

    @property
    def point_ids(self) -> np.ndarray:
        """(N,) the ID with the most votes. Of tied IDs, the one with the nearest code."""
        return self.ballots[np.arange(len(self)), self._tallies().argmax(1)]

    @property
    def probabilities(self) -> np.ndarray:
        """(N,) the winner's share of the votes."""
        return self._tallies().max(1) / self.ballots.shape[1]


def vote(queries: np.ndarray, codes: np.ndarray, point_ids: np.ndarray, neighbours: int = NEIGHBOURS) -> Votes:
    if neighbours < 1 or not len(codes):
        raise InputError("voting needs at least one neighbour and one code")
    return Votes(point_ids[nearest(queries, codes, neighbours)])


def pair_probability(first: Votes, second: Votes) -> np.ndarray:
    """(N,) that row i of both shows one point: the sum over IDs of the product of the two vote probabilities."""
    if len(first) != len(second):
        raise InputError(f"pairs need as many votes on one side as on the other, not {len(first)} and {len(second)}")
    return np.mean(first.ballots[:, :, None] == second.ballots[:, None], (1, 2))
