"""The interface of descriptors of images."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import as_frame, as_mask
from pointnet_desc.core.records import Features
from pointnet_desc.core.threads import in_threads
from pointnet_desc.models.base import Model, as_points

MAX_POINTS = 2048
_BATCH_FRAMES, _BATCH_PIXELS = 32, 2**24
Found = tuple[np.ndarray, np.ndarray]
"""Points, and their descriptors."""


class ImageModel(Model):
    """Checks images, masks and points at the door, so that each descriptor holds its own method alone."""

    takes = "images"
    query_points = MAX_POINTS
    """The fewest features that `locate` asks of a frame."""
    on_grid = False
    """Whether `extract` lays its points on a grid, and detects nothing."""

    @abstractmethod
    def _extract(self, frame: np.ndarray, mask: np.ndarray | None, count: int) -> Found:
        """Up to `count` points inside the mask, strongest first, and their descriptors."""

    @abstractmethod
    def _describe(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Descriptors of one or more points."""

    def _extract_alike(self, frames: list[np.ndarray], masks: list[np.ndarray | None], count: int) -> list[Found]:
        """Of frames of one size. A network overrides this to take them in one pass."""
        return [self._extract(frame, mask, count) for frame, mask in zip(frames, masks, strict=True)]

    def _batches(self, frames: dict[int, np.ndarray]) -> list[list[int]]:
        """A CPU does best with a frame for each thread, and a GPU with many at once."""
        batches = []
        for shape in {frame.shape for frame in frames.values()}:
            alike = [index for index, frame in frames.items() if frame.shape == shape]
            size = 1 if self.device.type == "cpu" else int(np.clip(_BATCH_PIXELS // math.prod(shape), 1, _BATCH_FRAMES))
            batches += [alike[start : start + size] for start in range(0, len(alike), size)]
        return batches

    def extract_many(
        self,
        images: Iterable[ArrayLike],
        /,
        masks: Sequence[ArrayLike | None] | None = None,
        max_points: int = MAX_POINTS,
    ) -> list[Features]:
        """As `extract` gives for each of the images, which may differ in size, but sooner."""
        frames = [as_frame(image) for image in images]
        masks = [None] * len(frames) if masks is None else masks
        if len(masks) != len(frames):
            raise InputError(f"{len(frames)} images need as many masks, not {len(masks)}")
        allowed = [None if mask is None else as_mask(mask, frame) for mask, frame in zip(masks, frames, strict=True)]
        if max_points < 1:
            raise InputError(f"max_points must be at least 1, not {max_points}")

        def of_batch(rows: list[int]) -> list[Found]:
            return self._extract_alike([frames[row] for row in rows], [allowed[row] for row in rows], max_points)

        features = [Features(np.empty((0, 2)), np.empty((0, self.size), np.float32), self.model_id)] * len(frames)
        batches = self._batches({row: frame for row, frame in enumerate(frames) if frame.min() < frame.max()})
        results = in_threads(of_batch, batches) if self.device.type == "cpu" else map(of_batch, batches)
        for rows, found in zip(batches, results, strict=True):
            for row, (points, descriptors) in zip(rows, found, strict=True):
                features[row] = Features(points.astype(np.float64), descriptors, self.model_id)
        return features

    def extract(self, image: ArrayLike, /, mask: ArrayLike | None = None, max_points: int = MAX_POINTS) -> Features:
        """Features of a 2-D array in any units, where `mask` is not zero. A constant image has none."""
        return self.extract_many([image], [mask], max_points)[0]

    def describe(self, image: ArrayLike, points: ArrayLike, /) -> np.ndarray:
        """Descriptors (N, D) at pixels (N, 2). Where `extract` estimates an angle or a size, this fixes it."""
        frame, positions = as_frame(image), as_points(points, 2).astype(np.float32)
        return self._describe(frame, positions) if len(positions) else np.empty((0, self.size), np.float32)
