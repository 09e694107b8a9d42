"""Seeded random tensors, drawn on the device that uses them."""

import numpy as np
import torch
from torch import Tensor


def derive_seed(*parts: int) -> int:
    """One seed from several numbers, unrelated to the seeds of their neighbours."""
    return int(np.random.SeedSequence([part % 2**64 for part in parts]).generate_state(1)[0])


class Chance:
    def __init__(self, seed: int, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.generator = torch.Generator(self.device).manual_seed(derive_seed(seed))

    def unit(self, *shape: int) -> Tensor:
        """Uniform on [0, 1)."""
        return torch.rand(shape, generator=self.generator, device=self.device)

    def signed(self, *shape: int) -> Tensor:
        """Uniform on [-1, 1)."""
        return 2 * self.unit(*shape) - 1

    def peaked(self, *shape: int) -> Tensor:
        """Triangular on (-1, 1): mostly mild, sometimes extreme."""
        return self.unit(*shape) - self.unit(*shape)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)
