"""Exhaustive Euclidean nearest neighbours, in bounded memory."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

_BLOCK = 2**20  # Distances held at once.
_SAMPLE = 256


def _distance_blocks(
    queries: np.ndarray, database: np.ndarray, dtype: torch.dtype = torch.float32
) -> Iterator[tuple[slice, Tensor]]:
    """Squared distances (rows, len(database)), for a few rows of `queries` at a time."""
    left, right = (torch.tensor(np.ascontiguousarray(rows), dtype=torch.float32) for rows in (queries, database))
    middle = right.mean(0)  # About it, the expansion below loses no digits to a common offset.
    left, right = left - middle, right - middle
    # |a - b|^2 = (a, |a|^2, 1) . (-2 b, 1, |b|^2), so that one product does it all.
    left = torch.column_stack([left, left.square().sum(1), torch.ones(len(left))]).to(dtype)
    right = torch.column_stack([-2 * right, torch.ones(len(right)), right.square().sum(1)]).to(dtype)
    step = max(32, _BLOCK // len(right))
    for start in range(0, len(left), step):
        yield slice(start, start + step), left[start : start + step] @ right.T


def nearest(queries: np.ndarray, database: np.ndarray, count: int) -> np.ndarray:
    """Rows of `database` (N, k), nearest first, where k is `count` or all that there are."""
    found = np.empty((len(queries), min(count, len(database))), np.int64)
    if found.size:
        for rows, distances in _distance_blocks(queries, database):
            found[rows] = distances.topk(found.shape[1], largest=False).indices.numpy()
    return found


def mutual_nearest(
    first: np.ndarray, second: np.ndarray, dtype: torch.dtype = torch.float32
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (M, 2) that are each other's nearest, and each one's distance over that to the runner-up in `second`.

    Rows are ranked in `dtype`. The distances of those that win are exact.
    """
    if not len(first) or not len(second):
        return np.empty((0, 2), np.int64), np.empty(0, np.float32)
    partners, columns = np.empty((2, len(first)), np.int64), []
    best, farthest = np.empty(len(first), f"i{dtype.itemsize}"), 2 ** (8 * dtype.itemsize - 1) - 1
    for rows, distances in _distance_blocks(first, second, dtype):
        # A positive float's bits rank as it does. NumPy's argmin is several times faster than torch's, but has no bf16.
        values = distances.view(torch.from_numpy(best).dtype).numpy()
        columns.append(values.min(0))
        partners[0, rows] = values.argmin(1)
        chosen = np.arange(len(values)), partners[0, rows]
        best[rows], values[chosen] = values[chosen], farthest
        partners[1, rows] = values.argmin(1)
    mutual = np.flatnonzero(best <= np.min(columns, 0)[partners[0]])
    gaps = (second[partners[:, mutual]] - first[mutual]).astype(np.float32, copy=False)
    rounding = 1e-5 * float(np.var(second[:_SAMPLE], 0).sum() + np.var(first[:_SAMPLE], 0).sum()) + 1e-30
    least, runner_up = np.maximum(np.einsum("kmd,kmd->km", gaps, gaps), rounding)
    order = np.argsort(least, kind="stable")
    kept = np.sort(order[np.unique(partners[0, mutual[order]], return_index=True)[1]])  # Of tied rows, the nearest.
    ratios = np.sqrt(least[kept] / runner_up[kept]).clip(max=1) * (len(second) > 1)
    return np.column_stack([mutual[kept], partners[0, mutual[kept]]]), ratios


def nearest_both_ways(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` pairs (M, 2) in which either is the other's nearest: mutual ones first, then the nearly mutual."""
    forward, backward = np.empty(len(first), np.int64), np.zeros(len(second), np.int64)
    ahead, behind = np.empty(len(first), np.float32), np.full(len(second), np.inf, np.float32)
    for rows, distances in _distance_blocks(first, second):
        values = distances.numpy()
        forward[rows] = values.argmin(1)
        ahead[rows] = values[np.arange(len(values)), forward[rows]]
        least = distances.amin(0).numpy()
        at, columns = np.divmod(np.flatnonzero(values == np.where(least < behind, least, np.nan)), len(second))
        backward[columns], behind[columns] = at + rows.start, least[columns]
    others = np.flatnonzero(forward[backward] != np.arange(len(second)))
    pairs = np.column_stack([np.append(np.arange(len(first)), backward[others]), np.append(forward, others)])
    lengths = np.append(ahead, behind[others])
    slack = 2 * lengths - ahead[pairs[:, 0]] - behind[pairs[:, 1]]
    return pairs[np.lexsort([lengths, slack])[:count]]


def coherent(first: np.ndarray, second: np.ndarray, neighbours: int = 24, shared: int = 7) -> np.ndarray:
    """Which matched points (M, d) keep their company.

    A true match has the same matches around it on both sides, under any turn, zoom or smooth warp. A match onto the
    next brick or window usually does not.
    """
    if len(first) <= neighbours:
        return np.ones(len(first), bool)
    from scipy.spatial import KDTree

    near_first, near_second = (KDTree(points).query(points, neighbours + 1)[1] for points in (first, second))
    together = np.sort(np.hstack([near_first, near_second]), 1)
    return np.sum(together[:, 1:] == together[:, :-1], 1) > shared
