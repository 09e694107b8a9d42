"""`match`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pointnet_desc.core.errors import InputError
from pointnet_desc.io.files import claim_outputs, write_bytes
from pointnet_desc.io.folders import mask_files
from pointnet_desc.io.images import PICTURE_SUFFIXES, encode_picture, palette_doubt, read_image
from pointnet_desc.models import ModelLike, load_for
from pointnet_desc.models.images import ImageModel
from pointnet_desc.report.pictures import draw_matches
from pointnet_desc.tasks.match import MatchResult, match_images


def match(
    a: str | Path | ArrayLike,
    b: str | Path | ArrayLike,
    model: ModelLike = "thermal",
    *,
    out: str | Path | None = None,
    masks: str | Path | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> MatchResult:
    """Match two images, given as files or arrays. `out` is a PNG or JPEG to draw, or a folder for matches.png."""
    first, second = (read_image(image) if isinstance(image, str | Path) else np.asarray(image) for image in (a, b))
    picture = None if out is None else Path(out)
    if picture:
        picture = picture / "matches.png" if picture.is_dir() or not picture.suffix else picture
        if picture.suffix.lower() not in PICTURE_SUFFIXES:
            raise InputError(f"{picture}: a picture's name must end in {' or '.join(PICTURE_SUFFIXES)}")
        claim_outputs([picture], overwrite)
    allowed = (None, None)
    if masks:
        if not isinstance(a, str | Path) or not isinstance(b, str | Path):
            raise InputError("masks are found by file name, so both images must be files")
        files = mask_files(Path(masks), [Path(a).name, Path(b).name])
        allowed = (files[0], files[1])

    result = match_images(load_for(ImageModel, model, device), (first, second), allowed, seed)
    if result.reason:
        named = (Path(image) for image in (a, b) if isinstance(image, str | Path))
        result = replace(result, reason=result.reason + palette_doubt(named))
    if picture:
        drawn = draw_matches(first, second, result.points0, result.points1)
        write_bytes(picture, encode_picture(drawn, picture.suffix))
    return result
