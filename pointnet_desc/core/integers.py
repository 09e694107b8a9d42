"""Inference in 8-bit integers, with oneDNN's kernels for x86.

No data is needed to set the scales, since batch normalisation has given every activation a variance of one.
"""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from pointnet_desc.core.rings import RingConvolution, wrapped

_STEP = 8 / 255  # Of an activation.
_MEAN = 0.4  # Of a rectified normal variable.
_LARGEST = 63  # Of a weight. Without VNNI, two products are summed in 16 bits.


def _rounded(weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Integers (O, I), each row's step, and the sum of what rounding took from each row."""
    steps = weights.abs().amax(1).clamp(min=1e-12) / _LARGEST
    integers = (weights / steps[:, None]).round()
    return integers.to(torch.int8), steps, (weights - integers * steps[:, None]).sum(1)


class IntegerConvolution(nn.Module):
    """A frozen, activated `RingConvolution` from bytes to bytes.

    The first of a network takes floats within its `bounds` instead. With `last`, floats come out.
    """

    def __init__(self, source: RingConvolution, bounds: tuple[float, float] | None, last: bool) -> None:
        super().__init__()
        self.layer, self.first, self.last = source.layer, bounds is not None, last
        self.step = (bounds[1] - bounds[0]) / 255 if bounds else _STEP
        self.zero = round(-bounds[0] / self.step) if bounds else 0
        integers, self.steps, lost = _rounded(source.weight)
        self.bias, self.zeros = cast(Tensor, source.bias) + (not bounds) * _MEAN * lost, torch.zeros(len(lost)).long()
        self.geometry = self.layer.stride, (self.layer.padding, 0), (1, 1), 1
        kernels = integers.unflatten(1, (*self.layer.kernel, -1)).permute(0, 3, 1, 2).contiguous()
        self.packed = torch.ops.onednn.qconv_prepack(kernels, self.steps, self.step, self.zero, *self.geometry)

    def forward(self, x: Tensor) -> Tensor:
        if self.first:
            x = x.mul(1 / self.step).add_(self.zero + 0.5).clamp_(0, 255).byte()
        given = wrapped(x, self.layer).permute(0, 3, 1, 2), self.step, self.zero
        result = (1.0, 0, torch.float32) if self.last else (_STEP, 0, None)
        weights = self.packed, self.steps, self.zeros, self.bias
        return torch.ops.onednn.qconv_pointwise(*given, *weights, *self.geometry, *result, "relu", [], "").permute(
            0, 2, 3, 1
        )


class IntegerLinear(nn.Module):
    """From the bytes of an `IntegerConvolution` to floats."""

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        integers, self.steps, lost = _rounded(weights)
        self.bias, self.zeros = _MEAN * lost, torch.zeros(len(lost)).long()
        self.packed = torch.ops.onednn.qlinear_prepack(integers.contiguous(), None)

    def forward(self, x: Tensor) -> Tensor:
        weights = self.packed, self.steps, self.zeros, self.bias
        return torch.ops.onednn.qlinear_pointwise(x, _STEP, 0, *weights, 1.0, 0, torch.float32, "none", [], "")


def in_integers(layers: Iterable[nn.Module], bounds: tuple[float, float], to_floats: bool) -> nn.Sequential:
    """Of frozen `RingConvolution`s, the first of which takes values within `bounds`."""
    sources = cast(list[RingConvolution], list(layers))
    return nn.Sequential(
        *(
            IntegerConvolution(source, bounds if source is sources[0] else None, to_floats and source is sources[-1])
            for source in sources
        )
    )
