"""A training run's settings. docs/training.md describes each key."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from pointnet_desc.core.settings import Settings
from pointnet_desc.io.configs import read_config
from pointnet_desc.patches import networks as patch_networks
from pointnet_desc.patches.augment import PatchSettings, ViewSettings
from pointnet_desc.patches.weather import WeatherSettings
from pointnet_desc.voxels import networks as voxel_networks
from pointnet_desc.voxels.augment import GridSettings


class FitSettings(Settings):
    """How any encoder is optimised. The run ends at `steps` or at `minutes`, whichever comes first."""

    steps: PositiveInt | None
    minutes: PositiveFloat | None = None
    epoch_steps: PositiveInt = 250
    optimizer: Literal["adamw", "muon"]
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat = 0
    contrastive_weight: NonNegativeFloat
    contrastive_loss: Literal["info_nce", "margin"] = "info_nce"
    contrastive_scale: PositiveFloat = 20
    reconstruction_weight: NonNegativeFloat
    reconstruction_share: float = Field(default=1, gt=0, le=1)
    adversarial_step: float = Field(default=0, ge=0, le=2)
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    compile: bool = False
    cuda_graphs: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.steps is None and self.minutes is None:
            raise ValueError("give steps or minutes")
        if not self.contrastive_weight and not self.reconstruction_weight:
            raise ValueError("one of the two losses needs a weight")
        return self


class PairSettings(Settings):
    """How a batch of pairs is made from frames."""

    frames: PositiveInt = 6
    crop: int = Field(default=192, ge=64, le=1024)
    points: int = Field(default=96, ge=8, le=4096)
    picked_by: Literal["blobs", "grid"] = "blobs"
    magnify: float = Field(default=3, ge=1, le=8)
    silhouette_share: float = Field(default=0.3, ge=0, le=1)
    decoy_share: float = Field(default=0.125, ge=0, le=1)
    track_share: float = Field(default=0.5, ge=0, le=1)
    reuse: int = Field(default=5, ge=1, le=64)
    views: ViewSettings = ViewSettings()
    weather: WeatherSettings = WeatherSettings()
    patches: PatchSettings = PatchSettings()


class ScanPairSettings(Settings):
    """How matches are mined from scans, and how a batch is made of them."""

    depth_voxel_size: PositiveFloat | None = None
    fused: tuple[PositiveInt, PositiveInt] = (1, 10)
    baseline: NonNegativeFloat = 0
    scans: PositiveInt = 300
    generated_scenes: NonNegativeInt = 30
    generated_share: float = Field(default=0.5, ge=0, le=1)
    overlaps: PositiveInt = 4
    points: int = Field(default=128, ge=1, le=4096)
    prefer_relief: bool = True
    slack: float = Field(default=0.7, ge=0, le=4)
    separation: PositiveFloat = 2.5
    grids: GridSettings = GridSettings()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.fused[0] > self.fused[1]:
            raise ValueError("fused must be the fewest frames, then the most")
        return self


class FrameConfig(Settings):
    network: patch_networks.NetworkSettings
    pairs: PairSettings = PairSettings()
    fit: FitSettings

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.fit.optimizer == "muon" and self.network.kind != "polar":
            raise ValueError("the muon optimizer needs the polar network")
        return self


class ScanConfig(Settings):
    network: voxel_networks.NetworkSettings
    pairs: ScanPairSettings = ScanPairSettings()
    fit: FitSettings

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.fit.reconstruction_weight:
            raise ValueError("a voxel network has no decoder, so reconstruction_weight must be 0")
        if self.network.kind != "cylinder" and self.fit.adversarial_step:
            raise ValueError("adversarial_step needs the cylinder network")
        return self


Config = FrameConfig | ScanConfig


def parse_config(values: dict[str, Any], source: str) -> Config:
    network = values.get("network")
    of_scans = isinstance(network, dict) and network.get("kind") in voxel_networks.KINDS
    return ScanConfig.parse(values, source) if of_scans else FrameConfig.parse(values, source)


def load_config(name_or_path: str | Path) -> Config:
    return parse_config(read_config(name_or_path), f"config {name_or_path}")
