"""Cameras, homographies and triangulation. A transform is named `b_from_a`."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from pointnet_desc.core.records import Camera, Tracks, View
from pointnet_desc.core.rigid import inverse, move, rotation_angle


def homogeneous(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points, np.ones_like(points[..., :1])], -1)


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (N, d) under a projective matrix with d + 1 columns."""
    mapped = homogeneous(points) @ matrix.T
    return mapped[:, :-1] / mapped[:, -1:]


def undistort(camera: Camera, points: np.ndarray) -> np.ndarray:
    """Where a pinhole camera with the same matrix would have seen these pixels."""
    points = np.asarray(points, np.float64)
    if not any(camera.distortion) or not len(points):
        return points
    return cv2.undistortPoints(points[:, None], camera.matrix, np.array(camera.distortion), P=camera.matrix)[:, 0]


def centred_camera(size: tuple[int, int], focal: float) -> Camera:
    """Square pixels, no distortion, and the axis through the frame's middle."""
    return Camera(np.array([[focal, 0, (size[1] - 1) / 2], [0, focal, (size[0] - 1) / 2], [0, 0, 1]]), size)


def projection(view: View) -> np.ndarray:
    return view.camera.matrix @ view.camera_from_world[:3]


def project(view: View, points: np.ndarray) -> np.ndarray:
    """The pixels (N, 2) of points (N, 3), through the lens's distortion. Those behind the camera land far away."""
    local, camera = move(view.camera_from_world, points), view.camera
    rays = np.where(local[:, 2:] > 0, local, [1e3, 1e3, 1])
    rays /= rays[:, 2:]
    if not any(camera.distortion) or not len(points):
        return transform(camera.matrix, rays[:, :2])
    # OpenCV's projectPoints also fills in a Jacobian, and takes ten times as long.
    (k1, k2, p1, p2, k3, k4, k5, k6), (x, y, _) = (*camera.distortion, *[0.0] * 8)[:8], rays.T
    r = x * x + y * y
    radial = (1 + r * (k1 + r * (k2 + r * k3))) / (1 + r * (k4 + r * (k5 + r * k6))) + 2 * (p1 * y + p2 * x)
    return transform(camera.matrix, np.column_stack([x * radial + p2 * r, y * radial + p1 * r]))


