"""A frame's depth map, by semi-global matching on rectified pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pointnet_desc.core.geometry import centre, pixel_rays, unproject
from pointnet_desc.core.records import View
from pointnet_desc.core.rigid import move
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.structure.records import Sparse

PARTNERS = 3
_MOST_DISPARITIES, _MOST_GROWTH = 256, 4
_BLOCK, _SMOOTHNESS = 5, (24, 200)
_LEAST_CORRELATION = 0.3
_BLURS, _FLOOR, _COARSER = (0.8, 4.0), 1.0, 2.0
_HALO = 15


@dataclass(frozen=True)
class Prepared:
    image: np.ndarray
    allowed: np.ndarray
    contrasts: dict[float, np.ndarray]
    """For each scale at which it is matched, finest first. They all have the frame's size."""


def _contrast(frame: np.ndarray, grain: float) -> np.ndarray:
    """Local contrast, which gain, offset and a sensor's column stripes do not change."""
    detail = cv2.GaussianBlur(frame, (0, 0), _BLURS[0] * grain) - cv2.GaussianBlur(frame, (0, 0), _BLURS[1] * grain)
    detail -= np.median(detail[::3], 0)
    spread = cv2.blur(np.abs(detail), (round(12 * grain) | 1,) * 2)
    return detail / (spread + _FLOOR * spread.mean() + 1e-6)


def prepare(image: np.ndarray, allowed: np.ndarray, enlargement: float) -> Prepared:
    """A frame that was enlarged is matched at its own size. A coarser match fills in where noise hides the detail."""
    frame, finest = (image - image.mean()) / (image.std() or 1), 1 / max(1, enlargement)
    return Prepared(
        frame, allowed, {scale: _contrast(frame, 1 / scale) * allowed for scale in (finest, finest / _COARSER)}
    )


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    products = (cv2.blur(a * b, (9, 9)) for a, b in ((first, second), (first, first), (second, second)))
    cross, left, right = products
    return cross / np.sqrt(left * right + 1e-3).clip(1e-3)


def _disparities(left: np.ndarray, right: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """From 0 to `count`, or NaN; and how well the two then correlate."""
    small, large = (penalty * _BLOCK**2 for penalty in _SMOOTHNESS)
    matcher = cv2.StereoSGBM.create(0, count, _BLOCK, small, large, 1, 63, 5, 150, 2, cv2.STEREO_SGBM_MODE_SGBM_3WAY)
    found = matcher.compute(*((128 + 30 * image).clip(0, 255).astype(np.uint8) for image in (left, right)))
    found = found.astype(np.float32) / 16
    columns, rows = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in left.shape[::-1]))
    correlation = _correlation(left, cv2.remap(right, columns - found, rows, cv2.INTER_LINEAR))
    found[cv2.morphologyEx(found, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 2] = -1  # Not to interpolate across an edge.
    # At either end of the range lies whatever is beyond it.
    return np.where(
        (found > 0.5) & (found < count - 1.5) & (correlation > _LEAST_CORRELATION), found, np.nan
    ), correlation


def pair_depths(
    views: tuple[View, View], images: tuple[np.ndarray, np.ndarray], points: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Depths of the first view's pixels, and their correlations. The search spans `points` (N, 3), and some more."""
    first, (height, width) = views[0], views[0].camera.size
    baseline = centre(views[1]) - centre(first)
    down = unit(np.cross(np.median(points, 0) - centre(first), baseline))
    rotation = np.array([unit(baseline), down, np.cross(unit(baseline), down)])
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]], float)
    corners = (unproject(first, corners, np.ones(4)) - centre(first)) @ rotation.T
    focal, length = first.camera.matrix[0, 0], np.linalg.norm(baseline)
    low, high = np.quantile(focal * length / ((points - centre(first)) @ rotation[2]), [0.005, 0.995])
    low, high = max(0, low - 0.2 * (high - low) - 4), high + 0.3 * (high - low) + 4
    if corners[:, 2].min() <= 0 or high <= low:
        return None
    shrink = min(scale, _MOST_DISPARITIES / (high - low))
    focal, low, count = focal * shrink, low * shrink, 16 * math.ceil((high - low) * shrink / 16)
    box = focal * corners[:, :2] / corners[:, 2:]
    if np.ptp(box, axis=0).prod() > _MOST_GROWTH * height * width * shrink**2:
        return None
    origin = box.min(0) - [count, 0]  # OpenCV gives nothing for the first `count` columns.
    size, rectified = np.ceil(box.max(0) - origin).astype(int).tolist(), []
    for view, image, shift in zip(views, images, (0, low), strict=True):
        matrix = np.array([[focal, 0, shift - origin[0]], [0, focal, -origin[1]], [0, 0, 1]])
        turn, camera = rotation @ view.camera_from_world[:3, :3].T, view.camera
        maps = cv2.initUndistortRectifyMap(camera.matrix, np.array(camera.distortion), turn, matrix, size, cv2.CV_32FC1)
        rectified.append(cv2.remap(image, *maps, cv2.INTER_LINEAR))
    rays = pixel_rays(first.camera) @ (rotation @ first.camera_from_world[:3, :3].T).T.astype(np.float32)
    x, y = ((focal * rays[..., axis] / rays[..., 2] - origin[axis]).astype(np.float32) for axis in (0, 1))
    found, correlation = (
        cv2.remap(values, x, y, cv2.INTER_LINEAR) for values in _disparities(rectified[0], rectified[1], count)
    )
    return (focal * length / (np.maximum(found + low, 0.1)) / rays[..., 2]).astype(np.float32), correlation


