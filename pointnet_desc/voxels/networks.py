"""The voxel networks by their settings."""

from typing import Annotated

from pydantic import Field

from pointnet_desc.voxels.cube import CubeNetwork, CubeSettings
from pointnet_desc.voxels.cylinder import CylinderNetwork, CylinderSettings
from pointnet_desc.voxels.network import VoxelNetwork

KINDS = ("cylinder", "3dmatch", "3dmatch-deep")
NetworkSettings = Annotated[CylinderSettings | CubeSettings, Field(discriminator="kind")]


def build_network(settings: NetworkSettings) -> VoxelNetwork:
    return CylinderNetwork(settings) if isinstance(settings, CylinderSettings) else CubeNetwork(settings)
