"""The `scan` network: cylinders about the normal, and convolutions that wrap around them.

A turn of the cloud about the normal shifts the sectors, which Fourier magnitudes forget. Each cylinder is also read
upside down, and the two readings are combined alike. So neither an axis in the plane nor the normal's sign has to
repeat from scan to scan, which on most surfaces neither does.
"""

import math
from typing import Literal, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from pointnet_desc.core.integers import in_integers
from pointnet_desc.core.rings import LayerSettings, RingConvolution, weight_matrix
from pointnet_desc.core.settings import Settings
from pointnet_desc.voxels.neighbours import Neighbours, in_order, neighbours
from pointnet_desc.voxels.network import Level, VoxelNetwork
from pointnet_desc.voxels.planes import fit_planes
from pointnet_desc.voxels.surface import Surface
from pointnet_desc.voxels.thin import thin

_KNEE = 0.25  # Of the radius. Layers are thin below this height, where relief is, and thick above it.
_HARMONICS = 2
_NUDGE = 2e-4  # Of the radius. Without it, rounding would choose the sector of the point at the centre.


class ShellSettings(Settings):
    """One cylinder. Lengths are in voxels."""

    radius: float = Field(ge=2, le=64)
    spacing: float = Field(ge=1, le=16)


class CylinderSettings(Settings):
    kind: Literal["cylinder"]
    content: Literal["density", "tdf"] = "density"
    shells: tuple[ShellSettings, ...] = Field(min_length=1, max_length=4)
    normal_radius: float = Field(ge=1.5, le=16)
    heights: int = Field(ge=2, le=32)
    rings: int = Field(ge=2, le=16)
    sectors: int = Field(ge=8, le=64, multiple_of=4)
    channels: tuple[PositiveInt, ...] = Field(min_length=2)
    """Of each convolution. The second one halves the sectors."""
    spectra: PositiveInt
    """How many linear maps of the last convolution have their Fourier magnitudes taken."""
    size: PositiveInt

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.shells[0].spacing != 1:
            raise ValueError("the first shell's spacing must be 1")
        return self


