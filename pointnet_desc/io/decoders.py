"""Image formats to arrays. Each header's size is checked before anything is allocated."""

import io
import logging
import struct
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import MOST_PIXELS, check_size
from pointnet_desc.core.lazy import OnDemand
from pointnet_desc.io.radiometric import raw_plane

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_OF_PILLOW = ("JPEG", "BMP", "PPM", "WEBP", "GIF", "JPEG2000", "AVIF", "SUN")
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


def _unlisted(file: tifffile.TiffFile) -> int:
    """The frames that the description gives. ImageJ lists only the first of a large stack as a page."""
    described = (file.imagej_metadata or {}).get("images") or (
        file.is_shaped and file.series[0].size // file.pages.first.size
    )
    return int(described or 1)


def tiff_frames(file: tifffile.TiffFile) -> Sequence[np.ndarray]:
    """The pages of the first one's size, read while the file is open. Others are previews."""
    pages, handle = list(file.pages), file.filehandle
    handle.seek(file.pages.next_page_offset or 0)
    # tifffile ends a list of pages that leads out of the file. A lone page may point to the file's very end.
    beyond = int.from_bytes(handle.read(file.tiff.offsetsize), "little" if file.byteorder == "<" else "big")
    if beyond and not (len(pages) == 1 and beyond == handle.size and _unlisted(file) == 1):
        raise InputError("it is cut short after some of its pages")
    if len(pages) > 1 or (count := _unlisted(file)) == 1:
        return OnDemand([page.aspage() for page in pages if page.shape == pages[0].shape], tiff_values)
    first = file.pages.first
    starts = range(first.dataoffsets[0], first.dataoffsets[0] + count * first.nbytes, first.nbytes)
    if not first.is_contiguous or starts.stop > handle.size:
        raise InputError(f"it is cut short: it should hold {count} frames")
    check_size(first.imagelength, first.imagewidth)

    def read(start: int) -> np.ndarray:
        handle.seek(start)
        return handle.read_array(np.dtype(first.dtype).newbyteorder(file.byteorder), first.size).reshape(first.shape)

    return OnDemand(starts, read)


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
