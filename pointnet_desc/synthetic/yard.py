"""A generated yard, seen by a generated thermal camera: textured panels at several depths, with exact poses."""

from dataclasses import dataclass

import cv2
import numpy as np

from pointnet_desc.core.geometry import centre, homogeneous
from pointnet_desc.core.records import Camera, PosedImages, View
from pointnet_desc.core.viewpoints import looking_at
from pointnet_desc.synthetic.textures import texture

_COUNTS_PER_UNIT, _BASE_COUNTS = 60, 8000


@dataclass(frozen=True)
class _Panel:
    """The parallelogram corner + u across + v down, for u and v in [0, 1]. Metres; y points down."""

    corner: tuple[float, float, float]
    across: tuple[float, float, float]
    down: tuple[float, float, float]
    texels: int


_PANELS = (
    _Panel((-9, -16, 8), (18, 0, 0), (0, 18, 0), 800),
    _Panel((-9, 2, 8), (18, 0, 0), (0, 0, -18), 800),
    _Panel((-3.2, -0.4, 5.2), (2.2, 0, 0.9), (0, 2.4, 0), 160),
    _Panel((0.8, -0.6, 6.6), (2.4, 0, -1), (0, 2.6, 0), 160),
)


def _render(view: View, surfaces: list[np.ndarray]) -> np.ndarray:
    pixels = homogeneous(np.indices(view.camera.size, float)[::-1].transpose(1, 2, 0))
    world_from_pixel = np.linalg.inv(view.camera.matrix @ view.camera_from_world[:3, :3])
    image, nearest = np.full(view.camera.size, -3, np.float32), np.zeros(view.camera.size)
    for panel, surface in zip(_PANELS, surfaces, strict=True):
        # A ray is (u across + v down + corner - camera) / depth.
        basis = np.column_stack([panel.across, panel.down, np.array(panel.corner) - centre(view)])
        solved = pixels @ np.linalg.solve(basis, world_from_pixel).T
        nearness = solved[..., 2]
        uv = solved[..., :2] / np.maximum(nearness, 1e-9)[..., None]
        hit = (nearness > nearest) & ((uv >= 0) & (uv <= 1)).all(-1)
        texels = (uv.clip(0, 1) * (panel.texels - 1)).astype(np.float32)
        image[hit], nearest[hit] = (
            cv2.remap(surface, texels[..., 0], texels[..., 1], cv2.INTER_LINEAR)[hit],
            nearness[hit],
        )
    return image


def generate_yard(seed: int, count: int = 10, size: tuple[int, int] = (256, 320), noise: float = 0.1) -> PosedImages:
    """`count` raw 16-bit views along an arc. Each seed gives other surfaces."""
    random, (height, width) = np.random.default_rng(seed), size
    surfaces = [texture(random, panel.texels) + random.normal(0, 0.5) for panel in _PANELS]
    camera = Camera(np.array([[1.1 * width, 0, (width - 1) / 2], [0, 1.1 * width, (height - 1) / 2], [0, 0, 1]]), size)
    pattern = 0.4 * random.standard_normal(size) + 0.4 * random.standard_normal(width)
    views, images = [], []
    for index, angle in enumerate(np.radians(np.linspace(-35, 35, count))):
        target, distance = random.normal([0, 0, 7], 0.2), random.uniform(6.5, 8.5)
        position = target + np.array([distance * np.sin(angle), random.uniform(-1.5, 0), -distance * np.cos(angle)])
        views.append(View(f"{index:02}.png", camera, looking_at(position, target, np.array([0, 1, 0]))))
        scene = cv2.GaussianBlur(_render(views[-1], surfaces), (0, 0), random.uniform(0.6, 1.2))
        faults = noise * (random.standard_normal(size) + 0.3 * random.standard_normal(width) + pattern)
        counts = _BASE_COUNTS + random.normal(0, 100) + _COUNTS_PER_UNIT * random.uniform(0.7, 1.3) * (scene + faults)
        images.append(counts.round().astype(np.uint16))
    return PosedImages(views, images)