def _combined(own: View, found: Sequence[tuple[View, np.ndarray, np.ndarray]], scale: float) -> np.ndarray:
    """Of several partners' depths and correlations, the best, averaged with those that agree."""
    views, depths, correlations = zip(*found, strict=True)
    spans = scale * own.camera.matrix[0, 0] * np.linalg.norm([centre(view) - centre(own) for view in views], axis=1)
    spans, every = spans.astype(np.float32)[:, None, None], np.stack(depths)
    best = np.take_along_axis(every, np.where(np.isnan(every), -1, correlations).argmax(0)[None], 0)
    weights = (np.abs(spans / every - spans / best) < 1.5) * spans**2
    with np.errstate(invalid="ignore"):
        return np.sum(weights * np.nan_to_num(every), 0) / weights.sum(0)


def _halo(frame: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """Pixels that look like the plain background next to them. A window there takes the depth of the outline in it."""
    window = np.ones((2 * _HALO + 1,) * 2, np.uint8)
    background = cv2.morphologyEx(empty.astype(np.uint8), cv2.MORPH_OPEN, window[:_HALO, :_HALO]).astype(np.float32)
    share, mean, square = (cv2.blur(background * frame**power, (4 * _HALO + 1,) * 2) for power in range(3))
    mean, square = (values / share.clip(1e-6) for values in (mean, square))
    margin = 0.2 * (cv2.dilate(frame, window) - cv2.erode(frame, window))
    return (share > 0.1) & (np.abs(frame - mean) < margin) & (square - mean**2 < (margin / 3) ** 2)


def depth_map(model: Sparse, frame: int, partners: Sequence[int], prepared: Sequence[Prepared]) -> np.ndarray:
    """Depths along the camera's axis, or NaN."""
    view, own = model.views[frame], prepared[frame]
    points = model.points[model.tracks.point_ids[model.tracks.in_view(frame)]]
    points, depths = (
        points[move(view.camera_from_world, points)[:, 2] > 0],
        np.full(own.image.shape, np.nan, np.float32),
    )
    for level, (scale, contrast) in enumerate(own.contrasts.items()):
        found = []
        for other in partners:
            images = contrast, list(prepared[other].contrasts.values())[level]
            if pair := pair_depths((view, model.views[other]), images, points, scale):
                found.append((model.views[other], *pair))
        if found:
            depths = np.where(np.isnan(depths) & own.allowed, _combined(view, found, scale), depths)
    return np.where(_halo(own.image, np.isnan(depths)), np.nan, depths)
