"""Descriptors of point clouds: the interface, the classical ones, and a trained voxel network."""

from abc import abstractmethod

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pointnet_desc.core.chance import Chance
from pointnet_desc.core.clouds import as_cloud, check_voxel_size
from pointnet_desc.core.errors import InputError
from pointnet_desc.core.hardware import denormals_flushed, serial_numpy
from pointnet_desc.core.records import Features
from pointnet_desc.core.settings import Settings
from pointnet_desc.models.base import Model, as_points
from pointnet_desc.models.trained import Trained
from pointnet_desc.voxels.classical import FPFH_BINS, SPIN_BINS, fpfh, spin_images
from pointnet_desc.voxels.network import VoxelNetwork
from pointnet_desc.voxels.networks import NetworkSettings, build_network
from pointnet_desc.voxels.planes import fit_planes
from pointnet_desc.voxels.surface import NORMAL_RADIUS, Surface, pick, prepare
from pointnet_desc.voxels.thin import choose_voxel_size

MOST_KEYPOINTS = 20_000
_FEWEST_KEYPOINTS, _KEYPOINT_SHARE = 2000, 0.25
_CUDA_FACTOR = 16


def keypoint_count(surface: Surface, most: int = MOST_KEYPOINTS) -> int:
    return int(np.clip(_KEYPOINT_SHARE * len(surface.points), _FEWEST_KEYPOINTS, most))


class CloudModel(Model):
    """Checks clouds and points at the door, and thins each cloud to one point a voxel."""

    takes = "point clouds"
    ratio = np.inf
    coherence = False

    @abstractmethod
    def _describe(self, surface: Surface, centres: Tensor) -> Tensor:
        """Descriptors at one or more centres, which are in the surface's voxels."""

    @serial_numpy()
    def surface(self, cloud: ArrayLike, voxel_size: float | None = None) -> Surface:
        points = as_cloud(cloud)
        return prepare(
            points, choose_voxel_size(points) if voxel_size is None else check_voxel_size(voxel_size), self.device
        )

    @torch.inference_mode()
    @denormals_flushed()
    def keypoints(
        self, surface: Surface, max_points: int | None = None, seed: int = 0, skip: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of some of the surface's points, less the first `skip` of them, and their descriptors."""
        if max_points is None:
            max_points = keypoint_count(surface)
        if max_points < 1:
            raise InputError(f"max_points must be at least 1, not {max_points}")
        rows = pick(surface.roughness.cpu(), max_points, Chance(seed))[skip:].numpy()
        return rows, self._describe(surface, surface.points[rows]).cpu().numpy()

    def extract(
        self, cloud: ArrayLike, /, voxel_size: float | None = None, max_points: int | None = None, seed: int = 0
    ) -> Features:
        """Features of points (N, 3). Clouds that are to be matched need the same `voxel_size`."""
        surface = self.surface(cloud, voxel_size)
        rows, descriptors = self.keypoints(surface, max_points, seed)
        return Features(surface.from_voxels(surface.points[rows]), descriptors, self.model_id)

    @torch.inference_mode()
    @denormals_flushed()
    def describe(self, cloud: ArrayLike, points: ArrayLike, /, voxel_size: float | None = None) -> np.ndarray:
        """Descriptors (N, D) of the cloud around points (N, 3)."""
        surface, positions = self.surface(cloud, voxel_size), as_points(points, 3)
        if not len(positions):
            return np.empty((0, self.size), np.float32)
        return self._describe(surface, surface.to_voxels(positions)).cpu().numpy()


def _facing_origin(surface: Surface, centres: Tensor) -> Tensor:
    """Normals at `centres` that face the cloud's origin, where a scanner puts itself."""
    normals = fit_planes(surface.points, centres, NORMAL_RADIUS).normals
    return normals * ((surface.to_voxels(np.zeros(3)) - centres) * normals).sum(1, keepdim=True).ge(0).mul(2).sub(1)


class Fpfh(CloudModel):
    size = 3 * FPFH_BINS
    radius = 6.0

    def __init__(self) -> None:
        super().__init__({"kind": "fpfh"})

    def _describe(self, surface: Surface, centres: Tensor) -> Tensor:
        normals, own = (_facing_origin(surface, points) for points in (surface.points, centres))
        return fpfh(surface.points, normals, centres, own, self.radius)


class SpinImages(CloudModel):
    size = SPIN_BINS[0] * SPIN_BINS[1]
    radius = 16.0

    def __init__(self) -> None:
        super().__init__({"kind": "spin"})

    def _describe(self, surface: Surface, centres: Tensor) -> Tensor:
        return spin_images(surface.points, centres, _facing_origin(surface, centres), self.radius)


class _Encoder(Settings):
    network: NetworkSettings


class LearnedCloudModel(Trained[VoxelNetwork], CloudModel):
    def _untrained(self) -> VoxelNetwork:
        return build_network(_Encoder.parse({"network": self.settings}, "the model's settings").network)

    @torch.inference_mode()
    def grids(self, cloud: ArrayLike, points: ArrayLike, /, voxel_size: float | None = None) -> np.ndarray:
        """What the network is given for points (N, 3). It is also the input of the exported ONNX graph."""
        surface = self.surface(cloud, voxel_size)
        levels, centres = self.network.prepare(surface), surface.to_voxels(as_cloud(points, "the points"))
        return self.network.read(levels, centres, self.network.axes(levels, centres)).cpu().numpy()

    def _describe(self, surface: Surface, centres: Tensor) -> Tensor:
        network, levels = self.network, self.network.prepare(surface)
        built, encoded = (count * (1 if centres.is_cpu else _CUDA_FACTOR) for count in network.cpu_batches)
        grids = (network.read(levels, batch, network.axes(levels, batch)) for batch in centres.split(built))
        dtype = next(network.parameters()).dtype
        return torch.cat([network(part) for batch in grids for part in batch.to(dtype).split(encoded)])
