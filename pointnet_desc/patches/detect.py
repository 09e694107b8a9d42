"""Where to describe a frame: Shi-Tomasi corners, or a uniform grid."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pointnet_desc.patches.filters import blur, window_maximum

BORDER = 4


def _cornerness(frames: Tensor) -> Tensor:
    """The root of the structure tensor's smaller eigenvalue."""
    smooth = functional.pad(blur(frames, 1), (1, 1, 1, 1), mode="replicate")
    dx = smooth[..., 1:-1, 2:] - smooth[..., 1:-1, :-2]
    dy = smooth[..., 2:, 1:-1] - smooth[..., :-2, 1:-1]
    xx, xy, yy = (blur(product, 2) for product in (dx * dx, dx * dy, dy * dy))
    return (xx + yy - ((xx - yy).square() + 4 * xy.square()).sqrt()).clamp(min=0).sqrt()


def corners(normalised: Tensor, count: int, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The strongest corners of normalised frames (B, 1, H, W), within the boolean map `allowed`.

    Returns sub-pixel points (B, count, 2) and strengths (B, count), strongest first. Padding has strength 0.
    """
    response = _cornerness(normalised)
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
    """At most `count` points of a uniform grid, in the form that `corners` returns, each of strength 1."""
    height, width = frames.shape[-2:]
    step = math.ceil(math.sqrt(height * width / count))
    rows, columns = (torch.arange(step // 2, side - step // 2, step, device=frames.device) for side in (height, width))
    y, x = (axis.flatten()[:count] for axis in torch.meshgrid(rows, columns, indexing="ij"))
    inside = torch.ones_like(frames, dtype=torch.bool) if allowed is None else allowed
    return torch.stack([x, y], -1).float().expand(len(frames), -1, -1), inside[:, 0, y, x].float()


DETECTORS = {"corners": corners, "grid": grid}
