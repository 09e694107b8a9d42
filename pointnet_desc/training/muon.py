"""Muon for hardware with no bf16. PyTorch's always computes in it, and emulated, that takes most of a step."""

from typing import Any

import torch
from torch import Tensor


def _orthogonalised(matrix: Tensor, coefficients: tuple[float, float, float], steps: int, least: float) -> Tensor:
    """By Newton and Schulz's iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T, coefficients, steps, least).T
    (linear, cubic, quintic), matrix = coefficients, matrix / matrix.norm().clamp(min=least)
    for _ in range(steps):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


class SinglePrecisionMuon(torch.optim.Muon):
    """With Nesterov's momentum, and steps of the size that AdamW's have. Its state is that of PyTorch's."""

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for weights in (weights for weights in group["params"] if weights.grad is not None):
                    average = self.state[weights].setdefault("momentum_buffer", torch.zeros_like(weights))
                    ahead = weights.grad.lerp(average.lerp_(weights.grad, 1 - group["momentum"]), group["momentum"])
                    update = _orthogonalised(ahead, group["ns_coefficients"], group["ns_steps"], group["eps"])
                    weights.mul_(1 - group["lr"] * group["weight_decay"])
                    weights.sub_(update, alpha=0.2 * max(weights.shape) ** 0.5 * group["lr"])
        return loss