def unproject(view: View, pixels: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The points (N, 3) that pixels show, at depths (N,) along the camera's axis."""
    rays = homogeneous(undistort(view.camera, pixels)) @ np.linalg.inv(view.camera.matrix).T
    return move(inverse(view.camera_from_world), rays * depths[:, None])


def pixel_rays(camera: Camera) -> np.ndarray:
    """(H, W, 3) in float32: what each pixel shows at a depth of 1."""
    return _pixel_rays(tuple(camera.matrix.flat), camera.size, camera.distortion)


@lru_cache(4)
def _pixel_rays(matrix: tuple[float, ...], size: tuple[int, int], distortion: tuple[float, ...]) -> np.ndarray:
    view, pixels = View("", Camera(np.reshape(matrix, (3, 3)), size, distortion), np.eye(4)), np.indices(size)[::-1]
    return unproject(view, pixels.reshape(2, -1).T, np.ones(size).ravel()).astype(np.float32).reshape(*size, 3)


def centre(view: View) -> np.ndarray:
    return -view.camera_from_world[:3, :3].T @ view.camera_from_world[:3, 3]


def relative_pose(first: View, second: View) -> np.ndarray:
    """`second_from_first`."""
    return second.camera_from_world @ np.linalg.inv(first.camera_from_world)


def sampson_errors(matrix: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far, in pixels, each pair is from satisfying second' F first = 0."""
    lines_second, lines_first = homogeneous(first) @ matrix.T, homogeneous(second) @ matrix
    gradient = np.linalg.norm(np.hstack([lines_first[:, :2], lines_second[:, :2]]), axis=1)
    residual = np.abs(np.sum(lines_second * homogeneous(second), 1))
    return np.divide(residual, gradient, out=np.full(len(first), np.inf), where=gradient > 0)


def fundamental(first: View, second: View) -> np.ndarray:
    """F (3, 3), with second' F first = 0 for undistorted pixels."""
    pose = relative_pose(first, second)
    essential = np.cross(pose[:3, 3], pose[:3, :3].T).T
    return np.linalg.inv(second.camera.matrix).T @ essential @ np.linalg.inv(first.camera.matrix)


def epipolar_errors(first: View, second: View, points_first: np.ndarray, points_second: np.ndarray) -> np.ndarray:
    pixels = undistort(first.camera, points_first), undistort(second.camera, points_second)
    return sampson_errors(fundamental(first, second), *pixels)


def pose_error(true: np.ndarray, found: np.ndarray) -> float:
    """The larger of the rotation error and the error in the translation's direction, in degrees."""
    lengths = np.linalg.norm(true[:3, 3]) * np.linalg.norm(found[:3, 3])
    direction = true[:3, 3] @ found[:3, 3] / lengths if lengths > 0 else -1
    return float(max(rotation_angle(true, found), np.degrees(np.arccos(np.clip(direction, -1, 1)))))


def common_axis(views: Sequence[View]) -> np.ndarray:
    """The direction in the world that is most nearly down in all the views."""
    downs = np.array([view.camera_from_world[1, :3] for view in views])
    axis = np.linalg.eigh(downs.T @ downs)[1][:, -1]
    return axis if np.sum(downs @ axis) >= 0 else -axis


def roll_against(view: View, axis: np.ndarray) -> float:
    """The angle by which the view is turned from one in which `axis` points straight down."""
    x, y, _ = view.camera_from_world[:3, :3] @ axis
    return float(np.arctan2(-x, y))


def roll_between(first: View, second: View) -> float:
    """The angle by which the second view is turned against the first, apart from looking in another direction."""
    turn = relative_pose(first, second)
    return float(np.arctan2(turn[1, 0] - turn[0, 1], turn[0, 0] + turn[1, 1]))


def triangulate(views: Sequence[View], tracks: Tracks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The point nearest to each track's rays.

    Returns points (P, 3), each observation's reprojection error in pixels (infinite behind its camera), and each
    point's parallax: the angle in degrees between two rays that would fix it as well as all of its rays do.
    """
    pixels, rays = np.zeros((len(tracks.positions), 2)), np.zeros((len(tracks.positions), 3))
    for view_id, view in enumerate(views):
        rows = tracks.in_view(view_id)
        pixels[rows] = undistort(view.camera, tracks.positions[rows])
        rays[rows] = homogeneous(pixels[rows]) @ np.linalg.inv(projection(view)[:, :3]).T
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    centres = np.array([centre(view) for view in views])
    origin = centres.mean(0)  # Solving about it keeps geographic coordinates exact.
    across = np.eye(3) - rays[:, :, None] * rays[:, None]
    left, right = np.zeros((tracks.point_count, 3, 3)), np.zeros((tracks.point_count, 3, 1))
    np.add.at(left, tracks.point_ids, across)
    np.add.at(right, tracks.point_ids, across @ (centres - origin)[tracks.view_ids, :, None])
    points = np.linalg.solve(left + 1e-12 * np.eye(3), right)[..., 0] + origin

    projections = np.array([projection(view) for view in views])[tracks.view_ids]
    seen = (projections @ homogeneous(points)[tracks.point_ids, :, None])[..., 0]
    errors = np.linalg.norm(seen[:, :2] / np.maximum(seen[:, 2:], 1e-12) - pixels, axis=1)
    spread = np.linalg.eigvalsh(left)[:, 0] / np.bincount(tracks.point_ids)
    parallax = 2 * np.degrees(np.arcsin(np.sqrt(spread.clip(0, 1))))
    return points, np.where(seen[:, 2] > 0, errors, np.inf), parallax
