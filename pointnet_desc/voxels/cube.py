"""3DMatch (Zeng et al., CVPR 2017) and its deeper variant: 3D convolutions on a truncated distance function."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from pointnet_desc.core.rings import weight_matrix
from pointnet_desc.core.settings import Settings
from pointnet_desc.voxels.neighbours import in_order, neighbours
from pointnet_desc.voxels.network import Level, VoxelNetwork
from pointnet_desc.voxels.surface import Surface
from pointnet_desc.voxels.thin import thin

SIDE = 30
CELLS_A_VOXEL = 5
"""At a room's voxel size of 5 cm, a cell is the published 1 cm, and distances are truncated at one voxel."""
_REACH = CELLS_A_VOXEL - 1  # Cells along one axis. Any further, and the function is zero.
_POOL = None
# (channels, stride, padding) of each 3x3x3 convolution. Both leave one cell.
_LAYERS: dict[str, list[tuple[int, int, int] | None]] = {
    "3dmatch": [(64, 1, 0), (64, 1, 0), _POOL, *((channels, 1, 0) for channels in (128, 128, 256, 256, 512, 512))],
    "3dmatch-deep": [
        *[(64, 1, 0), (64, 2, 0)],
        *[(128, 1, 0), (128, 1, 1)] * 2,
        *[(256, 1, 0), (256, 1, 1)] * 2,
        *[(512, 1, 0)] * 2,
    ],
}


class CubeSettings(Settings):
    kind: Literal["3dmatch", "3dmatch-deep"]
    width: float = Field(default=1, ge=1 / 64, le=2)
    """A factor on every convolution's channels. The descriptor keeps its 512 numbers."""


def truncated_distances(occupied: Tensor) -> Tensor:
    """The TDF (K, 30, 30, 30) of occupancy grids with a margin of four cells. Squared distances add axis by axis."""
    limit = CELLS_A_VOXEL**2
    squares = (~occupied).to(torch.uint8) * limit
    for axis in (1, 2, 3):
        shifted = [squares.narrow(axis, start, SIDE) for start in range(2 * _REACH + 1)]
        squares = shifted[_REACH]
        for gap in range(1, _REACH + 1):
            squares = torch.minimum(squares, torch.minimum(shifted[_REACH - gap], shifted[_REACH + gap]) + gap**2)
    return 1 - squares.float().sqrt() / CELLS_A_VOXEL


class Convolution(nn.Module):
    """3x3x3, with ReLU. Its parameters are matrices, which Muon takes, and which make it channels-last."""

    def __init__(self, inputs: int, channels: int, stride: int, padding: int) -> None:
        super().__init__()
        self.stride, self.padding = stride, padding
        self.weight = weight_matrix(channels, 27 * inputs, math.sqrt(2))
        self.bias = nn.Parameter(torch.zeros(1, channels))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.unflatten(1, (3, 3, 3, -1)).permute(0, 4, 1, 2, 3)
        return functional.conv3d(x, weight, self.bias[0], self.stride, self.padding).relu_()


class CubeNetwork(VoxelNetwork):
    finest = 1 / CELLS_A_VOXEL
    cpu_batches = (64, 8)
    size = 512

    def __init__(self, settings: CubeSettings) -> None:
        super().__init__()
        self.layers, inputs = nn.Sequential(), 1
        for layer in _LAYERS[settings.kind]:
            if layer is _POOL:
                self.layers.append(nn.MaxPool3d(2))
                continue
            channels = max(1, round(layer[0] * settings.width))
            self.layers.append(Convolution(inputs, channels, *layer[1:]))
            inputs = channels
        self.head = weight_matrix(self.size, inputs, 1 / math.sqrt(self.size))  # Distances start near the margin.

    def prepare(self, surface: Surface) -> list[Level]:
        points = surface.to_voxels(thin(surface.cloud, 0.75 * self.finest * surface.voxel_size)[0])
        return [Level(points, torch.ones_like(points[:, 0]))]

    def axes(self, levels: list[Level], centres: Tensor) -> Tensor:
        return torch.eye(3, device=centres.device).expand(len(centres), 3, 3)

    def read(self, levels: list[Level], centres: Tensor, axes: Tensor) -> Tensor:
        side, parts = SIDE + 2 * _REACH, []
        radius = math.sqrt(3) * SIDE / 2 / CELLS_A_VOXEL + 1
        for found in neighbours(
            levels[0].points, levels[0].areas, centres.detach(), CELLS_A_VOXEL * axes.detach(), radius
        ):
            # The cells at the ends catch all that lies outside.
            x, y, z = ((values + side / 2 + 1).clamp(0, side + 1).long() for values in found.local)
            occupied = torch.zeros(len(found.rows), *3 * [side + 2], dtype=torch.bool, device=centres.device)
            occupied[found.owners, z, y, x] = occupied.new_ones(())
            parts.append((found.rows, occupied[:, 1:-1, 1:-1, 1:-1]))
        return truncated_distances(in_order(parts))[:, None]

    def forward(self, grids: Tensor) -> Tensor:
        return functional.linear(self.layers(grids).flatten(1), self.head).float()
