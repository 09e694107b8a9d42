"""What training needs of a network and of its data, whatever the sensor."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn

from pointnet_desc.core.chance import Chance
from pointnet_desc.core.rings import RingConvolution


class Encoder(nn.Module):
    """Maps samples (N, C, ...) to descriptors (N, D) that compare by Euclidean distance."""

    frequencies: Tensor | None
    """The (D / 2,) steering frequencies, or None where descriptors cannot be steered."""
    size: int
    """The length of a descriptor."""
    suits_bfloat16 = True
    suits_int8 = False

    def encode(self, samples: Tensor, progress: Tensor | float) -> Tensor:
        """The codes to train on, when a fraction `progress` of the training is done."""
        return self(samples)

    def decode(self, codes: Tensor) -> Tensor:
        """The samples as rebuilt from their codes."""
        raise NotImplementedError(f"{type(self).__name__} has no decoder")

    def reconstruction_loss(self, rebuilt: Tensor, samples: Tensor) -> Tensor:
        return nn.functional.mse_loss(rebuilt, samples)

    def freeze(self) -> Self:
        """Turn into the fastest form for inference, in place. It can no longer be trained or saved."""
        self.eval().requires_grad_(False)
        for layer in self.modules():
            if isinstance(layer, RingConvolution):
                layer.fold_norm()
        return self

    def compute_in(self, dtype: torch.dtype) -> Self:
        """Cast the weights of a frozen network. Sampling stays in fp32, as coordinates must."""
        if dtype == torch.int8:
            self._to_integers()
        else:
            for parameter in self.parameters():
                parameter.data = parameter.data.to(dtype)
        return self

    def _to_integers(self) -> None:
        """Of a network that `suits_int8`. What goes in and comes out stays in fp32."""
        raise NotImplementedError


@dataclass(frozen=True)
class Pairs:
    """N points seen twice, and M decoys that resemble no point but share its sensor's artefacts."""

    render: Callable[[Tensor], Tensor]
    """Warps to samples (2 N + M, C, ...), differentiably: first views, second views, then decoys."""
    warps: Tensor
    """(2 N + M, W) warp parameters, with their bounds at -1 and 1."""
    rolls: Tensor
    """(2 N + M,) the angles that steer each sample's descriptor back to the common roll."""
    negatives: Tensor
    """(N, N + M) whether a first view and a second view or decoy surely show different points."""
    usable: Tensor
    """(N,) false for the padding of a batch whose data held too few points."""
    sources: Tensor
    """(N,) which frame or scene each point is of. Points of different ones are negatives, in any two batches."""


class PairSource(Protocol):
    def draw(self, seed: int, device: torch.device) -> Pairs:
        """One batch, which depends on the seed alone, so that a resumed run repeats an unbroken one.

        Consecutive steps have consecutive seeds, and may share work.
        """


class StagedSource(ABC):
    """A `PairSource` in two stages, so that a GPU can replay the second, with the rest of the step, as one graph."""

    @abstractmethod
    def choose(self, seed: int, device: torch.device) -> Any:
        """The host's part: a nest of tensors on the device, which take few different shapes."""

    @abstractmethod
    def build(self, chance: Chance, chosen: Any) -> Pairs:
        """The device's part, which exchanges nothing with the host."""

    def draw(self, seed: int, device: torch.device) -> Pairs:
        return self.build(Chance(seed, device), self.choose(seed, device))
