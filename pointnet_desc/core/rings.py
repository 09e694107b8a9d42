"""Convolutions that wrap around a circle, and so commute with a turn."""

import math

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from pointnet_desc.core.settings import Settings


class LayerSettings(Settings):
    """One convolution. Pairs are (rings, sectors); `padding` is in rings, since sectors wrap."""

    channels: PositiveInt
    kernel: tuple[PositiveInt, PositiveInt]
    stride: tuple[PositiveInt, PositiveInt] = (1, 1)
    padding: NonNegativeInt = 0


def weight_matrix(rows: int, columns: int, gain: float = 1) -> nn.Parameter:
    """Every weight here is a matrix, which is what the Muon optimiser takes."""
    return nn.Parameter(gain * torch.randn(rows, columns) / math.sqrt(columns))


def wrapped(x: Tensor, layer: LayerSettings) -> Tensor:
    """(N, rings, sectors, C), with as many of the first sectors again as the layer's kernel reaches."""
    reach = layer.kernel[1] - layer.stride[1]
    return torch.cat([x, x[:, :, :reach]], 2) if reach > 0 else x


class RingConvolution(nn.Module):
    """A convolution that wraps around the sectors, on channels-last tensors (N, rings, sectors, C)."""

    def __init__(self, inputs: int, layer: LayerSettings, activated: bool = True) -> None:
        super().__init__()
        self.layer, self.activated = layer, activated
        self.weight = weight_matrix(layer.channels, math.prod(layer.kernel) * inputs)
        self.norm = nn.BatchNorm2d(layer.channels, affine=False) if activated else None
        self.bias: nn.Parameter | None = None

    def forward(self, x: Tensor) -> Tensor:
        layer, x = self.layer, wrapped(x, self.layer)
        weight = self.weight.unflatten(1, (*layer.kernel, -1)).permute(0, 3, 1, 2)
        x = functional.conv2d(x.permute(0, 3, 1, 2), weight, self.bias, layer.stride, (layer.padding, 0))
        if self.norm is not None:
            x = self.norm(x)
        return (x.relu_() if self.activated else x).permute(0, 2, 3, 1)

    def fold_norm(self) -> None:
        if self.norm is not None and self.norm.running_var is not None and self.norm.running_mean is not None:
            gain = (self.norm.running_var + self.norm.eps).rsqrt()
            self.weight.mul_(gain[:, None])
            self.bias, self.norm = nn.Parameter(-self.norm.running_mean * gain, requires_grad=False), None
