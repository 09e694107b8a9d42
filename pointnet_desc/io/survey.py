"""A folder of frames to reconstruct: their names, lenses and places."""

import hashlib
import logging
import math
import re
from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import as_frame, luminance, thumbnail
from pointnet_desc.core.geometry import centred_camera
from pointnet_desc.core.progress import progress
from pointnet_desc.core.records import Lens, Survey
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.io.colmap import CameraLike, camera_for, given_cameras
from pointnet_desc.io.exif import read_exif
from pointnet_desc.io.folders import ImageFiles, image_root, list_images, mask_files
from pointnet_desc.io.images import frame_bytes, read_colours, read_image
from pointnet_desc.io.sequences import is_frame

MOST_FRAMES = 5000
_FOCALS = (0.15, 100)  # In frame diagonals.
_GUESS = 1.0
_SHORT_SEQUENCE, _NEW_VIEW = 100, 0.5  # Frames; the correlation of thumbnails.


def _lenses(
    sizes: list[tuple[int, int]], tagged: list[float | None], camera: CameraLike | None, focal: float | None
) -> tuple[list[Lens], np.ndarray]:
    """One for each size, and for each focal length in the EXIF where none is given."""
    kinds = [(size, None if camera is not None or focal else own) for size, own in zip(sizes, tagged, strict=True)]
    counts, cameras, lenses = Counter(kinds), given_cameras(camera), []
    commonest = counts.most_common(1)[0][0][0]
    if focal is not None and not _FOCALS[0] <= focal / math.hypot(*commonest) <= _FOCALS[1]:
        raise InputError(
            f"a focal length of {focal:g} px does not suit {commonest[1]}x{commonest[0]} frames:"
            " in pixels, it is the lens's millimetres over a pixel's"
        )
    for size, own in counts:
        if given := camera_for(size, cameras):
            lenses.append(Lens(given, "camera"))
        elif focal and size == commonest:
            lenses.append(Lens(centred_camera(size, focal), "focal"))
        else:
            guess = (focal / math.hypot(*commonest) if focal else _GUESS) * math.hypot(*size)
            lenses.append(Lens(centred_camera(size, own or guess), "exif" if own else "data"))
    return lenses, np.array([list(counts).index(kind) for kind in kinds])


def _key_frames(paths: list[Path]) -> list[Path]:
    """Of a long video or stack, the frames that look different from the last one taken, and the last of all."""
    kept = []
    for _, group in groupby(paths, lambda path: path.parent):
        if len(own := list(group)) <= _SHORT_SEQUENCE or not is_frame(own[0]):
            kept += own
            continue
        looks = np.array(
            [thumbnail(as_frame(read_image(path))) for path in progress(own, "choosing frames")], np.float32
        )
        rows = np.flatnonzero(looks.any(1))
        looks, taken = unit(looks - np.median(looks, 0)), rows[:1].tolist()  # Less an overlay, which all frames share.
        for row in rows[1:].tolist():
            taken += [row] * bool(looks[row] @ looks[taken[-1]] < _NEW_VIEW or row == rows[-1])
        kept += [own[row] for row in taken or [0]]
        logging.getLogger(__name__).info("%s: took %d of %d frames", own[0].parent, len(taken), len(own))
    return kept


def _units(kinds: set[np.dtype]) -> str:
    if len(kinds) > 1:
        return "each file's own values, whose types differ"
    if (kind := kinds.pop()).itemsize == 1:
        return "grey levels, or places in a palette"
    return "the files' own floating-point values" if kind.kind == "f" else f"the files' {8 * kind.itemsize}-bit counts"


def read_survey(folder: Path, camera: CameraLike | None, focal: float | None, masks: Path | None) -> Survey:
    """Reads every frame once, so that a bad one is named before any work."""
    if camera is not None and focal is not None:
        raise InputError("give a camera or a focal length, not both")
    root, paths = image_root(folder), _key_frames(list_images(folder))
    names = [path.relative_to(root).as_posix() for path in paths]
    if odd := [name for name in names if re.search(r"[\0-\x1f\ud800-\udfff]", name)]:
        raise InputError(f"{odd[0]!a}: COLMAP cannot store this name, which is not UTF-8 text on one line: rename it")
    if len(paths) > MOST_FRAMES:
        raise InputError(f"{folder}: it has {len(paths):,} frames, and the limit is {MOST_FRAMES:,}")
    sizes, thumbnails, tags, kinds, digest = [], [], [], set(), hashlib.sha256()
    for path in progress(paths, "reading"):
        image = read_colours(path)
        digest.update(data := frame_bytes(path))
        sizes.append((image.shape[0], image.shape[1]))
        thumbnails.append(thumbnail(as_frame(luminance(image))))
        tags.append(read_exif(data, sizes[-1]))
        kinds.add(image.dtype.newbyteorder("="))
    allowed = mask_files(masks, names, sizes) if masks else None
    for mask in allowed or ():
        digest.update(np.packbits(mask).tobytes())
    return Survey(
        paths,
        names,
        ImageFiles(paths, sizes),
        allowed,
        *_lenses(sizes, [own.focal for own in tags], camera, focal),
        np.array(thumbnails, np.float32),
        np.array([own.place or (np.nan,) * 3 for own in tags]),
        _units(kinds),
        digest.hexdigest(),
    )
