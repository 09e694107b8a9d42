"""Objects in a frame: match, keep what agrees on a viewpoint, RANSAC, refine, and judge."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from pointnet_desc.core.geometry import centred_camera, undistort
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.records import Camera, Features
from pointnet_desc.core.resizing import resized, resized_camera, resized_pixels, working_scale
from pointnet_desc.core.rigid import rigid
from pointnet_desc.core.stripes import without_stripes
from pointnet_desc.models.images import ImageModel
from pointnet_desc.pipeline import pose
from pointnet_desc.pipeline.codebook import Codebook
from pointnet_desc.pipeline.landmarks import landmarks
from pointnet_desc.pipeline.library import Known, Library
from pointnet_desc.pipeline.match import Pairing
from pointnet_desc.pipeline.recognition import ImageEvidence, places
from pointnet_desc.pipeline.viewing import consistent
from pointnet_desc.tasks.located import Found, Located, Search

_MATCHES, _LEAST_INLIERS = 600, 6
_MOST_FEATURES, _PIXELS_A_FEATURE = 4096, 280
_WORTH_TRYING = 0.4  # The weight of a second viewpoint's own matches, against the first's.
_AMPLE_SCORE = 8.0
_STEP, _SMALLEST = 2.5, 150  # Between sizes; and the least that a shrunk frame's shorter side may be.


@dataclass(frozen=True)
class Query:
    features: Features
    size: tuple[int, int]
    camera: Camera | None
    scale: float = 1.0
    """By which the frame was resized. The rest is in the frame's own pixels."""


def _viewpoints(book: Codebook, pairing: Pairing, points: np.ndarray) -> list[np.ndarray]:
    """Which matches agree on the likeliest viewpoint, and on a second one if that is strong."""
    directions = None if book.directions is None else book.directions[pairing.centres]
    (first, second), weights = consistent(pairing, points, directions, book.distance), pairing.scores**2
    return [first, second] if weights @ (second & ~first) > _WORTH_TRYING * (weights @ first) else [first]


def find_pose(known: Known, pairing: Pairing, query: Query, seed: int) -> Found | None:
    """The best pose, however poor."""
    book, pairing = known.book, pairing.select(pairing.scores > 0).select(slice(_MATCHES))
    if len(pairing) < _LEAST_INLIERS:
        return None
    camera = query.camera or (book.camera if book.camera and book.camera.size == query.size else None)
    pixels, points = query.features.points[pairing.features], book.points[book.point_ids[pairing.centres]]
    middle, zoom = np.median(points, 0), query.scale  # About the middle, geographic coordinates stay exact.
    pairs = pose.Correspondences(resized_pixels(undistort(camera, pixels) if camera else pixels, zoom), points - middle)
    size = round(query.size[0] * zoom), round(query.size[1] * zoom)
    pinhole = camera and resized_camera(replace(camera, distortion=()), zoom)

    groups = _viewpoints(book, pairing, points)
    estimates = [pose.estimate(pairs.select(group), size, pinhole, seed) for group in groups]
    rows = np.flatnonzero(np.any(groups, 0))
    agreed = pairs.select(rows)
    views = pose.ranked([view for view, _ in estimates if view], agreed, free_focal=not camera)
    if not views or len(rows := rows[agreed.errors(views[0]) < pose.INLIER]) < _LEAST_INLIERS:
        return None

    best, inliers = views[0], pairs.select(rows)
    scores, (turn, focal) = places(inliers.pixels, pairing.scores[rows]), pose.uncertainty(best, inliers, not camera)
    used = camera or centred_camera(query.size, best.camera.matrix[0, 0] / zoom)
    evidence = ImageEvidence(
        matches=len(pairing),
        consistent=len(agreed.pixels),
        trials=sum(trials for _, trials in estimates),
        inliers=len(rows),
        places=len(scores),
        score=float(scores.sum()),
        error=float(np.sqrt(np.mean(inliers.errors(best) ** 2)) / zoom),
        uncertainty=turn,
        rivalry=pose.rivalry(views, agreed),
        focal=float(used.matrix[0, 0]),
        focal_uncertainty=None if camera else focal,
    )
    return Found(
        known.name, best.camera_from_world @ rigid(np.eye(3), -middle), evidence, pixels[rows], points[rows], used
    )


def _features(model: ImageModel, frame: np.ndarray, mask: np.ndarray | None, scale: float) -> Features:
    frame, mask = resized(frame, scale), None if mask is None else resized(mask, scale)
    count = int(np.clip(frame.size / _PIXELS_A_FEATURE, model.query_points, _MOST_FEATURES))
    features = landmarks(model, frame, mask, count)
    return replace(features, points=resized_pixels(features.points, 1 / scale))


def _scales(size: tuple[int, ...]) -> list[float]:
    """A codebook covers about half to twice the size that it was built at, so a few steps cover the rest."""
    first = working_scale(size)
    return [first, *(scale for scale in first / _STEP ** np.arange(1, 3) if scale * min(size) >= _SMALLEST)]


@serial_numpy()
def locate_in_frame(
    library: Library, frame: np.ndarray, mask: np.ndarray | None, camera: Camera | None, seed: int
) -> Located:
    """Where nothing is found, the frame is also tried as its negative: black-hot against white-hot."""
    search, frame, scales = Search(), without_stripes(frame), _scales(frame.shape)
    for sign, scale in [*((1, scale) for scale in scales), (-1, scales[0])]:
        if sign < 0 and search.found:
            break
        for shelf in library.shelves_for(ImageModel):
            features = _features(cast(ImageModel, shelf.model), sign * frame, mask, scale)
            query = Query(features, (frame.shape[0], frame.shape[1]), camera, scale)
            search.through(shelf, features.descriptors, partial(find_pose, query=query, seed=seed))
        if any(found.evidence.score >= _AMPLE_SCORE for found in search.found.values()):
            break
    return search.conclusion()
