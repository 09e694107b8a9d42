"""A training run's settings. docs/training.md describes each key."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from pointnet_desc.core.settings import Settings
from pointnet_desc.io.configs import read_config
from pointnet_desc.patches.augment import PatchSettings, ViewSettings
from pointnet_desc.patches.networks import NetworkSettings


class FitSettings(Settings):
    """How any encoder is optimised. The run ends at `steps` or at `minutes`, whichever comes first."""

    steps: PositiveInt | None
    minutes: PositiveFloat | None = None
    epoch_steps: PositiveInt = 250
    optimizer: Literal["adamw", "muon"]
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat = 0
    contrastive_weight: NonNegativeFloat
    contrastive_scale: PositiveFloat = 20
    reconstruction_weight: NonNegativeFloat
    reconstruction_share: float = Field(default=1, gt=0, le=1)
    adversarial_step: float = Field(default=0, ge=0, le=2)
    precision: Literal["auto", "fp32", "bf16"] = "auto"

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
    views: ViewSettings = ViewSettings()
    patches: PatchSettings = PatchSettings()


class Config(Settings):
    network: NetworkSettings
    pairs: PairSettings = PairSettings()
    fit: FitSettings

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.fit.optimizer == "muon" and self.network.kind != "polar":
            raise ValueError("the muon optimizer needs the polar network")
        return self


def load_config(name_or_path: str | Path) -> Config:
    return Config.parse(read_config(name_or_path), f"config {name_or_path}")
