"""Finding the likely neighbours of many queries among a codebook's keys."""

import math
from collections.abc import Callable
from typing import Any, Protocol, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pointnet_desc.core.hardware import gains_by_bfloat16

Keys = Callable[[slice], Tensor]
"""Gives some rows (n, K) of a table that is never in memory whole."""

LARGE = 50_000
"""From so many keys on, FAISS is faster on a CPU."""
_CHUNK = 8192
_BLOCK = 2**22  # Scores held at once, or 64 for each key if that is more.
_MOST_RUN = 32
_CUDA_FACTOR = 32
_CODES = 16
_TRAINING_KEYS, _PROBES = 24, 12  # For each list; and lists read for each query.


class Index(Protocol):
    def search(self, queries: Tensor, count: int) -> np.ndarray:
        """Rows (N, k) of about `count` near keys for each query, in no order. A row may repeat."""


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, count, _CHUNK)]


class Exhaustive:
    """Compares every query with every key, a block at a time.

    Sorting all the scores would cost more than computing them. So the keys are cut into short runs, and the answer is
    the best key of each of the best runs. It always holds the nearest key, and a run is mostly one point's centres.
    """

    def __init__(self, keys: Keys, count: int, device: torch.device, in_bfloat16: bool | None = None) -> None:
        sample = keys(slice(0, count, count // _CHUNK + 1))
        self.middle, self.scale = sample.mean(0), float((sample - sample.mean(0)).square().sum(1).mean().sqrt()) or 1.0
        self.count, self.run = count, min(_MOST_RUN, count // 256 + 1)
        in_bfloat16 = gains_by_bfloat16(device) if in_bfloat16 is None else in_bfloat16
        self.keys = torch.zeros(
            (math.ceil(count / self.run) * self.run, 8 * (sample.shape[1] // 8 + 1)),
            dtype=torch.bfloat16 if in_bfloat16 else torch.float32,
            device=device,
        )
        self.keys[count:, -1] = -1e30
        for rows in _chunks(count):
            # The nearest key has the largest q . k - |k|^2 / 2, which is one product if a column holds the second term.
            centred = self._centred(keys(rows))
            centred[:, -1] = (1 - centred.square().sum(1)) / 2
            self.keys[:count][rows] = centred

    def _centred(self, rows: Tensor) -> Tensor:
        return functional.pad((rows - self.middle) / self.scale, (0, self.keys.shape[1] - rows.shape[1]))

    def search(self, queries: Tensor, count: int) -> np.ndarray:
        centred = self._centred(queries).to(self.keys)
        centred[:, -1] = 1
        found, block = [], _BLOCK * (1 if self.keys.is_cpu else _CUDA_FACTOR)
        for some in centred.split(max(64, block // len(self.keys) // 64 * 64)):
            scores = (self.keys @ some.T).unflatten(0, (-1, self.run))
            runs = scores.amax(1).T.float().topk(min(count, len(scores)), sorted=False).indices
            within = scores[runs, :, torch.arange(len(some), device=runs.device)[:, None]]
            found.append(runs * self.run + within.argmax(2))
        return torch.cat(found).cpu().numpy()


class Inverted:
    """FAISS's inverted lists, with four bits for every two numbers of a key."""

    def __init__(self, keys: Keys, count: int, seed: int = 0) -> None:
        import faiss

        lists = max(1, round(math.sqrt(count) / 2))
        sample = self._even(keys(slice(0, count, max(1, count // (_TRAINING_KEYS * lists)))))
        sample = np.resize(sample, (max(_CODES, len(sample)), sample.shape[1]))  # FAISS needs a key for each code.
        self.index = cast(Any, faiss.index_factory(sample.shape[1], f"IVF{lists},PQ{sample.shape[1] // 2}x4fs"))
        for settings in (self.index.cp, self.index.pq.cp):
            settings.niter, settings.min_points_per_centroid, settings.seed = 6, 1, seed
        self.index.train(sample)
        for rows in _chunks(count):
            self.index.add(self._even(keys(rows)))
        self.index.nprobe = _PROBES

    @staticmethod
    def _even(rows: Tensor) -> np.ndarray:
        return functional.pad(rows, (0, -rows.shape[1] % 4)).contiguous().numpy()

    def nearest(self, queries: Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rough squared distances and rows, (N, count) each, nearest first. Where the lists run out, rows are -1."""
        return self.index.search(self._even(queries), count)

    def search(self, queries: Tensor, count: int) -> np.ndarray:
        found = self.nearest(queries, 2 * count)[1]
        return np.where(found < 0, found[:, :1].clip(0), found)


def build_index(keys: Keys, count: int, device: torch.device) -> Index:
    return Inverted(keys, count) if count >= LARGE and device.type == "cpu" else Exhaustive(keys, count, device)
