"""A frame's depth map, by semi-global matching on rectified pairs."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.sparse import csr_array

from pointnet_desc.core.geometry import centre, pixel_rays, unproject
from pointnet_desc.core.records import View
from pointnet_desc.core.rigid import move
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.structure.records import Sparse

PARTNERS = 3
_BEST_ANGLE = 10.0  # Degrees between two frames' rays. Less gives coarse depths, and more gives unlike windows.
_MOST_ALONG = 0.7  # A baseline that points into the frame cannot be rectified.
_LEAST_SHARED = 15
_MOST_DISPARITIES, _MOST_GROWTH = 256, 4
_BLOCK, _SMOOTHNESS = 5, (12, 96)
_LEAST_CORRELATION = 0.5


def neighbours(model: Sparse, count: int) -> dict[int, list[int]]:
    """For each posed frame, the others that see most of its points from a good angle, the best first.

    A point counts less for each frame already chosen that sees it, so that the first few cover all of the frame.
    """
    tracks, chosen = model.tracks, {}
    seen = csr_array((np.ones(len(tracks.view_ids), bool), (tracks.point_ids, tracks.view_ids)))
    for frame in model.posed.tolist():
        ids = tracks.point_ids[tracks.in_view(frame)]
        others = np.flatnonzero(seen[ids].sum(0) >= _LEAST_SHARED)
        others, sights = others[others != frame], unit(model.points[ids] - model.centres[frame])
        cosines = np.sum(unit(model.points[ids] - model.centres[others, None]) * sights, 2)
        ratios = np.degrees(np.arccos(cosines.clip(-1, 1))) / _BEST_ANGLE
        worth = seen[ids][:, others].toarray().T * np.minimum(ratios, 1 / np.sqrt(ratios + 1e-9))
        along = np.abs(unit(model.centres[others] - model.centres[frame]) @ model.poses[frame, 2, :3])
        worth[along > _MOST_ALONG] *= 1e-3
        order = []
        for _ in range(min(count, len(others))):
            order.append(best := int(np.argmax(np.where(np.isin(range(len(others)), order), -1, worth.sum(1)))))
            worth *= np.where(worth[best] > 0, 0.5, 1)
        chosen[frame] = others[order].tolist()
    return chosen


def contrast(frame: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Local contrast, which gain and offset do not change. It is zero where the frame is not `allowed`."""
    frame = (frame - frame.mean()) / (frame.std() or 1)
    detail = cv2.GaussianBlur(frame, (0, 0), 0.8) - cv2.GaussianBlur(frame, (0, 0), 4)
    spread = cv2.GaussianBlur(np.abs(detail), (0, 0), 4)
    return detail / (spread + 0.3 * spread.mean() + 1e-6) * allowed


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
    rows, columns = np.indices(left.shape, np.float32)
    correlation = _correlation(left, cv2.remap(right, columns - found, rows, cv2.INTER_LINEAR))
    # At either end of the range lies whatever is beyond it.
    return np.where(
        (found > 0.5) & (found < count - 1.5) & (correlation > _LEAST_CORRELATION), found, np.nan
    ), correlation


def pair_depths(
    views: tuple[View, View], images: tuple[np.ndarray, np.ndarray], points: np.ndarray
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
    shrink = min(1, _MOST_DISPARITIES / (high - low))
    focal, low, count = focal * shrink, low * shrink, 16 * math.ceil((high - low) * shrink / 16)
    box = focal * corners[:, :2] / corners[:, 2:]
    if np.ptp(box, axis=0).prod() > _MOST_GROWTH * height * width:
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
    found, correlation = (cv2.remap(values, x, y, cv2.INTER_NEAREST) for values in _disparities(*rectified, count))
    return (focal * length / (found + low) / rays[..., 2]).astype(np.float32), correlation


def depth_map(model: Sparse, frame: int, partners: Sequence[int], contrasts: Sequence[np.ndarray]) -> np.ndarray:
    """Depths along the camera's axis, or NaN. A pixel takes the best partner's, averaged with those that agree."""
    view, own = model.views[frame], contrasts[frame]
    points = model.points[model.tracks.point_ids[model.tracks.in_view(frame)]]
    points = points[move(view.camera_from_world, points)[:, 2] > 0]
    found = {other: pair_depths((view, model.views[other]), (own, contrasts[other]), points) for other in partners}
    if not (usable := {other: pair for other, pair in found.items() if pair}):
        return np.full(own.shape, np.nan, np.float32)
    depths, correlations = (np.stack(values) for values in zip(*usable.values(), strict=True))
    spans = view.camera.matrix[0, 0] * np.linalg.norm(model.centres[list(usable)] - centre(view), axis=1)
    spans = spans.astype(np.float32)[:, None, None]
    best = np.take_along_axis(depths, np.where(np.isnan(depths), -1, correlations).argmax(0)[None], 0)
    weights = (np.abs(spans / depths - spans / best) < 1.5) * spans**2
    with np.errstate(invalid="ignore"):
        return np.where(own != 0, np.sum(weights * np.nan_to_num(depths), 0) / weights.sum(0), np.nan)
