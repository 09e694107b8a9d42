"""Batches of pairs from overlapping scans. Grids are built and augmented on the training device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core.chance import Chance, derive_seed
from pointnet_desc.core.encoder import Pairs, StagedSource
from pointnet_desc.core.hardware import sent
from pointnet_desc.training.config import ScanPairSettings
from pointnet_desc.training.scan_store import Overlap
from pointnet_desc.voxels.augment import WARPS, shared_scales, warp
from pointnet_desc.voxels.network import Level, VoxelNetwork
from pointnet_desc.voxels.surface import pick

_NOWHERE = 1e6  # Voxels.
_Cloud = list[tuple[Tensor, Tensor]]
"""The points and the areas of each level."""


class _Chosen(NamedTuple):
    clouds: list[_Cloud]
    centres: Tensor
    """(2 N, 3) in the first views, then in the second ones."""
    axes: Tensor
    places: Tensor
    """(N, 3) in their worlds."""
    voxel_sizes: Tensor
    usable: Tensor
    sources: Tensor


def stacked(clouds: list[_Cloud]) -> _Cloud:
    """Padded to a power of two with points that have no area, so that few shapes occur."""
    levels = []
    for parts in zip(*clouds, strict=True):
        shape = len(parts), 2 ** (max(len(areas) for _, areas in parts) - 1).bit_length()
        levels.append((parts[0][0].new_full((*shape, 3), _NOWHERE), parts[0][1].new_zeros(shape)))
        for index, part in enumerate(parts):
            for whole, values in zip(levels[-1], part, strict=True):
                whole[index, : len(values)] = values
    return levels


@dataclass(frozen=True)
class ScanPairs(StagedSource):
    recorded: Sequence[Overlap]
    generated: Sequence[Overlap]
    network: VoxelNetwork
    settings: ScanPairSettings

    def _overlaps(self, seed: int) -> list[Overlap]:
        random, share = np.random.default_rng(seed), self.settings.generated_share if self.generated else 0
        pools = [self.generated if draw < share else self.recorded for draw in random.random(self.settings.overlaps)]
        return [pool[int(random.integers(len(pool)))] for pool in pools]

    def _matches(self, overlap: Overlap, chance: Chance) -> Tensor:
        """Where there are too few they repeat, so that every batch has one shape."""
        roughness, count = overlap.scans[0].roughness[overlap.rows[0]], self.settings.points
        rows = pick(roughness * self.settings.prefer_relief, count, chance)
        return rows.repeat(math.ceil(count / len(rows)))[:count]

    def choose(self, seed: int, device: torch.device) -> _Chosen:
        chance, overlaps, count = Chance(derive_seed(seed, 1)), self._overlaps(seed), self.settings.points
        matches = [(overlap, self._matches(overlap, chance)) for overlap in overlaps]
        views = [(overlap.scans[side], overlap.rows[side][rows]) for side in (0, 1) for overlap, rows in matches]
        clouds = [[(level.points, level.areas) for level in scan.levels] for scan, _ in views]
        return _Chosen(
            clouds if device.type == "cpu" else [stacked(clouds)],
            sent(torch.cat([scan.centres[rows] for scan, rows in views]), device),
            sent(torch.cat([scan.axes[rows] for scan, rows in views]), device),
            sent(torch.cat([overlap.places[rows] for overlap, rows in matches]), device, torch.float64),
            sent(np.repeat([overlap.voxel_size for overlap in overlaps], count), device),
            sent(np.concatenate([np.arange(count) < len(overlap.places) for overlap in overlaps]), device),
            sent(np.repeat([overlap.source for overlap in overlaps], count), device),
        )

    def _shaken(self, cloud: _Cloud, chance: Chance) -> list[Level]:
        if not (noise := self.settings.grids.noise):
            return [Level(*level) for level in cloud]
        spread = noise * chance.unit(*cloud[0][0].shape[:-2], 1, 1)
        return [Level(points + spread * chance.signed(*points.shape), areas) for points, areas in cloud]

    def build(self, chance: Chance, chosen: _Chosen) -> Pairs:
        settings, (clouds, centres, axes, places, voxel_sizes, usable, sources) = self.settings.grids, chosen
        levels = [self._shaken(cloud, chance) for cloud in clouds]
        axes = shared_scales(len(places), settings, chance).repeat(2, 1)[:, :, None] * axes

        def render(warps: Tensor) -> Tensor:
            placed = (values.chunk(len(levels)) for values in warp(centres, axes, warps, settings))
            return torch.cat([self.network.read(*view) for view in zip(levels, *placed, strict=True)])

        apart = torch.cdist(places, places) >= self.settings.separation * voxel_sizes
        warps, rolls = chance.peaked(len(centres), WARPS), centres.new_zeros(len(centres))
        return Pairs(render, warps, rolls, apart | (sources[:, None] != sources), usable, sources)
