"""Matches in a scene that repeats itself, such as a grid of panels, where every shift by a period fits as well."""

import numpy as np
import torch

from pointnet_desc.core import steering
from pointnet_desc.core.records import Features, Matches
from pointnet_desc.core.search import nearest

_SAMPLE = 128
_REPEATING = 0.35  # The share of a frame's features that have a twin.
_ALIKE = 0.25  # Of the usual distance between two features.
_MARGIN = 40  # Pixels from the border, within which a patch is told from its twins by the border alone.


def _has_twin(keys: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    others = nearest(keys[rows], keys, 2)[:, -1]
    return np.linalg.norm(keys[rows] - keys[others], axis=1) <= _ALIKE * np.sqrt(2 * keys.var(0).sum())


def telling(
    features: tuple[Features, Features],
    matches: Matches,
    sizes: tuple[tuple[int, ...], ...],
    frequencies: torch.Tensor | None,
) -> np.ndarray:
    """Which matches say which repeat they are on: all of them, unless much of both frames repeats."""
    keys = [own.descriptors for own in features]
    if frequencies is not None:
        keys = [steering.invariants(torch.from_numpy(own), frequencies).numpy() for own in keys]
    kept = np.ones(len(matches), bool)
    if (
        not len(matches)
        or min(_has_twin(own, slice(0, None, len(own) // _SAMPLE + 1)).mean() for own in keys) < _REPEATING
    ):
        return kept
    for own, rows, points, size in zip(keys, matches.indices.T, matches.points(*features), sizes, strict=True):
        kept &= ~_has_twin(own, rows) & (np.minimum(points, size[::-1] - points).min(1) > _MARGIN)
    return kept
