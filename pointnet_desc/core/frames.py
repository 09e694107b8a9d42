"""Images as the rest of the product takes them: 2-D, float32 and finite."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pointnet_desc.core.errors import InputError

SMALLEST_SIDE = 16
MOST_PIXELS = 64_000_000
_ROW = 1024
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def check_size(height: int, width: int) -> None:
    if min(height, width) < SMALLEST_SIDE:
        raise InputError(f"a {width}x{height} image is too small: each side needs {SMALLEST_SIDE} pixels")
    if height * width > MOST_PIXELS:
        raise InputError(f"a {width}x{height} image is past the limit of {MOST_PIXELS // 10**6} megapixels")


def as_frame(image: ArrayLike) -> np.ndarray:
    """Any 2-D array of real numbers as a frame. Pixels that are not finite take the median of the others."""
    values = np.asarray(image)
    if values.ndim != 2 or values.dtype.kind not in "buif":
        raise InputError(f"an image must be a 2-D array of numbers, not {values.dtype} of shape {values.shape}")
    check_size(*values.shape)
    frame = np.require(values, np.float32, ["C", "W"])
    if values.dtype.kind == "f" and not (finite := np.isfinite(frame)).all():
        return np.where(finite, frame, np.median(frame[finite]) if finite.any() else 0).astype(np.float32)
    return frame


def luminance(image: np.ndarray) -> np.ndarray:
    """Of RGB (H, W, 3), in float32. A 2-D image is its own."""
    return image.astype(np.float32) @ _LUMA if image.ndim == 3 else image


def as_mask(mask: ArrayLike, frame: np.ndarray) -> np.ndarray:
    values = np.asarray(mask)
    if values.shape != frame.shape:
        raise InputError(f"a mask of shape {values.shape} does not fit an image of shape {frame.shape}")
    return values != 0


def inside(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Whether each point (N, 2) lies on a true pixel."""
    x, y = np.round(points).astype(int).T
    height, width = mask.shape
    return (x >= 0) & (x < width) & (y >= 0) & (y < height) & mask[y.clip(0, height - 1), x.clip(0, width - 1)]


def read_at(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Bilinear values (N, ...) of a float32 image at pixels (N, 2)."""
    shape = len(pixels) // _ROW + 1, _ROW  # OpenCV takes no map with a side over 32,767.
    x, y = (np.resize(values.astype(np.float32), shape) for values in pixels.T)
    values = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(-1, *image.shape[2:])[: len(pixels)]


def turn(image: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """The image turned about its centre, on a canvas that holds all of it, and `turned_from_image` (3, 3).

    The canvas's corners take the median value, which adds the weakest edge that a constant can.
    """
    cosine, sine = np.cos(angle), np.sin(angle)
    rotation, size = np.array([[cosine, -sine], [sine, cosine]]), np.array(image.shape[::-1])
    canvas = np.round(np.abs(rotation) @ size).astype(int)
    matrix = np.eye(3)
    matrix[:2] = np.column_stack([rotation, (canvas - 1) / 2 - rotation @ (size - 1) / 2])
    fill = (float(np.median(image)),)
    return cv2.warpAffine(as_frame(image), matrix[:2], canvas.tolist(), flags=cv2.INTER_CUBIC, borderValue=fill), matrix


def warp_mask(mask: np.ndarray, target_from_mask: np.ndarray, size: tuple[int, ...], margin: int = 4) -> np.ndarray:
    """A mask carried into a warped image of `size` (height, width), less a margin where the warp made an edge."""
    warped = cv2.warpPerspective(mask.astype(np.uint8), target_from_mask, size[::-1], flags=cv2.INTER_NEAREST)
    return cv2.erode(warped, np.ones((2 * margin + 1,) * 2, np.uint8)) > 0


def to_bytes(frame: np.ndarray, equalised: bool = False) -> np.ndarray:
    """The 0.5th to the 99.5th percentile on 0 to 255, for pictures and for tools that take nothing deeper."""
    low, high = np.percentile(frame[::3, ::3], [0.5, 99.5])
    if low == high:
        low, high = frame.min(), frame.max()
    stretched = np.clip((frame - np.float32(low)) * np.float32(255 / ((high - low) or 1)) + 0.5, 0, 255).astype(
        np.uint8
    )
    return cv2.createCLAHE(3, (8, 8)).apply(stretched) if equalised else stretched


def thumbnail(frame: np.ndarray) -> np.ndarray:
    """A unit vector, whose product with another frame's says how alike they look."""
    small = cv2.resize(to_bytes(frame), (32, 32), interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = (small - cv2.GaussianBlur(small, (0, 0), 1.5)).ravel()  # Not the vignetting, which all frames share.
    return (detail / (np.linalg.norm(detail) or 1)).astype(np.float16)


def in_unit_range(image: np.ndarray) -> np.ndarray:
    """Grey or RGB in any units to float32, in which all but the outermost thousandth lies in [0, 1]."""
    values = image.astype(np.float32)
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite[:: len(finite) // 50_000 + 1], [0.001, 0.999]) if len(finite) else (0, 1)
    return np.nan_to_num((values - np.float32(low)) / np.float32(high - low or 1), nan=0.5).clip(-0.1, 1.1)
