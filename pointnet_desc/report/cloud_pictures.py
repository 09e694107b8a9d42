"""Pictures of two clouds, one laid on the other."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.core.rigid import move
from pointnet_desc.report.splats import fit_to_panel, splat
from pointnet_desc.voxels.thin import principal_axes, sample_rows

_MOST_POINTS = 150_000
_COLOURS = np.array([(255, 150, 40), (50, 150, 255)])  # Orange and blue, which colour-blind readers tell apart too.
_SLANT = cv2.Rodrigues(np.array([0.45, 0.3, 0.0]))[0]  # Square on, walls would be lines.


def _panel(source: np.ndarray, target: np.ndarray, view: np.ndarray, label: str) -> np.ndarray:
    seen = (np.vstack([source, target]) - target[0]) @ view.T
    pixels = fit_to_panel(seen, *np.quantile(seen, [0.002, 0.998], axis=0))
    canvas = splat(pixels, _COLOURS.repeat([len(source), len(target)], 0), jitter=8)
    return cv2.putText(canvas, label, (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (30, 35, 48), 1, cv2.LINE_AA)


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
