"""A codebook: an object's 3D points, a few descriptors for each, and the model that made them."""

from dataclasses import dataclass

import numpy as np

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.records import Camera, Features
from pointnet_desc.models.base import Model
from pointnet_desc.pipeline.vote import NEIGHBOURS, Votes, vote

LEAST_POINTS = 20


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
    directions: np.ndarray | None = None
    """(C, 3) for each centre, the mean of the unit vectors from its point to the cameras that it stands for."""
    distance: float | None = None
    """At which those cameras typically stood."""
    camera: Camera | None = None
    """The camera of the posed images, if they share one."""
    surface: np.ndarray | None = None
    """(V, 3) a cloud's points, one a voxel."""

    @property
    def shape(self) -> np.ndarray:
        """(N, 3) all that is known of the object's surface."""
        return self.points if self.surface is None else self.surface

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
