"""A camera's pose from pixels and the points that they show, with its focal length if that is not known."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import minimize_scalar

from pointnet_desc.core.geometry import centred_camera, project
from pointnet_desc.core.records import Camera, View
from pointnet_desc.core.rigid import move, rigid, rotation_angle
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.pipeline.verify import fit_absolute_pose, refine_absolute_pose

INLIER = 4.0
"""Pixels."""
_SAMPLING, _REACH, _NOISE = 5.0, 7.0, 1.0  # Pixels: RANSAC's tolerance; what refining looks at; what it expects.
_DIFFERENT = 8.0  # Degrees.
_PATCH = 64  # Pixels.
_FOCALS = (0.8, 1.8, 5.0)  # Of the frame's longer side.
_FOCAL_RANGE = (0.25, 16.0)


@dataclass(frozen=True)
class Correspondences:
    pixels: np.ndarray
    """(M, 2) undistorted."""
    points: np.ndarray
    """(M, 3) about the object's middle."""

    def select(self, chosen: np.ndarray) -> Correspondences:
        return Correspondences(self.pixels[chosen], self.points[chosen])

    def errors(self, view: View) -> np.ndarray:
        return np.linalg.norm(project(view, self.points) - self.pixels, axis=1)

    def support(self, view: View) -> float:
        """The inliers, each counted by how closely it fits."""
        return float(np.sum(np.maximum(0, 1 - (self.errors(view) / _SAMPLING) ** 2) ** 2))


def _refined(view: View, pairs: Correspondences) -> View:
    pose = refine_absolute_pose(pairs.pixels, pairs.points, view.camera, view.camera_from_world, _NOISE)
    return replace(view, camera_from_world=pose)


def _with_best_focal(view: View, pairs: Correspondences) -> View:
    depth = np.median(move(view.camera_from_world, pairs.points)[:, 2])

    def at(log_focal: float) -> View:
        focal, pose = np.exp(log_focal), view.camera_from_world.copy()
        pose[2, 3] += depth * (focal / view.camera.matrix[0, 0] - 1)  # Backing away keeps the object's size.
        return _refined(View(view.name, centred_camera(view.camera.size, focal), pose), pairs)

    def cost(log_focal: float) -> float:
        return float(np.log1p((pairs.errors(at(log_focal)) / _NOISE) ** 2).sum())

    bounds = np.log(np.multiply(_FOCAL_RANGE, max(view.camera.size)))
    return at(minimize_scalar(cost, bounds=bounds, method="bounded", options={"xatol": 3e-3}).x)


def polished(view: View, pairs: Correspondences, free_focal: bool) -> View:
    for _ in range(2):
        if (close := pairs.errors(view) < _REACH).sum() > 5:
            view = (_with_best_focal if free_focal else _refined)(view, pairs.select(close))
    return view


def twin(view: View, points: np.ndarray) -> View:
    """The pose that shows flat points as `view` does, but tilted the other way. A long lens can hardly tell."""
    middle, rotation = points.mean(0), view.camera_from_world[:3, :3]
    seen = move(view.camera_from_world, middle[None])[0]
    normal = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    across_ray, across_plane = (np.eye(3) - 2 * np.outer(axis, axis) for axis in (unit(seen), normal))
    flipped = across_ray @ rotation @ across_plane
    return replace(view, camera_from_world=rigid(flipped, seen - flipped @ middle))


def estimate(
    pairs: Correspondences, size: tuple[int, int], camera: Camera | None, seed: int
) -> tuple[View | None, int]:
    """RANSAC's best pose for a camera without distortion, if there is one, and the trials that it took."""
    cameras = [camera] if camera else [centred_camera(size, ratio * max(size)) for ratio in _FOCALS]
    fits = [(tried, fit_absolute_pose(pairs.pixels, pairs.points, tried, seed, _SAMPLING)) for tried in cameras]
    views = [View("", tried, fit.matrix) for tried, fit in fits if fit]
    return max(views, key=pairs.support, default=None), sum(fit.trials for _, fit in fits if fit)


def ranked(views: list[View], pairs: Correspondences, free_focal: bool) -> list[View]:
    """RANSAC's poses and the twin of the best, refined, with the best supported first."""
    if not views:
        return []
    best = max(views, key=pairs.support)
    views = [*views, twin(best, pairs.points[pairs.errors(best) < 2 * INLIER])]
    return sorted((polished(view, pairs, free_focal) for view in views), key=pairs.support, reverse=True)


def rivalry(views: list[View], pairs: Correspondences) -> float:
    """The support of the best pose that differs from the first, as a share of the first's."""
    rivals = [view for view in views if rotation_angle(view.camera_from_world, views[0].camera_from_world) > _DIFFERENT]
    return max(map(pairs.support, rivals), default=0) / pairs.support(views[0])


def uncertainty(view: View, inliers: Correspondences, free_focal: bool) -> tuple[float, float]:
    """Standard errors of the rotation, in degrees, and of the focal length, as a share of it."""
    local = move(view.camera_from_world, inliers.points)
    middle, focal = local.mean(0), view.camera.matrix[0, 0]
    rates = cv2.projectPoints(local - middle, np.zeros(3), middle, view.camera.matrix, np.zeros(4))[1]
    rates = np.column_stack([rates[:, :3], rates[:, 3:6] * middle[2], focal * (rates[:, 6] + rates[:, 7])])
    rates = rates[:, : 6 + free_focal]
    # Patches that overlap err together, so their inliers count as one.
    alike = len(inliers.pixels) / len(np.unique(inliers.pixels // _PATCH, axis=0))
    variance = alike * (np.mean(inliers.errors(view) ** 2) / 2 + 0.01)
    # The added term keeps a focal length that nothing fixes at an error of about its own size.
    covariance = np.linalg.inv(rates.T @ rates / variance + np.eye(6 + free_focal))
    return float(np.degrees(np.sqrt(np.trace(covariance[:3, :3])))), float(np.sqrt(covariance[-1, -1])) * free_focal
