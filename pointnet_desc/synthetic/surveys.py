"""Generated surveys on which a reconstruction is apt to go wrong. Their axes are east, north and up."""

import math
from dataclasses import replace

import cv2
import numpy as np

from pointnet_desc.core.geometry import centred_camera
from pointnet_desc.core.records import PosedImages, View
from pointnet_desc.core.viewpoints import looking_at
from pointnet_desc.synthetic.panels import Panel, Sensor
from pointnet_desc.synthetic.textures import texture

_DOWN = np.array([0, 0, -1.0])
_NOISE = 0.1


def _recorded(
    poses: list[np.ndarray],
    panels: list[Panel],
    size: tuple[int, int],
    focal: float,
    random: np.random.Generator,
    radial: float = 0,
) -> PosedImages:
    """`focal` is in frame widths."""
    camera, sensor = (
        replace(centred_camera(size, focal * size[1]), distortion=(radial, 0, 0, 0)),
        Sensor(size, _NOISE, random),
    )
    views = [View(f"{index:03}.png", camera, pose) for index, pose in enumerate(poses)]
    return PosedImages(views, [sensor.record(view, panels) for view in views])


def _strip(random: np.random.Generator, height: int, width: int) -> np.ndarray:
    return np.hstack([texture(random, height) for _ in range(math.ceil(width / height))])[:, :width]


def generate_flight(
    seed: int, strips: int, length: int, size: tuple[int, int] = (256, 320), rows: float = 0, wobble: float = 0.3
) -> PosedImages:
    """To and fro at 30 m, looking straight down but for `wobble` degrees, over a field and a few roofs.

    `rows` is the contrast of crop rows, all of whose plants are alike, against the ground's.
    """
    random, extent = np.random.default_rng(seed), np.array([9 * (strips - 1), 6 * (length - 1)]) + 40
    width, height = (10 * extent).tolist()
    ground = np.vstack([_strip(random, 400, width) for _ in range(math.ceil(height / 400))])[:height]
    plant = np.pad(texture(random, 24)[:20, :14], ((0, 0), (0, 10)))
    ground = (
        ground + rows * np.tile(plant / plant.std(), (height // 20 + 1, width // 24 + 1))[:height, :width]
    ) / np.float32(math.hypot(1, rows))
    panels = [Panel((-20, -20, 0), (width / 10, 0, 0), (0, height / 10, 0), ground.astype(np.float32))]
    for corner in random.uniform([-8, -8, 2], [*(extent - 38), 5], (3, 3)):
        panels.append(Panel(corner, (6, 0, 1), (0, 7, 0), texture(random, 70) + 1))
    poses = []
    for strip, step in np.ndindex(strips, length):
        position = random.normal([9 * strip, 6 * (length - 1 - step if strip % 2 else step), 30], 0.3)
        aim = _DOWN + np.append(random.normal(0, math.radians(wobble), 2), 0)
        poses.append(looking_at(position, position + aim, np.array([random.normal(0, 0.03), (-1) ** (strip + 1), 0])))
    return _recorded(poses, panels, size, 1.2, random)


def generate_facade(
    seed: int, count: int, size: tuple[int, int] = (256, 320), wall: float = 0.3, radial: float = 0
) -> PosedImages:
    """A walk along rows of identical windows. `wall` is the contrast of what does not repeat, against theirs.

    `radial` is the lens's first term of distortion.
    """
    random, bays = np.random.default_rng(seed), count // 2 + 8
    window = cv2.GaussianBlur(np.pad(texture(random, 80)[:, :70] + 1.5, ((20, 20), (25, 25))), (0, 0), 0.7)
    surface = np.tile(window, (4, bays)) + np.float32(wall) * _strip(random, 480, 120 * bays)
    panels = [
        Panel((-12, 0, 12), (3 * bays, 0, 0), (0, 0, -12), surface),
        Panel((-12, 0, 0), (3 * bays, 0, 0), (0, -12, 0), np.float32(wall) * _strip(random, 300, 75 * bays)),
    ]
    positions = random.normal([[1.5 * step, -9, 1.6] for step in range(count)], [0.2, 0.4, 0.1])
    poses = [looking_at(at, random.normal([at[0], 0, 3], [0.7, 0, 0.3]), _DOWN) for at in positions]
    return _recorded(poses, panels, size, 1.1, random, radial)


def generate_turntable(
    seed: int, count: int, sweep: float = 360, size: tuple[int, int] = (256, 320), focal: float = 8, alike: bool = False
) -> PosedImages:
    """`sweep` degrees about an eight-sided tower, through a lens of `focal` frame widths. Its halves may be `alike`."""
    random, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 9)
    corners, faces = (
        np.column_stack([np.cos(angles), np.sin(angles), np.ones(9)]),
        [texture(random, 200)[:, :76] for _ in range(8)],
    )
    if alike:
        faces = [faces[side % 4] + np.float32(0.5) * texture(random, 200)[:, :76] for side in range(8)]
    panels = [Panel(corners[side], corners[side + 1] - corners[side], (0, 0, -2), faces[side]) for side in range(8)]
    turns = np.radians(sweep * np.arange(count) / count)
    positions = 3.2 * focal * np.column_stack([np.cos(turns), np.sin(turns), np.full(count, 0.2)])
    return _recorded([looking_at(at, np.zeros(3), _DOWN) for at in positions], panels, size, focal, random)
