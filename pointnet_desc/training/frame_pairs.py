"""Training pairs from unlabelled frames: one point in two synthetic views of a crop."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from pointnet_desc.core.chance import Chance, derive_seed
from pointnet_desc.core.encoder import Pairs, StagedSource
from pointnet_desc.patches import augment
from pointnet_desc.patches.network import PatchNetwork
from pointnet_desc.training.config import PairSettings
from pointnet_desc.training.frame_store import FrameStore
from pointnet_desc.training.shoots import Shoot, Shoots

SAME_POINT = 8.0
"""Pixels within which two points are not each other's negatives."""
_SHOOTS = 16  # That take turns, so that a network has moved on before it meets a view again.


class FramePairs(StagedSource):
    """Views cost more than their patches do. So each serves several steps, with other points and warps."""

    def __init__(self, frames: FrameStore, network: PatchNetwork, settings: PairSettings) -> None:
        self.frames, self.network, self.settings = frames, network, settings
        self.shoots = lru_cache(_SHOOTS)(Shoots(frames, network, settings))

    def choose(self, seed: int, device: torch.device) -> Shoot:
        return self.shoots(derive_seed(seed // (_SHOOTS * self.settings.reuse), seed % _SHOOTS), device)

    def build(self, chance: Chance, shoot: Shoot) -> Pairs:
        settings, network = self.settings, self.network
        chosen = (shoot.real + chance.unit(*shoot.real.shape)).argsort(descending=True)[:, : settings.points]
        first, second = (points.take_along_dim(chosen[..., None], 1) for points in shoot.points)
        # A decoy lies in the second view at a first point's own pixel, so it holds the same fixed pattern.
        decoys = first[:, : int(settings.decoy_share * first.shape[1])]
        groups = zip((*shoot.pyramids, shoot.pyramids[1]), (first, second, decoys), strict=True)
        pyramids, points = zip(*(group for group in groups if group[1].shape[1]), strict=True)
        centres = torch.cat([own.flatten(0, 1) for own in points])
        rolls = math.radians(settings.patches.roll) * chance.signed(len(centres))
        relief = augment.random_relief(len(centres), network.offsets.abs().max(), settings.patches, chance)

        def render(warps: Tensor) -> Tensor:
            positions = augment.warp_offsets(network.offsets, centres, warps, rolls, settings.patches, relief)
            parts = (
                part.unflatten(0, (len(first), -1)) for part in positions.split([own[..., 0].numel() for own in points])
            )
            return torch.cat([network.read(*group) for group in zip(pyramids, parts, strict=True)])

        return Pairs(
            render,
            chance.peaked(len(centres), augment.WARP_PARAMETERS),
            rolls,
            torch.cat([_distinct(second, others, shoot.sources) for others in (second, decoys)], 1),
            shoot.real.gather(1, chosen).flatten(),
            shoot.sources.repeat_interleave(first.shape[1]),
        )


def _distinct(points: Tensor, others: Tensor, sources: Tensor) -> Tensor:
    """(F P, F Q): which of `points` (F, P, 2) and `others` (F, Q, 2) surely differ.

    Two crops of one frame may overlap, so they give each other no negatives.
    """
    distinct = (sources[:, None] != sources)[:, None, :, None].repeat(1, points.shape[1], 1, others.shape[1])
    crops = torch.arange(len(sources), device=sources.device)
    distinct[crops, :, crops] = torch.cdist(points, others) > SAME_POINT
    return distinct.flatten(2).flatten(0, 1)
