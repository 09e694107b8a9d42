"""Training frames, in bounded memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core.frames import as_frame
from pointnet_desc.patches.prepare import level

_CACHE_BYTES = 768 * 2**20


class FrameStore(Sequence[Tensor]):
    """Levelled (H, W) frames. As many as fit the cache stay on the device; the others are read for each use."""

    def __init__(self, images: Sequence[np.ndarray], device: torch.device, cache_bytes: int = _CACHE_BYTES) -> None:
        self.images, self.device, self.free_bytes = images, device, cache_bytes
        self.cache: dict[int, Tensor] = {}

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: Any) -> Any:
        if index in self.cache:
            return self.cache[index]
        frame = level(torch.from_numpy(as_frame(self.images[index])).to(self.device)[None, None])[0, 0]
        if frame.nbytes <= self.free_bytes:
            self.cache[index], self.free_bytes = frame, self.free_bytes - frame.nbytes
        return frame
