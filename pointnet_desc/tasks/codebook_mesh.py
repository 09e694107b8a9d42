"""A codebook from a textured mesh: back-project corners, render them from all sides, cluster."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial import KDTree

from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.frames import luminance
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.models.classical import harris_corners
from pointnet_desc.models.images import ImageModel
from pointnet_desc.pipeline.cluster import Sightings, cluster_stream
from pointnet_desc.pipeline.codebook import LEAST_POINTS, Codebook
from pointnet_desc.pipeline.enrich import degraded, near, sightings
from pointnet_desc.pipeline.landmarks import landmarks
from pointnet_desc.synthetic.render import Renderer

VIEWS = 252
_SCOUTS, _CANDIDATES = 42, 500
_SAME_POINT = 2.0  # Pixels at the nominal size.
_PLAIN = 0.002  # Of the range of values. Detectors find points even in rounding errors.
_MOST_POINTS = 3000
_LEAST_SHARE = 0.02  # Of the views, in which a point must be found again.
_DISTANCE = 4.5  # In the object's radii.


def find_points(renderer: Renderer, model: ImageModel, pixels: float, random: Generator) -> np.ndarray:
    """The places (P, 3) that most views mark: by a Harris corner, or by the detector that queries will go through."""
    parts = []
    for render in renderer.around(_SCOUTS, pixels, random, "finding points"):
        frame = luminance(render.image)
        interior = render.interior() & (cv2.morphologyEx(frame, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > _PLAIN)
        marked = (
            harris_corners(frame, interior, _CANDIDATES),
            landmarks(model, frame, interior).points[: 2 * _CANDIDATES],
        )
        parts.append(render.back_project(np.concatenate(marked)))
    marks = np.concatenate(parts)
    if not len(marks):
        return marks
    groups = KDTree(marks).query_ball_point(marks, _SAME_POINT * 2 * renderer.radius / pixels)
    points: list[np.ndarray] = []
    taken = np.zeros(len(marks), bool)
    for group in sorted(groups, key=len, reverse=True):
        if len(group) > 1 and len(points) < _MOST_POINTS and not taken[group].any():
            taken[group] = True
            points.append(marks[group].mean(0))
    return np.reshape(points, (-1, 3))


def _require_enough(count: int) -> None:
    if count < LEAST_POINTS:
        raise NoAnswer(f"the texture is too plain: {count} points are found from view to view, not {LEAST_POINTS}")


@serial_numpy()
def build_codebook(
    renderer: Renderer,
    model: ImageModel,
    views: int,
    pixels: float,
    centres: int | None,
    seed: int,
    device: torch.device,
) -> Codebook:
    random = np.random.default_rng(derive_seed(seed))
    points = find_points(renderer, model, pixels, random)
    _require_enough(len(points))

    def seen() -> Iterator[Sightings]:
        for render in renderer.around(views, pixels, random, "rendering"):
            ids, shown = render.visible(points)
            features = landmarks(model, degraded(render.image, random), near(shown, render.image.shape))
            yield sightings(model, render.view, features, shown, points[ids], ids, renderer.axis)

    found = cluster_stream(seen(), centres, seed, device)
    often = np.bincount(found.point_ids, found.counts, len(points)) >= max(1, _LEAST_SHARE * views)
    _require_enough(int(often.sum()))
    kept = often[found.point_ids]
    return Codebook(
        found.descriptors[kept],
        (np.cumsum(often) - 1)[found.point_ids[kept]],
        points[often],
        renderer.axis,
        model,
        directions=found.directions[kept],
        distance=_DISTANCE * renderer.radius,
    )
