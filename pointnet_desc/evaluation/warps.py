"""Views of a frame under known homographies, for evaluating without poses."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from pointnet_desc.core.chance import Chance
from pointnet_desc.core.frames import as_frame, warp_mask
from pointnet_desc.patches.augment import ViewSettings, photograph, random_homographies, warp_views
from pointnet_desc.patches.prepare import level

_WARPS = ViewSettings(zoom=1.35, tilt=1.5, perspective=0.15, turn=8)


@dataclass(frozen=True)
class WarpedView:
    image: np.ndarray
    view_from_frame: np.ndarray
    mask: np.ndarray
    """True where the view shows the frame, and not its mirrored surroundings."""


def warped_views(image: np.ndarray, count: int, seed: int) -> Iterator[WarpedView]:
    """`count` views of the image's own size, from one sensor, by the augmentation that training uses."""
    chance, size = Chance(seed), (image.shape[0], image.shape[1])
    frame = level(torch.from_numpy(as_frame(image))[None, None])
    homographies = random_homographies(size, size, frame.new_zeros(count), _WARPS, chance)
    views = photograph(warp_views(frame, homographies, size), 1, _WARPS, chance)
    for view, matrix in zip(views[:, 0].numpy(), homographies.double().numpy(), strict=True):
        yield WarpedView(view, matrix, warp_mask(np.ones(size, bool), matrix, size))
