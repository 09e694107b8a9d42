"""What an uncooled thermal sensor adds to a scene."""

from pydantic import NonNegativeFloat
from torch import Tensor

from pointnet_desc.core.chance import Chance
from pointnet_desc.core.settings import Settings
from pointnet_desc.patches.filters import blur, resize
from pointnet_desc.patches.prepare import local_mean


class SensorSettings(Settings):
    """The largest standard deviation of each fault, in units of the scene's mean local contrast."""

    pixel_noise: NonNegativeFloat = 0.4
    stripes: NonNegativeFloat = 0.25
    drift: NonNegativeFloat = 1.0
    fixed_pattern: NonNegativeFloat = 0.4


def add_sensor_noise(views: Tensor, sensors: int, settings: SensorSettings, chance: Chance) -> Tensor:
    """Noisy copies of `views` (S V, 1, H, W). Each run of V views shares one fixed pattern, pixel for pixel."""
    count, _, height, width = views.shape

    def strength(bound: float, copies: int) -> Tensor:
        return bound * chance.unit(copies, 1, 1, 1).square()

    def stripes(copies: int) -> Tensor:
        return chance.normal(copies, 1, 1, width) + 0.4 * chance.normal(copies, 1, height, 1)

    grain = chance.normal(sensors, 1, height, width)
    grain = grain.lerp(4 * blur(grain, 3), chance.unit(sensors, 1, 1, 1))
    pattern = strength(settings.fixed_pattern, sensors) * (grain + chance.unit(sensors, 1, 1, 1) * stripes(sensors))
    faults = (
        strength(settings.pixel_noise, count) * chance.normal(count, 1, height, width)
        + strength(settings.stripes, count) * stripes(count)
        + resize(strength(settings.drift, count) * chance.normal(count, 1, 4, 4), like=views)
        + pattern.repeat_interleave(count // sensors, 0)
    )
    contrast = (views - local_mean(views)).abs().mean((2, 3), keepdim=True)
    return views + contrast * faults
