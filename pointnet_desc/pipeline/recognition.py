"""Whether a pose of an object in an image is an answer."""

from dataclasses import dataclass

import numpy as np

_CELL = 14.0  # Pixels. Neighbouring patches overlap, so the matches of one cell are one piece of evidence.
_LEAST_PLACES, _LEAST_SCORE = 14, 2.5
_MOST_UNCERTAINTY = 2.5
_MOST_RIVALRY = 0.9


@dataclass(frozen=True)
class ImageEvidence:
    matches: int
    """Of features to the object's points."""
    consistent: int
    """Those that agree on a viewpoint, and so went to RANSAC."""
    trials: int
    inliers: int
    places: int
    """The cells of 14 px that hold an inlier."""
    score: float
    """The sum, over those cells, of their surest inlier's score in the ratio test."""
    error: float
    """The inliers' root-mean-square distance from where the pose puts them, in pixels."""
    uncertainty: float
    """The rotation's standard error, in degrees."""
    rivalry: float
    """The support of the best different pose, as a share of this one's."""
    focal: float
    focal_uncertainty: float | None
    """The focal length's standard error as a share of it, and so the distance's too. None if it was not estimated."""

    def objection(self) -> str | None:
        if self.places < _LEAST_PLACES or self.score < _LEAST_SCORE:
            return f"under the best pose {self.inliers} of {self.matches} matches agree, too few or too weak"
        if self.uncertainty > _MOST_UNCERTAINTY:
            return f"ambiguous: the matches fix the rotation only to about {2 * self.uncertainty:.0f} degrees"
        if self.rivalry > _MOST_RIVALRY:
            return "ambiguous: two different poses fit about equally well"
        return None


def places(pixels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The best score in each cell, for inliers that come surest first."""
    cells = (pixels // _CELL).astype(np.int64)
    return scores[np.unique(cells[:, 0] * 2**20 + cells[:, 1], return_index=True)[1]]
