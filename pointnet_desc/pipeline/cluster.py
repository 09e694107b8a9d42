"""k-means++ on many small sets at once: one set of descriptors for each point."""

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core.chance import Chance

_BATCH_ROWS = 2**15
_ITERATIONS = 20


def _seed_centres(sets: Tensor, present: Tensor, k: int, chance: Chance) -> Tensor:
    """k-means++: each centre is drawn with probability in proportion to its squared distance from those before."""
    rows, weights, centres = torch.arange(len(sets), device=sets.device), present.float(), []
    for index in range(k):
        centres.append(sets[rows, torch.multinomial(weights + 1e-20 * present, 1, generator=chance.generator)[:, 0]])
        distances = (sets - centres[-1][:, None]).square().sum(2) * present
        weights = torch.minimum(weights, distances) if index else distances
    return torch.stack(centres, 1)


def _k_means(sets: Tensor, present: Tensor, k: int, chance: Chance) -> tuple[Tensor, Tensor]:
    """Centres (S, k, D) of padded sets (S, N, D), and which centres have members (S, k)."""
    centres, previous = _seed_centres(sets, present, k, chance), None
    for _ in range(_ITERATIONS):
        choice = torch.baddbmm(centres.square().sum(2)[:, None], sets, centres.mT, alpha=-2).argmin(2)
        if previous is not None and torch.equal(choice, previous):
            break
        members = torch.nn.functional.one_hot(choice, k).float() * present[:, :, None]
        sizes, previous = members.sum(1)[:, :, None], choice
        centres = torch.where(sizes > 0, members.mT @ sets / sizes.clamp(min=1), centres)
    return centres, sizes[:, :, 0] > 0


def cluster(
    descriptors: np.ndarray, point_ids: np.ndarray, k: int, seed: int = 0, device: torch.device | str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """Up to k centres for each point, and their point IDs, in order. A point with k descriptors or fewer keeps them."""
    order = np.argsort(point_ids, kind="stable")
    ids, starts, counts = np.unique(point_ids[order], return_index=True, return_counts=True)
    kept = order[np.repeat(counts <= k, counts)]
    centres, centre_ids, chance = [descriptors[kept]], [point_ids[kept]], Chance(seed, device)
    waiting = np.argsort(-counts, kind="stable")[: np.sum(counts > k)]  # Largest first, so that little is padding.
    while len(waiting):
        slots = np.arange(counts[waiting[0]])
        batch, waiting = np.split(waiting, [max(1, _BATCH_ROWS // len(slots))])
        rows = order[starts[batch, None] + np.minimum(slots, counts[batch, None] - 1)]
        sets, present = (torch.from_numpy(a).to(device) for a in (descriptors[rows], slots < counts[batch, None]))
        found, used = (result.cpu().numpy() for result in _k_means(sets, present, k, chance))
        centres.append(found[used])
        centre_ids.append(np.repeat(ids[batch], used.sum(1)))
    merged = np.concatenate(centre_ids)
    by_point = np.argsort(merged, kind="stable")
    return np.concatenate(centres)[by_point], merged[by_point]
