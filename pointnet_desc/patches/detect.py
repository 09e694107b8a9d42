"""Where to describe a frame: warm and cold spots, or a uniform grid."""

import math

import torch
from torch import Tensor

from pointnet_desc.patches.filters import blur, window_maximum

BORDER = 4
_BLUR = 6  # A sigma of 1.7 px.


def _blobness(frames: Tensor) -> Tensor:
    """The Hessian's determinant. It is negative at saddles, which are found again less often than spots."""
    smooth = blur(frames, _BLUR, margin=1)
    middle, across = smooth[..., 1:-1, 1:-1], smooth[..., 2:] - smooth[..., :-2]
    xx = (smooth[..., 1:-1, 2:] + smooth[..., 1:-1, :-2]).sub_(middle, alpha=2)
    yy = (smooth[..., 2:, 1:-1] + smooth[..., :-2, 1:-1]).sub_(middle, alpha=2)
    xy = across[..., 2:, :] - across[..., :-2, :]
    return xx.mul_(yy).addcmul_(xy, xy, value=-1 / 16)


def _strongest(peaks: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest values (B, count) of maps (B, 1, H, W), and their flat indices.

    Of three pixels above one another only one can be a peak, so only a third need to be ranked.
    """
    width = peaks.shape[-1]
    threes = peaks[:, 0, : peaks.shape[-2] // 3 * 3].unflatten(1, (-1, 3))
    highest = threes[:, :, 0].maximum(threes[:, :, 1]).maximum(threes[:, :, 2]).flatten(1).clamp_(min=0)
    values, index = highest.topk(min(count, highest.shape[1]))
    index = index + index // width * (2 * width)
    first, second = (peaks.flatten(1).gather(1, index + step) != values for step in (0, width))
    return values, index + width * (first.long() + (first & second))


def blobs(normalised: Tensor, count: int, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The strongest blobs of normalised frames (B, 1, H, W), within the boolean map `allowed`.

    Returns sub-pixel points (B, count, 2) and strengths (B, count), strongest first. Padding has strength 0.
    """
    response = _blobness(normalised)
    # Far below zero wherever a neighbour is higher. Arithmetic is several times faster than a boolean mask.
    peaks = response.lerp(window_maximum(response, 2), -1e9)
    if allowed is not None:
        peaks *= allowed
    for edge in (peaks[..., :BORDER, :], peaks[..., -BORDER:, :], peaks[..., :BORDER], peaks[..., -BORDER:]):
        edge.zero_()
    squares, index = _strongest(peaks, count)
    width, strengths, flat = response.shape[-1], squares.sqrt(), response.flatten(1)

    def vertex(step: int) -> Tensor:
        before, after = (flat.gather(1, (index + shift) % flat.shape[1]).relu().sqrt() for shift in (-step, step))
        return (0.5 * (after - before) / (2 * strengths - before - after).clamp(min=1e-9)).clamp(-0.5, 0.5)

    return torch.stack([index % width + vertex(1), index // width + vertex(width)], -1), strengths


def grid(frames: Tensor, count: int, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """At most `count` points of a uniform grid, in the form that `blobs` returns, each of strength 1."""
    height, width = frames.shape[-2:]
    step = math.ceil(math.sqrt(height * width / count))
    rows, columns = (torch.arange(step // 2, side - step // 2, step, device=frames.device) for side in (height, width))
    y, x = (axis.flatten()[:count] for axis in torch.meshgrid(rows, columns, indexing="ij"))
    inside = torch.ones_like(frames, dtype=torch.bool) if allowed is None else allowed
    return torch.stack([x, y], -1).float().expand(len(frames), -1, -1), inside[:, 0, y, x].float()


DETECTORS = {"blobs": blobs, "grid": grid}
