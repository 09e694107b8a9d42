"""Another view of a cloud: a part of it, sampled anew, with a sensor's noise."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pointnet_desc.core.rigid import move, rigid

_HOLES = 6
_LEAST_KEPT = 0.3
_TURN = 0.25  # Radians about each axis, as between two views by a hand-held camera.


@dataclass(frozen=True)
class Resampled:
    cloud: np.ndarray
    cloud_from_view: np.ndarray
    shown: np.ndarray
    """Which of the probes lie in the part that was kept."""


def resample(cloud: np.ndarray, probes: np.ndarray, voxel_size: float, random: Generator) -> Resampled:
    """Cut `cloud` by a plane, punch holes as occlusion would, drop points, then bend, shake and turn what is left."""
    middle, direction = probes.mean(0), random.normal(size=3)
    limit = np.quantile((probes - middle) @ direction, random.uniform(0.55, 1))
    holes, radii = probes[random.integers(len(probes), size=_HOLES)], random.uniform(0, 6 * voxel_size, _HOLES)

    def kept(points: np.ndarray) -> np.ndarray:
        clear = [np.linalg.norm(points - hole, axis=1) >= radius for hole, radius in zip(holes, radii, strict=True)]
        return ((points - middle) @ direction <= limit) & np.all(clear, 0)

    if kept(probes).mean() < _LEAST_KEPT:  # The holes would swallow a small cloud.
        radii[:] = 0
    points = cloud[kept(cloud)]
    points = points[random.permutation(len(points))[: math.ceil(len(points) * random.uniform(0.4, 0.9))]]
    waves = random.normal(0, 0.12 / voxel_size, (3, 3))
    points = points + random.uniform(0, 0.3) * voxel_size * np.sin((points - middle) @ waves + random.uniform(0, 7, 3))
    points = points + random.normal(0, random.uniform(0, 0.25) * voxel_size, points.shape)
    cloud_from_view = rigid(Rotation.from_rotvec(random.normal(0, _TURN, 3)).as_matrix(), middle)
    return Resampled(move(np.linalg.inv(cloud_from_view), points), cloud_from_view, kept(probes))
