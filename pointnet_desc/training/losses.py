"""The contrastive losses, and the warps that make them worse."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pointnet_desc.core.encoder import Encoder, Pairs
from pointnet_desc.core.steering import steer

_NEVER = -1e4  # Finite, so that a row with no negatives still has a gradient, of zero.


def pair_scores(network: Encoder, codes: Tensor, pairs: Pairs) -> Tensor:
    """(N, N + M) likeness of first views to second views and decoys, at one roll. True pairs are on the diagonal.

    The score is 1 - distance^2 / 2, which for unit descriptors is their cosine.
    """
    if network.frequencies is not None:
        codes = steer(codes, network.frequencies, pairs.rolls)
    first, others = codes[: len(pairs.usable)], codes[len(pairs.usable) :]
    return first @ others.T + (1 - first.square().sum(1, keepdim=True) / 2) - others.square().sum(1) / 2


def _mean_over_usable(values: Tensor, pairs: Pairs) -> Tensor:
    return (values * pairs.usable).sum() / pairs.usable.sum().clamp(min=1)


def info_nce(scores: Tensor, pairs: Pairs, scale: float) -> Tensor:
    """InfoNCE in three parts: each true pair against its row, its column, and the batch's average row.

    The first two make a point's partner its nearest neighbour. The third gives one distance the same meaning for all
    points, which a single threshold on precision-recall needs.
    """
    true, false = scale * scores.diagonal(), (scale * scores).masked_fill(~pairs.negatives, _NEVER)
    rows, columns = false.logsumexp(1), false[:, : len(true)].logsumexp(0)
    pooled = rows.logsumexp(0) - math.log(len(rows))
    by_row, by_column, by_batch = (functional.softplus(rivals - true) for rivals in (rows, columns, pooled))
    return _mean_over_usable((by_row + by_column) / 4 + by_batch / 2, pairs)


def margin_loss(scores: Tensor, pairs: Pairs) -> Tensor:
    """Hadsell's contrastive loss with a margin of 1. A true pair weighs as much as all of its false pairs together."""
    squares = (2 - 2 * scores).clamp(min=1e-8)
    shortfalls = (1 - squares.sqrt()).relu().square() * pairs.negatives
    return _mean_over_usable(squares.diagonal() + shortfalls.sum(1) / pairs.negatives.sum(1).clamp(min=1), pairs) / 4


def accuracy(scores: Tensor, pairs: Pairs) -> Tensor:
    """The share of first views that are nearer to their own second view than to any negative."""
    return _mean_over_usable(scores.diagonal() > scores.masked_fill(~pairs.negatives, _NEVER).amax(1), pairs)


def harder_warps(warps: Tensor, loss: Tensor, step: float) -> Tensor:
    """Move `warps` by `step` along the sign of the loss's gradient, within their bounds."""
    (gradient,) = torch.autograd.grad(loss, warps)
    return (warps.detach() + step * gradient.sign()).clamp(-1, 1)
