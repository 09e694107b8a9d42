"""Frames (B, 1, H, W) in any units to frames that depend on neither gain nor offset."""

import torch
from torch import Tensor
from torch.nn import functional

from pointnet_desc.patches.filters import blur, resize

_PROBE = 61  # The side of the lattice that estimates percentiles: prime, so that it does not lock on to stripes.
_CELL = 4  # The local mean is taken on cells of this many pixels, and comes out with a sigma of about 6 px.
_BLANK = 1e-5  # Of the frame's span: a local deviation that any sensor's noise exceeds.


def _value_range(frames: Tensor) -> tuple[Tensor, Tensor]:
    """The 0.5th percentile, and the span from it to the 99.5th, which is never zero."""
    ordered = functional.interpolate(frames, size=(_PROBE, _PROBE), mode="bilinear").flatten(1).sort().values
    cut = _PROBE**2 // 200
    low, high = ordered[:, cut, None, None, None], ordered[:, -1 - cut, None, None, None]
    extent = frames.amax((1, 2, 3), keepdim=True) - frames.amin((1, 2, 3), keepdim=True)
    span = high - low + 1e-4 * extent
    return low, torch.where(extent > 0, span, torch.ones_like(span))


def stretch(frames: Tensor) -> Tensor:
    """The 0.5th to the 99.5th percentile on [0, 1]."""
    low, span = _value_range(frames)
    return ((frames - low) / span).clamp(0, 1)


def level(frames: Tensor) -> Tensor:
    """Like `stretch`, but compressing what lies outside: a dead pixel shrinks to at most one span beyond."""
    low, span = _value_range(frames)
    scaled = (frames - low).div_(span)
    inside = scaled.clamp(0, 1)
    excess = scaled - inside
    return inside.addcdiv(excess, excess.abs().add_(1))


def local_mean(frames: Tensor) -> Tensor:
    return resize(blur(functional.avg_pool2d(frames, _CELL), 4), like=frames)


def normalise(frames: Tensor) -> Tensor:
    """Local contrast, in units of the local mean deviation."""
    levelled = level(frames)
    detail = levelled - local_mean(levelled)
    deviation = local_mean(detail.abs())
    # Means of roots, so that a few violent edges (a border, the sky) do not set the floor for the whole frame.
    typical = deviation.sqrt().mean((2, 3), keepdim=True).square()
    noise = (detail - blur(detail)).abs().sqrt().mean((2, 3), keepdim=True).square()
    # Nor does a blank part lower it, such as the corners of a turned or rectified frame.
    filled = (deviation / _BLANK).clamp_(max=1).mean((2, 3), keepdim=True).clamp(min=0.2)
    contrast = detail / (deviation + ((2 * noise + typical) / filled.square() + 1e-4))
    return contrast * contrast.abs().mul_(0.5).add_(1).rsqrt_()
