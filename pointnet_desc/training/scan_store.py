"""Matched scans, prepared once. Their points stay on the training device, and their matches on the host."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial import KDTree
from torch import Tensor

from pointnet_desc.core.records import MatchedScans
from pointnet_desc.core.rigid import move
from pointnet_desc.voxels.network import Level, VoxelNetwork
from pointnet_desc.voxels.surface import prepare

_MOST_MATCHES = 768  # Kept of each pair of scans.
_MOST_OVERLAPS = 6  # Kept for each scan of a scene, on average.


@dataclass(frozen=True)
class Scan:
    levels: list[Level]
    centres: Tensor
    """(K, 3) the points that any match uses."""
    axes: Tensor
    """(K, 3, 3)"""
    roughness: Tensor
    """(K,)"""


@dataclass(frozen=True)
class Overlap:
    scans: tuple[Scan, Scan]
    rows: tuple[Tensor, Tensor]
    """(M,) of each scan's centres."""
    places: Tensor
    """(M, 3) float64, in the world."""
    voxel_size: float
    source: int
    """Overlaps of one source share a world."""


def _prepare_scan(
    scene: MatchedScans, index: int, places: np.ndarray, network: VoxelNetwork, device: torch.device
) -> tuple[Scan, Tensor]:
    """The scan, and the row of its centre that is nearest to each of the `places` in the world."""
    surface = prepare(scene.clouds[index].astype(np.float64), scene.voxel_size, device)
    levels = network.prepare(surface)
    wanted = surface.to_voxels(move(np.linalg.inv(scene.world_from_cloud[index]), places)).cpu()
    used, rows = np.unique(KDTree(levels[0].points.cpu()).query(wanted)[1], return_inverse=True)
    centres = levels[0].points[used]
    roughness = surface.roughness[KDTree(surface.points.cpu()).query(centres.cpu())[1]]
    scan = Scan(levels, centres.cpu(), network.axes(levels, centres).cpu(), roughness.cpu())
    return scan, torch.from_numpy(rows).int()


def find_overlaps(
    scene: MatchedScans, source: int, network: VoxelNetwork, slack: float, random: Generator, device: torch.device
) -> list[Overlap]:
    """Each view of a match is the scan's own point nearest to a place up to `slack` voxels off, as in a real pair."""
    keys = list(scene.matches)
    keys = [keys[index] for index in random.permutation(len(keys))[: _MOST_OVERLAPS * len(scene.clouds)]]
    places = {key: scene.matches[key][:_MOST_MATCHES] for key in keys}
    scans: dict[int, Scan] = {}
    rows: dict[tuple[tuple[int, int], int], Tensor] = {}
    for index in sorted({index for key in keys for index in key}):
        own = [key for key in keys if index in key]
        wanted = np.concatenate([places[key] for key in own])
        wanted += random.uniform(-slack, slack, wanted.shape) * scene.voxel_size
        scans[index], found = _prepare_scan(scene, index, wanted, network, device)
        rows |= {
            (key, index): part for key, part in zip(own, found.split([len(places[key]) for key in own]), strict=True)
        }
    return [
        Overlap(
            (scans[a], scans[b]),
            (rows[(a, b), a], rows[(a, b), b]),
            torch.from_numpy(places[a, b]),
            scene.voxel_size,
            source,
        )
        for a, b in keys
    ]
