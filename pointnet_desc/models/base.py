"""The one interface that learned and classical descriptors share."""

import hashlib
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pointnet_desc.core import steering
from pointnet_desc.core.errors import InputError
from pointnet_desc.core.records import Features, Matches
from pointnet_desc.core.search import coherent, mutual_nearest


def as_points(points: ArrayLike, dimensions: int) -> np.ndarray:
    positions = np.array(points, np.float64)
    if positions.ndim != 2 or positions.shape[1] != dimensions or not np.isfinite(positions).all():
        raise InputError(f"points must be finite and of shape (N, {dimensions}), not {positions.shape}")
    return positions


class Model(ABC):
    takes: str
    """What it describes, in words."""
    size: int
    """The length of a descriptor."""
    ratio = 0.95
    """The default limit on the ratio of the nearest to the second-nearest distance."""
    coherence = True
    """Whether matches need the same matches around them by default."""
    frequencies: Tensor | None = None
    device = torch.device("cpu")
    ranked_in = torch.float32
    """The precision in which descriptors are searched, which need be no more than they were computed in."""

    def __init__(self, settings: dict[str, Any], weights: dict[str, Tensor] | None = None) -> None:
        """`settings` and `weights` are all that it takes to build the model again."""
        self.settings, self.weights = settings, weights or {}

    @cached_property
    def model_id(self) -> str:
        digest = hashlib.sha256()
        for name in sorted(self.weights):
            digest.update(self.weights[name].float().numpy().tobytes())
        return self.settings["kind"] + (f"-{digest.hexdigest()[:12]}" if self.weights else "")

    @abstractmethod
    def extract(self, data: ArrayLike, /) -> Features:
        """Pick points and describe them."""

    @abstractmethod
    def describe(self, data: ArrayLike, points: ArrayLike, /) -> np.ndarray:
        """Descriptors (N, D) at given points."""

    def check_own(self, features: Features) -> None:
        if features.model_id not in ("", self.model_id):
            raise InputError(f"descriptors of the model {features.model_id} do not compare with {self.model_id}")

    def steer(self, descriptors: np.ndarray, angle: ArrayLike) -> np.ndarray:
        """The descriptors that the image would give if turned clockwise by `angle` radians (one, or one a row)."""
        if self.frequencies is None:
            raise InputError(f"the descriptors of {self.model_id} cannot be steered")
        values, angles = (torch.from_numpy(np.array(array, np.float32)) for array in (descriptors, angle))
        return steering.steer(values, self.frequencies, angles).numpy()

    def upright(self, descriptors: np.ndarray, roll: float) -> np.ndarray:
        """As if the image were not turned by `roll`. Descriptors that cannot be steered stay as they are."""
        return descriptors if self.frequencies is None else self.steer(descriptors, -roll)

    def likely_rolls(self, first: np.ndarray, second: np.ndarray) -> list[float]:
        """The angles by which the descriptors `second` may be turned against `first`, likeliest first."""
        if self.frequencies is None or not len(first) or not len(second):
            return []
        left, right = (torch.from_numpy(np.array(rows, np.float32)) for rows in (first, second))
        return steering.likely_rolls(left, right, self.frequencies, self.ranked_in)

    def match(
        self,
        a: Features,
        b: Features,
        *,
        ratio: float | None = None,
        roll: float | None = None,
        coherence: bool | None = None,
    ) -> Matches:
        """Mutual nearest neighbours that pass the ratio test and, with `coherence`, have the same matches around them.

        A steerable model finds the roll from `a` to `b`, unless it is given.
        """
        self.check_own(a)
        self.check_own(b)

        ratio = self.ratio if ratio is None else ratio
        coherence = self.coherence if coherence is None else coherence

        def at(angle: float | None) -> Matches:
            turned = a.descriptors if angle is None else self.steer(a.descriptors, angle)
            indices, ratios = mutual_nearest(turned, b.descriptors, self.ranked_in)
            matches = Matches(indices, 1 - ratios, angle).select(ratios < ratio)
            return matches.select(coherent(*matches.points(a, b))) if coherence else matches

        rolls = self.likely_rolls(a.descriptors, b.descriptors) if roll is None else [roll]
        return max(map(at, rolls), key=lambda matches: matches.scores.sum()) if rolls else at(None)
