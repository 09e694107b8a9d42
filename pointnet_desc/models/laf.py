"""A trained descriptor in the place of kornia's own."""

import torch
from kornia.feature import LAFDescriptor
from torch import Tensor, nn
from torch.nn import functional

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import SMALLEST_SIDE
from pointnet_desc.models import ModelLike, load_learned
from pointnet_desc.models.learned import LearnedModel


class PatchDescriptor(nn.Module):
    """Square patches (B, 1, S, S) of any size to descriptors (B, D). The patch stands for the network's support."""

    def __init__(self, model: ModelLike = "thermal") -> None:
        super().__init__()
        learned = load_learned(model, "the kornia adapter")
        if not isinstance(learned, LearnedModel):
            raise InputError(f"the kornia adapter takes images, and the model {model} describes {learned.takes}")
        self.network = learned.build().freeze()
        self.side = max(SMALLEST_SIDE, round(2 * float(self.network.offsets.abs().max())) + 1)

    def _describe(self, patches: Tensor) -> Tensor:
        frames = functional.interpolate(patches, (self.side, self.side), mode="bilinear")
        centres = frames.new_full((len(frames), 1, 2), (self.side - 1) / 2)
        return self.network.describe(self.network.prepare(frames), centres)

    def forward(self, patches: Tensor) -> Tensor:
        return torch.cat([self._describe(batch) for batch in patches.split(64)])


def laf_descriptor(model: ModelLike = "thermal", patch_size: int = 65) -> LAFDescriptor:
    """A `kornia.feature.LAFDescriptor` that describes with `model`. The frames give the roll, so nothing is steered."""
    return LAFDescriptor(PatchDescriptor(model), patch_size)
