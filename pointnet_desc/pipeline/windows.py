"""Small windows of two frames, aligned by correlation."""

import cv2
import numpy as np

from pointnet_desc.core.frames import read_at
from pointnet_desc.core.viewpoints import unit

_SIDE, _STEP, _BLUR = 13, 2.0, 1.0
_STEPS = 4

RADIUS = _STEP * (_SIDE // 2)
AREA = _SIDE**2
_GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, _SIDE, dtype=np.float32)] * 2), -1).reshape(-1, 2)
_BASIS = np.column_stack([_GRID, np.ones(AREA, np.float32)])
_WEIGHTS = np.exp(-0.75 * np.square(_GRID).sum(1))
_RAMPS = np.linalg.qr(_BASIS * _WEIGHTS[:, None])[0]


def _smooth(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image - image.mean(), (0, 0), _BLUR)


def _windows(image: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Values (N, AREA) under warps (N, 2, 3) of the grid."""
    x, y = (warps[:, axis].astype(np.float32) @ _BASIS.T for axis in (0, 1))
    return read_at(image, np.stack([x.ravel(), y.ravel()]).T).reshape(x.shape)


def _detail(windows: np.ndarray) -> np.ndarray:
    """Weighted, and less the mean and the ramp, which differ from frame to frame."""
    weighted = windows * _WEIGHTS
    return weighted - weighted @ _RAMPS @ _RAMPS.T


def cut(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Upright templates (N, AREA) about points (N, 2)."""
    return _windows(_smooth(image), np.dstack([np.tile(RADIUS * np.eye(2), (len(points), 1, 1)), points]))


def align(image: np.ndarray, warps: np.ndarray, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slides windows to where they correlate best with their templates. Returns their middles (N, 2), and how well.

    The columns of `warps` (N, 2, 3) lead from a window's middle to its right edge and to its bottom, and then give the
    middle. Shapes stay as they are given. Fitting those too follows the noise.
    """
    image, warps, wanted = _smooth(image), warps.copy(), _detail(templates)
    lengths = np.linalg.norm(wanted, axis=1, keepdims=True) + 1e-20
    down, across = np.gradient((templates / lengths).reshape(-1, _SIDE, _SIDE), 2 / (_SIDE - 1), axis=(1, 2))
    slopes = np.stack([_detail(slope.reshape(len(warps), -1)) for slope in (across, down)], 1)
    solver = np.linalg.inv(slopes @ slopes.mT + np.float32(1e-6) * np.eye(2, dtype=np.float32)) @ slopes
    for _ in range(_STEPS):
        found = unit(_detail(_windows(image, warps)))
        warps[:, :, 2:] += warps[:, :, :2] @ (solver @ (wanted / lengths - found)[..., None]).clip(-0.25, 0.25)
    return warps[:, :, 2], np.sum(wanted / lengths * found, 1)
