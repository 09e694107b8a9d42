"""Descriptors that turn with the image.

A steerable descriptor is D / 2 complex numbers, stored as (real, imaginary) pairs, each with a whole frequency k.
Turning the image by an angle multiplies each by exp(i k angle). Angles are radians from the x axis toward the y
axis, which is clockwise on screen.
"""

import math

import numpy as np
import torch
from torch import Tensor

_VOTERS, _FEW_VOTERS, _FEW_PARTNERS = 320, 96, 768
_CLEAR = 0.2  # The height of a lone peak that needs no more voters.
_BLOCK = 2**20  # Products held at once.
_ANGLES, _FINE_ANGLES = 16, 48
_SHARPNESS = 20.0  # Of the kernel that smooths votes: a sigma of 13 degrees.
_RIVAL = 0.3  # A peak this high, against the highest, is worth a full match.


def steer(descriptors: Tensor, frequencies: Tensor, angle: Tensor | float) -> Tensor:
    """The descriptors (..., D) that the image would give if turned by `angle`, which broadcasts against (...)."""
    phase = torch.as_tensor(angle, dtype=descriptors.dtype, device=descriptors.device)[..., None] * frequencies
    cosine, sine = phase.cos(), phase.sin()
    swapped = torch.stack([descriptors[..., 1::2], descriptors[..., 0::2]], -1).flatten(-2)
    along, across = (torch.stack(parts, -1).flatten(-2) for parts in ((cosine, cosine), (-sine, sine)))
    return (descriptors * along).addcmul_(swapped, across)


def _complex(descriptors: Tensor) -> Tensor:
    return torch.view_as_complex(descriptors.contiguous().unflatten(-1, (-1, 2)))


def invariants(descriptors: Tensor, frequencies: Tensor) -> Tensor:
    """Keys (N, K) that no roll changes: the terms of frequency 0, and of the others the lengths and relative phases."""
    terms, turning = _complex(descriptors), frequencies > 0
    lengths = terms.abs()
    rooted = terms * (lengths + 0.02).rsqrt()
    chained = turning[1:] & (frequencies[1:] == frequencies[:-1])
    phases = (rooted[:, 1:] * rooted[:, :-1].conj())[:, chained]
    parts = [
        torch.view_as_real(terms[:, ~turning]).flatten(1),
        lengths[:, turning],
        torch.view_as_real(phases).flatten(1),
    ]
    return torch.cat(parts, 1)


def best_rolls(first: Tensor, second: Tensor, frequencies: Tensor) -> tuple[Tensor, Tensor]:
    """The largest dot product of descriptors (..., D) under any roll of `first`, and that roll."""
    angles = torch.arange(-_FINE_ANGLES // 2, _FINE_ANGLES // 2) * (2 * math.pi / _FINE_ANGLES)
    waves = torch.view_as_real(torch.polar(torch.ones(1), angles[:, None] * frequencies)).flatten(1)
    products = (torch.view_as_real(_complex(first).conj() * _complex(second)).flatten(-2) @ waves.T).numpy()
    choice = products.argmax(-1)
    return torch.from_numpy(np.take_along_axis(products, choice[..., None], -1)[..., 0]), angles[choice]


def _peaks(voters: Tensor, others: Tensor, frequencies: Tensor, dtype: torch.dtype) -> tuple[list[float], float]:
    """The angles that get the most votes, and the best one's height.

    Each voter chooses the angle at which it finds its best partner, by how much better that is than any at a clearly
    different angle.
    """
    angles = torch.arange(_ANGLES) * (2 * math.pi / _ANGLES)
    turned = steer(voters, frequencies, angles[:, None]).flatten(0, 1).to(dtype)
    parts = [(part @ turned.T).amax(0) for part in others.to(dtype).split(_BLOCK // len(turned))]
    likeness = torch.stack(parts).amax(0).float().unflatten(0, (_ANGLES, -1))
    best, choice = likeness.max(0)
    apart = (angles[:, None] - angles[choice]).cos() < math.cos(1.5 * 2 * math.pi / _ANGLES)
    margin = best - likeness.masked_fill(~apart, -1).amax(0)
    before, after = (likeness.gather(0, (choice[None] + step) % _ANGLES)[0] for step in (-1, 1))
    between = 0.5 * (after - before) / (2 * best - before - after).clamp(min=1e-6)
    votes = (choice + between) * (2 * math.pi / _ANGLES)

    fine = torch.arange(-90, 90) * (math.pi / 90)
    density = (_SHARPNESS * ((fine[:, None] - votes).cos() - 1)).exp() @ margin.square()
    is_peak = (density >= density.roll(1)) & (density > density.roll(-1)) & (density >= _RIVAL * density.max())
    return fine[is_peak][density[is_peak].argsort(descending=True)][:3].tolist() or [0.0], float(density.max())


def likely_rolls(first: Tensor, second: Tensor, frequencies: Tensor, dtype: torch.dtype = torch.float32) -> list[float]:
    """The angles by which `second` (M, D) may be turned against `first` (N, D), likeliest first.

    Both have their strongest rows first, and a few of those mostly decide. A scene with a symmetry gives several.
    """
    rolls, height = _peaks(first[:_FEW_VOTERS], second[:_FEW_PARTNERS], frequencies, dtype)
    return rolls if len(rolls) == 1 and height >= _CLEAR else _peaks(first[:_VOTERS], second, frequencies, dtype)[0]
