"""What passes between stages. Arrays are NumPy, in the user's pixels and units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np


@dataclass(frozen=True)
class Features:
    points: np.ndarray
    """(N, 2) pixels as x, y, strongest first, the centre of the top-left pixel being (0, 0); or (N, 3) in a cloud."""
    descriptors: np.ndarray
    """(N, D) float32, compared by Euclidean distance."""
    model_id: str = ""
    """Which model made them. Descriptors of different models do not compare, even when they are of one size."""

    def __len__(self) -> int:
        return len(self.points)

    def select(self, chosen: np.ndarray | slice) -> Self:
        return replace(self, points=self.points[chosen], descriptors=self.descriptors[chosen])


@dataclass(frozen=True)
class Matches:
    indices: np.ndarray
    """(M, 2) rows of the first and of the second features."""
    scores: np.ndarray
    """(M,) 1 minus the ratio of the nearest to the second-nearest distance: higher is surer."""
    roll: float | None = None
    """Radians, clockwise on screen, by which the second image is turned, where the model estimates that."""

    def __len__(self) -> int:
        return len(self.indices)

    def select(self, chosen: np.ndarray | slice) -> Self:
        return replace(self, indices=self.indices[chosen], scores=self.scores[chosen])

    def points(self, first: Features, second: Features) -> tuple[np.ndarray, np.ndarray]:
        return first.points[self.indices[:, 0]], second.points[self.indices[:, 1]]


@dataclass(frozen=True)
class Camera:
    matrix: np.ndarray
    """(3, 3) intrinsics."""
    size: tuple[int, int]
    """(height, width)."""
    distortion: tuple[float, ...] = ()
    """OpenCV's k1, k2, p1, p2 and so on."""

    @classmethod
    def shared_by(cls, cameras: Sequence[Self]) -> Self | None:
        """The one camera that these all are, if they are."""
        kinds = {(*camera.matrix.flat, *camera.size, *np.trim_zeros(camera.distortion, "b")) for camera in cameras}
        return cameras[0] if len(kinds) == 1 else None


@dataclass(frozen=True)
class Lens:
    camera: Camera
    source: Literal["camera", "focal", "exif", "data", "guess"]
    """Given whole; its focal length given, or read; left to the frames; or left to them, and they could not fix it."""

    @property
    def focal(self) -> float:
        return float(self.camera.matrix[0, 0])

    def with_focal(self, focal: float) -> Self:
        zoom = focal / self.focal
        return replace(self, camera=replace(self.camera, matrix=self.camera.matrix * [zoom, zoom, 1]))


@dataclass(frozen=True)
class View:
    name: str
    camera: Camera
    camera_from_world: np.ndarray
    """(4, 4), with OpenCV's camera axes."""


@dataclass(frozen=True)
class Tracks:
    """O observations of points, at most one for each point and view. Point IDs run from 0 with no gaps."""

    point_ids: np.ndarray
    """(O,)"""
    view_ids: np.ndarray
    """(O,)"""
    positions: np.ndarray
    """(O, 2) in an image, (O, 3) in a cloud."""

    @property
    def point_count(self) -> int:
        return int(self.point_ids.max(initial=-1)) + 1

    def in_view(self, view_id: int) -> np.ndarray:
        return np.flatnonzero(self.view_ids == view_id)

    def seen_in(self, least_views: int) -> np.ndarray:
        """Which observations are of a point that so many views show."""
        return np.bincount(self.point_ids)[self.point_ids] >= least_views

    def select(self, chosen: np.ndarray) -> Self:
        """Some observations, with the remaining points numbered again in the same order."""
        point_ids = np.unique(self.point_ids[chosen], return_inverse=True)[1]
        return type(self)(**{name: values[chosen] for name, values in vars(self).items()} | {"point_ids": point_ids})


@dataclass(frozen=True)
class PosedImages:
    views: Sequence[View]
    images: Sequence[np.ndarray]
    """One for each view, 2-D unless colour was asked for. They may be read on demand."""
    masks: Sequence[np.ndarray] | None = None
    """Boolean, true where the scene is."""
    pairs: Sequence[tuple[int, int]] | None = None
    """Views that are known to overlap."""


@dataclass(frozen=True)
class Survey:
    """F frames of one scene, with no poses."""

    paths: list[Path]
    names: list[str]
    images: Sequence[np.ndarray]
    masks: Sequence[np.ndarray] | None
    lenses: Sequence[Lens]
    lens_ids: np.ndarray
    """(F,)"""
    thumbnails: np.ndarray
    places: np.ndarray
    """(F, 3) latitude, longitude and altitude, or NaN."""
    units: str
    """What a pixel's value is, in words."""
    fingerprint: str
    """Changes with any frame or mask."""

    @property
    def sizes(self) -> np.ndarray:
        """(F, 2) heights and widths."""
        return np.array([lens.camera.size for lens in self.lenses])[self.lens_ids]


@dataclass(frozen=True)
class DepthSequence:
    """Consecutive frames of one depth camera."""

    name: str
    matrix: np.ndarray
    """(3, 3) intrinsics."""
    world_from_camera: np.ndarray
    """(F, 4, 4), in metres."""
    depths: Sequence[np.ndarray]
    """Metres along the camera's axis, and 0 where there is no reading. They may be read on demand."""


@dataclass(frozen=True)
class MatchedScans:
    """Scans of one scene, and the places that pairs of them both show."""

    clouds: Sequence[np.ndarray]
    """(N, 3) each, in its own camera's axes."""
    world_from_cloud: np.ndarray
    """(S, 4, 4)"""
    matches: dict[tuple[int, int], np.ndarray]
    """(M, 3) points in the world, for each pair of scans that overlaps."""
    voxel_size: float
