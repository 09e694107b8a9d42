"""Generated rooms and objects, as a hand-held depth camera would record them."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pointnet_desc.core.records import Camera, DepthSequence
from pointnet_desc.core.rigid import rigid
from pointnet_desc.synthetic.furniture import lump, piece, place
from pointnet_desc.synthetic.solids import Scene, Solid, solid

_FRAMES_A_LEG = 4


def _room(random: Generator, legs: int) -> tuple[list[Solid], np.ndarray, np.ndarray]:
    """Solids, and where the camera stands and looks at the end of each leg of its walk."""
    size = random.uniform((3, 3, 2.3), (6.5, 6.5, 3.1))
    parts = [solid((0, 0, z), (*size[:2], 0.1)) for z in (-0.1, size[2])]
    gap = np.exp(random.uniform(-2.5, 0))
    for side in range(4):
        length, away = size[side % 2], size[1 - side % 2] / 2
        wall = [
            solid((0, -0.05, 0), (length, 0.1, size[2])),
            solid((0, 0, 0), (length, random.uniform(0.01, 0.06), 0.1)),
        ]
        for _ in range(random.poisson(1.2)):  # Panels, ledges and beams.
            panel = random.uniform(0.2, 1) * length, np.exp(random.uniform(-3.5, -0.3)), np.exp(random.uniform(-2, 1))
            wall.append(solid((random.uniform(-0.4, 0.4) * length, 0, max(0, random.uniform(-1.5, 2.2))), panel))
        x = -length / 2 + random.exponential(gap)
        while x < length / 2 - 0.4:
            width = random.uniform(0.6, 2)
            askew = random.normal(0, 0.25) * (random.random() < 0.2)
            wall += place(piece(random, width), (x + width / 2, random.exponential(0.04), 0), askew)
            x += width + random.exponential(gap)
        parts += place(place(wall, (0, -away, 0)), 0, side * np.pi / 2)
    for _ in range(random.poisson((size[0] - 2.5) * (size[1] - 2.5) / 3)):
        where = random.uniform(-0.2, 0.2, 3) * size * (1, 1, 0)
        parts += place(piece(random, random.uniform(0.7, 1.8), against_wall=False), where, random.uniform(0, 2 * np.pi))

    bearings = random.uniform(0, 2 * np.pi) + np.linspace(0, random.uniform(2, 5), legs) + random.normal(0, 0.3, legs)
    directions = np.column_stack([np.cos(bearings), np.sin(bearings)])
    targets = directions / np.abs(directions).max(1, keepdims=True) * (size[:2] / 2 - 0.3)
    approach = bearings + random.normal(0, 0.55, legs)
    stands = targets - np.column_stack([np.cos(approach), np.sin(approach)]) * random.uniform(1.3, 3.2, (legs, 1))
    stands = np.column_stack([stands.clip(0.7 - size[:2] / 2, size[:2] / 2 - 0.7), random.uniform(1.1, 1.8, legs)])
    return parts, stands, np.column_stack([targets, random.uniform(0.1, 1.4, legs)])


def _object(random: Generator, legs: int) -> tuple[list[Solid], np.ndarray, np.ndarray]:
    parts = lump(random, random.uniform(0.9, 1.7, 3), random.integers(8, 30))
    for _ in range(random.integers(10)):
        parts += place(lump(random, random.uniform(0.2, 0.6), 4), random.uniform((-0.6, -0.6, 0), (0.6, 0.6, 1.1)))
    if random.random() < 0.4:
        parts.append(solid((0, 0, -0.1), (*random.uniform(1.5, 3, 2), 0.1)))
    bearings = np.linspace(0, 2 * np.pi, legs) + random.normal(0, 0.3, legs)
    stands = np.column_stack([np.cos(bearings), np.sin(bearings), random.uniform(0.2, 1, legs)]) * random.uniform(
        2.2, 3
    )
    return parts, stands, random.normal((0, 0, 0.6), 0.15, (legs, 3))


def _look(stand: np.ndarray, target: np.ndarray, roll: float) -> np.ndarray:
    forward = (target - stand) / np.linalg.norm(target - stand)
    right = np.cross(forward, (0, 0, 1))
    right /= np.linalg.norm(right)
    upright = np.column_stack([right, np.cross(forward, right), forward])
    return rigid(upright @ Rotation.from_euler("z", roll).as_matrix(), stand)


def _field(random: Generator, size: tuple[int, int], cells: int) -> np.ndarray:
    """Smooth noise with about `cells` bumps across the frame."""
    coarse = random.standard_normal((max(2, cells * size[0] // size[1]), cells), np.float32)
    return cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC)


def _record(random: Generator, depth: np.ndarray, camera: Camera, noise: float, reach: float) -> np.ndarray:
    """What a structured-light camera makes of true depth. Its error is in disparity, so it grows with depth squared."""
    disparity = 1 / depth
    blotches, bend = _field(random, camera.size, 60), _field(random, camera.size, 4)
    measured = np.round(disparity / noise + 0.6 * blotches + 0.7 * bend) * noise
    window = np.ones((2, 2) if random.random() < 0.5 else (3, 3), np.uint8)
    slope = cv2.morphologyEx(disparity, cv2.MORPH_GRADIENT, window) * camera.matrix[0, 0] / (len(window) - 1)
    grazing = slope > disparity * random.uniform(4, 10) * np.exp(0.4 * blotches)  # Edges too.
    lost = grazing | (_field(random, camera.size, 14) > random.uniform(1.2, 3)) | (measured < 1 / reach) | (depth < 0.4)
    return np.where(lost, 0, 1 / np.maximum(measured, 1 / reach)).astype(np.float32)


def generate_scans(seed: int, frames: int = 48, width: int = 160, is_object: bool = False) -> DepthSequence:
    """Posed depth frames, `width` pixels wide, of one generated room or object."""
    random, legs = np.random.default_rng(seed % 2**64), frames // _FRAMES_A_LEG + 2
    parts, *path = (_object if is_object else _room)(random, legs)
    times = np.arange(frames) / _FRAMES_A_LEG
    stands, targets = (np.column_stack([np.interp(times, range(legs), axis) for axis in ends.T]) for ends in path)
    size, focal = (width * 3 // 4, width), width * random.uniform(0.75, 1)
    camera = Camera(np.array([[focal, 0, (size[1] - 1) / 2], [0, focal, (size[0] - 1) / 2], [0, 0, 1]]), size)
    scene, noise, reach = Scene(parts), random.uniform(0.0005, 0.0035), random.uniform(3, 5)
    poses = np.array([_look(*ends, random.normal(0, 0.08)) for ends in zip(stands, targets, strict=True)])
    depths = [_record(random, scene.depth(camera, pose), camera, noise, reach) for pose in poses]
    drift = rigid(
        Rotation.from_rotvec(random.normal(0, noise, (frames, 3))).as_matrix(), random.normal(0, noise, (frames, 3))
    )
    return DepthSequence(f"generated-{seed}", camera.matrix, poses @ drift, depths)
