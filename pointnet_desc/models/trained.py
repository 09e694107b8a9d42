"""What every model with a network of ours shares: its weights, its device and its precision."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from pointnet_desc.core.encoder import Encoder
from pointnet_desc.core.errors import InputError
from pointnet_desc.core.hardware import gains_by_bfloat16, gains_by_int8
from pointnet_desc.models.base import Model

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}


def _chosen(precision: str, network: Encoder, device: torch.device) -> str:
    in_integers = network.suits_int8 and gains_by_int8(device)
    if precision == "int8" and not in_integers:
        raise InputError("int8 needs a polar or cylinder network, on an x86 CPU with AVX2")
    if precision != "auto":
        return precision
    return "int8" if in_integers else "bf16" if network.suits_bfloat16 and gains_by_bfloat16(device) else "fp32"


class Trained[Network: Encoder](Model):
    def __init__(
        self, settings: dict[str, Any], weights: dict[str, Tensor], device: torch.device, precision: str = "auto"
    ) -> None:
        super().__init__(settings, {name: tensor.detach().cpu().clone() for name, tensor in weights.items()})
        self.device = device
        network = self.build().freeze()
        self.frequencies, self.size = network.frequencies, network.size
        self.precision = _chosen(precision, network, device)
        self.network = network.to(device).compute_in(PRECISIONS[self.precision])
        if self.precision != "fp32" and network.suits_bfloat16 and gains_by_bfloat16(torch.device("cpu")):
            self.ranked_in = torch.bfloat16

    def __reduce__(self) -> tuple[Any, ...]:
        """Packed integer weights cannot be pickled."""
        return type(self), (self.settings, self.weights, self.device, self.precision)

    @abstractmethod
    def _untrained(self) -> Network:
        """The network that the settings describe."""

    def build(self) -> Network:
        """A fresh fp32 copy of the network on the CPU, which can be trained."""
        with torch.random.fork_rng(devices=[]):  # Loading a model leaves the caller's random numbers alone.
            network = self._untrained()
        try:
            network.load_state_dict(self.weights)
        except RuntimeError:
            raise InputError("the weights do not fit the network that their settings describe") from None
        return network
