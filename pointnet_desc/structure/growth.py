"""From trusted pairs to rough poses. The mapper is started again until a model is clearly right, or is found twice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.progress import progress
from pointnet_desc.core.records import Lens
from pointnet_desc.core.rigid import orientation_errors
from pointnet_desc.structure.bundle import adjusted, cost, triangulated
from pointnet_desc.structure.calibration import unknown_focals, with_distortion
from pointnet_desc.structure.loops import TrackGraph
from pointnet_desc.structure.mapper import TOLERANCE, map_tracks
from pointnet_desc.structure.misfits import fitting_shares, pruned
from pointnet_desc.structure.records import KeypointTracks, Pair, Sparse
from pointnet_desc.structure.subpixel import refined
from pointnet_desc.structure.turns import only_turns
from pointnet_desc.structure.twins import twin

LEAST_FRAMES = 3
CELLS = 144
"""Cells of a frame, each of which gives the mapper one track."""
_ZOOMS = (4, 0.5, 2)
ROUGH_SCALE = 1.5
"""Pixels of error to expect before positions are refined."""
_DECISIVE, _SAME_MODEL = 2.0, 8.0  # A ratio of costs; degrees.
_AMPLE_FRAMES, _AMPLE_SHARE = 0.9, 0.75
_LEAST_MOVING = 0.1
_ABOVE_OUTLINES = 0.35  # Any two views of a rounded object match weakly along its outline, and even close loops.
_LONG_LENS = 3.0  # Frame diagonals.
_CLEAN_SHARE = 0.8


@dataclass(frozen=True)
class _Attempt:
    rough: Sparse
    """Before the frames that do not fit were left out."""
    model: Sparse
    decisive: bool
    """Whether its twin fits far worse. If not, some stretch of it may be reversed, at little cost."""

    @cached_property
    def support(self) -> float:
        return float(np.sum(1 - (self.model.errors / TOLERANCE).clip(0, 1) ** 2))

    def stands(self, others: Sequence[Self], tracks: KeypointTracks) -> bool:
        """One that is not decisive must have been found twice, and must leave few of the `tracks` unexplained."""
        if self.decisive or not len(self.model.posed):
            return bool(len(self.model.posed))
        clean = np.quantile(fitting_shares(self.rough, tracks)[self.rough.posed], 0.25) > _CLEAN_SHARE
        return bool(clean) and any(map(self.repeats, others))

    def explains(self, tracks: KeypointTracks, frames: float) -> bool:
        posed = self.model.posed
        return bool(len(posed) >= frames and fitting_shares(self.model, tracks)[posed].mean() > _AMPLE_SHARE)

    def repeats(self, other: Self) -> bool:
        both = np.intersect1d(self.model.posed, other.model.posed)
        if len(both) < max(LEAST_FRAMES, len(self.model.posed) / 2):
            return False
        return bool(orientation_errors(self.model.poses[both], other.model.poses[both]).max() < _SAME_MODEL)


def _settled(rough: Sparse, few: KeypointTracks, tracks: KeypointTracks) -> _Attempt | None:
    """The better of the mapper's model and its twin on a `few` tracks, with all the `tracks` that fit it."""
    if len((model := triangulated(rough, few, 2 * TOLERANCE)).posed) < LEAST_FRAMES:
        return None
    both = (adjusted(start, ROUGH_SCALE, focals=unknown_focals(model)) for start in (model, twin(model)))
    better, worse = sorted(both, key=lambda one: cost(one, ROUGH_SCALE))
    whole = triangulated(with_distortion(better, ROUGH_SCALE), tracks, TOLERANCE)
    decisive = cost(worse, ROUGH_SCALE) > _DECISIVE * cost(better, ROUGH_SCALE)
    return _Attempt(whole, pruned(whole, tracks), decisive)


