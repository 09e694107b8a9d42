"""What is true of a set of images: from reference poses, or from known warps. No learned model has a say."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from pointnet_desc.core import geometry
from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.frames import as_frame, as_mask, inside, warp_mask
from pointnet_desc.core.progress import progress
from pointnet_desc.core.records import PosedImages, Tracks
from pointnet_desc.evaluation.warps import warped_views
from pointnet_desc.models.classical import Harris, Sift, harris_corners
from pointnet_desc.models.images import ImageModel
from pointnet_desc.pipeline.tracks import TOLERANCE, build_tracks, distinct, overlapping_pairs
from pointnet_desc.pipeline.verify import TRANSFER_TOLERANCE, fit_homography, fit_relative_pose

_VIEWS_PER_FRAME = 4
_POINTS_PER_FRAME = 300
_LARGEST_SIDE = 640


class Truth(ABC):
    images: Sequence[np.ndarray]
    names: Sequence[str]
    masks: Sequence[np.ndarray] | None
    """Where models may look for features."""
    scored_by_masks = False
    pairs: Sequence[tuple[int, int]]
    tracks: Tracks
    rolls: Sequence[float]
    """Each view's turn from a common upright."""
    source: str
    error_name: str
    error_unit: str
    error_limit: float

    @abstractmethod
    def correct(self, a: int, b: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Which matches between the views `a` and `b` are right."""

    @abstractmethod
    def error(self, a: int, b: int, first: np.ndarray, second: np.ndarray, seed: int) -> float:
        """The error of the geometry that RANSAC finds from the matches. Infinite if it finds none."""


def _joined(parts: Sequence[Tracks]) -> Tracks:
    starts = np.cumsum([0, *(part.point_count for part in parts)])
    return Tracks(
        np.concatenate([part.point_ids + start for part, start in zip(parts, starts, strict=False)]),
        np.concatenate([part.view_ids for part in parts]),
        np.concatenate([part.positions for part in parts]),
    )


def _proposed(scene: PosedImages, pairs: Sequence[tuple[int, int]], model: ImageModel) -> Tracks:
    features = [
        model.extract(scene.images[index], None if scene.masks is None else scene.masks[index])
        for index in progress(range(len(scene.views)), "extracting")
    ]
    matches = {(a, b): model.match(features[a], features[b]) for a, b in progress(pairs, "matching")}
    return build_tracks(scene.views, features, matches)[0]


class PosedTruth(Truth):
    source, error_name, error_unit, error_limit = "reference poses", "relative pose", "degrees", 10.0

    def __init__(self, scene: PosedImages, confine: bool) -> None:
        """A match outside the scene's masks is wrong. With `confine`, the models are given the masks too."""
        self.scene, self.images, self.names = scene, scene.images, [view.name for view in scene.views]
        self.masks, self.scored_by_masks = scene.masks if confine else None, scene.masks is not None
        self.pairs = scene.pairs or overlapping_pairs(scene.views)
        axis = geometry.common_axis(scene.views)
        self.rolls = [geometry.roll_against(view, axis) for view in scene.views]
        # Each proposer finds the points that suit it, so two unlike ones make a fairer test than either.
        proposed = _joined([_proposed(scene, self.pairs, model) for model in (Sift(), Harris())])
        self.tracks = proposed.select(distinct(proposed, 2 * TOLERANCE))

    def correct(self, a: int, b: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        right = geometry.epipolar_errors(self.scene.views[a], self.scene.views[b], first, second) <= TOLERANCE
        masks = self.scene.masks
        return right if masks is None else right & inside(masks[a], first) & inside(masks[b], second)

    def error(self, a: int, b: int, first: np.ndarray, second: np.ndarray, seed: int) -> float:
        view_a, view_b = self.scene.views[a], self.scene.views[b]
        fit = fit_relative_pose(first, second, (view_a.camera, view_b.camera), seed)
        return geometry.pose_error(geometry.relative_pose(view_a, view_b), fit.matrix) if fit else np.inf


def _middle(image: np.ndarray) -> np.ndarray:
    top, left = (max(0, side - _LARGEST_SIDE) // 2 for side in image.shape)
    return image[top : top + _LARGEST_SIDE, left : left + _LARGEST_SIDE]


class WarpedTruth(Truth):
    source, error_name, error_unit, error_limit = "known warps of held-out frames", "homography corner", "px", 5.0
    images: list[np.ndarray]
    frames: list[np.ndarray]
    names: list[str]
    masks: list[np.ndarray]
    pairs: list[tuple[int, int]]
    view_from_frame: list[np.ndarray]

    def __init__(
        self, frames: Sequence[np.ndarray], names: Sequence[str], masks: Sequence[np.ndarray] | None, seed: int
    ) -> None:
        self.images, self.names, self.masks, self.pairs, self.view_from_frame, parts = [], [], [], [], [], []
        self.frames = []
        for index, (name, whole) in enumerate(zip(names, frames, strict=True)):
            frame = as_frame(_middle(whole).copy())
            self.frames.append(frame)
            mask = np.ones(frame.shape, bool) if masks is None else _middle(as_mask(masks[index], whole))
            points = harris_corners(frame, mask, _POINTS_PER_FRAME).astype(np.float64)
            start, observed = len(self.images), []
            for view in warped_views(frame, _VIEWS_PER_FRAME, derive_seed(seed, index)):
                allowed = view.mask if masks is None else warp_mask(mask, view.view_from_frame, frame.shape)
                mapped = geometry.transform(view.view_from_frame, points)
                seen = np.flatnonzero(inside(allowed, mapped))
                observed.append((seen, np.full(len(seen), len(self.images)), mapped[seen]))
                self.names.append(f"{name}, warp {len(self.images) - start + 1}")
                self.images.append(view.image)
                self.masks.append(allowed)
                self.view_from_frame.append(view.view_from_frame)
            tracks = Tracks(*map(np.concatenate, zip(*observed, strict=True)))
            parts.append(tracks.select(tracks.seen_in(3)))
            self.pairs += combinations(range(start, len(self.images)), 2)
        self.tracks, self.rolls = _joined(parts), [0.0] * len(self.images)

    def _transfer(self, a: int, b: int, points: np.ndarray) -> np.ndarray:
        return geometry.transform(self.view_from_frame[b] @ np.linalg.inv(self.view_from_frame[a]), points)

    def correct(self, a: int, b: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self._transfer(a, b, first) - second, axis=1) <= TRANSFER_TOLERANCE

    def error(self, a: int, b: int, first: np.ndarray, second: np.ndarray, seed: int) -> float:
        if (fit := fit_homography(first, second, seed)) is None:
            return np.inf
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (np.array(self.images[a].shape[::-1]) - 1.0)
        misses = geometry.transform(fit.matrix, corners) - self._transfer(a, b, corners)
        return float(np.linalg.norm(misses, axis=1).mean())
