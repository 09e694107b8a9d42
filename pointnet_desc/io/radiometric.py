"""The raw plane in a radiometric JPEG: FLIR's FFF record, which other makers use too, and DJI's bare counts."""

import math
import struct
from collections.abc import Iterator, Sequence

import imagecodecs
import numpy as np

from pointnet_desc.core.frames import check_size

FFF_MAGIC = b"FFF\0"
_MAKERS, _PNG = (b"FLIR\0", b"WORK\0"), b"\x89PNG"  # The second is Workswell.
_RAW_RECORD, _ENTRY, _MOST_RECORDS = 1, 32, 1000


def fff_records(data: bytes | memoryview) -> Iterator[tuple[int, int, int]]:
    """Each record's type, start and end. Raises ValueError or struct.error where the file is damaged."""
    order = ">" if struct.unpack_from(">I", data, 20)[0] < 2**16 else "<"  # Its version is a small number.
    start, count = struct.unpack_from(f"{order}II", data, 24)
    if data[:4] != FFF_MAGIC or count > _MOST_RECORDS:
        raise ValueError("not an FFF header")
    for index in range(count):
        kind, offset, length = struct.unpack_from(f"{order}H10xII", data, start + _ENTRY * index)
        if kind and offset + length > len(data):
            raise ValueError("a record lies past the end")
        if kind:
            yield kind, offset, offset + length


def _roughness(plane: np.ndarray) -> float:
    return float(np.abs(np.diff(plane.astype(np.int32))).mean())


def fff_plane(data: bytes) -> np.ndarray | None:
    """(H, W) 16-bit counts, if there is a raw record."""
    record = next((data[start:end] for kind, start, end in fff_records(data) if kind == _RAW_RECORD), None)
    if record is None:
        return None
    order = "<" if record[0] == 2 else ">"  # Its first word is 2, in its own order.
    (width, height), body = struct.unpack_from(f"{order}HH", record, 2), record[32:]
    check_size(height, width)
    if not body.startswith(_PNG):
        return np.frombuffer(body, f"{order}u2", width * height).reshape(height, width).astype(np.uint16)
    if struct.unpack_from(">IIBB", body, 16) != (width, height, 16, 0):
        raise ValueError("its PNG is not the plane that it describes")
    plane = imagecodecs.png_decode(body).reshape(height, width)
    return min(plane, plane.byteswap(), key=_roughness)  # Most cameras, but not all, swap a PNG's bytes.


def _dji_plane(data: bytes, preview: tuple[int, int]) -> np.ndarray | None:
    """It has no header. Its shape is the preview's, which may be enlarged."""
    height = round(math.sqrt(len(data) / 2 * preview[0] / preview[1]))
    width = round(height * preview[1] / preview[0])
    if not data or 2 * width * height != len(data):
        return None
    check_size(height, width)
    return np.frombuffer(data, "<u2").reshape(height, width).astype(np.uint16)


def raw_plane(segments: Sequence[tuple[str, bytes]], maker: str, preview: tuple[int, int]) -> np.ndarray | None:
    """From a JPEG's application segments, and the height and width of its picture."""
    if parts := [data for marker, data in segments if marker == "APP1" and data.startswith(_MAKERS)]:
        return fff_plane(b"".join(part[8:] for part in parts))
    if maker.startswith("DJI"):
        return _dji_plane(b"".join(data for marker, data in segments if marker == "APP3"), preview)
    return None
