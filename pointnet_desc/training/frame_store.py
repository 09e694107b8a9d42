"""Training frames, in bounded memory."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core.frames import as_frame
from pointnet_desc.core.hardware import sent
from pointnet_desc.io.folders import ImageFiles
from pointnet_desc.patches.prepare import level

_CPU_CACHE_BYTES = 768 * 2**20
_CUDA_CACHE_SHARE = 0.4  # Of the memory that is free.


class FrameStore(Sequence[Tensor]):
    """Levelled (H, W) frames. As many as fit the cache stay on the device; the others are read for each use."""

    def __init__(self, images: Sequence[np.ndarray], device: torch.device, cache_bytes: float | None = None) -> None:
        if cache_bytes is None:
            on_cpu = device.type == "cpu"
            cache_bytes = _CPU_CACHE_BYTES if on_cpu else _CUDA_CACHE_SHARE * torch.cuda.mem_get_info(device)[0]
        self.images, self.device, self.free_bytes = images, device, cache_bytes
        self.cache: dict[int, Tensor] = {}
        folders = [path.parent for path in images.paths] if isinstance(images, ImageFiles) else [None] * len(images)
        sizes = Counter(folders)
        odds = np.array([sizes[folder] for folder in folders]) ** -0.5
        self._odds = odds / odds.sum()

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: Any) -> Any:
        if index in self.cache:
            return self.cache[index]
        frame = level(sent(as_frame(self.images[index]), self.device)[None, None])[0, 0]
        if frame.nbytes <= self.free_bytes:
            self.cache[index], self.free_bytes = frame, self.free_bytes - frame.nbytes
        return frame

    def choose(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Folders are drawn by the root of their sizes, so that one long flight does not drown the other scenes."""
        return random.choice(len(self), count, len(self) < count, self._odds)
