"""A trained patch network as a model."""

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core.hardware import denormals_flushed
from pointnet_desc.core.settings import Settings
from pointnet_desc.models.base import ImageModel
from pointnet_desc.models.trained import Trained
from pointnet_desc.patches.detect import DETECTORS
from pointnet_desc.patches.network import PatchNetwork
from pointnet_desc.patches.networks import NetworkSettings, build_network

_CPU_BATCH = 512  # Patches whose activations stay in the cache.
_CUDA_BATCH = 16384


class _Encoder(Settings):
    network: NetworkSettings


class LearnedModel(Trained[PatchNetwork], ImageModel):
    query_points = 1024  # Its time follows the count, and a pose gains nothing from more.

    def _untrained(self) -> PatchNetwork:
        self.network_settings = _Encoder.parse({"network": self.settings}, "the model's settings").network
        self.on_grid = self.network_settings.detector == "grid"
        return build_network(self.network_settings)

    def _pyramid(self, frame: np.ndarray) -> list[Tensor]:
        return self.network.prepare(torch.from_numpy(frame).to(self.device)[None, None])

    def _encode(self, pyramid: list[Tensor], points: Tensor) -> np.ndarray:
        if not len(points):
            return np.empty((0, self.size), np.float32)
        batches = points.split(_CPU_BATCH if self.device.type == "cpu" else _CUDA_BATCH)
        return torch.cat([self.network.describe(pyramid, batch[None]) for batch in batches]).cpu().numpy()

    @torch.inference_mode()
    @denormals_flushed()
    def _extract(self, frame: np.ndarray, mask: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
        pyramid = self._pyramid(frame)
        allowed = None if mask is None else torch.from_numpy(mask).to(self.device)[None, None]
        detect = DETECTORS[self.network_settings.detector]
        points, strengths = detect(self.network.normalised(pyramid), count, allowed)
        points = points[strengths > 0]
        return points.cpu().numpy(), self._encode(pyramid, points)

    @torch.inference_mode()
    @denormals_flushed()
    def _describe(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self._encode(self._pyramid(frame), torch.from_numpy(points).to(self.device))
