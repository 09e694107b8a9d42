"""Loops too long for any track, such as a walk around an object, closed once there are poses to judge by."""

import numpy as np

from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.geometry import project
from pointnet_desc.structure.bundle import adjusted, triangulated
from pointnet_desc.structure.calibration import unknown_focals
from pointnet_desc.structure.growth import CELLS, ROUGH_SCALE
from pointnet_desc.structure.loops import TrackGraph
from pointnet_desc.structure.mapper import TOLERANCE
from pointnet_desc.structure.records import Pair, Sparse

_DRIFT = 20.0  # Pixels by which the ends of a long loop may miss each other.
_LEAST_CLOSING = 10
_MOST_FRAMES, _RIVAL = 0.8, 0.6


def _check_links(graph: TrackGraph, model: Sparse, refuted: list[Pair]) -> None:
    """A model may be folded if pairs that it refutes are as strong as those that hold it together.

    A long loop that has drifted has such pairs too, but only at its ends, and it leaves no frames out.
    """
    weakest = min((graph.strengths[pair] for pair in graph.links if np.isin(pair, model.posed).all()), default=np.inf)
    rivalled = np.unique([pair for pair in refuted if graph.strengths[pair] > _RIVAL * weakest])
    partial = len(model.posed) < _MOST_FRAMES * np.sum(graph.groups == graph.groups[model.posed[0]])
    if len(rivalled) > (0 if partial else len(model.posed) / 2):
        raise NoAnswer("mapping: the scene repeats itself, so that frames fit as well in the wrong place")


def close_loops(graph: TrackGraph, model: Sparse) -> Sparse:
    """Trust the doubted pairs that the poses bear out, and spread the drift that they show."""
    point_ids = np.full(len(graph.keypoints.positions), -1)
    point_ids[model.tracks.keypoint_ids] = model.tracks.point_ids
    misses = {}
    for pair in graph.doubted:
        edges, errors = graph.edges[pair], []
        for known, seen, frame in ((edges[:, 0], edges[:, 1], pair[1]), (edges[:, 1], edges[:, 0], pair[0])):
            ids = point_ids[known]
            pixels = project(model.views[frame], model.points[ids[ids >= 0]])
            errors.append(np.linalg.norm(pixels - graph.keypoints.positions[seen[ids >= 0]], axis=1))
        if np.isin(pair, model.posed).all() and sum(map(len, errors)) >= _LEAST_CLOSING:
            misses[pair] = float(np.median(np.concatenate(errors)))
    _check_links(graph, model, [pair for pair, miss in misses.items() if miss >= _DRIFT])
    graph.trust(pair for pair, miss in misses.items() if miss < TOLERANCE)
    drifted = [pair for pair, miss in misses.items() if TOLERANCE <= miss < _DRIFT and graph.is_news(pair)]
    if not drifted:
        return model
    graph.trust(drifted)
    model = triangulated(model, graph.thinned(graph.tracks(model.posed), CELLS), 1.5 * _DRIFT)
    return adjusted(adjusted(model, _DRIFT / 2, 10), ROUGH_SCALE, focals=unknown_focals(model))
