"""Pictures of two clouds, one laid on the other."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.core.rigid import move
from pointnet_desc.voxels.thin import principal_axes, sample_rows

_SIDE, _MARGIN = 560, 14
_MOST_POINTS = 150_000
_COLOURS = np.array([(255, 150, 40), (50, 150, 255)])  # Orange and blue, which colour-blind readers tell apart too.
_SLANT = cv2.Rodrigues(np.array([0.45, 0.3, 0.0]))[0]  # Square on, walls would be lines.


def _panel(source: np.ndarray, target: np.ndarray, view: np.ndarray, label: str) -> np.ndarray:
    seen = (np.vstack([source, target]) - target[0]) @ view.T
    low, high = np.quantile(seen, [0.002, 0.998], axis=0)
    scale = (_SIDE - 2 * _MARGIN) / (np.max((high - low)[:2]) or 1)
    pixels = ((seen - (low + high) / 2) * scale + _SIDE / 2).clip(-_SIDE, 2 * _SIDE)
    # Where both lie on one surface, a little jitter in depth lets both show.
    depths = pixels[:, 2] + np.random.default_rng(0).uniform(0, 8, len(pixels))
    order = np.argsort(-depths)
    order = order[((pixels[order, :2] >= 1) & (pixels[order, :2] < _SIDE - 2)).all(1)]
    columns, rows = pixels[order, :2].astype(int).T
    spread = np.ones((2, 2) if len(seen) > 60_000 else (3, 3), np.uint8)
    nearest = np.zeros((_SIDE, _SIDE), np.float32)
    nearest[rows, columns] = np.arange(1, len(order) + 1)
    shown = np.append(0, order)[(ranks := cv2.dilate(nearest, spread).astype(int))]
    # Eye-dome lighting: a pixel darkens by how far it lies behind its surroundings.
    depth = np.where(ranks > 0, pixels[shown, 2], 0).astype(np.float32)
    around = cv2.GaussianBlur(depth, (0, 0), 5) / (cv2.GaussianBlur((ranks > 0).astype(np.float32), (0, 0), 5) + 1e-6)
    light = (0.85 - 0.35 * np.tanh((depth - around) / 8) - 0.35 * (depth / _SIDE - 0.5)).clip(0.25, 1)
    canvas = np.where(ranks[..., None] > 0, _COLOURS[(shown >= len(source)).astype(int)] * light[..., None], 255)
    return cv2.putText(
        canvas.astype(np.uint8), label, (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (30, 35, 48), 1, cv2.LINE_AA
    )


def _view_of(points: np.ndarray) -> np.ndarray:
    axes = principal_axes(points)[0][::-1]
    return _SLANT @ (axes * np.array([[1], [np.sign(np.linalg.det(axes))], [1]]))


def _placed_panel(placed: np.ndarray, scene: np.ndarray, reach: float, view: np.ndarray, label: str) -> np.ndarray:
    scene = sample_rows(scene, _MOST_POINTS)
    on_object = KDTree(placed).query(scene, distance_upper_bound=reach)[0] < np.inf
    on_object[0] = False  # A panel places itself by a point of the scene.
    return _panel(np.vstack([placed, scene[on_object]]), scene[~on_object], view, label)


def draw_placed(objects: list[np.ndarray], scene: np.ndarray) -> np.ndarray:
    """RGB, with the objects and what lies on them in orange: the whole scene, and close to the first object."""
    if not objects:
        return _panel(np.empty((0, 3)), sample_rows(scene, _MOST_POINTS), _view_of(scene), "scene")
    middle = objects[0].mean(0)
    radius = np.linalg.norm(objects[0] - middle, axis=1).max()
    around = scene[np.linalg.norm(scene - middle, axis=1) < 2 * radius]
    whole = _placed_panel(np.vstack(objects), scene, radius / 30, _view_of(scene), "scene")
    return np.hstack([whole, _placed_panel(objects[0], around, radius / 30, _view_of(objects[0]), "close")])


def draw_registration(source: np.ndarray, target: np.ndarray, target_from_source: np.ndarray) -> np.ndarray:
    """RGB, with the source in orange and the target in blue, both panels from one direction."""
    source, target = (sample_rows(cloud, _MOST_POINTS) for cloud in (source, target))
    aligned = move(target_from_source, source)
    view = _view_of(np.vstack([aligned, target]))
    return np.hstack([_panel(source, target, view, "before"), _panel(aligned, target, view, "after")])
