"""Synthetic views of frames, for training and for evaluating without poses.

Everything is batched on the frames' device, and differentiable. It is built from kornia's functional operations,
because its random modules clamp to [0, 1], draw from the global generator and give their parameters no gradient.
"""

import math
from dataclasses import dataclass

import torch
from kornia.enhance import adjust_gamma
from kornia.filters import gaussian_blur2d
from kornia.geometry import get_affine_matrix2d, warp_perspective
from pydantic import Field
from torch import Tensor

from pointnet_desc.core.chance import Chance
from pointnet_desc.core.settings import Settings
from pointnet_desc.patches.sensor import SensorSettings, add_sensor_noise

WARP_PARAMETERS = 6


class ViewSettings(Settings):
    """Bounds on how a view differs from its frame. Two views can differ by twice as much."""

    zoom: float = Field(default=1.35, ge=1, le=4)
    tilt: float = Field(default=1.2, ge=1, le=4)
    """The ratio by which one direction is foreshortened against the other."""
    perspective: float = Field(default=0.1, ge=0, le=0.3)
    """The change of scale from the view's centre to its edge."""
    turn: float = Field(default=3, ge=0, le=180)
    """Degrees."""
    shift: float = Field(default=0.1, ge=0, le=0.5)
    """A fraction of the view's side."""
    blur: float = Field(default=1.25, ge=0, le=4)
    """Sigma, in pixels."""
    gain: float = Field(default=1.25, ge=1, le=4)
    gamma: float = Field(default=1.6, ge=1, le=4)
    tone: float = Field(default=0.1, ge=0, le=1)
    """The height of a random wave on the tone curve: materials warm and cool at different rates."""
    sensor: SensorSettings = SensorSettings()


class PatchSettings(Settings):
    """Bounds on how each training patch is warped, on top of its view."""

    roll: float = Field(default=180, ge=0, le=180)
    """Degrees of roll that the descriptor is told of, and must follow by steering."""
    turn: float = Field(default=3, ge=0, le=180)
    """Degrees of roll that it is not told of, and must ignore."""
    zoom: float = Field(default=1.1, ge=1, le=4)
    tilt: float = Field(default=1.3, ge=1, le=4)
    jitter: float = Field(default=2.25, ge=0)
    """Pixels of error in the point's position."""
    bend: float = Field(default=3.5, ge=0)
    """The largest standard deviation, in pixels at 32 px from the point, of a quadratic warp: a curved surface."""
    parallax: float = Field(default=9, ge=0)
    """The standard deviation, in pixels, by which a half-plane slides, as the far side of a depth edge does."""
    parallax_share: float = Field(default=0.4, ge=0, le=1)


def _linear_maps(warps: Tensor, zoom: float, tilt: float, turn: float, roll: Tensor) -> Tensor:
    """(N, 3, 3) maps about the origin, from the first four warp parameters and an angle in radians."""
    origin = warps.new_zeros(len(warps), 2)
    scale = (zoom ** warps[:, :1]).expand(-1, 2)
    similarity = get_affine_matrix2d(origin, origin, scale, turn * warps[:, 1] + torch.rad2deg(roll))
    # A symmetric stretch foreshortens without turning, so the roll stays the one that was asked for.
    along, across = (0.5 * math.log(tilt) * warps[:, 2:4]).unbind(1)
    zero = torch.zeros_like(along)
    stretch = torch.stack([along, across, zero, across, -along, zero, zero, zero, zero], 1).unflatten(1, (3, 3))
    return similarity @ (torch.eye(3, device=warps.device) + stretch)


def _translation(offsets: Tensor) -> Tensor:
    matrices = torch.eye(3, device=offsets.device).repeat(len(offsets), 1, 1)
    matrices[:, :2, 2] = offsets
    return matrices


