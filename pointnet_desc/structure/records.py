"""What passes between the stages of a reconstruction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pointnet_desc.core.geometry import centre, project
from pointnet_desc.core.records import Lens, Tracks, View

Pair = tuple[int, int]
"""Two frames, the lower number first."""


@dataclass(frozen=True)
class Keypoints:
    """The keypoints of all frames, numbered in one run."""

    positions: np.ndarray
    """(K, 2)"""
    starts: np.ndarray
    """(F + 1,) where each frame's begin."""

    @classmethod
    def joined(cls, parts: Sequence[np.ndarray]) -> Self:
        return cls(np.concatenate(parts), np.cumsum([0, *map(len, parts)]))

    @cached_property
    def frame_ids(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def of(self, frame: int) -> np.ndarray:
        return self.positions[self.starts[frame] : self.starts[frame + 1]]


@dataclass(frozen=True)
class KeypointTracks(Tracks):
    keypoint_ids: np.ndarray
    """(O,)"""


@dataclass(frozen=True)
class Sparse:
    """Poses and points. View IDs are frame numbers, and a frame is posed if it has observations."""

    lenses: Sequence[Lens]
    lens_ids: np.ndarray
    """(F,)"""
    poses: np.ndarray
    """(F, 4, 4) `camera_from_world`."""
    tracks: KeypointTracks
    points: np.ndarray
    """(P, 3)"""

    @cached_property
    def views(self) -> list[View]:
        return [View("", self.lenses[lens].camera, pose) for lens, pose in zip(self.lens_ids, self.poses, strict=True)]

    @cached_property
    def posed(self) -> np.ndarray:
        return np.unique(self.tracks.view_ids)

    @property
    def used_lenses(self) -> list[int]:
        return np.unique(self.lens_ids[self.posed]).tolist()

    @cached_property
    def centres(self) -> np.ndarray:
        return np.array([centre(view) for view in self.views])

    @cached_property
    def errors(self) -> np.ndarray:
        """(O,) reprojection errors."""
        errors = np.empty(len(self.tracks.positions))
        for frame in self.posed:
            rows = self.tracks.in_view(frame)
            seen = project(self.views[frame], self.points[self.tracks.point_ids[rows]])
            errors[rows] = np.linalg.norm(seen - self.tracks.positions[rows], axis=1)
        return errors

    def select(self, chosen: np.ndarray) -> Self:
        """Some observations, and their points."""
        return replace(
            self, tracks=self.tracks.select(chosen), points=self.points[np.unique(self.tracks.point_ids[chosen])]
        )
