"""A cloud with descriptors at some of its points."""

from dataclasses import dataclass

import numpy as np

from pointnet_desc.models.clouds import MOST_KEYPOINTS, CloudModel, keypoint_count
from pointnet_desc.pipeline.evidence import Keypoints
from pointnet_desc.pipeline.icp import Target


@dataclass(frozen=True)
class Described:
    """A cloud, in voxels from its `origin`."""

    origin: np.ndarray
    voxel_size: float
    surface: Target
    keypoints: Keypoints

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Of keypoints, in the user's units."""
        return self.keypoints.at.points[rows] * self.voxel_size + self.origin


class Describer:
    """Describes a cloud's keypoints as they are asked for, and each of them once."""

    def __init__(
        self, model: CloudModel, cloud: np.ndarray, voxel_size: float, seed: int, most: int = MOST_KEYPOINTS
    ) -> None:
        self.model, self.seed, self.surface = model, seed, model.surface(cloud, voxel_size)
        self.whole = Target(*(values.cpu().double().numpy() for values in (self.surface.points, self.surface.normals)))
        self.count = min(keypoint_count(self.surface, most), len(self.whole))
        self._rows, self._descriptors = np.empty(0, np.int64), np.empty((0, model.size), np.float32)

    def first(self, count: int | None = None) -> Described:
        """With so many keypoints, or with all. The first few are as fair a draw as all are."""
        count = min(count or self.count, self.count)
        if count > len(self._rows):
            rows, descriptors = self.model.keypoints(self.surface, count, self.seed, skip=len(self._rows))
            self._rows, self._descriptors = np.append(self._rows, rows), np.vstack([self._descriptors, descriptors])
        at = Target(self.whole.points[self._rows[:count]], self.whole.normals[self._rows[:count]])
        return Described(
            self.surface.origin, self.surface.voxel_size, self.whole, Keypoints(at, self._descriptors[:count])
        )
