"""Two synthetic views of each of some crops, and the points that both show."""

import math
from typing import NamedTuple

import numpy as np
import torch
from kornia.geometry import transform_points
from torch import Tensor

from pointnet_desc.core.chance import Chance
from pointnet_desc.core.hardware import sent
from pointnet_desc.patches import augment
from pointnet_desc.patches.detect import BORDER, DETECTORS
from pointnet_desc.patches.network import PatchNetwork
from pointnet_desc.patches.sample import inverted, sample
from pointnet_desc.patches.silhouettes import cut_out, fill, lattice
from pointnet_desc.patches.weather import weathered
from pointnet_desc.training.config import PairSettings
from pointnet_desc.training.frame_store import FrameStore
from pointnet_desc.training.replay import Replayed

_CANDIDATES = 2.5  # Times a batch's points, so that weak ones are met too, as they are in a whole frame.


class Shoot(NamedTuple):
    pyramids: tuple[list[Tensor], list[Tensor]]
    """Of the F first views, and of the second ones."""
    points: tuple[Tensor, Tensor]
    """(F, C, 2) in each."""
    real: Tensor
    """(F, C) false for padding."""
    sources: Tensor
    """(F,) which frame each crop is of."""


def _mirrored_part(frame: Tensor, axis: int, start: int, count: int) -> Tensor:
    side = frame.shape[axis]
    if 0 <= start <= side - count:
        return frame.narrow(axis, start, count)
    index = torch.arange(start, start + count, device=frame.device) % (2 * side)
    return frame.index_select(axis, torch.minimum(index, 2 * side - 1 - index))


class Shoots:
    def __init__(self, frames: FrameStore, network: PatchNetwork, settings: PairSettings) -> None:
        self.frames, self.network, self.settings = frames, network, settings
        self._replayed = Replayed(self._shoot)

    def _tiles(self, seed: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """Square tiles (F, 1, T, T) that cover any view of a crop, and which frame each came from (F,)."""
        random = np.random.default_rng(seed)
        settings, side = self.settings, self.settings.crop * 3 // 2
        tiles, sources = [], []
        for index in self.frames.choose(settings.frames, random):
            frame = self.frames[index]
            # Half of the tiles are enlarged, to the softness of a long lens or of a coarse sensor.
            span = round(side / settings.magnify ** max(0, random.uniform(-1, 1)))
            margins = (min(span * 2 // 3, length) // 2 - 1 for length in frame.shape)
            tile = frame
            for axis, (margin, length) in enumerate(zip(margins, frame.shape, strict=True)):
                tile = _mirrored_part(tile, axis, int(random.integers(margin, length - margin)) - span // 2, span)
            if span < side:
                tile = torch.nn.functional.interpolate(tile[None, None], (side, side), mode="bicubic")[0, 0]
            tile = tile.flip(1) if random.random() < 0.5 else tile
            tiles.append(1 - tile if random.random() < 0.25 else tile)
            sources.append(index)
        return torch.stack(tiles)[:, None], sent(sources, device)

    def _candidates(self, first: Tensor, second_from_first: Tensor, clearance: Tensor) -> tuple[Tensor, Tensor]:
        """Points (F, C, 2) of the first views that the second views show too, and their strengths (F, C)."""
        settings = self.settings
        mapped = transform_points(second_from_first, lattice(len(first), settings.crop, first.device))
        margin = settings.crop / 2 - (mapped - (settings.crop - 1) / 2).abs().amax(-1) - BORDER
        in_second = sample(clearance[1::2], mapped[:, None, None]).flatten(1)
        shared = (fill(torch.minimum(margin, in_second), like=first) > 0) & (clearance[0::2] > 0)
        return DETECTORS[settings.picked_by](first, round(_CANDIDATES * settings.points), shared)

    def __call__(self, seed: int, device: torch.device) -> Shoot:
        return self._replayed(seed, device, *self._tiles(seed, device))

    def _shoot(self, chance: Chance, tiles: Tensor, sources: Tensor) -> Shoot:
        settings, network, size = self.settings, self.network, (self.settings.crop, self.settings.crop)
        heading = math.radians(settings.patches.roll) * chance.signed(len(tiles)).repeat_interleave(2)
        view_from_tile = augment.random_homographies(
            (tiles.shape[2], tiles.shape[3]), size, heading, settings.views, chance
        )
        views = weathered(augment.warp_views(tiles, view_from_tile, size), settings.weather, chance)
        views, clearance = cut_out(views, view_from_tile, settings.silhouette_share, chance)
        pyramid = network.prepare(augment.photograph(views, len(tiles), settings.views, chance))
        first_views, second_views = ([octave[view::2] for octave in pyramid] for view in (0, 1))
        second_from_first = view_from_tile[1::2] @ inverted(view_from_tile[0::2])
        first, strengths = self._candidates(network.normalised(first_views), second_from_first, clearance)
        second = transform_points(second_from_first, first)
        return Shoot((first_views, second_views), (first, second), strengths > 0, sources)
