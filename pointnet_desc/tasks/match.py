"""Two images to verified matches, or to the reason why there are none."""

from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from pointnet_desc.core.frames import as_frame
from pointnet_desc.core.geometry import transform
from pointnet_desc.core.records import Features
from pointnet_desc.core.stripes import without_stripes
from pointnet_desc.models.images import ImageModel
from pointnet_desc.pipeline.repeats import telling
from pointnet_desc.pipeline.sharpen import sharpened
from pointnet_desc.pipeline.verify import TRANSFER_TOLERANCE, Fit, fit_fundamental, fit_homography

_STILL = 1.5  # Pixels within which a match may be the sensor, or an overlay, matching itself.
_UNCHANGED = 0.8  # The correlation above which two frames show one scene from one place.
_CELLS = 24  # Across the square root of an image's area.
_LEAST_CELLS, _LEAST_INVERTED_CELLS, _AMPLE_CELLS = 10, 15, 30
_SURE = 0.2  # The score of a match that is evidence. RANSAC finds a geometry for any heap of weaker ones.
_PLANAR = 0.8  # A homography that comes near this share of the epipolar inliers is the better account.


@dataclass(frozen=True)
class MatchResult:
    points0: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    """(M, 2) verified pixels of the first image."""
    points1: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    geometry: str | None = None
    """"homography" (`matrix` maps the first image to the second), "fundamental" (x1' F x0 = 0), or None."""
    matrix: np.ndarray | None = None
    candidates: int = 0
    """Matches before verification."""
    reason: str | None = None
    """Why there is no answer."""
    inverted: bool = False
    """Whether one image is white-hot and the other black-hot."""

    def as_json(self) -> dict[str, Any]:
        return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in vars(self).items()}


def _structure(frame: np.ndarray) -> np.ndarray:
    """Mid-scale detail, without what a sensor repeats (grain, stripes), and clipped so that a logo cannot rule it."""
    detail = cv2.GaussianBlur(frame, (0, 0), 2) - cv2.GaussianBlur(frame, (0, 0), 5)
    detail -= np.median(detail, 0)
    detail -= np.median(detail, 1)[:, None]
    limit = np.percentile(np.abs(detail), 85)
    detail = detail.clip(-limit, limit) if limit else detail
    return detail / (np.linalg.norm(detail) or 1)


def _unchanged(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and float(np.vdot(_structure(first), _structure(second))) > _UNCHANGED


def _cells(points: np.ndarray, frame: np.ndarray) -> int:
    """How many places the points cover. Neighbouring patches overlap, so a clump of matches counts once."""
    return len(np.unique(points // (np.sqrt(frame.size) / _CELLS), axis=0))


def _geometry(first: np.ndarray, second: np.ndarray, seed: int) -> tuple[str, Fit] | None:
    """The simpler model that explains the matches."""
    plane, epipolar = fit_homography(first, second, seed), fit_fundamental(first, second, seed)
    if plane:
        # The wider margin is for loosely placed points, which still satisfy the weaker epipolar constraint.
        near = np.linalg.norm(transform(plane.matrix, first) - second, axis=1) <= 2 * TRANSFER_TOLERANCE
        if not epipolar or near.sum() >= _PLANAR * epipolar.inliers.sum():
            return "homography", plane
    return ("fundamental", epipolar) if epipolar else None


def _verified(
    model: ImageModel, a: Features, b: Features, frames: tuple[np.ndarray, np.ndarray], seed: int
) -> tuple[MatchResult, int]:
    """The result, and the number of places that speak for it."""
    matches = model.match(a, b)
    first, second = matches.points(a, b)

    # A match that has not moved is evidence only if the scene has not moved either.
    still = np.linalg.norm(first - second, axis=1) <= _STILL
    trusted = np.ones_like(still) if 2 * still.sum() > len(still) and _unchanged(*frames) else ~still
    first, cells, repeats = first[trusted], 0, False
    second = sharpened(frames, first, second[trusted])
    if found := _geometry(first, second, seed):
        geometry, fit = found
        sure = np.flatnonzero(fit.inliers & (matches.scores[trusted] > _SURE))
        evidence = sure[
            telling((a, b), matches.select(trusted).select(sure), (frames[0].shape, frames[1].shape), model.frequencies)
        ]
        repeats = len(sure) >= _LEAST_CELLS and len(evidence) < len(sure) / 2
        cells = min(_cells(first[evidence], frames[0]), _cells(second[evidence], frames[1]))
        if cells >= _LEAST_CELLS:
            return MatchResult(first[fit.inliers], second[fit.inliers], geometry, fit.matrix, len(matches)), cells

    reason = f"of {len(matches)} matches, sure ones fit one geometry in {cells} places, and {_LEAST_CELLS} are needed"
    if repeats:
        reason = f"ambiguous: the scene repeats itself, and {reason}"
    if (ignored := np.sum(~trusted)) >= _LEAST_CELLS:
        reason += f"; {ignored} stay on their pixel while the scene changes, as a sensor pattern or an overlay does"
    return MatchResult(candidates=len(matches), reason=reason), cells


def match_images(
    model: ImageModel,
    images: tuple[np.ndarray, np.ndarray],
    masks: tuple[np.ndarray | None, np.ndarray | None] = (None, None),
    seed: int = 0,
) -> MatchResult:
    """Unless the evidence is ample, the second image is also tried as its negative: black-hot against white-hot."""
    first, second = (without_stripes(as_frame(image)) for image in images)
    a, b = model.extract_many([first, second], masks)
    if not len(a) or not len(b):
        return MatchResult(reason=f"the {'second' if len(a) else 'first'} image has no features")
    result, cells = _verified(model, a, b, (first, second), seed)
    if cells >= _AMPLE_CELLS:
        return result
    negative, more = _verified(model, a, model.extract(-second, masks[1]), (first, -second), seed)
    return replace(negative, inverted=True) if more >= max(2 * cells, _LEAST_INVERTED_CELLS) else result
