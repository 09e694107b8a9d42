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
    rows = covariances.permute(1, 2, 0).contiguous()  # With the many matrices innermost, each step is vectorised.
    above, below = rows.roll(1, 0), rows.roll(2, 0)
    power = above.roll(2, 1) * below.roll(1, 1) - above.roll(1, 1) * below.roll(2, 1)
    for _ in range(5):
        power = power / (power[0, 0] + power[1, 1] + power[2, 2])
        power = (
            (power[:, 0, None] * power[0]).addcmul_(power[:, 1, None], power[1]).addcmul_(power[:, 2, None], power[2])
        )
    x, y, z = power
    longest = torch.where(x[0] >= y[1].maximum(z[2]), x, torch.where(y[1] >= z[2], y, z))
    return functional.normalize(longest, dim=0).T.contiguous()


def fit_planes(points: Tensor, centres: Tensor, radius: float) -> Planes:
    """Weights fall smoothly to zero at `radius`, so that a plane does not jump when a point crosses it."""
    parts = []
    for group in groups(points, centres, radius):
        whole = functional.pad(group.points.T, (0, 0, 0, 1), value=1)
        products = (whole[:, None] * whole).flatten(0, 1)
        parts.append((group.rows, group.closeness(radius).relu_() @ products.T))
    sums = in_order(parts).unflatten(1, (4, 4))
    mass = sums[:, 3, 3]
    moments = sums / mass.clamp(min=1e-9)[:, None, None]
    means = moments[:, 3, :3]
    covariances = moments[:, :3, :3] - means[:, :, None] * means[:, None]
    # The added sphere gives a lone point, or a line, some normal.
    normals = _flattest_direction(covariances / radius**2 + 1e-3 * torch.eye(3, device=points.device))
    variance = (normals[:, :, None] * covariances * normals[:, None]).sum((1, 2))
    return Planes(normals, variance.clamp(min=0).sqrt(), mass)
