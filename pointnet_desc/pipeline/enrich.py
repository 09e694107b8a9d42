"""More descriptors for each point, from synthetic views of the images that show it."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree

from pointnet_desc.core.chance import Chance, derive_seed
from pointnet_desc.core.frames import as_frame, inside, warp_mask
from pointnet_desc.core.geometry import transform
from pointnet_desc.core.records import Features
from pointnet_desc.models.base import ImageModel
from pointnet_desc.patches.augment import ViewSettings, photograph, random_homographies, warp_views
from pointnet_desc.patches.prepare import level

_FOUND_AGAIN = 2.0  # Pixels.
_VIEWS = ViewSettings(zoom=1.3, tilt=1.5, perspective=0.15, shift=0.03)


@dataclass(frozen=True)
class SyntheticView:
    image: np.ndarray
    view_from_frame: np.ndarray
    mask: np.ndarray
    """True where the view shows the frame, and not its mirrored surroundings."""


def synthetic_views(
    image: np.ndarray, count: int, seed: int, settings: ViewSettings = _VIEWS, device: torch.device | str = "cpu"
) -> Iterator[SyntheticView]:
    """`count` views of the image's own size, from one sensor, by the augmentation that training uses."""
    chance, size = Chance(seed, device), (image.shape[0], image.shape[1])
    frame = level(torch.from_numpy(as_frame(image)).to(device)[None, None])
    homographies = random_homographies(size, size, frame.new_zeros(count), settings, chance)
    views = photograph(warp_views(frame, homographies, size), 1, settings, chance)
    for view, matrix in zip(views[:, 0].cpu().numpy(), homographies.double().cpu().numpy(), strict=True):
        yield SyntheticView(view, matrix, warp_mask(np.ones(size, bool), matrix, size))


def found_again(features: Features, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `points` (N, d) have a feature on them, and those features' descriptors."""
    distances, rows = KDTree(features.points).query(points, distance_upper_bound=_FOUND_AGAIN)
    found = np.flatnonzero(np.isfinite(distances))
    return found, features.descriptors[rows[found]]


def enrich(
    model: ImageModel, image: np.ndarray, points: np.ndarray, count: int, seed: int, device: torch.device | str = "cpu"
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of `count` synthetic views: which of the image's `points` were found again, and their descriptors."""
    for index in range(count):  # One at a time, so that memory holds one view however large the image is.
        (view,) = synthetic_views(image, 1, derive_seed(seed, index), device=device)
        mapped = transform(view.view_from_frame, points)
        # Looking only near the points keeps the rest of the view from using up the budget of features.
        near = np.zeros(image.shape, np.uint8)
        x, y = np.round(mapped[inside(view.mask, mapped)]).astype(int).T
        near[y, x] = 1
        yield found_again(model.extract(view.image, cv2.dilate(near, np.ones((5, 5), np.uint8))), mapped)
