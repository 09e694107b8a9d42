"""From unposed frames to a sparse model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.records import Camera, Features, Lens, Matches, Survey, View
from pointnet_desc.core.resizing import resized_camera, resized_pixels, working_scale
from pointnet_desc.io.workspace import Workspace
from pointnet_desc.models.images import ImageModel
from pointnet_desc.structure.growth import LEAST_FRAMES
from pointnet_desc.structure.pairs import LEAST_MATCHES
from pointnet_desc.structure.placing import Placing, georeferenced, upright
from pointnet_desc.structure.records import Keypoints, KeypointTracks, Pair, Sparse
from pointnet_desc.structure.solve import Solution, solve
from pointnet_desc.tasks.frame_matches import Frames, frame_features, frame_matches


class Reason(NamedTuple):
    why: str
    advice: str


@dataclass(frozen=True)
class Recovered:
    """Pixels are those of the frames' working size, unless they are called their own."""

    frames: Frames
    features: Sequence[Features]
    keypoints: Keypoints
    matched: dict[Pair, Matches]
    solution: Solution
    model: Sparse
    """The solution's, in its final axes."""
    placing: Placing | None
    workspace: Workspace
    """For steps that depend on the model."""

    @cached_property
    def _scales(self) -> np.ndarray:
        return np.array([working_scale(lens.camera.size) for lens in self.frames.survey.lenses])

    @cached_property
    def own_keypoints(self) -> Keypoints:
        """Those of the model are where it refined them to."""
        positions = self.keypoints.positions.copy()
        positions[self.model.tracks.keypoint_ids] = self.model.tracks.positions
        scales = self._scales[self.model.lens_ids][self.keypoints.frame_ids, None]
        return replace(self.keypoints, positions=resized_pixels(positions, 1 / scales))

    @cached_property
    def in_own_pixels(self) -> Sparse:
        lenses = [
            replace(found, camera=replace(resized_camera(found.camera, 1 / scale), size=given.camera.size))
            for found, given, scale in zip(self.model.lenses, self.frames.survey.lenses, self._scales, strict=True)
        ]
        tracks = replace(self.model.tracks, positions=self.own_keypoints.positions[self.model.tracks.keypoint_ids])
        return replace(self.model, lenses=lenses, tracks=tracks)

    @property
    def views(self) -> list[View]:
        """The posed frames, by name and in their own pixels."""
        return [
            replace(self.in_own_pixels.views[frame], name=self.frames.survey.names[frame]) for frame in self.model.posed
        ]

    def _reason(self, frame: int) -> Reason:
        partners = [sum(pair) - frame for pair in self.matched if frame in pair]
        if len(self.keypoints.of(frame)) < LEAST_MATCHES:
            return Reason(
                "it is blank, or shows only the sensor's pattern", "check it for a closed shutter, or its mask"
            )
        if not partners:
            return Reason(
                "it matches no other frame",
                "add frames that overlap it by two thirds, or train on this camera's frames",
            )
        if not np.isin(partners, self.model.posed).any():
            return Reason(
                "it matches only frames that are not in the model",
                "add frames that link the parts, or reconstruct each apart",
            )
        return Reason(
            "too few of its matches fit one pose",
            "add frames between it and the others; check it for blur, or for things that moved",
        )

    @cached_property
    def left_out(self) -> dict[int, Reason]:
        return {
            frame: self._reason(frame) for frame in np.setdiff1d(range(len(self.features)), self.model.posed).tolist()
        }


def _to_arrays(solution: Solution) -> dict[str, Any]:
    model = solution.model
    return vars(model.tracks) | {
        "matrices": np.array([lens.camera.matrix for lens in model.lenses]),
        "distortions": np.array([(*lens.camera.distortion, *[0.0] * 8)[:8] for lens in model.lenses]),
        "sources": np.array([lens.source for lens in model.lenses]),
        "poses": model.poses,
        "points": model.points,
        "pairs": np.array(solution.pairs),
    }


def _from_arrays(arrays: Mapping[str, Any], given: Sequence[Lens], lens_ids: np.ndarray) -> Solution:
    parts = zip(given, arrays["matrices"], arrays["distortions"].tolist(), arrays["sources"].tolist(), strict=True)
    lenses = [Lens(Camera(matrix, lens.camera.size, tuple(terms)), source) for lens, matrix, terms, source in parts]
    tracks = KeypointTracks(*(arrays[name] for name in KeypointTracks.__dataclass_fields__))
    model = Sparse(lenses, lens_ids, arrays["poses"], tracks, arrays["points"])
    return Solution(model, [(a, b) for a, b in arrays["pairs"].tolist()])


def recover(survey: Survey, encoder: ImageModel, seed: int, workspace: Workspace) -> Recovered:
    if len(survey.names) < LEAST_FRAMES:
        raise NoAnswer(f"reading: a model needs {LEAST_FRAMES} or more frames, and there are only {len(survey.names)}")
    frames = Frames(survey)
    features = frame_features(frames, encoder, workspace)
    keypoints = Keypoints.joined([own.points for own in features])
    matched = frame_matches(features, encoder, seed, workspace := workspace.depending_on(seed))

    lenses = [
        replace(lens, camera=resized_camera(lens.camera, working_scale(lens.camera.size))) for lens in survey.lenses
    ]
    workspace = workspace.depending_on(
        [(lens.camera.matrix.tolist(), lens.camera.distortion, lens.source) for lens in lenses]
    )
    arrays = workspace.step(
        "model", lambda: _to_arrays(solve(keypoints, matched, lenses, survey.lens_ids, frames.images, seed))
    )
    solution = _from_arrays(arrays, lenses, survey.lens_ids)
    model, placing = georeferenced(solution.model, survey.places) or (upright(solution.model), None)
    return Recovered(frames, features, keypoints, matched, solution, model, placing, workspace)
