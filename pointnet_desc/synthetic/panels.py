"""Scenes of textured panels, and a generated thermal camera that sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pointnet_desc.core.geometry import centre, pixel_rays
from pointnet_desc.core.records import View

_COUNTS_PER_UNIT, _BASE_COUNTS = 60, 8000
_SKY = -3


@dataclass(frozen=True)
class Panel:
    """The parallelogram corner + u across + v down, for u and v in [0, 1], in metres."""

    corner: ArrayLike
    across: ArrayLike
    down: ArrayLike
    surface: np.ndarray
    """Values of about unit deviation."""


def render_panels(view: View, panels: Sequence[Panel]) -> tuple[np.ndarray, np.ndarray]:
    """The values that a view shows, and their depths, which are infinite in the sky."""
    rays = pixel_rays(view.camera).reshape(-1, 3).T
    image, nearest = np.full(view.camera.size, _SKY, np.float32), np.zeros(view.camera.size, np.float32)
    for panel in panels:
        # A ray is (u across + v down + corner - camera) / depth.
        basis = view.camera_from_world[:3, :3] @ np.column_stack(
            [panel.across, panel.down, panel.corner - centre(view)]
        )
        u, v, nearness = (np.linalg.inv(basis).astype(np.float32) @ rays).reshape(3, *image.shape)
        hit = (nearness > nearest) & (np.minimum(u, v) >= 0) & (np.maximum(u, v) <= nearness)
        if hit.any():
            sides = panel.surface.shape[::-1]
            x, y = (
                (at / np.maximum(nearness, 1e-9)).clip(0, 1) * (side - 1)
                for at, side in zip((u, v), sides, strict=True)
            )
            image[hit], nearest[hit] = cv2.remap(panel.surface, x, y, cv2.INTER_LINEAR)[hit], nearness[hit]
    with np.errstate(divide="ignore"):
        return image, 1 / nearest


class Sensor:
    """Raw 16-bit frames, with blur, noise, column stripes, a fixed pattern, and a gain and an offset that drift."""

    def __init__(self, size: tuple[int, int], noise: float, random: np.random.Generator) -> None:
        self.size, self.noise, self.random = size, noise, random
        self.pattern = 0.4 * random.standard_normal(size) + 0.4 * random.standard_normal(size[1])

    def record(self, view: View, panels: Sequence[Panel]) -> np.ndarray:
        random = self.random
        scene = cv2.GaussianBlur(render_panels(view, panels)[0], (0, 0), random.uniform(0.6, 1.2))
        faults = self.noise * (
            random.standard_normal(self.size) + 0.3 * random.standard_normal(self.size[1]) + self.pattern
        )
        counts = _BASE_COUNTS + random.normal(0, 100) + _COUNTS_PER_UNIT * random.uniform(0.7, 1.3) * (scene + faults)
        return counts.round().astype(np.uint16)
