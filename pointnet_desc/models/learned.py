"""A trained patch network as a model."""

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core.hardware import denormals_flushed, sent
from pointnet_desc.core.settings import Settings
from pointnet_desc.models.images import Found, ImageModel
from pointnet_desc.models.trained import Trained
from pointnet_desc.patches.detect import DETECTORS
from pointnet_desc.patches.network import PatchNetwork
from pointnet_desc.patches.networks import NetworkSettings, build_network

_CPU_BATCH = 512  # Patches whose activations stay in the cache.
_CUDA_BATCH = 65536


class _Encoder(Settings):
    network: NetworkSettings


class LearnedModel(Trained[PatchNetwork], ImageModel):
    query_points = 1024  # Its time follows the count, and a pose gains nothing from more.

    def _untrained(self) -> PatchNetwork:
        self.network_settings = _Encoder.parse({"network": self.settings}, "the model's settings").network
        self.on_grid = self.network_settings.detector == "grid"
        return build_network(self.network_settings)

    def _sent(self, maps: list[np.ndarray]) -> Tensor:
        return torch.stack([sent(values, self.device) for values in maps])[:, None]

    def _encode(self, pyramid: list[Tensor], points: Tensor) -> np.ndarray:
        """Descriptors (B, N, D) at points (B, N, 2)."""
        if not points.numel():
            return np.empty((len(points), 0, self.size), np.float32)
        parts = points.split((_CPU_BATCH if points.is_cpu else _CUDA_BATCH) // len(points), 1)
        codes = [self.network.describe(pyramid, part).unflatten(0, part.shape[:2]) for part in parts]
        return torch.cat(codes, 1).cpu().numpy()

    @torch.inference_mode()
    @denormals_flushed()
    def _extract_alike(self, frames: list[np.ndarray], masks: list[np.ndarray | None], count: int) -> list[Found]:
        pyramid, allowed = self.network.prepare(self._sent(frames)), None
        if any(mask is not None for mask in masks):
            allowed = self._sent([np.ones(frames[0].shape, bool) if mask is None else mask for mask in masks])
        detect = DETECTORS[self.network_settings.detector]
        points, strengths = detect(self.network.normalised(pyramid), count, allowed)
        needed = (strengths > 0).any(0)
        points, real = points[:, needed], (strengths[:, needed] > 0).cpu().numpy()
        found = zip(points.cpu().numpy(), self._encode(pyramid, points), real, strict=True)
        return [(own[kept], codes[kept]) for own, codes, kept in found]

    def _extract(self, frame: np.ndarray, mask: np.ndarray | None, count: int) -> Found:
        return self._extract_alike([frame], [mask], count)[0]

    @torch.inference_mode()
    @denormals_flushed()
    def _describe(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self._encode(self.network.prepare(self._sent([frame])), sent(points, self.device)[None])[0]
