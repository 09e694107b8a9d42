"""An object as a scanner may find it: seen from one side, coarsely, and with other things about it."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from pointnet_desc.core.viewpoints import looking_at, unit
from pointnet_desc.voxels.thin import thin

_THICKNESS = 4.0  # Voxels behind the nearest surface that still count as that surface.
_WIDEST = 2000  # Voxels across a depth map.
_REACH = 18  # Voxels about the object that a descriptor can see.


def _depth_map(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cells = np.rint(seen[:, :2] - np.median(seen[:, :2], 0)).clip(-_WIDEST // 2, _WIDEST // 2).astype(int)
    cells -= cells.min(0)
    depths = np.full(cells.max(0) + 1, np.inf)
    np.minimum.at(depths, tuple(cells.T), seen[:, 2])
    return ndimage.minimum_filter(depths, 2), cells


def _backdrop(seen: np.ndarray, random: Generator) -> np.ndarray:
    """A plane that touches the points and faces the scanner, as a table or a wall does."""
    normal = unit(random.normal([0, 0, -0.8], [0.6, 0.6, 0.1]))
    middle = np.median(seen, 0)
    half = np.quantile(np.linalg.norm(seen - middle, axis=1), 0.95) + _REACH
    steps = np.arange(-half, half, max(1, half / 150))
    grid = (
        np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) @ looking_at(np.zeros(3), normal, np.eye(3)[1])[:2, :3]
    )
    return grid + middle + normal * np.quantile((seen - middle) @ normal, 0.002)


def from_one_side(cloud: np.ndarray, voxel_size: float, random: Generator) -> np.ndarray:
    """What a scanner far off in a random direction would see of the cloud, in half of the cases on a plane."""
    rotation = looking_at(np.zeros(3), random.normal(size=3), np.eye(3)[1])[:3, :3]
    seen = (cloud - cloud[0]) @ rotation.T / voxel_size
    if random.random() < 0.5:
        seen = np.vstack([seen, _backdrop(seen, random)])
    depths, cells = _depth_map(seen)
    seen = seen[seen[:, 2] <= depths[tuple(cells.T)] + _THICKNESS]
    return thin(seen, random.uniform(0.4, 1.3))[0] @ rotation * voxel_size + cloud[0]
