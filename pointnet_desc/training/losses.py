"""The contrastive loss, and the warps that make it worse."""

import torch
from torch import Tensor

from pointnet_desc.core.encoder import Encoder, Pairs
from pointnet_desc.core.steering import steer


def pair_scores(network: Encoder, codes: Tensor, pairs: Pairs) -> Tensor:
    """(N, N + M) likeness of first views to second views and decoys, at one roll. True pairs are on the diagonal.

    The score is 1 - distance^2 / 2, which for unit descriptors is their cosine.
    """
    if network.frequencies is not None:
        codes = steer(codes, network.frequencies, pairs.rolls)
    first, others = codes[: len(pairs.usable)], codes[len(pairs.usable) :]
    return first @ others.T + (1 - first.square().sum(1, keepdim=True) / 2) - others.square().sum(1) / 2


def _candidates(scores: Tensor, pairs: Pairs) -> Tensor:
    own = torch.eye(*scores.shape, dtype=torch.bool, device=scores.device)
    return scores.masked_fill(~(pairs.negatives | own), -torch.inf)


def _mean_over_usable(values: Tensor, pairs: Pairs) -> Tensor:
    return (values * pairs.usable).sum() / pairs.usable.sum().clamp(min=1)


def info_nce(scores: Tensor, pairs: Pairs, scale: float) -> Tensor:
    """Symmetric InfoNCE."""
    logits = _candidates(scale * scores, pairs)
    forward, backward = logits.log_softmax(1).diagonal(), logits[:, : len(logits)].log_softmax(0).diagonal()
    return -_mean_over_usable(forward + backward, pairs) / 2


def accuracy(scores: Tensor, pairs: Pairs) -> Tensor:
    """The share of first views that are nearer to their own second view than to any negative."""
    return _mean_over_usable(scores.diagonal() > scores.masked_fill(~pairs.negatives, -torch.inf).amax(1), pairs)


def harder_warps(warps: Tensor, loss: Tensor, step: float) -> Tensor:
    """Move `warps` by `step` along the sign of the loss's gradient, within their bounds."""
    (gradient,) = torch.autograd.grad(loss, warps)
    return (warps.detach() + step * gradient.sign()).clamp(-1, 1)
