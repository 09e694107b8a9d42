"""What a codebook's file holds beside its encoder. docs/formats.md gives the layout."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.records import Camera

_REQUIRED = ("descriptors", "point_ids", "points", "axis")
_OPTIONAL = ("directions", "surface")
_LENGTHS = ("voxel_size", "distance")
_CAMERA = "camera"


def encode_fields(fields: dict[str, Any]) -> dict[str, Tensor]:
    tensors = {name: torch.from_numpy(fields[name]) for name in _REQUIRED + _OPTIONAL if fields[name] is not None}
    tensors |= {name: torch.tensor(fields[name], dtype=torch.float64) for name in _LENGTHS if fields[name]}
    if camera := fields[_CAMERA]:
        (fx, _, cx), (_, fy, cy), _ = camera.matrix
        tensors[_CAMERA] = torch.tensor([*camera.size[::-1], fx, fy, cx, cy, *camera.distortion], dtype=torch.float64)
    return tensors


def _camera(values: np.ndarray) -> Camera:
    width, height, fx, fy, cx, cy, *distortion = values.tolist()
    return Camera(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), (int(height), int(width)), tuple(distortion))


def decode_fields(path: Path, arrays: dict[str, Any], size: int) -> dict[str, Any]:
    """A codebook's fields, less its model, whose descriptors have `size` numbers."""
    if not arrays.keys() >= set(_REQUIRED):
        raise InputError(f"{path} is not a codebook")
    fields = {name: arrays[name] for name in _REQUIRED + _OPTIONAL if name in arrays}
    ids, points = fields["point_ids"], fields["points"]
    try:
        fields |= {name: arrays[name].item() for name in _LENGTHS if name in arrays}
        fields |= {_CAMERA: _camera(arrays[_CAMERA])} if _CAMERA in arrays else {}
        sound = (
            fields["descriptors"].shape == (len(ids), size)
            and ids.shape == (len(ids),)
            and ids.dtype.kind in "iu"
            and 0 <= ids.min() <= ids.max() < len(points)
            and all(fields[name].shape[1:] == (3,) for name in ("points", *_OPTIONAL) if name in fields)
            and all(fields[name] > 0 for name in _LENGTHS if name in fields)
        )
    except TypeError, ValueError:
        sound = False
    if not sound:
        raise InputError(f"{path}: its descriptors, point IDs and points are empty or do not agree")
    if len(fields.get("directions", ids)) != len(ids):  # They only shorten RANSAC, so rows may be edited without them.
        logging.getLogger(__name__).warning("%s: its directions do not fit its descriptors, and are not used", path)
        del fields["directions"]
    return fields
