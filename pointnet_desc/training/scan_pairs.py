"""Batches of pairs from overlapping scans. Grids are built and augmented on the training device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core.chance import Chance
from pointnet_desc.core.encoder import Pairs
from pointnet_desc.core.hardware import sent
from pointnet_desc.training.config import ScanPairSettings
from pointnet_desc.training.scan_store import Overlap
from pointnet_desc.voxels.augment import WARPS, shared_scales, warp
from pointnet_desc.voxels.network import Level, VoxelNetwork
from pointnet_desc.voxels.surface import pick


@dataclass(frozen=True)
class ScanPairs:
    recorded: Sequence[Overlap]
    generated: Sequence[Overlap]
    network: VoxelNetwork
    settings: ScanPairSettings

    def _choose(self, seed: int) -> list[Overlap]:
        random, share = np.random.default_rng(seed), self.settings.generated_share if self.generated else 0
        pools = [self.generated if draw < share else self.recorded for draw in random.random(self.settings.overlaps)]
        return [pool[int(random.integers(len(pool)))] for pool in pools]

    def _matches(self, overlap: Overlap, chance: Chance) -> Tensor:
        """Where there are too few they repeat, so that every batch has one shape."""
        roughness, count = overlap.scans[0].roughness[overlap.rows[0]], self.settings.points
        rows = pick(roughness * self.settings.prefer_relief, count, chance)
        return rows.repeat(math.ceil(count / len(rows)))[:count]

    def _shaken(self, levels: list[Level], chance: Chance) -> list[Level]:
        if not (noise := self.settings.grids.noise):
            return levels
        spread = noise * chance.unit(1)
        return [replace(level, points=level.points + spread * chance.signed(*level.points.shape)) for level in levels]

    def _negatives(self, overlaps: list[Overlap], matches: list[Tensor], sources: Tensor) -> Tensor:
        places = torch.cat([overlap.places[rows] for overlap, rows in zip(overlaps, matches, strict=True)])
        sizes = sent(np.repeat([overlap.voxel_size for overlap in overlaps], self.settings.points), places.device)
        return (torch.cdist(places, places) >= self.settings.separation * sizes) | (sources[:, None] != sources)

    def draw(self, seed: int, device: torch.device) -> Pairs:
        chance, overlaps, settings = Chance(seed, device), self._choose(seed), self.settings.grids
        matches = [self._matches(overlap, chance) for overlap in overlaps]
        views = [
            (overlap.scans[side], overlap.rows[side][rows])
            for side in (0, 1)
            for overlap, rows in zip(overlaps, matches, strict=True)
        ]
        levels, count = [self._shaken(scan.levels, chance) for scan, _ in views], self.settings.points
        centres = torch.cat([scan.centres[rows] for scan, rows in views])
        scales = shared_scales(len(centres) // 2, settings, chance).repeat(2, 1)
        axes = scales[:, :, None] * torch.cat([scan.axes[rows] for scan, rows in views])

        def render(warps: Tensor) -> Tensor:
            placed = (values.split(count) for values in warp(centres, axes, warps, settings))
            return torch.cat([self.network.read(*view) for view in zip(levels, *placed, strict=True)])

        usable = sent(np.concatenate([np.arange(count) < len(overlap.places) for overlap in overlaps]), device)
        sources = sent(np.repeat([overlap.source for overlap in overlaps], count), device)
        warps, rolls = chance.peaked(len(centres), WARPS), centres.new_zeros(len(centres))
        return Pairs(render, warps, rolls, self._negatives(overlaps, matches, sources), usable, sources)
