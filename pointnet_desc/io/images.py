"""Image files, read at their full depth."""

import io
import logging
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import check_size, luminance
from pointnet_desc.io.files import read_bytes

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DECODING = threading.Lock()


@contextmanager
def _quiet_decoders() -> Iterator[None]:
    """The decoders log what they go on to raise, and the user is to get one line."""
    logger, opencv = logging.getLogger("tifffile"), cv2.utils.logging
    with _DECODING:  # Two threads would restore each other's silence.
        was_disabled, logger.disabled = logger.disabled, True
        level = opencv.setLogLevel(opencv.LOG_LEVEL_SILENT)
        try:
            yield
        finally:
            logger.disabled = was_disabled
            opencv.setLogLevel(level)


def _decode_tiff(data: bytes) -> np.ndarray:
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        if (count := sum(other.shape == page.shape for other in file.pages)) > 1:
            raise InputError(f"it holds {count} frames: save each in its own file")
        check_size(page.imagelength, page.imagewidth)
        values = page.asarray()
        if page.colormap is not None:
            return page.colormap.T[values]
        return np.moveaxis(values, page.axes.index("S"), -1) if "S" in page.axes else values


def _decode_other(data: bytes) -> np.ndarray:
    if data.startswith(b"\x89PNG"):  # OpenCV's reader prints libpng's complaints, where this one raises them.
        width, height = struct.unpack_from(">II", data, 16)
        check_size(height, width)
        return imagecodecs.png_decode(data)
    # Unlike imread, imdecode refuses a cut JPEG.
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    values = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if values is None:
        raise ValueError("no decoder took it")
    check_size(*values.shape[:2])
    return values[..., ::-1] if values.ndim == 3 else values


def read_colours(path: str | Path) -> np.ndarray:
    """RGB (H, W, 3) where the file has colour, else (H, W)."""
    data = read_bytes(Path(path))
    try:
        with _quiet_decoders():
            values = _decode_tiff(data) if data.startswith(_TIFF_MAGIC) else _decode_other(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # On a damaged file the codecs raise errors of every type.
        raise InputError(f"{path}: not an image, or a cut or damaged one") from error
    if values.ndim == 2:
        return values
    return values[..., :3] if values.shape[-1] >= 3 else values[..., 0]


def read_image(path: str | Path) -> np.ndarray:
    """A 2-D array in the file's own units and stored orientation. Colour becomes float32 luminance."""
    return luminance(read_colours(path))


def encode_picture(rgb: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, rgb[..., ::-1] if rgb.ndim == 3 else rgb)[1].tobytes()
