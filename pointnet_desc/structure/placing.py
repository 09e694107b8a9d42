"""The model's axes and scale: from GPS positions where there are any, else from its own cameras."""

from dataclasses import dataclass, replace

import numpy as np

from pointnet_desc.core.geometry import common_axis
from pointnet_desc.core.rigid import fit_rigid, inverse, move, rigid
from pointnet_desc.core.viewpoints import looking_at, unit
from pointnet_desc.structure.records import Sparse

_RADIUS, _ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3  # WGS 84.
_LEAST_PLACES = 3
_WORST_FIT = 0.25  # The residual, as a share of the positions' spread.
_SHARPEST = 0.05  # Metres. No fix is taken to be better.


@dataclass(frozen=True)
class Placing:
    origin: tuple[float, float, float]
    """The latitude, longitude and altitude from which x, y and z count metres east, north and up."""
    residual: float
    """The median distance in metres from a camera to its GPS position."""
    on_a_line: bool
    """Whether the positions leave the tilt about their line to be guessed."""


def local_metres(places: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Latitudes, longitudes and altitudes (N, 3) to east, north and up."""
    every = np.vstack([origin, places])
    latitude, longitude = np.radians(every[:, :2]).T
    up = np.column_stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)])
    across = _RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * up[:, 2:] ** 2)
    earth = up * (across * [1, 1, 1 - _ECCENTRICITY_SQUARED] + every[:, 2:])
    east = np.array([-np.sin(longitude[0]), np.cos(longitude[0]), 0])
    return (earth[1:] - earth[0]) @ np.array([east, np.cross(up[0], east), up[0]]).T


def _moved(model: Sparse, scale: float, motion: np.ndarray) -> Sparse:
    """Scaled, and then moved."""
    poses = rigid(model.poses[:, :3, :3], scale * model.poses[:, :3, 3]) @ inverse(motion)
    return replace(model, poses=poses, points=move(motion, scale * model.points))


def upright(model: Sparse) -> Sparse:
    """About the points' middle, with y as nearly down as the frames allow, and the cameras about 1 away."""
    middle, down = np.median(model.points, 0), common_axis([model.views[frame] for frame in model.posed])
    scale = 1 / np.median(
        np.linalg.norm(model.points[model.tracks.point_ids] - model.centres[model.tracks.view_ids], axis=1)
    )
    forward = model.poses[model.posed, 2, :3]
    forward = forward[np.argmax(forward @ forward.mean(0))]
    return _moved(model, scale, looking_at(scale * middle, scale * middle + forward - down * (forward @ down), down))


def _likely_down(model: Sparse, line: np.ndarray) -> np.ndarray:
    """Cameras are held level, and look ahead or down. If they move sideways, that says nothing, and ahead is taken."""
    right, down, forward = model.poses[model.posed, :3, :3].transpose(1, 0, 2)
    candidates = np.cross(right, line)
    guess = np.sum(candidates * np.sign(np.sum(candidates * (down + forward), 1, keepdims=True)), 0) / len(right)
    return unit(guess if np.linalg.norm(guess) > 0.3 else down.mean(0))


def georeferenced(model: Sparse, places: np.ndarray) -> tuple[Sparse, Placing] | None:
    """In metres, if enough frames have `places` (F, 3) that fit their cameras. Those that have none hold NaN."""
    frames = model.posed[np.isfinite(places[model.posed, 0])]
    if len(frames) < _LEAST_PLACES:
        return None
    places, centres = places[frames], model.centres[frames]
    has_altitude = np.isfinite(places[:, 2])
    places[~has_altitude, 2] = np.median(places[has_altitude, 2]) if has_altitude.any() else 0
    origin = np.quantile(places, 0.5, axis=0, method="nearest")
    targets = local_metres(places, origin)
    distances = np.linalg.norm(targets, axis=1)
    if not (spread := np.median(distances)):
        return None
    weights = 1 / (1 + (distances / (3 * spread)) ** 4)
    for _ in range(20):
        own, wanted = (np.cov(points.T, aweights=weights, ddof=0) for points in (centres, targets))
        scale = np.sqrt(np.trace(wanted) / np.trace(own))
        motion = fit_rigid(scale * centres, targets, weights)
        errors = np.linalg.norm(move(motion, scale * centres) - targets, axis=1)
        residual = max(float(np.median(errors)), _SHARPEST)
        weights = 1 / (1 + (errors / (3 * residual)) ** 2) ** 2
    if residual > _WORST_FIT * np.sqrt(np.trace(wanted)):
        return None
    variances, axes = np.linalg.eigh(own)
    if on_a_line := bool(scale * np.sqrt(max(variances[1], 0) * len(frames)) < 10 * residual):
        middle, line = np.average(centres, 0, weights), axes[:, 2]
        turned = motion[:3, :3] @ line
        # Both triads have the line as their first axis, and down as near to their second as it allows.
        pairs = (line, _likely_down(model, line)), (turned, np.array([0, 0, -1.0]))
        source, target = (looking_at(np.zeros(3), ahead, down)[:3, :3] for ahead, down in pairs)
        motion = rigid(target.T @ source, move(motion, scale * middle[None])[0] - target.T @ source @ (scale * middle))
    return _moved(model, scale, motion), Placing(tuple(origin.tolist()), float(np.median(errors)), on_a_line)
