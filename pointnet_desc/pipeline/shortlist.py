"""Which of many objects a query may show, from its bag of features."""

from collections.abc import Sequence

import numpy as np
import torch

from pointnet_desc.core.index import Inverted
from pointnet_desc.pipeline.match import Matcher, search_keys

_NEIGHBOURS = 6


class Shortlist:
    """An inverted file from visual words to points, each with a short code of where in its word it lies.

    An object has thousands of centres and so holds nearly every word: counting words alone would tell little. A feature
    therefore votes, among the points that share its words, for the nearest, by how far it leads the next few.
    """

    def __init__(self, matchers: Sequence[Matcher]) -> None:
        self.frequencies, self.count = matchers[0].frequencies, len(matchers)
        rows = [np.arange(0, len(matcher), 2) for matcher in matchers]
        self.owners = np.repeat(np.arange(self.count), [len(own) for own in rows])
        local = np.concatenate(rows)

        def keys(chosen: slice) -> torch.Tensor:
            owners, own = self.owners[chosen], local[chosen]
            centres = [matchers[owner].centres(own[owners == owner]) for owner in np.unique(owners)]
            return search_keys(torch.cat(centres), self.frequencies)

        self.index = Inverted(keys, len(local))

    def rank(self, descriptors: np.ndarray) -> np.ndarray:
        """All the objects, likeliest first."""
        distances, rows = self.index.nearest(search_keys(torch.from_numpy(descriptors), self.frequencies), _NEIGHBOURS)
        owners = self.owners[rows]
        rivals = np.where(owners != owners[:, :1], distances, distances[:, -1:]).min(1)
        leads = np.where(rows[:, -1] >= 0, 1 - distances[:, 0].clip(0) / rivals.clip(1e-12), 0)
        votes = np.bincount(owners[:, 0], leads**2, self.count) / np.sqrt(np.bincount(self.owners))
        return np.argsort(-votes, kind="stable")
