"""The patch networks by their settings."""

from typing import Annotated

from pydantic import Field

from pointnet_desc.patches.cae import CaeNetwork, CaeSettings
from pointnet_desc.patches.network import PatchNetwork
from pointnet_desc.patches.polar import PolarNetwork, PolarSettings

NetworkSettings = Annotated[PolarSettings | CaeSettings, Field(discriminator="kind")]


def build_network(settings: NetworkSettings) -> PatchNetwork:
    return PolarNetwork(settings) if isinstance(settings, PolarSettings) else CaeNetwork(settings)
