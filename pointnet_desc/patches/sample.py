"""Reading patches out of frames. The centre of the top-left pixel is (0, 0)."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def square_offsets(side: int, step: float = 1.0) -> Tensor:
    """(side, side, 2) offsets in pixels, `step` apart."""
    axis = (torch.arange(side) - (side - 1) / 2) * step
    return torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1)


def polar_offsets(radii: Tensor, sectors: int) -> Tensor:
    """(rings, sectors, 2) offsets in pixels."""
    angles = torch.arange(sectors) * (2 * math.pi / sectors)
    return radii[:, None, None] * torch.stack([angles.cos(), angles.sin()], -1)


def inverted(matrices: Tensor) -> Tensor:
    """Of (N, 3, 3), by cofactors: a GPU's solvers cannot all be part of a CUDA graph."""
    cofactors = torch.linalg.cross(matrices.roll(-1, 1), matrices.roll(-2, 1))
    return cofactors.mT / (matrices * cofactors)[:, :1].sum(2, keepdim=True)


def sample(frames: Tensor, positions: Tensor, octave: int = 0, outside: str = "zeros") -> Tensor:
    """Values (B N, 1, h, w) at `positions` (B, N, h, w, 2), from frames that were halved `octave` times."""
    scale = 2.0 ** (1 - octave) / torch.cat([frames.new_full((1,), side) for side in frames.shape[:1:-1]])
    # Rows are scaled whole, because broadcasting along an axis of length two is several times slower.
    scale = scale.repeat(positions.shape[2] * positions.shape[3])
    grid = torch.addcmul(scale / 2 - 1, positions.flatten(2), scale)
    if not torch.compiler.is_exporting() and len(frames) == 1:
        # On a CPU, grid_sample gives each frame one thread.
        frames = frames.expand(math.gcd(positions.shape[1], 8), -1, -1, -1)
    grid = grid.reshape(frames.shape[0], 1, -1, 2)
    values = functional.grid_sample(frames, grid, padding_mode=outside, align_corners=False)
    return values.reshape(-1, 1, *positions.shape[2:4])


def around(points: Tensor, offsets: Tensor) -> Tensor:
    """Positions (B, N, h, w, 2) for points (B, N, 2) and offsets (h, w, 2)."""
    return (points.repeat(1, 1, offsets.shape[1])[:, :, None] + offsets.flatten(1)).unflatten(-1, (-1, 2))
