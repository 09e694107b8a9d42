"""Through a long lens, a scene and its depth-reversed twin look almost alike, and a mapper may grow either."""

from dataclasses import replace

import numpy as np

from pointnet_desc.core.rigid import move, rigid
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.structure.records import Sparse


def twin(model: Sparse) -> Sparse:
    """The points reversed through their middle. Each camera sees them mirrored along its own line of sight."""
    middle = np.median(model.points, 0)
    seen = move(model.poses, middle[None])[:, 0]
    sights = unit(seen)
    rotations = (2 * sights[:, :, None] * sights[:, None] - np.eye(3)) @ model.poses[:, :3, :3]
    return replace(model, poses=rigid(rotations, seen - rotations @ middle), points=2 * middle - model.points)
