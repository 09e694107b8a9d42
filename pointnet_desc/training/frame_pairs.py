"""Training pairs from unlabelled frames: two synthetic views of one crop."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from kornia.geometry import transform_points
from torch import Tensor

from pointnet_desc.core.chance import Chance
from pointnet_desc.core.encoder import Pairs
from pointnet_desc.patches import augment
from pointnet_desc.patches.detect import BORDER, DETECTORS
from pointnet_desc.patches.network import PatchNetwork
from pointnet_desc.patches.sample import sample
from pointnet_desc.patches.silhouettes import cut_out, fill, lattice
from pointnet_desc.training.config import PairSettings

SAME_POINT = 8.0
"""Pixels within which two points are not each other's negatives."""


def _mirrored_range(centre: int, count: int, side: int, device: torch.device) -> Tensor:
    index = (torch.arange(count, device=device) + centre - count // 2) % (2 * side)
    return torch.minimum(index, 2 * side - 1 - index)


class FramePairs:
    def __init__(self, frames: Sequence[Tensor], network: PatchNetwork, settings: PairSettings) -> None:
        """`frames` are levelled (H, W) tensors, of any sizes."""
        self.frames, self.network, self.settings = frames, network, settings

    def _tiles(self, seed: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """Square tiles (F, 1, T, T) that cover any view of a crop, and which frame each came from (F,)."""
        random = np.random.default_rng(seed)
        settings, side = self.settings, self.settings.crop * 3 // 2
        tiles, sources = [], []
        for index in random.choice(len(self.frames), settings.frames, replace=len(self.frames) < settings.frames):
            frame = self.frames[index].to(device)
            # Half of the tiles are enlarged, to the softness of a long lens or of a coarse sensor.
            span = round(side / settings.magnify ** max(0, random.uniform(-1, 1)))
            margins = (min(span * 2 // 3, length) // 2 - 1 for length in frame.shape)
            rows, columns = (
                _mirrored_range(int(random.integers(margin, length - margin)), span, length, device)
                for margin, length in zip(margins, frame.shape, strict=True)
            )
            tile = frame.index_select(0, rows).index_select(1, columns)
            if span < side:
                tile = torch.nn.functional.interpolate(tile[None, None], (side, side), mode="bicubic")[0, 0]
            tile = tile.flip(1) if random.random() < 0.5 else tile
            tiles.append(1 - tile if random.random() < 0.25 else tile)
            sources.append(index)
        return torch.stack(tiles)[:, None], torch.tensor(sources, device=device)

    def _pick(
        self, first: Tensor, second_from_first: Tensor, clearance: Tensor, chance: Chance
    ) -> tuple[Tensor, Tensor]:
        """Points (F, P, 2) of the first views that the second views show too, and which are real (F, P)."""
        settings = self.settings
        mapped = transform_points(second_from_first, lattice(len(first), settings.crop, first.device))
        margin = settings.crop / 2 - (mapped - (settings.crop - 1) / 2).abs().amax(-1) - BORDER
        in_second = sample(clearance[1::2], mapped[:, None, None]).flatten(1)
        shared = (fill(torch.minimum(margin, in_second), like=first) > 0) & (clearance[0::2] > 0)
        # A random half of the candidates, so that weak points are met too, as they are in a whole frame.
        points, strengths = DETECTORS[settings.picked_by](first, 2 * settings.points, shared)
        order = ((strengths > 0) + chance.unit(*strengths.shape)).argsort(descending=True)[:, : settings.points]
        return points.take_along_dim(order[..., None], 1), strengths.gather(1, order) > 0

    @torch.no_grad()
    def draw(self, seed: int, device: torch.device) -> Pairs:
        settings, network, chance = self.settings, self.network, Chance(seed, device)
        tiles, sources = self._tiles(seed, device)
        size = (settings.crop, settings.crop)
        heading = math.radians(settings.patches.roll) * chance.signed(len(tiles)).repeat_interleave(2)
        view_from_tile = augment.random_homographies(
            (tiles.shape[2], tiles.shape[3]), size, heading, settings.views, chance
        )
        views = augment.warp_views(tiles, view_from_tile, size)
        views, clearance = cut_out(views, view_from_tile, settings.silhouette_share, chance)
        pyramid = network.prepare(augment.photograph(views, len(tiles), settings.views, chance))
        first_views, second_views = ([octave[view::2] for octave in pyramid] for view in (0, 1))
        second_from_first = view_from_tile[1::2] @ torch.linalg.inv_ex(view_from_tile[0::2]).inverse

        first, usable = self._pick(network.normalised(first_views), second_from_first, clearance, chance)
        second = transform_points(second_from_first, first)
        # A decoy lies in the second view at a first point's own pixel, so it holds the same fixed pattern.
        decoys = first[:, : int(settings.decoy_share * first.shape[1])]
        groups = [(first_views, first), (second_views, second), (second_views, decoys)]
        groups = [(views, points) for views, points in groups if points.shape[1]]
        centres = torch.cat([points.flatten(0, 1) for _, points in groups])
        rolls = math.radians(settings.patches.roll) * chance.signed(len(centres))
        offsets = augment.random_relief(network.offsets, len(centres), settings.patches, chance)

        def render(warps: Tensor) -> Tensor:
            positions = augment.warp_offsets(offsets, centres, warps, rolls, settings.patches)
            parts = positions.split([points.shape[:2].numel() for _, points in groups])
            shape = (len(tiles), -1, *network.offsets.shape)
            patches = [network.read(views, part.view(shape)) for (views, _), part in zip(groups, parts, strict=True)]
            return torch.cat(patches)

        negatives = torch.cat([_distinct(second, others, sources) for others in (second, decoys)], 1)
        return Pairs(render, chance.peaked(len(centres), augment.WARP_PARAMETERS), rolls, negatives, usable.flatten())


def _distinct(points: Tensor, others: Tensor, sources: Tensor) -> Tensor:
    """(F P, F Q): which of `points` (F, P, 2) and `others` (F, Q, 2) surely differ.

    Two crops of one frame may overlap, so they give each other no negatives.
    """
    distinct = (sources[:, None] != sources)[:, None, :, None].repeat(1, points.shape[1], 1, others.shape[1])
    crops = torch.arange(len(sources), device=sources.device)
    distinct[crops, :, crops] = torch.cdist(points, others) > SAME_POINT
    return distinct.flatten(2).flatten(0, 1)
