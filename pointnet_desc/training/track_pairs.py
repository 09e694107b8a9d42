"""Training pairs from posed frames: one point of the scene, as two real views show it."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, triu
from torch import Tensor

from pointnet_desc.core.chance import Chance, derive_seed
from pointnet_desc.core.encoder import Pairs, StagedSource
from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.geometry import roll_between
from pointnet_desc.core.hardware import sent
from pointnet_desc.core.records import Tracks, View
from pointnet_desc.patches import augment
from pointnet_desc.patches.network import PatchNetwork
from pointnet_desc.training.config import PairSettings
from pointnet_desc.training.frame_pairs import SAME_POINT

_LEAST_SHARED = 24
_HELD = 128  # Frames whose pyramids stay on the device.


class _Chosen(NamedTuple):
    pyramids: list[list[Tensor]]
    """Of the F first views, then of the second ones."""
    centres: Tensor
    """(2, F, P, 2)"""
    upright: Tensor
    """(2 F P,) each view's roll against its pair's first."""
    usable: Tensor


class TrackPairs(StagedSource):
    def __init__(
        self,
        frames: Sequence[Tensor],
        views: Sequence[View],
        tracks: Tracks,
        network: PatchNetwork,
        settings: PairSettings,
    ) -> None:
        self.views, self.tracks, self.network, self.settings = views, tracks, network, settings
        self.pyramid = lru_cache(_HELD)(lambda view, device: network.prepare(frames[view].to(device)[None, None]))
        self.rows = [tracks.in_view(view) for view in range(len(views))]
        seen = csr_array(
            (np.ones(len(tracks.view_ids)), (tracks.point_ids, tracks.view_ids)), (tracks.point_count, len(views))
        )
        shared = triu(seen.T @ seen, 1, "coo")
        self.view_pairs = np.column_stack([shared.row, shared.col])[shared.data >= _LEAST_SHARED]
        """Each is drawn as often, so views far apart, which only a chain of matches links, have their full say."""
        if not len(self.view_pairs):
            raise NoAnswer(f"no two frames share {_LEAST_SHARED} points")

    def _shared(self, pair: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Observations (2, P) of points that both views show, and which are not repeats (P,)."""
        first, second = (self.rows[view] for view in pair)
        _, here, there = np.intersect1d(self.tracks.point_ids[first], self.tracks.point_ids[second], True, True)
        chosen = np.resize(random.permutation(len(here)), self.settings.points)
        return np.stack([first[here[chosen]], second[there[chosen]]]), np.arange(len(chosen)) < len(here)

    def choose(self, seed: int, device: torch.device) -> _Chosen:
        random = np.random.default_rng(seed)
        pairs = random.permuted(random.choice(self.view_pairs, self.settings.frames), axis=1)
        shared, fresh = zip(*(self._shared(pair, random) for pair in pairs), strict=True)
        turns = [[0.0] * len(pairs), [roll_between(self.views[a], self.views[b]) for a, b in pairs]]
        return _Chosen(
            [self.pyramid(view, device) for view in pairs.T.ravel().tolist()],
            sent(self.tracks.positions[np.stack(shared, 1)], device),
            sent(np.repeat(turns, self.settings.points), device),
            sent(np.concatenate(fresh), device),
        )

    def build(self, chance: Chance, chosen: _Chosen) -> Pairs:
        settings, network, (pyramids, centres, upright, usable) = self.settings, self.network, chosen
        rolls = math.radians(settings.patches.roll) * chance.signed(len(upright))

        def render(warps: Tensor) -> Tensor:
            positions = augment.warp_offsets(
                network.offsets, centres.flatten(0, 2), warps, rolls + upright, settings.patches
            )
            parts = positions.view(len(pyramids), 1, -1, *network.offsets.shape)
            return torch.cat([network.read(pyramid, part) for pyramid, part in zip(pyramids, parts, strict=True)])

        # Two tracks of different pairs may be one point that was never linked, so a pair's negatives are its own.
        negatives = torch.block_diag(*(torch.cdist(centres[1], centres[1]) > SAME_POINT)) & usable
        warps = chance.peaked(len(rolls), augment.WARP_PARAMETERS)
        return Pairs(render, warps, rolls, negatives, usable, torch.full(usable.shape, -1, device=usable.device))


class Mixture(StagedSource):
    """A `share` of the batches from one source, and the rest from another."""

    def __init__(self, source: StagedSource, share: float, rest: StagedSource) -> None:
        self.sources, self.share = (source, rest), share

    def choose(self, seed: int, device: torch.device) -> tuple[int, Any]:
        which = int(derive_seed(seed, 1) / 2**32 >= self.share)
        return which, self.sources[which].choose(seed, device)

    def build(self, chance: Chance, chosen: tuple[int, Any]) -> Pairs:
        return self.sources[chosen[0]].build(chance, chosen[1])
