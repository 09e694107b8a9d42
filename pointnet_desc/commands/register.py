"""`register`."""

import logging
from pathlib import Path

from numpy.typing import ArrayLike

from pointnet_desc.core.clouds import as_cloud, check_voxel_size
from pointnet_desc.core.errors import InputError
from pointnet_desc.core.rigid import move
from pointnet_desc.io.cloud_records import encode_ply
from pointnet_desc.io.clouds import CLOUD_SUFFIXES, read_cloud
from pointnet_desc.io.files import claim_outputs, write_bytes, write_text
from pointnet_desc.io.images import encode_picture
from pointnet_desc.models import ModelLike, load_for
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.report.cloud_pictures import draw_registration
from pointnet_desc.tasks.register import RegisterResult, register_clouds

FILES = MATRIX, ALIGNED, PICTURE = "target_from_source.txt", "aligned.ply", "registration.png"


def register(
    source: str | Path | ArrayLike,
    target: str | Path | ArrayLike,
    model: ModelLike = "scan",
    *,
    out: str | Path | None = None,
    voxel_size: float | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> RegisterResult:
    """Register two clouds, given as files or as points (N, 3). An accepted result is written to the folder `out`."""
    if out is not None:
        if Path(out).suffix.lower() in (*CLOUD_SUFFIXES, ".png") and not Path(out).is_dir():
            raise InputError(f"{out}: out must be a folder, which gets {', '.join(FILES)}")
        claim_outputs([Path(out) / name for name in FILES], overwrite)
    moving, fixed = (
        read_cloud(cloud) if isinstance(cloud, str | Path) else as_cloud(cloud, name)
        for cloud, name in ((source, "the source"), (target, "the target"))
    )
    size = None if voxel_size is None else check_voxel_size(voxel_size)
    result = register_clouds(load_for(CloudModel, model, device), moving, fixed, size, seed)
    if result.voxel_size:
        logging.getLogger(__name__).info("voxel size: %g", result.voxel_size)
    if out is not None and (matrix := result.target_from_source) is not None:
        write_bytes(Path(out) / PICTURE, encode_picture(draw_registration(moving, fixed, matrix), ".png"))
        write_bytes(Path(out) / ALIGNED, encode_ply(move(matrix, moving)))
        write_text(Path(out) / MATRIX, result.as_text())
    return result
