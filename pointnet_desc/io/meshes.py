"""Meshes and their textures, through trimesh."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.meshes import MeshPart
from pointnet_desc.io.clouds import read_cloud
from pointnet_desc.io.files import read_bytes

MESH_SUFFIXES = (".obj", ".glb", ".gltf", ".stl", ".off")
NEEDS_EXTRA = 'meshes need trimesh and Open3D: pip install "pointnet-desc[mesh]"'


def import_open3d() -> Any:
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise InputError(f"{NEEDS_EXTRA} ({error})") from None
    return open3d


def is_mesh(path: Path) -> bool:
    """A PLY is a cloud unless it names a texture."""
    if path.suffix.lower() == ".ply" and path.is_file():
        header = read_bytes(path).partition(b"end_header")[0]
        return re.search(rb"comment\s+texturefile", header, re.IGNORECASE) is not None
    return path.suffix.lower() in MESH_SUFFIXES and not path.is_dir()


def _part(mesh: Any) -> MeshPart:
    vertices, faces, visual = np.array(mesh.vertices, np.float64), np.array(mesh.faces), mesh.visual
    if not np.isfinite(vertices).all() or faces.min() < 0 or faces.max() >= len(vertices):
        raise ValueError("its faces do not fit its vertices")
    material = getattr(visual, "material", None)
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    # For a texture that it could not read, trimesh makes up one of 2x2.
    if image is not None and min(image.size) > 2 and visual.uv is not None:
        texture = np.array(image if image.mode[0] in "IF" or image.mode == "L" else image.convert("RGB"), np.float32)
        return MeshPart(vertices, faces, np.array(visual.uv, np.float32), texture)
    if visual.kind in ("vertex", "face"):
        return MeshPart(vertices, faces, np.array(visual.vertex_colors[:, :3], np.float32))
    return MeshPart(vertices, faces)


def read_mesh(path: Path) -> list[MeshPart]:
    """One part for each material, in the file's own frame and units."""
    try:
        import trimesh
    except ImportError:
        raise InputError(f"{path}: {NEEDS_EXTRA}") from None
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.suffix.lower() == ".ply":
        read_cloud(path)  # It holds the file to the counts in its header, which trimesh does not.
    try:
        with warnings.catch_warnings(action="ignore"):
            meshes = trimesh.load_scene(path, process=False).dump()
            parts = [_part(mesh) for mesh in meshes if len(getattr(mesh, "faces", ()))]
    except Exception as error:  # On a damaged file the parsers raise errors of every type.
        raise InputError(f"{path}: not a mesh, or a cut or damaged one, or its texture is") from error
    if not sum(part.areas().sum() for part in parts):
        raise InputError(f"{path}: it has no faces")
    return parts


def read_textured(path: Path) -> list[MeshPart]:
    parts = read_mesh(path)
    if all(part.paint is None for part in parts):
        raise InputError(
            f"{path}: it has no texture, or a file of its material is missing; --model scan takes its shape alone"
        )
    return parts
