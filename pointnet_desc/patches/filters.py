"""Small filters on (B, C, H, W) tensors. Sums of shifted slices beat one-channel convolutions by far on a CPU."""

import torch
from torch import Tensor
from torch.nn import functional


def blur(images: Tensor, radius: int = 1, margin: int = 0) -> Tensor:
    """A binomial blur, close to a Gaussian with a variance of radius / 2, with a `margin` of more pixels all round."""
    images = functional.pad(images, (radius + margin,) * 4, mode="replicate")
    for _ in range(2 * radius):
        images = images[..., 1:] + images[..., :-1]
        images = images[..., 1:, :] + images[..., :-1, :]
    return images.mul_(16.0**-radius)


def halve(images: Tensor) -> Tensor:
    """The next pyramid level. Its pixel x lies at 2 x + 0.5 of the level before."""
    return functional.interpolate(blur(images), scale_factor=0.5, mode="bilinear")


def resize(images: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(images, size=like.shape[-2:], mode="bilinear")


def window_maximum(images: Tensor, radius: int) -> Tensor:
    images = functional.pad(images, (radius,) * 4, mode="replicate")
    side = 1
    while step := min(side, 2 * radius + 1 - side):
        images = torch.maximum(images[..., step:], images[..., :-step])
        images = torch.maximum(images[..., step:, :], images[..., :-step, :])
        side += step
    return images
