"""Which frames to match, and their verified matches."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from scipy.sparse import coo_array

from pointnet_desc.core.index import Inverted
from pointnet_desc.core.records import Features, Matches
from pointnet_desc.models.images import ImageModel
from pointnet_desc.pipeline.match import Keying
from pointnet_desc.pipeline.verify import fit_fundamental
from pointnet_desc.structure.records import Pair

SMALL_SET = 20
"""Up to so many frames, all pairs are matched."""
LEAST_MATCHES = 20
_IN_SEQUENCE, _RETRIEVED = 2, 10
_VOTERS, _NEIGHBOURS, _SAMPLE = 512, 12, 8192
_VOTING = 12  # One feature in so many votes on the roll, which then costs about as much as the match.
_STILL = 1.5  # Pixels within which a match may be the sensor, or an overlay, matching itself.
_TOLERANCE, _TRIALS = 2.0, (30, 1000)
_SURE, _LEAST_SURE = 0.2, 8  # RANSAC finds a geometry for any heap of weak matches.


def likeness(features: Sequence[Features], model: ImageModel, seed: int) -> np.ndarray:
    """(F, F) votes from a bag of features. A feature votes for the frames of the nearest others in its words."""
    parts = [torch.from_numpy(own.descriptors[:_VOTERS]) for own in features]
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    if len(owners) <= _NEIGHBOURS:
        return np.zeros((len(parts), len(parts)))
    keying = Keying(model.frequencies, torch.cat(parts)[:: len(owners) // _SAMPLE + 1])
    keys = torch.cat([keying(part) for part in parts if len(part)])
    distances, rows = Inverted(keys.__getitem__, len(keys), seed).nearest(keys, _NEIGHBOURS)
    # By how far each leads the last: a feature that is like many, as a window's is, has little to say.
    leads = np.where(rows[:, -1:] >= 0, 1 - distances.clip(0) / distances[:, -1:].clip(1e-12), 0) ** 2
    votes = coo_array((leads.ravel(), (owners.repeat(_NEIGHBOURS), owners[rows].ravel())), (len(parts),) * 2).toarray()
    np.fill_diagonal(votes, 0)
    return votes + votes.T


def choose_pairs(features: Sequence[Features], model: ImageModel, seed: int) -> list[Pair]:
    count = len(features)
    if count <= SMALL_SET:
        return list(combinations(range(count), 2))
    votes = likeness(features, model, seed)
    pairs = {(a, b) for a in range(count) for b in range(a + 1, min(count, a + 1 + _IN_SEQUENCE))}
    for a, row in enumerate(votes):
        pairs |= {(min(a, b), max(a, b)) for b in np.argsort(-row, kind="stable")[:_RETRIEVED].tolist() if row[b] > 0}
    return sorted(pairs)


def verified_matches(a: Features, b: Features, model: ImageModel, seed: int) -> Matches:
    """The matches that have moved and fit one epipolar geometry. There are none unless there are enough."""
    rolls = model.likely_rolls(a.descriptors[: len(a) // _VOTING + 1], b.descriptors)
    tried = [model.match(a, b, roll=roll) for roll in rolls] or [model.match(a, b)]
    matches = max(tried, key=lambda found: found.scores.sum())
    matches = matches.select(np.linalg.norm(np.subtract(*matches.points(a, b)), axis=1) > _STILL)
    if len(matches) >= LEAST_MATCHES and (fit := fit_fundamental(*matches.points(a, b), seed, _TOLERANCE, _TRIALS)):
        kept = matches.select(fit.inliers)
        if len(kept) >= LEAST_MATCHES and np.sum(kept.scores > _SURE) >= _LEAST_SURE:
            return kept
    return matches.select(slice(0))
