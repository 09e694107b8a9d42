"""The plane that fits the points around a centre."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pointnet_desc.voxels.neighbours import groups, in_order


@dataclass(frozen=True)
class Planes:
    normals: Tensor
    """(K, 3) of unit length and of either sign."""
    roughness: Tensor
    """(K,) the neighbours' root-mean-square distance from the plane."""
    mass: Tensor
    """(K,) the sum of the neighbours' weights."""


def _flattest_direction(covariances: Tensor) -> Tensor:
    """The eigenvector of the least eigenvalue is the adjugate's dominant one. Squaring finds it faster than eigh."""
    power = torch.linalg.cross(covariances.roll(1, 1), covariances.roll(2, 1))
    for _ in range(5):
        power = power / power.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
        power = power @ power
    longest = power.diagonal(dim1=1, dim2=2).argmax(1)
    return functional.normalize(power[torch.arange(len(power)), longest], dim=1)


def fit_planes(points: Tensor, centres: Tensor, radius: float) -> Planes:
    """Weights fall smoothly to zero at `radius`, so that a plane does not jump when a point crosses it."""
    parts = []
    for group in groups(points, centres, radius):
        whole = functional.pad(group.points, (0, 1), value=1)
        products = (whole[:, :, None] * whole[:, None]).flatten(1)
        weights = group.closeness(radius).relu_()
        parts.append((group.rows, weights @ products))
    sums = in_order(parts).unflatten(1, (4, 4))
    mass = sums[:, 3, 3]
    moments = sums / mass.clamp(min=1e-9)[:, None, None]
    means = moments[:, 3, :3]
    covariances = moments[:, :3, :3] - means[:, :, None] * means[:, None]
    # The added sphere gives a lone point, or a line, some normal.
    normals = _flattest_direction(covariances / radius**2 + 1e-3 * torch.eye(3, device=points.device))
    variance = (normals[:, :, None] * covariances * normals[:, None]).sum((1, 2))
    return Planes(normals, variance.clamp(min=0).sqrt(), mass)
