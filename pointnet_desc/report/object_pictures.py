"""Pictures of the objects that were found in a query."""

from itertools import combinations, product

import cv2
import numpy as np

from pointnet_desc.core.geometry import project
from pointnet_desc.core.records import View
from pointnet_desc.core.rigid import move
from pointnet_desc.pipeline.library import Library
from pointnet_desc.report.cloud_pictures import draw_placed
from pointnet_desc.report.pictures import panel
from pointnet_desc.tasks.located import Located

_COLOURS = ((60, 220, 255), (255, 150, 40), (190, 255, 90), (255, 130, 230))
_BAR = 26
_EDGE_STEPS = 16


def _box_edges(points: np.ndarray) -> np.ndarray:
    """(12, steps, 3) along the edges of a box about most of the points, in the object's own axes."""
    corners = np.array(list(product(*np.quantile(points, [0.02, 0.98], axis=0).T)))
    pairs = [(a, b) for a, b in combinations(range(8), 2) if (a ^ b).bit_count() == 1]
    return np.array([np.linspace(corners[a], corners[b], _EDGE_STEPS) for a, b in pairs])


def _captioned(canvas: np.ndarray, result: Located, colours: tuple[tuple[int, int, int], ...]) -> np.ndarray:
    lines = [f"{found.name}: {len(found.query_points)} inliers" for found in result.objects]
    bar = np.full((_BAR * max(1, len(lines)), canvas.shape[1], 3), 30, np.uint8)
    for index, line in enumerate(lines or ["no object found"]):
        colour = colours[index % len(colours)] if lines else (235, 235, 235)
        cv2.putText(bar, line, (8, _BAR * index + 18), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, 1, cv2.LINE_AA)
    return np.vstack([canvas, bar])


def draw_in_frame(frame: np.ndarray, result: Located, library: Library) -> np.ndarray:
    """RGB: each object's inliers, and its box at the pose that was found."""
    grey, to_panel = panel(frame)
    canvas = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    for index, found in enumerate(result.objects):
        assert found.camera
        view, colour = View("", found.camera, found.camera_from_object), _COLOURS[index % len(_COLOURS)]
        for edge in _box_edges(library[found.name].points):
            local = move(view.camera_from_world, edge)
            near_axis = np.linalg.norm(local[:, :2], axis=1) < 2 * local[:, 2]  # Farther out, distortion folds back.
            pixels = to_panel(project(view, edge[near_axis])).clip(-1e5, 1e5)
            cv2.polylines(canvas, [pixels.round().astype(np.int32)], False, colour, 1, cv2.LINE_AA)
        for pixel in to_panel(found.query_points).round().astype(int).tolist():
            cv2.circle(canvas, pixel, 2, colour, -1, cv2.LINE_AA)
    return _captioned(canvas, result, _COLOURS)


def draw_in_cloud(cloud: np.ndarray, result: Located, library: Library) -> np.ndarray:
    """RGB: the query in blue, and the objects at their poses in orange."""
    placed = [move(found.camera_from_object, library[found.name].shape) for found in result.objects]
    return _captioned(draw_placed(placed, cloud), result, _COLOURS[1:2])
