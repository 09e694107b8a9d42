"""A codebook from posed images: match by the poses, triangulate, enrich, cluster."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import torch

from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.frames import luminance
from pointnet_desc.core.geometry import centre, common_axis, roll_against, triangulate
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.progress import progress
from pointnet_desc.core.records import Camera, Features, PosedImages, Tracks
from pointnet_desc.core.resizing import at_working_size
from pointnet_desc.core.threads import in_threads
from pointnet_desc.models.images import ImageModel
from pointnet_desc.pipeline.cluster import Sightings, cluster_stream
from pointnet_desc.pipeline.codebook import LEAST_POINTS, Codebook
from pointnet_desc.pipeline.enrich import enrich, sightings
from pointnet_desc.pipeline.guided import Guided, guided_matches
from pointnet_desc.pipeline.landmarks import landmarks
from pointnet_desc.pipeline.pattern import SensorPattern, recurring
from pointnet_desc.pipeline.tracks import build_tracks, overlapping_pairs

VIEWS = 12
"""Synthetic views of each image, by default."""
_LEAST_OBEYING, _AMPLE_OBEYING = 0.5, 0.7  # More is asked where too few matches span three views to judge by.
_LEAST_AGREEMENT = 0.25
_NAMED = 5
_AT_ONCE, _IN_A_TURN = 8, 16  # Images that are enriched side by side, and the views of each that are held.


@dataclass(frozen=True)
class Triangulated:
    """The 3D points of posed images, before they are enriched."""

    scene: PosedImages
    model: ImageModel
    features: list[Features]
    tracks: Tracks
    points: np.ndarray
    axis: np.ndarray

    def sightings(self, synthetic_views: int, seed: int) -> Iterator[Sightings]:
        def of_image(index: int) -> Iterator[Sightings]:
            rows, view = self.tracks.in_view(index), self.scene.views[index]
            ids, random = self.tracks.point_ids[rows], np.random.default_rng(derive_seed(seed, index))
            shown = self.tracks.positions[rows], self.points[ids], ids, self.axis
            yield sightings(self.model, view, self.features[index], *shown)
            if synthetic_views:
                yield from enrich(self.model, self.scene.images[index], view, *shown, synthetic_views, random)

        images = list(map(of_image, np.unique(self.tracks.view_ids).tolist()))
        for start in progress(range(0, len(images), _AT_ONCE), "enriching"):
            while any(
                parts := in_threads(lambda views: [*islice(views, _IN_A_TURN)], images[start : start + _AT_ONCE])
            ):
                yield from chain.from_iterable(parts)

    def codebook(self, centres: Sightings) -> Codebook:
        cameras = np.array([centre(view) for view in self.scene.views])
        distances = np.linalg.norm(cameras[self.tracks.view_ids] - self.points[self.tracks.point_ids], axis=1)
        return Codebook(
            centres.descriptors,
            centres.point_ids,
            self.points,
            self.axis,
            self.model,
            directions=centres.directions,
            distance=float(np.median(distances)),
        )


def _check_poses(scene: PosedImages, pairs: list[Guided], tracks: Tracks, agreement: float | None) -> None:
    clear, obeying = sum(pair.clear for pair in pairs), sum(pair.obeying for pair in pairs)
    if clear >= LEAST_POINTS and obeying < (_AMPLE_OBEYING if agreement is None else _LEAST_OBEYING) * clear:
        raise NoAnswer(
            f"only {obeying} of {clear} clear matches lie on their epipolar lines: the images do not fit their poses"
        )
    lost = [view.name for index, view in enumerate(scene.views) if not len(tracks.in_view(index))]
    if tracks.point_count < LEAST_POINTS or 2 * len(lost) > len(scene.views):
        raise NoAnswer(
            f"only {tracks.point_count} points triangulate, from {len(scene.views) - len(lost)} of"
            f" {len(scene.views)} images: they do not overlap, or do not fit their poses"
        )
    if agreement is not None and agreement < _LEAST_AGREEMENT:
        raise NoAnswer(f"only {agreement:.0%} of the surest matches triangulate: the images do not fit their poses")
    if lost:
        names = ", ".join(lost[:_NAMED]) + (f" and {len(lost) - _NAMED} more" if len(lost) > _NAMED else "")
        logging.getLogger(__name__).warning("left out %s: no overlap with other images, or a wrong pose", names)


def _scene_features(scene: PosedImages, model: ImageModel) -> list[Features]:
    pattern = SensorPattern.of_posed(scene)

    def extract(index: int) -> Features:
        frame = luminance(scene.images[index])
        return landmarks(
            model, frame, pattern.clear(index, frame) & (True if scene.masks is None else scene.masks[index])
        )

    found = in_threads(extract, range(len(scene.views)), "extracting")
    return in_threads(lambda index: found[index].select(~recurring(scene.views, found, index)), range(len(found)))


def triangulate_scene(scene: PosedImages, model: ImageModel) -> Triangulated:
    views, axis, features = scene.views, common_axis(scene.views), _scene_features(scene, model)

    def match(pair: tuple[int, int]) -> Guided:
        a, b = pair
        turned = model.upright(features[a].descriptors, roll_against(views[a], axis) - roll_against(views[b], axis))
        return guided_matches(
            (views[a], views[b]), replace(features[a], descriptors=turned), features[b], model.ranked_in
        )

    pairs = scene.pairs or overlapping_pairs(views)
    matched = dict(zip(pairs, in_threads(match, pairs, "matching"), strict=True))
    tracks, agreement = build_tracks(
        views, features, {pair: one.matches for pair, one in matched.items()}, least_views=2
    )
    _check_poses(scene, list(matched.values()), tracks, agreement)
    return Triangulated(scene, model, features, tracks, triangulate(views, tracks)[0], axis)


@serial_numpy()
def build_codebook(
    scene: PosedImages, model: ImageModel, synthetic_views: int, centres: int | None, seed: int, device: torch.device
) -> Codebook:
    found = triangulate_scene(at_working_size(scene), model)
    book = found.codebook(cluster_stream(found.sightings(synthetic_views, seed), centres, seed, device))
    return replace(book, camera=Camera.shared_by([view.camera for view in scene.views]))
