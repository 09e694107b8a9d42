"""Differentiable changes of where a grid lies. They move the grid through the points, so no voxel is resampled."""

import torch
from kornia.geometry.conversions import axis_angle_to_rotation_matrix
from pydantic import Field
from torch import Tensor

from pointnet_desc.core.chance import Chance
from pointnet_desc.core.settings import Settings

WARPS = 7


class GridSettings(Settings):
    """Bounds. Lengths are in voxels, and angles in degrees."""

    tilt: float = Field(default=8, ge=0, le=180)
    jitter: float = Field(default=0.3, ge=0, le=4)
    zoom: float = Field(default=1.03, ge=1, le=2)
    noise: float = Field(default=0.08, ge=0, le=2)
    shared_stretch: float = Field(default=1.15, ge=1, le=2)
    mirror: bool = True


def shared_scales(count: int, settings: GridSettings, chance: Chance) -> Tensor:
    """(count, 3) factors along a grid's axes. Given to both views of a point, they make a new shape of an old one."""
    across, up = settings.shared_stretch ** chance.signed(2, count)
    mirrored = (chance.unit(count) < 0.5) & settings.mirror
    return torch.stack([torch.where(mirrored, -across, across), across, up], 1)


def warp(centres: Tensor, axes: Tensor, warps: Tensor, settings: GridSettings) -> tuple[Tensor, Tensor]:
    """Centres (K, 3) and axes (K, 3, 3) under `warps` (K, WARPS), whose bounds are -1 and 1."""
    turns, shifts, zooms = warps.split(3, 1)
    rotations = axis_angle_to_rotation_matrix(torch.deg2rad(settings.tilt * turns))
    return centres + settings.jitter * shifts, settings.zoom ** zooms[:, :, None] * rotations @ axes
