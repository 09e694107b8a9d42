"""What images show of their sensor and not of the scene: a fixed pattern, stripes or an overlay.

It stays on its pixels while the camera moves. In a codebook it would match every later frame of that camera, always
with the pose of the image that it came from.
"""

import math
from collections.abc import Callable, Sequence
from typing import Self

import cv2
import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.core.frames import as_frame, luminance
from pointnet_desc.core.geometry import centre
from pointnet_desc.core.records import Features, PosedImages, View
from pointnet_desc.core.rigid import rotation_angle

STILL = 0.8
"""Pixels."""
_WITNESSES, _WITNESS_PIXELS = 16, 2**26
_LEAST_WITNESSES = 3
_CORRELATION, _RECURRING = 0.33, 0.22
_SAME_VIEW = 0.98  # The correlation of thumbnails.


def _evenly(rows: np.ndarray, count: int) -> list[int]:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)].tolist()


def _from_elsewhere(views: Sequence[View], own: View) -> np.ndarray:
    """Which views have `own`'s size, and have moved or turned from it."""
    centres = np.array([centre(view) for view in views])
    turned = rotation_angle(np.array([view.camera_from_world for view in views]), own.camera_from_world) > 2
    moved = np.linalg.norm(centres - centre(own), axis=1) > 0.05 * np.ptp(centres, axis=0).max()
    return (turned | moved) & [view.camera.size == own.camera.size for view in views]


def _grain(image: np.ndarray) -> np.ndarray:
    """Detail of the size that detectors find, with a mean square of 1 everywhere."""
    frame = as_frame(luminance(image))
    frame = (frame - frame.mean()) / (frame.std() or 1)
    detail = cv2.GaussianBlur(frame, (0, 0), 1) - cv2.GaussianBlur(frame, (0, 0), 2.5)
    return detail / np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 5) + 1e-10)


class SensorPattern:
    def __init__(self, images: Sequence[np.ndarray], pixels: int, elsewhere: Callable[[int], np.ndarray]) -> None:
        """`pixels` is the largest image's count. `elsewhere` says which images have one's size, and another view."""
        self.elsewhere = elsewhere
        witnesses = _evenly(np.arange(len(images)), min(_WITNESSES, _WITNESS_PIXELS // pixels))
        self.grains = {index: _grain(images[index]) for index in witnesses}

    @classmethod
    def of_posed(cls, scene: PosedImages) -> Self:
        pixels = max(math.prod(view.camera.size) for view in scene.views)
        return cls(scene.images, pixels, lambda index: _from_elsewhere(scene.views, scene.views[index]))

    @classmethod
    def of_unposed(cls, images: Sequence[np.ndarray], sizes: np.ndarray, thumbnails: np.ndarray) -> Self:
        """`sizes` are (F, 2). With no poses, a frame is from elsewhere if it looks different."""

        def elsewhere(index: int) -> np.ndarray:
            return (sizes == sizes[index]).all(1) & (thumbnails @ thumbnails[index] < _SAME_VIEW)

        return cls(images, int(sizes.prod(1).max()), elsewhere)

    def clear(self, index: int, image: np.ndarray) -> np.ndarray:
        """Where the image's detail does not correlate with that of the same pixels in views from elsewhere."""
        elsewhere = self.elsewhere(index)
        others = [grain for other, grain in self.grains.items() if elsewhere[other] and other != index]
        if len(others) < _LEAST_WITNESSES:
            return np.ones(image.shape[:2], bool)
        own = self.grains[index] if index in self.grains else _grain(image)
        return cv2.GaussianBlur(own * sum(others) / len(others), (0, 0), 6) < _CORRELATION


def recurring(views: Sequence[View], features: Sequence[Features], index: int) -> np.ndarray:
    """Which of one view's features are found on their pixel in views from elsewhere too, as a bad pixel is."""
    others, found = (
        _evenly(np.flatnonzero(_from_elsewhere(views, views[index])), _WITNESSES),
        np.zeros(len(features[index])),
    )
    for other in others:
        found += KDTree(features[other].points).query(features[index].points, distance_upper_bound=STILL)[0] < np.inf
    return found >= max(2, _RECURRING * len(others))