class CylinderNetwork(VoxelNetwork):
    finest = 1.0
    suits_int8 = True
    cpu_batches = (4096, 512)
    waves: Tensor

    def __init__(self, settings: CylinderSettings) -> None:
        super().__init__()
        self.settings, self.size = settings, settings.size
        widths = [len(settings.shells) * settings.rings * settings.heights, *settings.channels]
        self.layers = nn.Sequential()
        for index, channels in enumerate(settings.channels):
            kernel, stride = (4, 2) if index == 1 else (3, 1)
            layer = LayerSettings(channels=channels, kernel=(1, kernel), stride=(1, stride))
            self.layers.append(RingConvolution(widths[index], layer))
        self.project = weight_matrix(settings.spectra, widths[-1])
        self.head = weight_matrix(settings.size, 2 * (1 + _HARMONICS) * settings.spectra)
        count = settings.sectors // 2
        angles = torch.arange(1 + _HARMONICS)[:, None] * torch.arange(count) * (math.tau / count)
        self.register_buffer("waves", torch.cat([angles.cos(), angles[1:].sin()]) / math.sqrt(count), persistent=False)

    def prepare(self, surface: Surface) -> list[Level]:
        levels = [Level(surface.points, surface.areas)]
        points, areas = (values.cpu().double().numpy() for values in (surface.points, surface.areas))
        for shell in self.settings.shells[1:]:
            coarse = thin(points, shell.spacing, areas)
            levels.append(Level(*(torch.from_numpy(values).to(surface.points) for values in coarse)))
        return levels

    def axes(self, levels: list[Level], centres: Tensor) -> Tensor:
        z = fit_planes(levels[0].points, centres, self.settings.normal_radius).normals
        # Any x would do. One that turns with the cloud makes the bins, and so the descriptors, turn with it exactly.
        inward = levels[0].points.mean(0) - centres + centres.new_tensor([3e-5, 5e-5, 7e-5])
        y = functional.normalize(torch.linalg.cross(z, inward), dim=1)
        return torch.stack([torch.linalg.cross(y, z), y, z], 1)

    def _fill(self, found: Neighbours) -> Tensor:
        """Cylinders (K, sectors, rings, heights) from neighbours whose places are measured in radii."""
        sectors, rings, heights = self.settings.sectors, self.settings.rings, self.settings.heights
        x, y, z = found.local
        positions = (
            (torch.atan2(y, x + _NUDGE) + math.pi) * (sectors / math.tau * (1 - 1e-6)),
            ((x * x + y * y + 1e-12).sqrt() * (rings + 0.5) - 0.5).clamp(0, rings - 1e-3),
            ((z / (z.abs() + _KNEE)) * ((1 + _KNEE) * heights / 2) + (heights - 1) / 2).clamp(0, heights - 1.001),
        )
        floors = [position.detach().floor() for position in positions]
        along, out, up = (position - floor for position, floor in zip(positions, floors, strict=True))
        # A spare sector, which is the first again, and a spare ring, in which weights fade out at the rim.
        shape = (len(found.rows), sectors + 1, rings + 1, heights)
        cells = floors[2].add(floors[1].add(floors[0], alpha=rings + 1), alpha=heights).long()
        cells.add_(found.owners, alpha=math.prod(shape[1:]))
        steps = [
            (sector * (rings + 1) + ring) * heights + layer for layer in (0, 1) for ring in (0, 1) for sector in (0, 1)
        ]
        grid = x.new_zeros(math.prod(shape))
        if self.settings.content == "density":
            shares = [found.areas]
            for fraction in (along, out, up):
                upper = [share * fraction for share in shares]
                shares = [share - part for share, part in zip(shares, upper, strict=True)] + upper
            for step, share in zip(steps, shares, strict=True):
                grid[step:].index_add_(0, cells, share)
            grid = grid.view(shape)
            grid[:, 0] += grid[:, -1]
        else:
            squares = [torch.full_like(x, 1e-12)]
            for fraction in (along, out, up):
                squares = [square + gap for gap in (fraction.square(), (1 - fraction).square()) for square in squares]
            corners = torch.cat([cells + step for step in steps])
            nearness = (1 - torch.stack(squares).sqrt()) * found.areas.sign()
            grid = grid.scatter_reduce(0, corners, nearness.flatten(), "amax").view(shape)
            grid = torch.cat([torch.maximum(grid[:, :1], grid[:, -1:]), grid[:, 1:]], 1)
        return grid[:, :-1, :-1]

    def read(self, levels: list[Level], centres: Tensor, axes: Tensor) -> Tensor:
        grids = []
        for level, shell in zip(levels, self.settings.shells, strict=True):
            areas = level.areas * (self.settings.rings / shell.radius) ** 2
            # A level has one point a cell, and these are all the cells that the shell can touch.
            most = math.ceil(4 / 3 * math.pi * (shell.radius / shell.spacing + math.sqrt(3) / 2) ** 3)
            parts = neighbours(level.points, areas, centres, axes / shell.radius, shell.radius, most)
            grids.append(in_order([(found.rows, self._fill(found)) for found in parts]))
        return torch.cat(grids, 2).flatten(2)

    def _to_integers(self) -> None:
        self.layers = in_integers(self.layers, (-0.2, 2.35), to_floats=True)  # In steps that hit an empty cell's value.

    def forward(self, grids: Tensor) -> Tensor:
        upright = (grids + 0.01).sqrt() - 0.3
        overturned = upright.unflatten(2, (-1, self.settings.heights)).flip(1, 3).flatten(2).roll(1, 1)
        x = functional.linear(self.layers(torch.cat([upright, overturned])[:, None])[:, 0], self.project)
        mean, real, imaginary = (self.waves.to(x.dtype) @ x).split([1, _HARMONICS, _HARMONICS], 1)
        spectra = torch.cat([mean, (real * real + imaginary * imaginary + 1e-4).sqrt()], 1)
        one, other = spectra.flatten(1).unflatten(0, (2, -1))
        codes = functional.linear(torch.cat([one + other, (one - other).abs()], 1), self.head)
        return functional.normalize(codes.float(), dim=1)
