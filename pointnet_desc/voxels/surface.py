"""A cloud as every descriptor takes it: thinned, measured in voxels, and with normals."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core.chance import Chance
from pointnet_desc.voxels.planes import fit_planes
from pointnet_desc.voxels.thin import thin

NORMAL_RADIUS = 3.0
_STEPS = 256  # In a voxel.
_FLAT_MASS = torch.pi * NORMAL_RADIUS**2 / 2  # Of a plane with one point to a voxel's face.


@dataclass(frozen=True)
class Surface:
    cloud: np.ndarray
    """(N, 3) all the points, in the user's units."""
    origin: np.ndarray
    """(3,) in the user's units. About it, float32 holds geographic coordinates well enough to describe them."""
    voxel_size: float
    points: Tensor
    """(V, 3) one a voxel, in voxels from the origin."""
    normals: Tensor
    """(V, 3) of either sign."""
    roughness: Tensor
    """(V,) in voxels."""
    areas: Tensor
    """(V,) how much surface each point stands for, whatever its slant to the voxels and its noise."""

    def to_voxels(self, points: np.ndarray) -> Tensor:
        return torch.from_numpy((points - self.origin) / self.voxel_size).float().to(self.points.device)

    def from_voxels(self, points: Tensor) -> np.ndarray:
        return points.cpu().double().numpy() * self.voxel_size + self.origin


def prepare(cloud: np.ndarray, voxel_size: float, device: torch.device | str = "cpu") -> Surface:
    means = thin(cloud, voxel_size)[0]
    origin = np.median(means, 0)
    # Snapped, a cloud is the same to the bit at any offset and in any units, and so is all that follows from it.
    points = torch.from_numpy(np.rint((means - origin) / voxel_size * _STEPS) / _STEPS).float().to(device)
    planes = fit_planes(points, points, NORMAL_RADIUS)
    areas = (_FLAT_MASS / planes.mass).clamp(max=2)
    return Surface(cloud, origin, voxel_size, points, planes.normals, planes.roughness, areas)


def pick(roughness: Tensor, count: int, chance: Chance) -> Tensor:
    """The rows of up to `count` points, drawn with a preference for those off flat ground, which all looks alike."""
    keys = chance.unit(len(roughness)).log() / (roughness.clamp(max=0.4) + 0.05)
    return keys.topk(min(count, len(keys))).indices
