"""From trusted pairs to rough poses. The mapper is started again until a model is clearly right, or is found twice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.geometry import project
from pointnet_desc.core.progress import progress
from pointnet_desc.core.records import Lens
from pointnet_desc.core.rigid import orientation_errors
from pointnet_desc.structure.bundle import adjusted, cost, triangulated
from pointnet_desc.structure.calibration import unknown_focals, with_distortion
from pointnet_desc.structure.loops import TrackGraph
from pointnet_desc.structure.mapper import TOLERANCE, map_tracks
from pointnet_desc.structure.misfits import fitting_shares, pruned
from pointnet_desc.structure.records import KeypointTracks, Pair, Sparse
from pointnet_desc.structure.turns import only_turns
from pointnet_desc.structure.twins import twin

LEAST_FRAMES = 3
CELLS = 144
"""Cells of a frame, each of which gives the mapper one track."""
_ZOOMS = (4, 0.5, 2)
_SCALE = 1.5
_DECISIVE, _SAME_MODEL = 2.0, 8.0  # A ratio of costs; degrees.
_AMPLE_FRAMES, _AMPLE_SHARE = 0.9, 0.75
_LEAST_MOVING = 0.1
_DRIFT = 20.0  # Pixels by which the ends of a long loop may miss each other.
_LEAST_CLOSING = 10


@dataclass(frozen=True)
class _Attempt:
    model: Sparse
    decisive: bool
    """Whether its twin fits far worse. If not, some stretch of it may be reversed, at little cost."""

    @cached_property
    def support(self) -> float:
        return float(np.sum(1 - (self.model.errors / TOLERANCE).clip(0, 1) ** 2))

    def repeats(self, other: Self) -> bool:
        both = np.intersect1d(self.model.posed, other.model.posed)
        if len(both) < max(LEAST_FRAMES, len(self.model.posed) / 2):
            return False
        return bool(orientation_errors(self.model.poses[both], other.model.poses[both]).max() < _SAME_MODEL)


def _settled(rough: Sparse, few: KeypointTracks, tracks: KeypointTracks) -> _Attempt | None:
    """The better of the mapper's model and its twin on a `few` tracks, with all the `tracks` that fit it."""
    if len((model := triangulated(rough, few, 2 * TOLERANCE)).posed) < LEAST_FRAMES:
        return None
    both = (adjusted(start, _SCALE, focals=unknown_focals(model)) for start in (model, twin(model)))
    better, worse = sorted(both, key=lambda one: cost(one, _SCALE))
    model = pruned(triangulated(with_distortion(better, _SCALE), tracks, TOLERANCE), tracks)
    decisive = cost(worse, _SCALE) > _DECISIVE * cost(better, _SCALE)
    return _Attempt(model, decisive) if len(model.posed) >= LEAST_FRAMES else None


def _moving_pairs(graph: TrackGraph, pairs: list[Pair], lenses: Sequence[Lens], lens_ids: np.ndarray) -> list[Pair]:
    """A sample of those that show depth."""
    sample = pairs[:: len(pairs) // 40 + 1]
    moving = [pair for pair in sample if not only_turns(graph, pair, [lenses[lens_ids[frame]] for frame in pair])]
    if len(moving) < _LEAST_MOVING * len(sample):
        raise NoAnswer("mapping: the camera only turns, or moves too little for the distance, so no depth shows")
    return moving


def _guessed(lens: Lens, attempt: int, best: Lens | None) -> Lens:
    """An unknown focal length starts from several guesses, and from the best so far in between."""
    if lens.source in ("camera", "focal") or not attempt:
        return lens
    return (
        best
        if best and attempt % 2 == 0
        else replace(lens.with_focal(_ZOOMS[attempt // 2] * lens.focal), source="data")
    )


def grow_model(graph: TrackGraph, lenses: Sequence[Lens], lens_ids: np.ndarray, seed: int) -> Sparse:
    """Of the largest group of frames."""
    group = np.flatnonzero(graph.groups == np.bincount(graph.groups).argmax())
    if len(group) < LEAST_FRAMES:
        raise NoAnswer(f"matching: no {LEAST_FRAMES} of the {len(lens_ids)} frames overlap, or the camera did not move")
    pairs = [pair for pair in graph.trusted if pair[0] in group]
    starts, tracks = _moving_pairs(graph, pairs, lenses, lens_ids), graph.tracks(group)
    random = np.random.default_rng(derive_seed(seed))
    attempts: list[_Attempt] = []
    for index in progress(range(2 * len(_ZOOMS)), "mapping"):
        if index == 1 and (not attempts or len(attempts[0].model.posed) < len(group)):
            graph.widen()
            pairs, tracks = [pair for pair in graph.trusted if pair[0] in group], graph.tracks(group)
        best = attempts[0].model.lenses if attempts else [None] * len(lenses)
        tried = [_guessed(lens, index, found) for lens, found in zip(lenses, best, strict=True)]
        few, start = graph.thinned(tracks, CELLS + 25 * index), starts[random.integers(len(starts))] if index else None
        rough = map_tracks(few, graph.keypoints, pairs, tried, lens_ids, derive_seed(seed, index), start)
        if not rough or not (attempt := _settled(rough, few, tracks)):
            continue
        first, *others = attempts = sorted([*attempts, attempt], key=lambda one: -one.support)
        posed = first.model.posed
        whole = (
            len(posed) >= (_AMPLE_FRAMES if index else 1) * len(group)
            and fitting_shares(first.model, tracks)[posed].mean() > _AMPLE_SHARE
        )
        if (first.decisive and whole) or (any(map(first.repeats, others)) and (whole or index >= len(_ZOOMS) - 1)):
            return first.model
        if 2 * len(posed) < len(group):  # A weak link may lead to a larger part.
            starts = [pair for pair in pairs if pair[0] not in posed and pair[1] not in posed] or starts
    if attempts and (attempts[0].decisive or any(map(attempts[0].repeats, attempts[1:]))):
        return attempts[0].model
    unknown = any(lens.source == "data" for lens in lenses)
    raise NoAnswer(
        f"mapping: {len(group)} frames match, but no one set of poses explains their matches:"
        " the camera may move too little, the scene may repeat itself, or "
        + ("the frames may not fix the focal length: give --focal" if unknown else "the focal length may be wrong")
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
    graph.trust(pair for pair, miss in misses.items() if miss < TOLERANCE)
    drifted = [pair for pair, miss in misses.items() if TOLERANCE <= miss < _DRIFT and graph.is_news(pair)]
    if not drifted:
        return model
    graph.trust(drifted)
    model = triangulated(model, graph.thinned(graph.tracks(model.posed), CELLS), 1.5 * _DRIFT)
    return adjusted(adjusted(model, _DRIFT / 2, 10), _SCALE, focals=unknown_focals(model))
