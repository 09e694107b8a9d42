"""Where to describe a frame: warm and cold spots, or a uniform grid."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pointnet_desc.patches.filters import blur, window_maximum

BORDER = 4
_BLUR = 6  # A sigma of 1.7 px.


def _blobness(frames: Tensor) -> Tensor:
    """The root of the Hessian's determinant. Saddles are left out: they are found again less often than spots."""
    smooth = functional.pad(blur(frames, _BLUR), (1, 1, 1, 1), mode="replicate")
    dx, dy = smooth.diff(dim=-1), smooth.diff(dim=-2)
    xx, yy = dx[..., 1:-1, :].diff(dim=-1), dy[..., 1:-1].diff(dim=-2)
    across = smooth[..., 2:] - smooth[..., :-2]
    xy = (across[..., 2:, :] - across[..., :-2, :]) / 4
    return (xx * yy - xy.square()).clamp(min=0).sqrt()


def blobs(normalised: Tensor, count: int, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The strongest blobs of normalised frames (B, 1, H, W), within the boolean map `allowed`.

    Returns sub-pixel points (B, count, 2) and strengths (B, count), strongest first. Padding has strength 0.
    """
    response = _blobness(normalised)
    peaks = response * (response == window_maximum(response, 2))
    if allowed is not None:
        peaks = peaks * allowed
    width = response.shape[-1]
    peaks = functional.pad(peaks[..., BORDER:-BORDER, BORDER:-BORDER], (BORDER,) * 4).flatten(1)
    strengths, index = peaks.topk(min(count, peaks.shape[1]))

    def vertex(step: int) -> Tensor:
        before, after = (response.flatten(1).gather(1, (index + shift) % peaks.shape[1]) for shift in (-step, step))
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
