"""What another hour, other weather and another camera's processing make of a scene."""

import math

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from pointnet_desc.core.chance import Chance
from pointnet_desc.core.settings import Settings
from pointnet_desc.patches.filters import blur, resize
from pointnet_desc.patches.prepare import local_mean


class WeatherSettings(Settings):
    """Bounds. Lengths of contrast are in units of the scene's mean local contrast."""

    share: float = Field(default=0.35, ge=0, le=1)
    crossover: NonNegativeFloat = 2
    """The slope of a wave on the tone curve. Past 1, some materials swap which of them is the warmer."""
    shadows: NonNegativeFloat = 0.8
    """Of another scene laid over this one, as sun, wet ground and reflections lay theirs."""
    sharpening: NonNegativeFloat = 1.5
    haze: NonNegativeFloat = 1.0
    """Of the grain that is left where fog or rain has taken the contrast."""


def weathered(views: Tensor, settings: WeatherSettings, chance: Chance) -> Tensor:
    """Levelled views (N, 1, H, W), of which a share has changed. Two in a row show one scene."""
    if not settings.share:
        return views
    count = len(views)
    chosen = chance.unit(count, 1, 1, 1) < settings.share
    crossover, shadows, sharpening, haze = chosen * chance.unit(4, count, 1, 1, 1).square()
    detail = views - local_mean(views)
    contrast = detail.abs().mean((2, 3), keepdim=True) + 1e-6

    rate = 4 + 12 * chance.unit(count, 1, 1, 1)
    phase = resize(0.5 * chance.normal(count, 1, 4, 4) + math.pi * chance.signed(count, 1, 1, 1), like=views)
    changed = views + settings.crossover * crossover / rate * torch.sin(rate * views + phase)
    # Negative, it softens.
    sharpening = sharpening.sqrt() * torch.where(chance.unit(count, 1, 1, 1) < 0.5, settings.sharpening, -1)
    changed = changed + sharpening * (changed - blur(changed, 4))
    other = (detail / contrast).roll(2, 0).mT * chance.signed(count, 1, 1, 1).sign()
    grain = 2 * blur(chance.normal(*views.shape))
    return changed + contrast * (settings.shadows * shadows * other + settings.haze * haze * grain)
