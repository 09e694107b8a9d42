"""Matching a query's features to a codebook's points, at whatever roll the query has."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core import steering
from pointnet_desc.core.index import Index
from pointnet_desc.pipeline.codebook import Codebook

_CANDIDATES, _MOST_CANDIDATES = 6, 384
_SAME_POINT = 0.02  # Of the object's radius. Tracks that were never linked put two points on one spot.
_KEY_SIZE = 95
_CHUNK = 8192


@dataclass(frozen=True)
class Pairing:
    """M features, each with the centre that is nearest to it."""

    features: np.ndarray
    centres: np.ndarray
    scores: np.ndarray
    """1 minus the ratio of its distance to that of the nearest centre of another point."""
    rolls: np.ndarray
    """Radians by which the feature is turned against the centre, or zeros if descriptors cannot be steered."""

    def __len__(self) -> int:
        return len(self.features)

    def select(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(*(values[chosen] for values in vars(self).values()))


class Keying:
    """Descriptors to what an index holds of them. Of steerable ones, that is the main part of what no roll changes."""

    def __init__(self, frequencies: Tensor | None, sample: Tensor) -> None:
        self.frequencies = frequencies
        if frequencies is not None:
            scatter = steering.invariants(sample, frequencies).T.double().cov(correction=0)
            self.basis = torch.linalg.eigh(scatter)[1][:, -_KEY_SIZE:].float()

    def __call__(self, descriptors: Tensor) -> Tensor:
        if self.frequencies is None:
            return descriptors
        return steering.invariants(descriptors, self.frequencies) @ self.basis


class Matcher:
    """A codebook's centres at a byte a number, which changes a distance by well under a percent."""

    def __init__(self, book: Codebook) -> None:
        self.points, self.point_ids, self.frequencies = book.points, book.point_ids, book.model.frequencies
        self.codes = torch.empty(book.descriptors.shape, dtype=torch.int8)
        self.steps = torch.empty(len(self.codes), 1)
        for start in range(0, len(self.codes), _CHUNK):
            rows = torch.tensor(book.descriptors[start : start + _CHUNK], dtype=torch.float32)
            steps = self.steps[start : start + _CHUNK] = rows.abs().amax(1, keepdim=True).clamp(min=1e-20) / 127
            self.codes[start : start + _CHUNK] = rows.div_(steps).round_()
        sample = book.points[:: len(book.points) // _CHUNK + 1]
        self.radius = float(np.median(np.linalg.norm(sample - np.median(sample, 0), axis=1)))
        self.keying = Keying(self.frequencies, self.centres(slice(0, None, len(self) // _CHUNK + 1)))

    def __len__(self) -> int:
        return len(self.codes)

    def centres(self, rows: np.ndarray | slice) -> Tensor:
        return self.codes[rows] * self.steps[rows]

    def means(self) -> np.ndarray:
        """(P, D) of each point's centres."""
        ids = torch.from_numpy(self.point_ids).long()
        sums = torch.zeros(len(self.points), self.codes.shape[1]).index_add_(0, ids, self.centres(slice(None)))
        return (sums / ids.bincount(minlength=len(sums)).clamp(min=1)[:, None]).numpy()

    def keys(self, rows: slice) -> Tensor:
        return self.keying(self.centres(rows))

    def _distances(self, queries: Tensor, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N, k) each: from the queries to their candidates, at the roll that suits each pair best; and that roll."""
        centres = self.centres(candidates)
        if self.frequencies is None:
            return (centres - queries[:, None]).norm(dim=2).numpy(), np.zeros(candidates.shape, np.float32)
        products, rolls = steering.best_rolls(centres, queries[:, None], self.frequencies)
        squares = centres.square().sum(2) + queries.square().sum(1, keepdim=True) - 2 * products
        return squares.clamp(min=0).sqrt().numpy(), rolls.numpy()

    def _pair(self, queries: Tensor, keys: Tensor, index: Index, count: int) -> Pairing:
        candidates = index.search(keys, count)
        distances, rolls = self._distances(queries, candidates)
        best = np.arange(len(queries)), distances.argmin(1)
        places = self.points[self.point_ids[candidates]]
        elsewhere = np.linalg.norm(places - places[best][:, None], axis=2) > _SAME_POINT * self.radius
        rivals = np.where(elsewhere, distances, np.inf).min(1)
        found = Pairing(best[0], candidates[best], 1 - (distances[best] + 1e-9) / (rivals + 1e-9), rolls[best])
        if len(alone := np.flatnonzero(np.isinf(rivals))) and count < min(len(self), _MOST_CANDIDATES):
            deeper = self._pair(queries[alone.tolist()], keys[alone.tolist()], index, 4 * count)
            found.centres[alone], found.scores[alone], found.rolls[alone] = deeper.centres, deeper.scores, deeper.rolls
        return found

    def match(self, descriptors: np.ndarray, index: Index) -> Pairing:
        """Surest first, with each point at most once. `index` holds this codebook's `keys`."""
        queries = torch.from_numpy(descriptors)
        found = self._pair(queries, self.keying(queries), index, _CANDIDATES)
        found = found.select(np.argsort(-found.scores, kind="stable"))
        return found.select(np.sort(np.unique(self.point_ids[found.centres], return_index=True)[1]))
