"""The `thermal` network: a convolutional autoencoder on log-polar patches, whose code can be steered.

On a log-polar patch a roll is a shift along the sectors and a zoom is a shift along the rings. Convolutions that wrap
around the sectors commute with the first, so the network spends nothing on learning to turn. The grid is dense where
position is decided and sparse far out, where context tells one window from the next.
"""

import math
from itertools import groupby
from typing import Literal, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from pointnet_desc.core.integers import IntegerLinear, in_integers
from pointnet_desc.core.rings import LayerSettings, RingConvolution, weight_matrix
from pointnet_desc.core.settings import Settings
from pointnet_desc.core.steering import steer
from pointnet_desc.patches.filters import halve
from pointnet_desc.patches.network import PatchNetwork
from pointnet_desc.patches.prepare import normalise
from pointnet_desc.patches.sample import polar_offsets, sample

_BRIGHTEST = 6.0  # Of the values in a patch, whose root mean square is one.
_LAST_OCTAVE = 3  # The smallest frame that is accepted still has two pixels a side there.


class PolarSettings(Settings):
    kind: Literal["polar"]
    detector: Literal["blobs", "grid"] = "blobs"
    rings: int = Field(ge=4, le=64, multiple_of=4)
    sectors: int = Field(ge=4, le=128, multiple_of=4)
    radii: tuple[PositiveFloat, PositiveFloat]
    layers: tuple[LayerSettings, ...] = Field(min_length=1)
    harmonics: tuple[PositiveInt, ...] = Field(min_length=1)
    """How many complex numbers of the code have the frequencies 0, 1, 2 and so on."""

    def feature_shape(self) -> tuple[int, int]:
        rings, sectors = self.rings, self.sectors
        for layer in self.layers:
            if sectors % layer.stride[1] or layer.kernel[1] > sectors or layer.kernel[0] > rings + 2 * layer.padding:
                raise ValueError(f"a layer's kernel or stride does not fit its {rings} rings and {sectors} sectors")
            rings = (rings + 2 * layer.padding - layer.kernel[0]) // layer.stride[0] + 1
            sectors //= layer.stride[1]
        return rings, sectors

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.feature_shape()
        if self.radii[0] >= self.radii[1]:
            raise ValueError("radii must be the inner one, then the outer one")
        return self


class PolarNetwork(PatchNetwork):
    frequencies: Tensor
    suits_int8 = True

    def __init__(self, settings: PolarSettings) -> None:
        super().__init__()
        radii = torch.logspace(math.log2(settings.radii[0]), math.log2(settings.radii[1]), settings.rings, base=2)
        self.register_buffer("offsets", polar_offsets(radii, settings.sectors), persistent=False)
        # Each ring reads the pyramid level whose pixels are about as far apart as its samples.
        octaves = (radii * 2 * math.pi / settings.sectors).log2().floor().clamp(0, _LAST_OCTAVE).int().tolist()
        self.bands = {octave: len(list(rings)) for octave, rings in groupby(octaves)}
        frequencies = torch.arange(len(settings.harmonics)).repeat_interleave(torch.tensor(settings.harmonics))
        self.register_buffer("frequencies", frequencies.float(), persistent=False)

        channels = [1, *(layer.channels for layer in settings.layers)]
        self.layers = nn.Sequential(*map(RingConvolution, channels[:-1], settings.layers, strict=True))
        self.rings, self.sectors = settings.feature_shape()
        self.size = 2 * len(frequencies)
        self.head = weight_matrix(self.size, self.rings * channels[-1])
        self.frozen_head: nn.Module | None = None

        self.seed_shape = (settings.rings // 4, settings.sectors // 4, 32)
        self.expand = weight_matrix(math.prod(self.seed_shape), self.size)
        self.decoder = nn.Sequential(
            RingConvolution(32, LayerSettings(channels=64, kernel=(3, 3), padding=1)),
            RingConvolution(64, LayerSettings(channels=16, kernel=(3, 3), padding=1), activated=False),
        )

    def prepare(self, frames: Tensor) -> list[Tensor]:
        pyramid = [normalise(frames)]
        for _ in range(max(self.bands)):
            pyramid.append(halve(pyramid[-1]))
        return pyramid

    def normalised(self, pyramid: list[Tensor]) -> Tensor:
        return pyramid[0]

    def read(self, pyramid: list[Tensor], positions: Tensor) -> Tensor:
        bands = zip(self.bands, positions.split(list(self.bands.values()), 2), strict=True)
        patches = torch.cat([sample(pyramid[octave], band, octave) for octave, band in bands], 2)
        return patches * (patches.square().mean((2, 3), keepdim=True) + 1e-3).rsqrt()

    def _whole_head(self) -> Tensor:
        """One linear map for every sector, steered by that sector's angle: a learned Fourier transform."""
        angles = torch.arange(self.sectors, device=self.head.device)[:, None] * (2 * math.pi / self.sectors)
        per_sector = self.head.T.unflatten(0, (self.rings, 1, -1))
        return steer(per_sector, self.frequencies, angles).flatten(0, 2).T

    def forward(self, patches: Tensor) -> Tensor:
        x = self.layers(patches.permute(0, 2, 3, 1)).flatten(1)
        codes = functional.linear(x, self._whole_head()) if self.frozen_head is None else self.frozen_head(x)
        return functional.normalize(codes.float(), dim=1)

    def decode(self, codes: Tensor) -> Tensor:
        seed = functional.linear(codes, self.expand).unflatten(1, self.seed_shape)
        return functional.pixel_shuffle(self.decoder(seed).permute(0, 3, 1, 2), 4).float()

    def freeze(self) -> Self:
        super().freeze()
        weights = nn.Parameter(self._whole_head().contiguous(), requires_grad=False)
        self.frozen_head = nn.Linear(weights.shape[1], self.size, bias=False, device="meta")
        self.frozen_head.weight = weights
        return self

    def _to_integers(self) -> None:
        self.layers = in_integers(self.layers, (-_BRIGHTEST, _BRIGHTEST), to_floats=False)
        self.frozen_head = IntegerLinear(self._whole_head())
