"""Through a long lens, a scene and its depth-reversed twin look almost alike, and a mapper may grow either."""

from dataclasses import replace

import numpy as np

from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.rigid import move, orientation_errors, rigid
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.structure.bundle import adjusted, cost
from pointnet_desc.structure.calibration import unknown_focals
from pointnet_desc.structure.records import Sparse

_SAME_MODEL, _LEAST_LEAD = 3.0, 0.05  # Degrees; a share of the cost.


def twin(model: Sparse) -> Sparse:
    """The points reversed through their middle. Each camera sees them mirrored along its own line of sight."""
    middle = np.median(model.points, 0)
    seen = move(model.poses, middle[None])[:, 0]
    sights = unit(seen)
    rotations = (2 * sights[:, :, None] * sights[:, None] - np.eye(3)) @ model.poses[:, :3, :3]
    return replace(model, poses=rigid(rotations, seen - rotations @ middle), points=2 * middle - model.points)


def without_twin(model: Sparse, scale: float) -> Sparse:
    """Of an adjusted model and its twin, the one that clearly fits better."""
    other = adjusted(adjusted(twin(model), 8 * scale, 8), scale, focals=unknown_focals(model))
    better, worse = sorted((model, other), key=lambda one: cost(one, scale))
    gap = orientation_errors(model.poses[model.posed], other.poses[model.posed]).max()
    if gap > _SAME_MODEL and cost(worse, scale) < (1 + _LEAST_LEAD) * cost(better, scale):
        raise NoAnswer(
            "mapping: the scene and its depth-reversed twin fit equally well, as they do through a long lens:"
            " add frames from further around it" + (", or give --focal" if unknown_focals(model) else "")
        )
    return better
