"""Objects in a cloud: match to the codebook, then register as for two clouds."""

from functools import partial
from typing import cast

import numpy as np

from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.rigid import move
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.pipeline.consensus import INLIER
from pointnet_desc.pipeline.evidence import Keypoints
from pointnet_desc.pipeline.icp import Target
from pointnet_desc.pipeline.library import Known, Library
from pointnet_desc.pipeline.match import Pairing
from pointnet_desc.tasks.described import Described, Describer
from pointnet_desc.tasks.located import Found, Located, Search
from pointnet_desc.tasks.register import THOROUGH, align
from pointnet_desc.voxels.thin import thin

_MOST_KEYPOINTS = 100_000
_CELL, _LEAST_CELLS = 4, 10  # In voxels; and how many such cells the least of surfaces fills.


def _as_described(known: Known) -> Described:
    book = known.book
    surface = cast(CloudModel, book.model).surface(book.shape, book.voxel_size)
    whole = Target(*(values.cpu().double().numpy() for values in (surface.points, surface.normals)))
    points = (book.points - surface.origin) / surface.voxel_size
    keypoints = Keypoints(Target(points, whole.normals[whole.tree.query(points)[1]]), known.matcher.means())
    return Described(surface.origin, surface.voxel_size, whole, keypoints)


def find_motion(known: Known, pairing: Pairing, scene: Described, seed: int) -> Found | None:
    """The best pose, however poor."""
    if len(pairing) < 3:
        return None
    rows = np.column_stack([known.book.point_ids[pairing.centres], pairing.features])[: THOROUGH.matches]
    found = align(_as_described(known), scene, rows, seed, in_clutter=True)
    motion = found.refined()
    own, seen = known.book.points[rows[:, 0]], scene.positions(rows[:, 1])
    inliers = np.linalg.norm(move(motion, own) - seen, axis=1) < INLIER * scene.voxel_size
    return Found(known.name, motion, found.evidence, seen[inliers], own[inliers])


def _unsuited(cloud: np.ndarray, size: float) -> str | None:
    """Why no object can be described in the cloud at this voxel size, if none can."""
    counts = thin(cloud, _CELL * size)[1]
    if len(counts) < _LEAST_CELLS:
        return f"the query is only a few voxels of {size:g} across"
    if np.sum(counts >= _CELL) < _LEAST_CELLS:
        return f"the query's points are several voxels of {size:g} apart"
    return None


@serial_numpy()
def locate_in_cloud(library: Library, cloud: np.ndarray, seed: int) -> Located:
    search = Search()
    for shelf in library.shelves_for(CloudModel):
        size = cast(float, shelf.voxel_size)
        if cause := _unsuited(cloud, size):
            search.failure = f"{cause}: check that it is in the codebook's units"
            continue
        scene = Describer(cast(CloudModel, shelf.model), cloud, size, seed, _MOST_KEYPOINTS).first()
        search.through(shelf, scene.keypoints.descriptors, partial(find_motion, scene=scene, seed=seed))
    return search.conclusion()
