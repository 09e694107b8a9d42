"""`codebook`, and the codebook's file."""

from pathlib import Path

import torch

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.hardware import choose_device
from pointnet_desc.core.records import PosedImages
from pointnet_desc.io.clouds import CLOUD_SUFFIXES, read_cloud
from pointnet_desc.io.files import claim_outputs
from pointnet_desc.io.folders import read_posed
from pointnet_desc.io.tensors import Stored, read_stored, write_stored
from pointnet_desc.models import ModelLike, load_for, rebuild
from pointnet_desc.models.base import ImageModel
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.pipeline.codebook import Codebook
from pointnet_desc.tasks.codebook import build_cloud_codebook, build_codebook

_ARRAYS = ("descriptors", "point_ids", "points", "axis")
_ENCODER, _VOXEL_SIZE = "encoder.", "voxel_size"


def codebook(
    data: str | Path,
    out: str | Path,
    model: ModelLike | None = None,
    *,
    views: int = 8,
    centres: int = 10,
    masks: str | Path | None = None,
    voxel_size: float | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> Codebook:
    """Build a codebook from a folder of posed images or a cloud's file, with `views` synthetic views of each."""
    data = Path(data)
    if not 0 <= views <= 256 or centres < 1:
        raise InputError("views must be from 0 to 256, and centres at least 1")
    of_cloud = data.is_file() or (data.suffix.lower() in CLOUD_SUFFIXES and not data.is_dir())
    if masks if of_cloud else voxel_size is not None:
        raise InputError("masks apply to images alone, and a voxel size to clouds alone")
    scene = read_cloud(data) if of_cloud else read_posed(data, Path(masks) if masks else None)
    claim_outputs([Path(out)], overwrite)
    notes = {"views": views, "centres": centres, "seed": seed}
    if isinstance(scene, PosedImages):
        of_images = load_for(ImageModel, model or "thermal", device)
        book = build_codebook(scene, of_images, views, centres, seed, choose_device(device))
        notes["images"] = len(scene.views)
    else:
        book = build_cloud_codebook(
            scene, load_for(CloudModel, model or "scan", device), voxel_size, views, centres, seed
        )
    tensors = {name: torch.from_numpy(getattr(book, name)) for name in _ARRAYS}
    tensors |= {_ENCODER + name: weight for name, weight in book.model.weights.items()}
    if book.voxel_size:
        tensors[_VOXEL_SIZE] = torch.tensor(book.voxel_size, dtype=torch.float64)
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
    voxel_size = stored.tensors[_VOXEL_SIZE].item() if _VOXEL_SIZE in stored.tensors else None
    return Codebook(descriptors, point_ids, points, axis, model, voxel_size)
