"""Image formats to arrays. Each header's size is checked before anything is allocated."""

import io
import logging
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import MOST_PIXELS, check_size
from pointnet_desc.io.radiometric import raw_plane

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_OF_PILLOW = ("JPEG", "BMP", "PPM", "WEBP", "GIF")
_MOST_SAMPLES = 4
_DECODING = threading.RLock()


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """The decoders log what they go on to raise, and the user is to get one line."""
    logger, opencv = logging.getLogger("tifffile"), cv2.utils.logging
    with _DECODING, warnings.catch_warnings(action="ignore"):  # Two threads would restore each other's silence.
        was_disabled, logger.disabled = logger.disabled, True
        level = opencv.setLogLevel(opencv.LOG_LEVEL_SILENT)
        try:
            yield
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except Image.DecompressionBombError:
            raise InputError(f"{path}: it is past the limit of {MOST_PIXELS // 10**6} megapixels") from None
        except Exception as error:  # On a damaged file the codecs raise errors of every type.
            raise InputError(f"{path}: not an image or a video, or a cut or damaged one") from error
        finally:
            logger.disabled = was_disabled
            opencv.setLogLevel(level)


def tiff_frames(file: tifffile.TiffFile) -> list[int]:
    """The pages of the first one's size. Others are previews."""
    pages, handle = list(file.pages), file.filehandle
    handle.seek(file.pages.next_page_offset or 0)
    if any(handle.read(file.tiff.offsetsize)):  # tifffile ends a list of pages that leads out of the file.
        raise InputError("it is cut short after some of its pages")
    return [index for index, page in enumerate(pages) if page.shape == pages[0].shape]


def tiff_values(page: tifffile.TiffPage) -> np.ndarray:
    check_size(page.imagelength, page.imagewidth)
    if (
        page.size > _MOST_SAMPLES * page.imagelength * page.imagewidth
        or page.dtype is None
        or page.dtype.kind not in "buif"
    ):
        raise InputError(f"expected up to {_MOST_SAMPLES} real numbers a pixel")
    if max(np.add(page.dataoffsets, page.databytecounts)) > page.parent.filehandle.size:
        raise InputError("it is cut short: its header gives more data than it holds")
    values = page.asarray()
    if page.colormap is not None:
        return (page.colormap.T >> 8 * (page.colormap.max() > 255)).astype(np.uint8)[values]
    return np.moveaxis(values, page.axes.index("S"), -1) if "S" in page.axes else values


def decode_tiff(data: bytes) -> np.ndarray:
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        if (count := len(tiff_frames(file))) > 1:
            raise InputError(f"it holds {count} frames, where one is needed: add /00000.tiff to its name for the first")
        return tiff_values(file.pages.first)


def decode_png(data: bytes) -> np.ndarray:
    """OpenCV's reader prints libpng's complaints, where this one raises them."""
    width, height = struct.unpack_from(">II", data, 16)
    check_size(height, width)
    return imagecodecs.png_decode(data)


def decode_other(data: bytes) -> tuple[np.ndarray, np.ndarray | None]:
    """The picture, and the raw plane if it is a radiometric JPEG's."""
    header = Image.open(io.BytesIO(data), formats=_OF_PILLOW)
    check_size(header.height, header.width)
    # Unlike imread, imdecode refuses a cut JPEG.
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    if (values := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is None:
        raise ValueError("no decoder took it")
    segments = getattr(header, "applist", [])
    plane = raw_plane(segments, str(header.getexif().get(ExifTags.Base.Make)), values.shape[:2]) if segments else None
    return values[..., ::-1] if values.ndim == 3 else values, plane
