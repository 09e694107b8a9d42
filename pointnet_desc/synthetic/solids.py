"""Boxes, cylinders and ellipsoids, and the depth at which a camera's rays meet them."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pointnet_desc.core.records import Camera

BOX, ROUNDED, BALL = (0.0, 0.0, 0.0), (0.45, 0.45, 0.45), (1.0, 1.0, 1.0)
POST, ROLL = (1.0, 1.0, 0.0), (0.0, 1.0, 1.0)
_CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))
_NEAREST = 0.05


@dataclass(frozen=True)
class Solid:
    """The part of the cube [-1, 1]^3 in which `shape` . (x^2, y^2, z^2) is at most 1, placed in the world."""

    centre: np.ndarray
    half_axes: np.ndarray
    """(3, 3) as columns."""
    shape: tuple[float, float, float]

    def moved(self, linear: np.ndarray, shift: ArrayLike) -> Self:
        return replace(self, centre=linear @ self.centre + shift, half_axes=linear @ self.half_axes)


def solid(base: ArrayLike, size: ArrayLike, shape: tuple[float, float, float] = BOX) -> Solid:
    """An upright solid, with the middle of its underside at `base`."""
    half = np.asarray(size, float) / 2
    return Solid(np.asarray(base, float) + half * (0, 0, 1), np.diag(half), shape)


def _windows(corners: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The first pixel (S, 2) and the size (S, 2) of the rectangle in which each solid may show."""
    seen, limits = corners @ camera.matrix.T, np.array(camera.size[::-1])
    pixels, depths = seen[..., :2], seen[..., 2:]
    hidden = (pixels < 0).all(1).any(1) | (pixels > limits * depths).all(1).any(1) | (depths < _NEAREST).all((1, 2))
    ahead = (depths >= _NEAREST).all(1)
    pixels = pixels / np.maximum(depths, _NEAREST)
    low = np.where(ahead, np.ceil(pixels.min(1)), 0).clip(0, limits)
    high = np.where(ahead, np.floor(pixels.max(1)) + 1, limits).clip(0, limits)
    return low.astype(int), ((high - low) * ~hidden[:, None]).astype(int)


class Scene:
    def __init__(self, solids: list[Solid]) -> None:
        self.centres, self.half_axes, self.shapes = (
            np.array([getattr(part, name) for part in solids]) for name in ("centre", "half_axes", "shape")
        )
        self.inverses = np.linalg.inv(self.half_axes)
        self.corners = self.centres[:, None] + _CORNERS @ self.half_axes.mT

    def depth(self, camera: Camera, world_from_camera: np.ndarray) -> np.ndarray:
        """Along the camera's axis, and infinite where a ray meets nothing."""
        rotation, position = world_from_camera[:3, :3], world_from_camera[:3, 3]
        first, sizes = _windows((self.corners - position) @ rotation, camera)
        counts = sizes.prod(1)

        def spread(values: np.ndarray) -> np.ndarray:
            """From one row a solid to one column for each solid and pixel of its window."""
            return np.repeat(values.T.astype(np.float32 if values.dtype == float else np.int32), counts, -1)

        rows, columns = np.divmod(
            np.arange(counts.sum(), dtype=np.int32) - spread(counts.cumsum() - counts), spread(sizes[:, 0])
        )
        columns, rows = spread(first) + np.stack([columns, rows])
        # In each solid's own coordinates, a ray is start + depth * step.
        per_column, per_row, constant = spread(self.inverses @ rotation @ np.linalg.inv(camera.matrix))
        step = per_column * columns.astype(np.float32) + per_row * rows.astype(np.float32) + constant + 1e-20
        start, shape = (
            spread((self.inverses @ (position - self.centres)[..., None])[..., 0]),
            spread(self.shapes + 1e-7),
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            middle, reach = -start / step, 1 / np.abs(step)
            rate = (shape * step * step).sum(0)
            closest = -(shape * start * step).sum(0) / rate
            chord = np.sqrt((1 - (shape * (start + closest * step) ** 2).sum(0)) / rate)
            enters = np.maximum((middle - reach).max(0), closest - chord)
            hit = (enters > _NEAREST) & (enters <= np.minimum((middle + reach).min(0), closest + chord))
        depth = np.full(camera.size, np.inf, np.float32)
        np.minimum.at(depth.ravel(), (rows * camera.size[1] + columns)[hit], enters[hit])
        return depth
