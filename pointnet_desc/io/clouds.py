"""Point cloud files, read in float64."""

import io
import warnings
from pathlib import Path

import numpy as np

from pointnet_desc.core.clouds import as_cloud, check_count
from pointnet_desc.core.errors import InputError
from pointnet_desc.io.cloud_records import decode_pcd, decode_ply
from pointnet_desc.io.cloud_text import decode_text
from pointnet_desc.io.files import read_bytes
from pointnet_desc.io.folders import find_files
from pointnet_desc.io.images import is_table

_SURE_SUFFIXES = (".ply", ".pcd", ".las", ".laz", ".xyz", ".xyzn", ".xyzrgb", ".pts")
TEXT_SUFFIXES = (".csv", ".txt", ".asc")
CLOUD_SUFFIXES = _SURE_SUFFIXES + TEXT_SUFFIXES
_LAS_CHUNK = 1_000_000


def _decode_las(data: bytes) -> np.ndarray:
    import laspy

    with laspy.open(io.BytesIO(data)) as file:
        header = file.header
        check_count(count := header.point_count)
        held = max(0, len(data) - header.offset_to_point_data) // header.point_format.size
        if not header.are_points_compressed and held < count:
            raise InputError(f"it is cut short: its header gives {count:,} points, and it holds {held:,}")
        parts = [np.column_stack([chunk.x, chunk.y, chunk.z]) for chunk in file.chunk_iterator(_LAS_CHUNK)]
    return np.concatenate([np.empty((0, 3)), *parts])


def _decode(data: bytes, suffix: str) -> np.ndarray:
    if not data:
        raise InputError("the file is empty")
    if data.startswith(b"LASF") or suffix in (".las", ".laz"):
        return _decode_las(data)
    if data.startswith(b"ply") or suffix == ".ply":
        return decode_ply(data)
    if data.startswith(b"# .PCD") or suffix == ".pcd":
        return decode_pcd(data)
    if suffix not in CLOUD_SUFFIXES:
        raise InputError(f"not a point cloud: expected one of {' '.join(CLOUD_SUFFIXES)}")
    return decode_text(data.decode("utf-8-sig"))


def read_cloud(path: str | Path) -> np.ndarray:
    """Points (N, 3) in float64 and the file's own units, less those that are not finite or mark no return."""
    if is_table(Path(path)):
        raise InputError(
            f"{path}: it is a table of temperatures, not a cloud; if it is one, name its columns x, y and z"
        )
    data = read_bytes(Path(path))
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy's, on a table with no rows and on a signalling NaN.
            points = _decode(data, Path(path).suffix.lower())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text, or damaged") from None
    except Exception as error:  # On a damaged file the parsers raise errors of every type.
        raise InputError(f"{path}: not a point cloud, or a cut or damaged one") from error
    return as_cloud(points, str(path))


def list_clouds(folder: Path) -> list[Path]:
    """The clouds at any depth. A .csv or .txt file may be anything, so it counts only where there is no other cloud."""
    paths = find_files(folder)
    sure, text = ([path for path in paths if path.suffix.lower() in kind] for kind in (_SURE_SUFFIXES, TEXT_SUFFIXES))
    return sure or text
