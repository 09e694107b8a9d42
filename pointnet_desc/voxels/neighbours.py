"""The points around given centres, on any device, in memory that follows the number of points and not their extent."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_CPU_PAIRS = 2**19  # Of a centre and a point, held at once.
_CUDA_PAIRS = 2**26
_UNSIFTED_PAIRS = 2**24
_WIDEST = 200  # Radii. About the middle of a wider group, float32 would blur its distances.


@dataclass(frozen=True)
class Group:
    """K centres that lie close together, and the M points that may be near them. Both are about the group's middle."""

    rows: Tensor
    """(K,) which of all the centres."""
    near: Tensor
    """(M,) which of all the points."""
    centres: Tensor
    points: Tensor

    def closeness(self, radius: float) -> Tensor:
        """(K, M) 1 - (distance / radius)^2, which is positive within the radius."""
        centres, points = self.centres.detach() / radius, self.points / radius
        left = torch.column_stack([2 * centres, 1 - centres.square().sum(1), torch.ones_like(centres[:, 0])])
        return left @ torch.column_stack([points, torch.ones_like(points[:, 0]), -points.square().sum(1)]).T

    def within(self, radius: float, axes: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """For each of E neighbours: its centre in the group, its row among all points, and its x, y and z.

        `axes` (K, 3, 3) map an offset from each centre to that centre's own coordinates.
        """
        closeness = self.closeness(radius).flatten()
        if closeness.is_cpu:  # NumPy's is several times faster.
            pairs = torch.from_numpy(np.flatnonzero(closeness.numpy() > 0))
        else:
            pairs = (closeness > 0).nonzero()[:, 0]
        starts = torch.arange(len(self.rows) + 1, device=pairs.device) * len(self.near)
        owners = torch.repeat_interleave(torch.searchsorted(pairs, starts).diff(), output_size=len(pairs))
        maps = torch.cat([axes, -axes @ self.centres[:, :, None]], 2)
        points = functional.pad(self.points, (0, 1), value=1).T
        local = [(maps[:, axis] @ points).flatten().index_select(0, pairs) for axis in range(3)]
        return owners, self.near.index_select(0, pairs.sub(owners, alpha=len(self.near))), local


def _split(
    points: np.ndarray, centres: np.ndarray, radius: float, limit: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Halve the centres (3, K), as a k-d tree does, until they and the points (3, N) in their box are few enough."""
    waiting = [(np.arange(centres.shape[1]), np.arange(points.shape[1]))]
    while waiting:
        rows, near = waiting.pop()
        own, candidates = centres.take(rows, 1), points.take(near, 1)
        low, high = own.min(1, keepdims=True), own.max(1, keepdims=True)
        near = near[((candidates >= low - radius) & (candidates <= high + radius)).all(0)]
        if len(rows) == 1 or (len(rows) * len(near) <= limit and (high - low).max() <= _WIDEST * radius):
            yield rows, near
        else:
            order = rows[own[(high - low).argmax()].argpartition(len(rows) // 2)]
            waiting += [(order[: len(rows) // 2], near), (order[len(rows) // 2 :], near)]


def groups(points: Tensor, centres: Tensor, radius: float) -> Iterator[Group]:
    of_points, of_centres = (np.ascontiguousarray(values.detach().cpu().numpy().T) for values in (points, centres))
    for found in _split(of_points, of_centres, radius, _CPU_PAIRS if points.is_cpu else _CUDA_PAIRS):
        rows, near = (torch.from_numpy(indices).to(points.device) for indices in found)
        own = centres.index_select(0, rows)
        middle = own.detach().mean(0)
        yield Group(rows, near, own - middle, points.index_select(0, near) - middle)


@dataclass(frozen=True)
class Neighbours:
    """E pairs of a centre and a point. Those that are too far apart, if any, have no area."""

    rows: Tensor
    """(K,) which of all the centres."""
    owners: Tensor
    """(E,) which of these K."""
    areas: Tensor
    local: list[Tensor]
    """x, y and z, in the centre's own coordinates."""


def _unsifted(
    points: Tensor, areas: Tensor, centres: Tensor, axes: Tensor, radius: float, most: int | None
) -> Iterator[Neighbours]:
    """From a stack of clouds, in shapes that no value decides."""
    for rows in torch.arange(len(centres), device=centres.device).split(max(1, _UNSIFTED_PAIRS // points.shape[1])):
        clouds = rows // (len(centres) // len(points))
        offsets, own = points.mT.contiguous()[clouds] - centres[rows, :, None], areas[clouds]
        squares = offsets.detach().square().sum(1)
        if most and most < points.shape[1]:
            squares, nearest = squares.topk(most, largest=False, sorted=False)
            offsets, own = offsets.gather(2, nearest[:, None].expand(-1, 3, -1)), own.gather(1, nearest)
        owners = torch.arange(len(rows), device=rows.device).repeat_interleave(own.shape[1])
        local = [values.flatten() for values in (axes[rows] @ offsets).unbind(1)]
        yield Neighbours(rows, owners, (own * (squares < radius**2)).flatten(), local)


def neighbours(
    points: Tensor, areas: Tensor, centres: Tensor, axes: Tensor, radius: float, most: int | None = None
) -> Iterator[Neighbours]:
    """`axes` (K, 3, 3) map an offset from each centre to that centre's own coordinates. None has more than `most`.

    A GPU takes every pair sooner than it tells the host how many are near, unless there are very many.
    """
    if points.ndim == 3:
        yield from _unsifted(points, areas, centres, axes, radius, most)
    elif not points.is_cpu and len(points) * len(centres) <= _UNSIFTED_PAIRS:
        yield from _unsifted(points[None], areas[None], centres, axes, radius, most)
    else:
        for group in groups(points, centres, radius):
            owners, sources, local = group.within(radius, axes[group.rows])
            yield Neighbours(group.rows, owners, areas.index_select(0, sources), local)


def in_order(parts: list[tuple[Tensor, Tensor]]) -> Tensor:
    """Join (rows, values) of all the groups into one value for each centre."""
    if len(parts) == 1:
        return parts[0][1]
    rows, values = (torch.cat(column) for column in zip(*parts, strict=True))
    return values.index_select(0, torch.empty_like(rows).scatter_(0, rows, torch.arange(len(rows), device=rows.device)))
