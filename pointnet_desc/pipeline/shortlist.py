"""Which of many objects a query may show, from its bag of features."""

from collections.abc import Sequence

import numpy as np
import torch

from pointnet_desc.core.index import Inverted
from pointnet_desc.pipeline.match import Keying, Matcher

_NEIGHBOURS, _SAMPLE = 6, 8192


class Shortlist:
    """An inverted file from visual words to points, each with a short code of where in its word it lies.

    An object has thousands of centres and so holds nearly every word: counting words alone would tell little. A feature
    therefore votes, among the points that share its words, for the nearest, by how far it leads the next few.
    """

    def __init__(self, matchers: Sequence[Matcher]) -> None:
        rows = [np.arange(0, len(matcher), 2) for matcher in matchers]
        self.owners, local = np.repeat(np.arange(len(rows)), [len(own) for own in rows]), np.concatenate(rows)

        def centres(chosen: slice) -> torch.Tensor:
            owners, own = self.owners[chosen], local[chosen]
            return torch.cat([matchers[owner].centres(own[owners == owner]) for owner in np.unique(owners)])

        self.keying = Keying(matchers[0].frequencies, centres(slice(0, None, len(local) // _SAMPLE + 1)))
        self.index = Inverted(lambda chosen: self.keying(centres(chosen)), len(local))
        self.sizes = np.bincount(self.owners)

    def rank(self, descriptors: np.ndarray) -> np.ndarray:
        """All the objects, likeliest first."""
        distances, rows = self.index.nearest(self.keying(torch.from_numpy(descriptors)), _NEIGHBOURS)
        owners = self.owners[rows]
        rivals = np.where(owners != owners[:, :1], distances, distances[:, -1:]).min(1)
        leads = np.where(rows[:, -1] >= 0, 1 - distances[:, 0].clip(0) / rivals.clip(1e-12), 0)
        votes = np.bincount(owners[:, 0], leads**2, len(self.sizes)) / np.sqrt(self.sizes)
        return np.argsort(-votes, kind="stable")
