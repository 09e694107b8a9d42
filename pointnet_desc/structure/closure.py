"""Loops too long for any track, such as a walk around an object, closed once there are poses to judge by."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra, minimum_spanning_tree

from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.geometry import project
from pointnet_desc.structure.bundle import adjusted, triangulated
from pointnet_desc.structure.calibration import unknown_focals
from pointnet_desc.structure.growth import CELLS, LEAST_FRAMES, ROUGH_SCALE
from pointnet_desc.structure.loops import TrackGraph
from pointnet_desc.structure.mapper import TOLERANCE
from pointnet_desc.structure.records import Pair, Sparse

_DRIFT = 20.0  # Pixels by which the ends of a long loop may miss each other.
_LEAST_CLOSING = 10
_MOST_FRAMES, _RIVAL = 0.8, 0.7
_NEAR = 4  # Pairs in a chain that is too short to drift.


def _check_links(graph: TrackGraph, model: Sparse, refuted: list[Pair]) -> None:
    """A model may be folded if pairs that it refutes are as strong as those that hold it together.

    A long loop that has drifted has such pairs too, but only at its ends, and it leaves no frames out.
    """
    weakest = min((graph.strengths[pair] for pair in graph.links if np.isin(pair, model.posed).all()), default=np.inf)
    rivalled = np.unique([pair for pair in refuted if graph.strengths[pair] > _RIVAL * weakest])
    partial = len(model.posed) < _MOST_FRAMES * np.sum(graph.groups == graph.groups[model.posed[0]])
    if len(rivalled) > (0 if partial else len(model.posed) / 2):
        raise NoAnswer("mapping: the scene repeats itself, so that frames fit as well in the wrong place")


def check_joints(held: dict[Pair, float], refuted: dict[Pair, float]) -> None:
    """Two parts may be joined at a wrong angle if pairs between them that the model refutes, taken singly and together,
    are as strong as those that it holds. The values are the pairs' strengths."""
    if not held or not refuted:
        return
    (ends, strengths), (rivals, claims) = ((np.array([*own]).T, np.array([*own.values()])) for own in (held, refuted))
    shape = (max(ends.max(), rivals.max()) + 1,) * 2
    network = coo_array((strengths, ends), shape).tocsr()
    starts, rows = np.unique(rivals[0], return_inverse=True)
    hops = dijkstra(network, directed=False, indices=starts, unweighted=True, limit=_NEAR)[rows, rivals[1]]
    claims, tree = claims * np.isfinite(hops), minimum_spanning_tree(-network).tocoo()
    for joint in np.flatnonzero(_RIVAL * -tree.data < claims.max()):
        rest = np.arange(tree.nnz) != joint
        parts = connected_components(coo_array((tree.data[rest], (tree.row[rest], tree.col[rest])), shape))[1]
        if np.bincount(parts)[parts[[tree.row[joint], tree.col[joint]]]].min() < LEAST_FRAMES:
            continue  # Stray frames are judged one by one.
        holding, against = strengths[np.not_equal(*parts[ends])], claims * np.not_equal(*parts[rivals])
        if against.max() > _RIVAL * holding.max() and against.sum() > _RIVAL * holding.sum():
            raise NoAnswer(
                "mapping: two parts of the scene fit together in more than one way: add frames that show both"
            )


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
    refuted = [pair for pair, miss in misses.items() if miss >= _DRIFT]
    held = [
        pair for pair in (*graph.trusted, *misses) if misses.get(pair, 0) < _DRIFT and np.isin(pair, model.posed).all()
    ]
    _check_links(graph, model, refuted)
    check_joints(*({pair: graph.strengths[pair] for pair in pairs} for pairs in (held, refuted)))
    graph.trust(pair for pair, miss in misses.items() if miss < TOLERANCE)
    drifted = [pair for pair, miss in misses.items() if TOLERANCE <= miss < _DRIFT and graph.is_news(pair)]
    if not drifted:
        return model
    graph.trust(drifted)
    model = triangulated(model, graph.thinned(graph.tracks(model.posed), CELLS), 1.5 * _DRIFT)
    return adjusted(adjusted(model, _DRIFT / 2, 10), ROUGH_SCALE, focals=unknown_focals(model))
