"""The points around given centres, on any device, in memory that follows the number of points and not their extent."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_CPU_PAIRS = 2**19  # Of a centre and a point, held at once.
_CUDA_PAIRS = 2**26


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


def groups(points: Tensor, centres: Tensor, radius: float) -> Iterator[Group]:
    """Halve the centres, as a k-d tree does, until those of a group and the points in their box are few enough."""
    limit = _CPU_PAIRS if points.is_cpu else _CUDA_PAIRS
    waiting = [tuple(torch.arange(len(rows), device=points.device) for rows in (centres, points))]
    while waiting:
        rows, near = waiting.pop()
        own = centres.index_select(0, rows)
        low, high = own.detach().T.contiguous().aminmax(dim=1)
        middle, offsets = (low + high) / 2, points.index_select(0, near)
        offsets = offsets - middle
        beyond = (offsets.abs() - ((high - low) / 2 + radius)).relu_() @ torch.ones_like(middle)
        inside = (beyond == 0).nonzero()[:, 0]
        near = near.index_select(0, inside)
        if len(rows) == 1 or len(rows) * len(near) <= limit:
            yield Group(rows, near, own - middle, offsets.index_select(0, inside))
        else:
            waiting += [(half, near) for half in rows[own[:, (high - low).argmax()].argsort()].chunk(2)]


def in_order(parts: list[tuple[Tensor, Tensor]]) -> Tensor:
    """Join (rows, values) of all the groups into one value for each centre."""
    if len(parts) == 1:
        return parts[0][1]
    rows, values = (torch.cat(column) for column in zip(*parts, strict=True))
    return values.index_select(0, rows.argsort())
