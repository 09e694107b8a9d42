"""A generated yard: textured panels at several depths, with exact poses. Its y axis points down."""

import numpy as np

from pointnet_desc.core.geometry import centred_camera
from pointnet_desc.core.records import PosedImages, View
from pointnet_desc.core.viewpoints import looking_at
from pointnet_desc.synthetic.panels import Panel, Sensor
from pointnet_desc.synthetic.textures import texture

_PANELS = (
    ((-9, -16, 8), (18, 0, 0), (0, 18, 0), 800),
    ((-9, 2, 8), (18, 0, 0), (0, 0, -18), 800),
    ((-3.2, -0.4, 5.2), (2.2, 0, 0.9), (0, 2.4, 0), 160),
    ((0.8, -0.6, 6.6), (2.4, 0, -1), (0, 2.6, 0), 160),
)


def yard_panels(random: np.random.Generator) -> list[Panel]:
    return [
        Panel(corner, across, down, texture(random, texels) + random.normal(0, 0.5))
        for corner, across, down, texels in _PANELS
    ]


def generate_yard(seed: int, count: int = 10, size: tuple[int, int] = (256, 320), noise: float = 0.1) -> PosedImages:
    """`count` raw 16-bit views along an arc. Each seed gives other surfaces."""
    panels = yard_panels(random := np.random.default_rng(seed))
    camera, sensor, views, images = centred_camera(size, 1.1 * size[1]), Sensor(size, noise, random), [], []
    for index, angle in enumerate(np.radians(np.linspace(-35, 35, count))):
        target, distance = random.normal([0, 0, 7], 0.2), random.uniform(6.5, 8.5)
        position = target + np.array([distance * np.sin(angle), random.uniform(-1.5, 0), -distance * np.cos(angle)])
        views.append(View(f"{index:02}.png", camera, looking_at(position, target, np.array([0, 1, 0]))))
        images.append(sensor.record(views[-1], panels))
    return PosedImages(views, images)
