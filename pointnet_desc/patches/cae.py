"""The autoencoder of Knyaz, Vygolov, Kniaz et al. (ICCV Workshops 2017), as published."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from pointnet_desc.core.settings import Settings
from pointnet_desc.patches.network import PatchNetwork
from pointnet_desc.patches.prepare import normalise, stretch
from pointnet_desc.patches.sample import sample, square_offsets


class CaeSettings(Settings):
    kind: Literal["cae"]
    detector: Literal["blobs", "grid"] = "blobs"
    code_size: PositiveInt
    code_noise: NonNegativeFloat = 0.5
    """The standard deviation that the noise before the code's sigmoid reaches at the end of training."""
    input_noise: NonNegativeFloat = 0.05
    """Half the width of the uniform noise on the inputs."""


class CaeNetwork(PatchNetwork):
    suits_bfloat16 = False  # Its patches keep their mean, so faint detail would be rounded away.

    def __init__(self, settings: CaeSettings) -> None:
        super().__init__()
        self.settings, self.frequencies, self.size = settings, None, settings.code_size
        self.register_buffer("offsets", square_offsets(28), persistent=False)
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 8, 4, 2),
            nn.Sigmoid(),
            nn.Conv2d(8, 16, 4, 2),
            nn.Sigmoid(),
            nn.Flatten(),
            nn.Linear(16 * 5 * 5, settings.code_size),
        )
        self.decoder = nn.Sequential(
            nn.ConvTranspose2d(settings.code_size, 16, 5, 2),
            nn.Sigmoid(),
            nn.ConvTranspose2d(16, 1, 8, 5),
        )
        # With torch's defaults the signal fades through the sigmoids, and training can settle on the mean patch.
        for layer in self.encoder:
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.normal_(layer.weight, std=4 / layer.weight[0].numel() ** 0.5)
                layer.bias.data = -0.5 * layer.weight.data.flatten(1).sum(1)  # Its inputs lie about one half.

    def prepare(self, frames: Tensor) -> list[Tensor]:
        return [stretch(frames), frames]

    def normalised(self, pyramid: list[Tensor]) -> Tensor:
        return normalise(pyramid[1])

    def read(self, pyramid: list[Tensor], positions: Tensor) -> Tensor:
        return sample(pyramid[0], positions, outside="border")

    def forward(self, patches: Tensor) -> Tensor:
        return self.encoder(patches).float().sigmoid()

    def encode(self, samples: Tensor, progress: Tensor | float) -> Tensor:
        logits = self.encoder(samples + self.settings.input_noise * (2 * torch.rand_like(samples) - 1)).float()
        return (logits + progress * self.settings.code_noise * torch.randn_like(logits)).sigmoid()

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(codes[:, :, None, None]).float().sigmoid()

    def reconstruction_loss(self, rebuilt: Tensor, samples: Tensor) -> Tensor:
        return functional.binary_cross_entropy(rebuilt, samples.clamp(0, 1))