def _moving_pairs(graph: TrackGraph, group: np.ndarray, lenses: Sequence[Lens], lens_ids: np.ndarray) -> list[Pair]:
    """A sample of a group's pairs that show depth."""
    pairs = [pair for pair in graph.trusted if pair[0] in group]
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


def _sharpened(tracks: KeypointTracks, rough: Sparse, images: Sequence[np.ndarray]) -> KeypointTracks:
    """Refined, where all their frames are posed. Even a wrong model predicts how windows warp, if it fits."""
    outside = np.isin(tracks.point_ids, tracks.point_ids[~np.isin(tracks.view_ids, rough.posed)])
    sharp = refined(triangulated(rough, tracks.select(~outside), 3 * TOLERANCE), images)
    positions, rows = tracks.positions.copy(), np.searchsorted(tracks.keypoint_ids, sharp.keypoint_ids)
    positions[rows], outside[rows] = sharp.positions, True
    return replace(tracks, positions=positions).select(outside)


def grow_model(
    graph: TrackGraph, lenses: Sequence[Lens], lens_ids: np.ndarray, images: Sequence[np.ndarray], seed: int
) -> Sparse:
    """Of the largest group of frames. The graph is left with the pairs that the model came from."""
    graph.grow(_ABOVE_OUTLINES * any(lens.focal > _LONG_LENS * np.hypot(*lens.camera.size) for lens in lenses))
    group = np.flatnonzero(graph.groups == np.bincount(graph.groups).argmax())
    if len(group) < LEAST_FRAMES:
        raise NoAnswer(f"matching: no {LEAST_FRAMES} of the {len(lens_ids)} frames overlap, or the camera did not move")
    starts, tracks = _moving_pairs(graph, group, lenses, lens_ids), graph.tracks(group)
    random = np.random.default_rng(derive_seed(seed))

    def attempt(index: int, best: Sparse | None, start: Pair | None) -> _Attempt | None:
        found = best.lenses if best else [None] * len(lenses)
        tried = [_guessed(lens, index, own) for lens, own in zip(lenses, found, strict=True)]
        few = graph.thinned(tracks, CELLS + 25 * index)
        rough = map_tracks(few, graph.keypoints, graph.trusted, tried, lens_ids, derive_seed(seed, index), start)
        return _settled(rough, few, tracks) if rough else None

    first = attempt(0, None, None)
    if first and first.decisive and first.explains(tracks, len(group)):
        return first.model
    if not first or len(first.rough.posed) < len(group):
        graph.widen()
    elif not first.decisive:
        graph.grow(_ABOVE_OUTLINES)
    tracks = graph.tracks(group)
    if first and not first.decisive:
        tracks = _sharpened(tracks, first.rough, images)
    attempts = [again] if first and (again := _settled(first.rough, graph.thinned(tracks, CELLS), tracks)) else []
    for index in progress(range(1, 2 * len(_ZOOMS)), "mapping again"):
        best = attempts[0].model if attempts else None
        if best and 2 * len(best.posed) < len(group):  # A weak link may lead to a larger part.
            starts = [
                pair for pair in graph.trusted if pair[0] in group and not np.isin(pair, best.posed).any()
            ] or starts
        if not (new := attempt(index, best, starts[random.integers(len(starts))] if index % 3 != 1 else None)):
            continue
        top, *others = attempts = sorted([*attempts, new], key=lambda one: -one.support)
        settled = index >= len(_ZOOMS) and any(map(top.repeats, others))
        if top.stands(others, tracks) and (settled or top.explains(tracks, _AMPLE_FRAMES * len(group))):
            return top.model
    if attempts and attempts[0].stands(attempts[1:], tracks):
        return attempts[0].model
    unknown = any(lens.source == "data" for lens in lenses)
    raise NoAnswer(
        f"mapping: {len(group)} frames match, but no one set of poses explains their matches:"
        " the camera may move too little, the scene may repeat itself, or "
        + ("the frames may not fix the focal length: give --focal" if unknown else "the focal length may be wrong")
    )
