"""`codebook`, and the codebook's file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.hardware import choose_device
from pointnet_desc.core.meshes import sample_surface
from pointnet_desc.io.clouds import CLOUD_SUFFIXES, read_cloud
from pointnet_desc.io.codebooks import decode_fields, encode_fields
from pointnet_desc.io.colmap import CameraLike
from pointnet_desc.io.files import claim_outputs
from pointnet_desc.io.folders import is_posed, read_posed
from pointnet_desc.io.images import IMAGE_SUFFIXES, is_table
from pointnet_desc.io.meshes import is_mesh, read_mesh, read_textured
from pointnet_desc.io.sequences import is_sequence
from pointnet_desc.io.tensors import Stored, StoredRows, read_stored, write_stored
from pointnet_desc.models import ModelLike, load, load_for, rebuild
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.models.images import ImageModel
from pointnet_desc.pipeline.codebook import Codebook
from pointnet_desc.synthetic.render import PIXELS, Renderer
from pointnet_desc.tasks import codebook_cloud, codebook_images, codebook_mesh

_ENCODER = "encoder."
_VIEWS = {"images": codebook_images.VIEWS, "mesh": codebook_mesh.VIEWS, "cloud": codebook_cloud.VIEWS}
_MOST_VIEWS = {"images": 256, "mesh": 50_000, "cloud": 1000}
_PIXELS = (64, 2048)


def _kind(data: Path, model: ModelLike | None) -> str:
    """A mesh can be taken by its texture or by its shape, and the model says which."""
    if is_sequence(data) or not (
        data.is_file() or is_mesh(data) or (data.suffix.lower() in CLOUD_SUFFIXES and not data.is_dir())
    ):
        return "images"
    if data.suffix.lower() in IMAGE_SUFFIXES or is_table(data):
        raise InputError(f"{data}: one image gives no 3D points: give a folder of posed images, a mesh or a cloud")
    if model is None or not (is_mesh(data) or data.suffix.lower() == ".ply"):
        return "mesh" if is_mesh(data) else "cloud"
    return "mesh" if isinstance(load(model, "cpu"), ImageModel) else "cloud"


def codebook(
    data: str | Path,
    out: str | Path,
    model: ModelLike | None = None,
    *,
    views: int | None = None,
    centres: int | None = None,
    camera: CameraLike | None = None,
    focal: float | None = None,
    masks: str | Path | None = None,
    pixels: int | None = None,
    voxel_size: float | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> Codebook:
    """Build a codebook from a folder of images, a textured mesh or a cloud.

    Images with no poses are reconstructed first, with the `camera` or `focal` length if one is given.
    `views` are the synthetic views of each image, or of the mesh or the cloud. Without `centres`, each point gets as
    many as it needs. `pixels` is how large a mesh will typically appear in queries.
    """
    data, out, chosen = Path(data), Path(out), choose_device(device)
    kind = _kind(data, model)
    views = _VIEWS[kind] if views is None else views
    if not 0 <= views <= _MOST_VIEWS[kind] or (centres is not None and centres < 1):
        raise InputError(f"views must be from 0 to {_MOST_VIEWS[kind]}, and centres at least 1")
    if any(
        value is not None and kind != own
        for own, value in {"images": masks, "mesh": pixels, "cloud": voxel_size}.items()
    ):
        raise InputError("masks apply to images alone, pixels to a textured mesh, and a voxel size to clouds")
    if pixels is not None and not _PIXELS[0] <= pixels <= _PIXELS[1]:
        raise InputError(f"pixels must be from {_PIXELS[0]} to {_PIXELS[1]}")
    if (camera is not None or focal is not None) and (kind != "images" or is_posed(data)):
        raise InputError("a camera or a focal length applies only to images that have no poses")
    claim_outputs([out], overwrite)
    if kind == "images":
        of_images, folder = load_for(ImageModel, model or "thermal", device), Path(masks) if masks else None
        if is_posed(data):
            scene = read_posed(data, folder, colour=True)
        else:
            from pointnet_desc.commands.reconstruct import pose_frames  # Late: `locate` needs no pycolmap.

            scene = pose_frames(data, of_images, camera, focal, folder, seed)
        book = codebook_images.build_codebook(scene, of_images, views, centres, seed, chosen)
    elif kind == "mesh":
        renderer, of_images = Renderer(read_textured(data)), load_for(ImageModel, model or "thermal", device)
        book = codebook_mesh.build_codebook(renderer, of_images, views, pixels or PIXELS, centres, seed, chosen)
    else:
        cloud = sample_surface(read_mesh(data), seed) if is_mesh(data) else read_cloud(data)
        book = codebook_cloud.build_codebook(
            cloud, load_for(CloudModel, model or "scan", device), voxel_size, views, centres, seed
        )
    save_codebook(book, out, {"from": kind, "views": views, "centres": centres, "seed": seed})
    return book


def save_codebook(book: Codebook, path: Path, notes: dict[str, Any]) -> None:
    tensors = encode_fields(vars(book)) | {_ENCODER + name: weight for name, weight in book.model.weights.items()}
    write_stored(path, Stored("codebook", tensors, book.model.settings, notes))


def open_codebook(path: Path, device: str) -> Codebook:
    """A codebook whose descriptors stay in its file, to be read a slice at a time."""
    stored = read_stored(path, skipped="descriptors")
    if stored.kind != "codebook":
        raise InputError(f"{path} is not a codebook")
    weights = {name.removeprefix(_ENCODER): t for name, t in stored.tensors.items() if name.startswith(_ENCODER)}
    model = rebuild(stored.encoder, weights, path, choose_device(device))
    arrays: dict[str, Any] = {name: t.numpy() for name, t in stored.tensors.items() if not name.startswith(_ENCODER)}
    book = Codebook(
        model=model, **decode_fields(path, arrays | {"descriptors": StoredRows(path, "descriptors")}, model.size)
    )
    if isinstance(model, CloudModel) != (book.voxel_size is not None):
        raise InputError(f"{path}: a voxel size belongs to a cloud's codebook, and to no other")
    return book


def load_codebook(path: str | Path, device: str = "auto") -> Codebook:
    """A codebook with its model, from its file alone."""
    book = open_codebook(Path(path), device)
    return replace(book, descriptors=book.descriptors[:])