def random_homographies(
    frame_size: tuple[int, int], view_size: tuple[int, int], roll: Tensor, settings: ViewSettings, chance: Chance
) -> Tensor:
    """`view_from_frame` (N, 3, 3), one for each angle in `roll`. Sizes are (height, width)."""
    count = len(roll)
    frame_centre, view_centre = (
        torch.cat([roll.new_full((1, 1), (side - 1) / 2) for side in size[::-1]], 1) for size in (frame_size, view_size)
    )
    centred = _linear_maps(chance.signed(count, 4), settings.zoom, settings.tilt, settings.turn, roll)
    centred[:, 2, :2] = settings.perspective * chance.signed(count, 2) / view_centre.max()
    shift = 2 * view_centre * settings.shift * chance.signed(count, 2)
    return _translation(view_centre + shift) @ centred @ _translation(-frame_centre)


def warp_views(frames: Tensor, view_from_frame: Tensor, size: tuple[int, int]) -> Tensor:
    """Views (F V, 1, h, w) of frames (F, 1, H, W), mirrored where they look past the frame."""
    sources = frames.repeat_interleave(len(view_from_frame) // len(frames), 0)
    return warp_perspective(sources, view_from_frame, size, padding_mode="reflection")


def photograph(views: Tensor, sensors: int, settings: ViewSettings, chance: Chance) -> Tensor:
    """Levelled views (S V, 1, h, w) as S cameras would record them, each taking V in a row."""
    count = len(views)
    gamma, gain = settings.gamma ** chance.signed(count), settings.gain ** chance.signed(count)
    # kornia clamps to [0, 1]: leave room below for what levelling let through, and above for the gain.
    views = adjust_gamma((0.7 * views + 0.05).clamp(min=1e-3), gamma, gain / settings.gain)
    height, rate, phase = chance.signed(3, count, 1, 1, 1)
    views = views + 0.5 * settings.tone * height * torch.sin(16 * rate * views + math.pi * phase)
    if settings.blur:
        sigma = (settings.blur * chance.unit(count, 1).square()).clamp(min=0.1).expand(-1, 2)
        views = gaussian_blur2d(views, 2 * math.ceil(2 * settings.blur) + 1, sigma, border_type="replicate")
    return add_sensor_noise(views, sensors, settings.sensor, chance)


@dataclass(frozen=True)
class Relief:
    """How each of N patches is bent, and how a half-plane of it slides."""

    bends: Tensor
    """(N, 3, 2) pixels for each of the squares in `warp_offsets`."""
    edges: Tensor
    """(N, 3) affine functions of an offset, which rise from 0 to 1 across the edge."""
    slides: Tensor
    """(N, 1, 2)"""


def random_relief(count: int, reach: Tensor, settings: PatchSettings, chance: Chance) -> Relief:
    """For patches that extend `reach` pixels from their points."""
    normals = torch.nn.functional.normalize(chance.normal(count, 2), dim=1)
    distances = 2 + 0.6 * reach * chance.unit(count, 1).square()
    return Relief(
        settings.bend * chance.unit(count, 1, 1) * chance.normal(count, 3, 2),
        torch.cat([normals, -distances], 1) / 4,
        settings.parallax * chance.normal(count, 1, 2) * (chance.unit(count, 1, 1) < settings.parallax_share),
    )


def warp_offsets(
    offsets: Tensor, points: Tensor, warps: Tensor, rolls: Tensor, settings: PatchSettings, relief: Relief | None = None
) -> Tensor:
    """Where patches read (N, h, w, 2), for offsets (h, w, 2) about points (N, 2) and warps (N, 6) in [-1, 1]."""
    x, y = offsets.flatten(0, 1).T
    terms = torch.stack([x, y, torch.ones_like(x), x * x / 1024, 2**0.5 * x * y / 1024, y * y / 1024])
    linear = _linear_maps(warps, settings.zoom, settings.tilt, settings.turn, rolls)[:, :2, :2].mT
    factors = [linear, (points + settings.jitter * warps[:, 4:])[:, None]]
    if relief is None:
        planes = torch.cat(factors, 1).mT @ terms[:3]
    else:
        planes = torch.cat([*factors, relief.bends @ linear], 1).mT.contiguous() @ terms
        planes = planes.addcmul((relief.edges @ terms[:3]).clamp(0, 1)[:, None], (relief.slides @ linear).mT)
    # x and y are worked out apart, because operations along an axis of length two are several times slower.
    return torch.view_as_real(torch.complex(planes[:, 0], planes[:, 1])).unflatten(1, offsets.shape[:2])
