"""The one reader of frames: at their full depth, and in the order of their temperatures."""

import io
import logging
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import tifffile

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import luminance
from pointnet_desc.io.decoders import TIFF_MAGIC, decode_other, decode_png, decode_tiff, decoding
from pointnet_desc.io.files import read_bytes, read_start
from pointnet_desc.io.palettes import looks_false, palette_order
from pointnet_desc.io.sequences import VIDEO_SUFFIXES, is_frame, read_frame
from pointnet_desc.io.tables import decode_table, is_frame_table

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp")
TABLE_SUFFIXES = (".csv", ".txt")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_MOST_BYTES = 2**30


def is_table(path: Path) -> bool:
    """Whether a text file holds a frame, and not a cloud or anything else."""
    return path.suffix.lower() in TABLE_SUFFIXES and path.is_file() and is_frame_table(read_start(path))


def _note(path: Path, what: str) -> None:
    """The command line shows the first of each kind."""
    logging.getLogger(__name__).info("%s: %s", path, what, extra={"once": what})


def _stored(path: Path) -> np.ndarray:
    if is_frame(path):
        return read_frame(path)
    if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file():
        raise InputError(f"{path}: it is a video, where one frame is needed: add /00000.tiff to its name for the first")
    data = read_bytes(path, _MOST_BYTES)
    with decoding(path):
        if path.suffix.lower() in TABLE_SUFFIXES:
            return decode_table(data.decode("utf-8-sig", "replace"))
        if data.startswith((*TIFF_MAGIC, b"\x89PNG")):
            return decode_tiff(data) if data.startswith(TIFF_MAGIC) else decode_png(data)
        picture, plane = decode_other(data)
    if plane is None:
        return picture
    _note(path, f"using the {plane.shape[1]}x{plane.shape[0]} raw plane, not the preview")
    return plane


def read_plain(path: Path) -> np.ndarray:
    """RGB (H, W, 3) or (H, W), with false colour left as it is."""
    values = _stored(path)
    if values.ndim == 2:
        return values
    return values[..., :3] if values.shape[-1] >= 3 else values[..., 0]


def read_colours(path: str | Path) -> np.ndarray:
    """RGB (H, W, 3) where the file has true colour, else (H, W)."""
    values = read_plain(Path(path))
    if found := palette_order(values):
        _note(Path(path), f"false colour, read by {found[1]}")
        return found[0]
    return values


def read_image(path: str | Path) -> np.ndarray:
    """A 2-D array in the file's own units and stored orientation.

    A radiometric JPEG gives its raw counts, false colour its place in the palette, and other colour float32 luminance.
    """
    return luminance(read_colours(path))


def palette_doubt(paths: Iterable[Path]) -> str:
    """What to add to the reason for a failure, if one of the images may be in a palette that is not known."""
    path = next((path for path in paths if looks_false(read_colours(path))), None)
    return (
        f"; {path} may be in an unknown false-colour palette: export it in grey, or with its scale bar" if path else ""
    )


def frame_bytes(path: Path) -> bytes:
    """The file; or, for a frame of a video or a stack, a TIFF."""
    if not is_frame(path):
        return read_bytes(path, _MOST_BYTES)
    tifffile.imwrite(data := io.BytesIO(), read_plain(path))
    return data.getvalue()


def encode_picture(rgb: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, rgb[..., ::-1] if rgb.ndim == 3 else rgb)[1].tobytes()
