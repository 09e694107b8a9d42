"""A warm object before a cold, empty background, or the reverse.

The outline is the strongest edge in such a frame, and the least trustworthy: on a rounded object it slides over the
surface as the camera moves.
"""

import math

import torch
from kornia.geometry import create_meshgrid, transform_points
from torch import Tensor

from pointnet_desc.core.chance import Chance
from pointnet_desc.patches.filters import resize
from pointnet_desc.patches.sample import inverted

_LATTICE = 48
_WAVES, _WAVE_PIXELS = 8, 35.0  # The outline is a contour of a sum of waves, which take this long to turn a radian.
_SLIDE = 10.0  # The largest standard deviation, in pixels, of the outline's movement over the surface.
_MARGIN = 2.0


def lattice(count: int, side: int, device: torch.device) -> Tensor:
    """Pixels (count, L, 2) that cover a square view coarsely, for working out smooth fields cheaply."""
    pixels = (create_meshgrid(_LATTICE, _LATTICE, False, device) + 0.5) * (side / _LATTICE) - 0.5
    return pixels.flatten(1, 2).expand(count, -1, -1)


def fill(values: Tensor, like: Tensor) -> Tensor:
    """Values (B, L) on the lattice, at every pixel."""
    return resize(values.reshape(-1, 1, _LATTICE, _LATTICE), like)


def cut_out(views: Tensor, view_from_frame: Tensor, share: float, chance: Chance) -> tuple[Tensor, Tensor]:
    """Put a `share` of the pairs of square views (2 F, 1, S, S) before a background.

    Also returns a map that is positive where the scene is still in the clear.
    """
    if not share:
        return views, torch.ones_like(views)
    pairs = len(views) // 2

    def shared(values: Tensor) -> Tensor:
        return values.repeat_interleave(2, 0)

    chosen, softness, contrast, warm = (shared(values) for values in chance.unit(4, pairs, 1, 1, 1))
    frame_from_view = inverted(view_from_frame)
    surface = transform_points(frame_from_view, lattice(len(views), views.shape[-1], views.device))
    surface = surface + _SLIDE * shared(chance.unit(pairs, 1, 1)) * chance.normal(len(views), 1, 2)
    waves = shared(chance.normal(pairs, 2, _WAVES)) / _WAVE_PIXELS
    height = (surface @ waves + math.pi * shared(chance.signed(pairs, 1, _WAVES))).sin().sum(-1)
    clearance = fill(height / waves.flatten(1).norm(dim=1, keepdim=True) + 10, like=views)  # Roughly in pixels.

    background = (warm < 0.3).float()
    scene = views.lerp(1 - background, 1 - 0.1**contrast)
    covered = (0.5 - clearance / (1 + 8 * softness.square())).clamp(0, 1)
    chosen = chosen < share
    return torch.where(chosen, scene.lerp(background, covered), views), torch.where(chosen, clearance - _MARGIN, 1)
