"""What a frame's EXIF says of its lens and its place."""

import io
import math
import warnings
from dataclasses import dataclass

from PIL import ExifTags, Image

_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0, 5: 1e-3}  # In each FocalPlaneResolutionUnit.
_FULL_FRAME_DIAGONAL = math.hypot(36, 24)
_PLAUSIBLE = (0.2, 50)  # Focal lengths, in frame diagonals.
_Tag, _Gps = ExifTags.Base, ExifTags.GPS


@dataclass(frozen=True)
class Exif:
    focal: float | None = None
    """Pixels."""
    place: tuple[float, float, float] | None = None
    """Degrees of latitude and longitude, and metres of altitude, which is NaN where it is not given."""


def _focal(tags: dict, size: tuple[int, int]) -> float | None:
    density = float(tags.get(_Tag.FocalPlaneXResolution, 0)) / _MILLIMETRES.get(
        tags.get(_Tag.FocalPlaneResolutionUnit, 2), math.inf
    )
    resizing = size[1] / (tags.get(_Tag.ExifImageWidth) or size[1])
    diagonal = math.hypot(*size)
    candidates = (
        float(tags.get(_Tag.FocalLength, 0)) * density * resizing,
        float(tags.get(_Tag.FocalLengthIn35mmFilm, 0)) * diagonal / _FULL_FRAME_DIAGONAL,
    )
    return next((focal for focal in candidates if _PLAUSIBLE[0] < focal / diagonal < _PLAUSIBLE[1]), None)


def _place(tags: dict) -> tuple[float, float, float] | None:
    if _Gps.GPSLatitude not in tags or _Gps.GPSLongitude not in tags:
        return None
    latitude, longitude = (
        sum(float(part) / 60**power for power, part in enumerate(tags[tag]))
        * (-1 if tags.get(side) in ("S", "W") else 1)
        for tag, side in ((_Gps.GPSLatitude, _Gps.GPSLatitudeRef), (_Gps.GPSLongitude, _Gps.GPSLongitudeRef))
    )
    altitude = float(tags.get(_Gps.GPSAltitude, math.nan)) * (-1 if tags.get(_Gps.GPSAltitudeRef) in (1, b"\1") else 1)
    has_fix = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)  # Without one, both are 0.
    return (latitude, longitude, altitude) if has_fix else None


def read_exif(data: bytes, size: tuple[int, int]) -> Exif:
    """From an image file's bytes. Tags that make no sense count as absent."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if data[:2] in (b"II", b"MM"):  # Pillow does not open every camera's TIFF, but it reads the tags.
                (tags := Image.Exif()).load(data)
            else:
                tags = Image.open(io.BytesIO(data)).getexif()
            return Exif(
                _focal({**tags, **tags.get_ifd(ExifTags.IFD.Exif)}, size), _place(tags.get_ifd(ExifTags.IFD.GPSInfo))
            )
    except Exception:  # On damaged tags Pillow raises errors of every type.
        return Exif()
