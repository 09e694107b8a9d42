"""Muon. PyTorch's computes in bf16 even where that is emulated, and a CUDA graph would freeze its learning rate."""

from typing import Any

import torch
from torch import Tensor

from pointnet_desc.core.hardware import gains_by_bfloat16
from pointnet_desc.training.replay import Replayed


def _orthogonalised(matrix: Tensor, coefficients: tuple[float, float, float], steps: int, least: float) -> Tensor:
    """By Newton and Schulz's iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T, coefficients, steps, least).T
    (linear, cubic, quintic), matrix = coefficients, matrix / matrix.norm().clamp(min=least)
    for _ in range(steps):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.Muon):
    """With Nesterov's momentum, and steps of the size that AdamW's have. Its state is that of PyTorch's."""

    def __init__(self, parameters: Any, rate: float, decay: float) -> None:
        super().__init__(parameters, rate, decay, momentum=0.9, adjust_lr_fn="match_rms_adamw")
        self._replayed = Replayed(self._update)

    @torch.no_grad()
    def _update(self, _: object, gradients: list[Tensor | None], rate: Tensor) -> None:
        (group,) = self.param_groups
        kept = 1 - rate * group["weight_decay"]
        for weights, gradient in zip(group["params"], gradients, strict=True):
            if gradient is None:
                continue
            if not (state := self.state[weights]):
                state["momentum_buffer"] = torch.zeros_like(weights)
            ahead = gradient.lerp(state["momentum_buffer"].lerp_(gradient, 1 - group["momentum"]), group["momentum"])
            ahead = ahead.bfloat16() if gains_by_bfloat16(ahead.device) else ahead
            update = _orthogonalised(ahead, group["ns_coefficients"], group["ns_steps"], group["eps"])
            weights.mul_(kept).addcmul_(update, rate, value=-0.2 * max(weights.shape) ** 0.5)

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        (group,) = self.param_groups
        first = group["params"][0]
        self._replayed(0, first.device, [weights.grad for weights in group["params"]], first.new_full((), group["lr"]))
        return loss
