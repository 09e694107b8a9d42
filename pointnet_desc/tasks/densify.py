"""From a sparse model to a dense cloud."""

from functools import lru_cache, partial

import numpy as np

from pointnet_desc.core.lazy import OnDemand
from pointnet_desc.core.resizing import working_scale
from pointnet_desc.core.threads import in_threads
from pointnet_desc.io.workspace import Workspace
from pointnet_desc.structure.fusion import WITNESSES, Dense, fuse
from pointnet_desc.structure.neighbours import neighbours
from pointnet_desc.structure.records import Sparse
from pointnet_desc.structure.stereo import PARTNERS, Prepared, depth_map, prepare
from pointnet_desc.tasks.frame_matches import HELD_FRAMES, Frames


def densify(model: Sparse, frames: Frames, workspace: Workspace) -> Dense:
    near, every = neighbours(model, WITNESSES), range(len(frames.images))
    images = frames.images

    @lru_cache(HELD_FRAMES)
    def prepared(frame: int) -> Prepared:
        return prepare(images[frame], frames.allowed(frame, images[frame]), working_scale(frames.survey.sizes[frame]))

    def match(frame: int) -> dict[str, np.ndarray]:
        return {"depths": depth_map(model, frame, near[frame][:PARTNERS], OnDemand(every, prepared))}

    @lru_cache(HELD_FRAMES)
    def depths(frame: int) -> np.ndarray:
        return workspace.step(f"depths-{frame}", partial(match, frame))["depths"]

    in_threads(lambda frame: len(depths(frame)), near, "matching densely")
    return fuse(model, near, OnDemand(every, depths), images)
