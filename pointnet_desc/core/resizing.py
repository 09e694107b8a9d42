"""Images, masks and cameras at another size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from pointnet_desc.core.records import Camera, PosedImages

_WORKING_PIXELS = 1_500_000


def working_scale(size: tuple[int, ...]) -> float:
    """What brings a photograph down to a size at which a few thousand patches cover it, and hold more than grain."""
    return min(1.0, math.sqrt(_WORKING_PIXELS / (size[0] * size[1])))


def resized(image: np.ndarray, scale: float) -> np.ndarray:
    """An image in float32, or a boolean mask."""
    if scale == 1:
        return image
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    result = cv2.resize(image.astype(np.float32), None, fx=scale, fy=scale, interpolation=how)
    return result > 0.5 if image.dtype == bool else result


def resized_pixels(pixels: np.ndarray, scale: float) -> np.ndarray:
    return (pixels + 0.5) * scale - 0.5


def resized_camera(camera: Camera, scale: float) -> Camera:
    matrix = np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]]) @ camera.matrix
    return Camera(matrix, (round(camera.size[0] * scale), round(camera.size[1] * scale)), camera.distortion)


class _OnDemand(Sequence[np.ndarray]):
    def __init__(self, images: Sequence[np.ndarray], change: Callable[[np.ndarray], np.ndarray]) -> None:
        self.images, self.change = images, change

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: Any) -> Any:
        return self.change(self.images[index])


def at_working_size(scene: PosedImages) -> PosedImages:
    def shrunk(images: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        return _OnDemand(images, lambda image: resized(image, working_scale(image.shape)))

    views = [replace(view, camera=resized_camera(view.camera, working_scale(view.camera.size))) for view in scene.views]
    return PosedImages(views, shrunk(scene.images), None if scene.masks is None else shrunk(scene.masks), scene.pairs)
