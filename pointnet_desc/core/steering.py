"""Descriptors that turn with the image.

A steerable descriptor is D / 2 complex numbers, stored as (real, imaginary) pairs, each with a whole frequency k.
Turning the image by an angle multiplies each by exp(i k angle). Angles are radians from the x axis toward the y
axis, which is clockwise on screen.
"""

import math

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core.hardware import gains_by_bfloat16

_VOTERS = 256
_ANGLES, _FINE_ANGLES = 16, 48
_SHARPNESS = 20.0  # Of the kernel that smooths votes: a sigma of 13 degrees.
_RIVAL = 0.3  # A peak this high, against the highest, is worth a full match.


def steer(descriptors: Tensor, frequencies: Tensor, angle: Tensor | float) -> Tensor:
    """The descriptors (..., D) that the image would give if turned by `angle`, which broadcasts against (...)."""
    phase = torch.as_tensor(angle, dtype=descriptors.dtype, device=descriptors.device)[..., None] * frequencies
    real, imaginary = descriptors[..., 0::2], descriptors[..., 1::2]
    cosine, sine = phase.cos(), phase.sin()
    return torch.stack([real * cosine - imaginary * sine, real * sine + imaginary * cosine], -1).flatten(-2)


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


def likely_rolls(first: Tensor, second: Tensor, frequencies: Tensor) -> list[float]:
    """The angles by which `second` (M, D) may be turned against `first` (N, D), likeliest first.

    The first rows of `first` each vote for the angle at which they find their best partner, by how much better it is
    than any at a clearly different angle. A scene with a symmetry gives several peaks.
    """
    voters = first[:_VOTERS]
    angles = torch.arange(_ANGLES) * (2 * math.pi / _ANGLES)
    dtype = torch.bfloat16 if gains_by_bfloat16(first.device) else torch.float32  # Exact enough for a vote.
    turned = steer(voters, frequencies, angles[:, None]).to(dtype)
    parts = [torch.stack([(one @ part.T).amax(1) for one in turned]) for part in second.to(dtype).split(8192)]
    likeness = torch.stack(parts).amax(0).float()
    best, choice = likeness.max(0)
    apart = (angles[:, None] - angles[choice]).cos() < math.cos(1.5 * 2 * math.pi / _ANGLES)
    margin = best - likeness.masked_fill(~apart, -1).amax(0)
    before, after = (likeness.gather(0, (choice[None] + step) % _ANGLES)[0] for step in (-1, 1))
    between = 0.5 * (after - before) / (2 * best - before - after).clamp(min=1e-6)
    votes = (choice + between) * (2 * math.pi / _ANGLES)

    fine = torch.arange(-90, 90) * (math.pi / 90)
    density = (_SHARPNESS * ((fine[:, None] - votes).cos() - 1)).exp() @ margin.square()
    is_peak = (density >= density.roll(1)) & (density > density.roll(-1)) & (density >= _RIVAL * density.max())
    return fine[is_peak][density[is_peak].argsort(descending=True)][:3].tolist() or [0.0]
