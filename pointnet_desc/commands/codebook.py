"""`codebook`, and the codebook's file."""

from pathlib import Path

import torch

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.hardware import choose_device
from pointnet_desc.io.files import claim_outputs
from pointnet_desc.io.folders import read_posed
from pointnet_desc.io.tensors import Stored, read_stored, write_stored
from pointnet_desc.models import ModelLike, load, rebuild
from pointnet_desc.pipeline.codebook import Codebook
from pointnet_desc.tasks.codebook import build_codebook

_ARRAYS = ("descriptors", "point_ids", "points", "axis")
_ENCODER = "encoder."


def codebook(
    data: str | Path,
    out: str | Path,
    model: ModelLike = "thermal",
    *,
    views: int = 8,
    centres: int = 10,
    masks: str | Path | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> Codebook:
    """Build a codebook from the posed images in `data`, with `views` synthetic views of each, and write it to `out`."""
    if not 0 <= views <= 256 or centres < 1:
        raise InputError("views must be from 0 to 256, and centres at least 1")
    scene = read_posed(Path(data), Path(masks) if masks else None)
    claim_outputs([Path(out)], overwrite)
    book = build_codebook(scene, load(model, device), views, centres, seed, choose_device(device))
    tensors = {name: torch.from_numpy(getattr(book, name)) for name in _ARRAYS}
    tensors |= {_ENCODER + name: weight for name, weight in book.model.weights.items()}
    notes = {"images": len(scene.views), "views": views, "centres": centres, "seed": seed}
    write_stored(Path(out), Stored("codebook", tensors, book.model.settings, notes))
    return book


def load_codebook(path: str | Path, device: str = "auto") -> Codebook:
    """A codebook with its model, from its file alone."""
    stored = read_stored(Path(path))
    if stored.kind != "codebook" or not stored.tensors.keys() >= set(_ARRAYS):
        raise InputError(f"{path} is not a codebook")
    descriptors, point_ids, points, axis = (stored.tensors[name].numpy() for name in _ARRAYS)
    weights = {name.removeprefix(_ENCODER): t for name, t in stored.tensors.items() if name.startswith(_ENCODER)}
    model = rebuild(stored.encoder, weights, Path(path), choose_device(device))
    if descriptors.shape != (*point_ids.shape, model.size) or ((point_ids < 0) | (point_ids >= len(points))).any():
        raise InputError(f"{path}: its descriptors, point IDs and points do not agree")
    return Codebook(descriptors, point_ids, points, axis, model)
