"""Images, masks and cameras at another size."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from pointnet_desc.core.frames import as_frame
from pointnet_desc.core.lazy import OnDemand
from pointnet_desc.core.records import Camera, PosedImages
from pointnet_desc.core.stripes import without_stripes

_FEWEST_PIXELS, _MOST_PIXELS = 250_000, 1_500_000
_LEAST_ENLARGEMENT, _MOST_ENLARGEMENT = 1.25, 4.0


def working_scale(size: tuple[int, ...]) -> float:
    """What brings a frame to the size that patches suit.

    On a smaller one each patch takes in most of an object, and says little of where its own point is. On a larger one
    it holds little but grain.
    """
    least, most = (math.sqrt(pixels / (size[0] * size[1])) for pixels in (_FEWEST_PIXELS, _MOST_PIXELS))
    return min(least, _MOST_ENLARGEMENT) if least >= _LEAST_ENLARGEMENT else min(1.0, most)


def resized(image: np.ndarray, scale: float) -> np.ndarray:
    """An image in float32, or a boolean mask."""
    if scale == 1:
        return image
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    values = image.astype(np.float32)
    base = values.flat[0] if np.ptp(values) == 0 else 0  # Rounding would give a constant frame detail.
    result = base + cv2.resize(values - base, None, fx=scale, fy=scale, interpolation=how)
    return result > 0.5 if image.dtype == bool else result


def resized_pixels(pixels: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    return (pixels + 0.5) * scale - 0.5


def resized_camera(camera: Camera, scale: float) -> Camera:
    matrix = np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]]) @ camera.matrix
    return Camera(matrix, (round(camera.size[0] * scale), round(camera.size[1] * scale)), camera.distortion)


def fitted(images: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    """Each at its working size."""
    return OnDemand(images, lambda image: resized(image, working_scale(image.shape)))


def at_working_size(scene: PosedImages) -> PosedImages:
    views = [replace(view, camera=resized_camera(view.camera, working_scale(view.camera.size))) for view in scene.views]
    images = OnDemand(scene.images, lambda image: without_stripes(as_frame(image)) if image.ndim == 2 else image)
    return PosedImages(views, fitted(images), None if scene.masks is None else fitted(scene.masks), scene.pairs)
