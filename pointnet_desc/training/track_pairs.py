"""Training pairs from posed frames: one point of the scene, as two real views show it."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from scipy.sparse import csr_array, triu
from torch import Tensor

from pointnet_desc.core.chance import Chance, derive_seed
from pointnet_desc.core.encoder import Pairs, PairSource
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


class TrackPairs:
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

    @torch.no_grad()
    def draw(self, seed: int, device: torch.device) -> Pairs:
        settings, network, chance, random = (
            self.settings,
            self.network,
            Chance(seed, device),
            np.random.default_rng(seed),
        )
        pairs = random.permuted(random.choice(self.view_pairs, settings.frames), axis=1)
        shared, fresh = zip(*(self._shared(pair, random) for pair in pairs), strict=True)
        rows = np.stack(shared, 1)  # (2, F, P)
        centres = sent(self.tracks.positions[rows], device)
        turns = [[0.0] * len(pairs), [roll_between(self.views[a], self.views[b]) for a, b in pairs]]
        rolls = math.radians(settings.patches.roll) * chance.signed(rows.size)
        upright = sent(np.repeat(turns, settings.points), device)
        pyramids = [self.pyramid(view, device) for view in pairs.T.ravel().tolist()]

        def render(warps: Tensor) -> Tensor:
            positions = augment.warp_offsets(
                network.offsets, centres.flatten(0, 2), warps, rolls + upright, settings.patches
            )
            parts = positions.view(len(pyramids), 1, -1, *network.offsets.shape)
            return torch.cat([network.read(pyramid, part) for pyramid, part in zip(pyramids, parts, strict=True)])

        # Two tracks of different pairs may be one point that was never linked, so a pair's negatives are its own.
        usable = sent(np.concatenate(fresh), device)
        negatives = torch.block_diag(*(torch.cdist(centres[1], centres[1]) > SAME_POINT)) & usable
        warps = chance.peaked(rows.size, augment.WARP_PARAMETERS)
        return Pairs(render, warps, rolls, negatives, usable, torch.full(usable.shape, -1, device=device))


class Mixture:
    """A `share` of the batches from one source, and the rest from another."""

    def __init__(self, source: PairSource, share: float, rest: PairSource) -> None:
        self.source, self.share, self.rest = source, share, rest

    def draw(self, seed: int, device: torch.device) -> Pairs:
        return (self.source if derive_seed(seed, 1) / 2**32 < self.share else self.rest).draw(seed, device)
