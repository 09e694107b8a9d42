"""FPFH (Rusu et al., ICRA 2009) and Spin Images (Johnson and Hebert, PAMI 1999). Lengths are in voxels."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pointnet_desc.voxels.neighbours import groups, in_order

FPFH_BINS = 11
SPIN_BINS = (9, 17)


def _simple_histograms(points: Tensor, normals: Tensor, centres: Tensor, own: Tensor, radius: float) -> Tensor:
    """(K, 33) the three Darboux angles between each centre, whose normal is `own`, and its neighbours."""
    parts = []
    for group in groups(points, centres, radius):
        owners, sources, local = group.within(radius, torch.eye(3).to(points).expand(len(group.rows), 3, 3))
        offsets = torch.stack(local, 1)
        apart = offsets.norm(dim=1) > 1e-3
        owners, line = owners[apart], functional.normalize(offsets[apart], dim=1)
        near, far = own[group.rows[owners]], normals[sources[apart]]
        swap = ((near * line).sum(1).abs() < (far * line).sum(1).abs())[:, None]
        u, other, line = far.where(swap, near), near.where(swap, far), (-line).where(swap, line)
        v = functional.normalize(torch.linalg.cross(line, u), dim=1)
        turn = torch.atan2((torch.linalg.cross(u, v) * other).sum(1), (u * other).sum(1)) / math.pi
        angles = torch.stack([turn, (v * other).sum(1), (u * line).sum(1)], 1)
        bins = ((angles + 1) / 2 * FPFH_BINS).long().clamp(0, FPFH_BINS - 1)
        cells = (3 * owners[:, None] + torch.arange(3).to(owners)) * FPFH_BINS + bins
        counts = torch.bincount(cells.flatten(), minlength=len(group.rows) * 3 * FPFH_BINS)
        parts.append((group.rows, functional.normalize(counts.view(-1, 3 * FPFH_BINS).float(), 1, 1)))
    return in_order(parts)


def fpfh(points: Tensor, normals: Tensor, centres: Tensor, own: Tensor, radius: float) -> Tensor:
    """(K, 33): a centre's own histograms, plus its neighbours' in inverse proportion to squared distance."""
    simple, parts = _simple_histograms(points, normals, points, normals, radius), []
    for group in groups(points, centres, radius):
        squares = 1 - group.closeness(radius)
        weights = (1 / squares.clamp(min=(0.5 / radius) ** 2)) * ((squares < 1) & (squares > 1e-4))
        parts.append((group.rows, functional.normalize(weights @ simple[group.near], 1, 1)))
    return in_order(parts) + _simple_histograms(points, normals, centres, own, radius)


def spin_images(points: Tensor, centres: Tensor, normals: Tensor, radius: float) -> Tensor:
    """(K, 153) neighbours by distance from the normal and by height along it, binned bilinearly."""
    rings, heights = (torch.arange(count).to(points) for count in SPIN_BINS)
    parts = []
    for group in groups(points, centres, radius):
        along = normals[group.rows] / radius
        z = along @ group.points.T - (along * group.centres).sum(1, keepdim=True)
        closeness = group.closeness(radius)
        out = (1 - closeness - z * z).clamp(min=0).sqrt()
        by_ring = (1 - (out[:, None] * rings[-1] - rings[:, None]).abs()).relu_() * (closeness > 0)[:, None]
        by_height = (1 - ((z[:, None] + 1) / 2 * heights[-1] - heights[:, None]).abs()).relu_()
        parts.append((group.rows, (by_ring @ by_height.mT).flatten(1)))
    return functional.normalize(in_order(parts), 1, 1).sqrt()
