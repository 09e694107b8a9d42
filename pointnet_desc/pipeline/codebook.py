"""A codebook: an object's 3D points, a few descriptors for each, and the model that made them."""

from dataclasses import dataclass

import numpy as np

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.records import Features
from pointnet_desc.models.base import Model
from pointnet_desc.pipeline.vote import NEIGHBOURS, Votes, vote


@dataclass(frozen=True)
class Codebook:
    descriptors: np.ndarray
    """(C, D) float32 centres. Steerable ones are all at the roll in which `axis` points down."""
    point_ids: np.ndarray
    """(C,) each centre's row in `points`."""
    points: np.ndarray
    """(P, 3) float64, in the frame and units of the poses or the cloud."""
    axis: np.ndarray
    """(3,) a direction fixed on the object, or zeros for a cloud."""
    model: Model
    voxel_size: float | None = None
    """At which a cloud's queries have to be extracted."""

    def vote(self, features: Features, neighbours: int = NEIGHBOURS) -> Votes:
        """Name the point of each of one image's features. A steerable model first finds that image's roll."""
        self.model.check_own(features)
        queries = features.descriptors
        if queries.shape[1] != self.descriptors.shape[1]:
            raise InputError(
                f"the codebook's descriptors have {self.descriptors.shape[1]} numbers, not {queries.shape[1]}"
            )
        if rolls := self.model.likely_rolls(queries, self.descriptors):
            queries = self.model.steer(queries, rolls[0])
        return vote(queries, self.descriptors, self.point_ids, neighbours)
