"""From verified matches to a sparse model, or to the reason why there is none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.records import Lens, Matches
from pointnet_desc.structure.bundle import adjusted, triangulated
from pointnet_desc.structure.calibration import with_distortion, with_focals
from pointnet_desc.structure.closure import close_loops
from pointnet_desc.structure.growth import CELLS, LEAST_FRAMES, grow_model
from pointnet_desc.structure.loops import TrackGraph
from pointnet_desc.structure.mapper import TOLERANCE
from pointnet_desc.structure.misfits import pruned
from pointnet_desc.structure.records import Keypoints, Pair, Sparse
from pointnet_desc.structure.subpixel import refined
from pointnet_desc.structure.twins import without_twin

SCALE, FINAL_TOLERANCE = 0.5, 2.0


@dataclass(frozen=True)
class Solution:
    model: Sparse
    pairs: list[Pair]
    """Those that its tracks are linked from."""


def solve(
    keypoints: Keypoints,
    matched: Mapping[Pair, Matches],
    lenses: Sequence[Lens],
    lens_ids: np.ndarray,
    images: Sequence[np.ndarray],
    seed: int,
) -> Solution:
    graph = TrackGraph(keypoints, matched)
    rough = close_loops(graph, grow_model(graph, lenses, lens_ids, images, seed))
    tracks = refined(triangulated(rough, graph.tracks(rough.posed), TOLERANCE), images)
    few = triangulated(rough, graph.thinned(tracks, 3 * CELLS), TOLERANCE)
    few = with_focals(without_twin(with_distortion(few, SCALE), SCALE), SCALE)
    model = adjusted(triangulated(few, tracks, TOLERANCE), SCALE, 5)
    model = model.select(model.errors < FINAL_TOLERANCE)
    model = pruned(model.select(model.tracks.seen_in(2)), tracks, strictly=True)
    if len(model.posed) < LEAST_FRAMES:
        raise NoAnswer("refinement: too few matches hold up when their surroundings are compared")
    return Solution(model, sorted(graph.trusted))
