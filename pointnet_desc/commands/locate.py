"""`locate`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

import numpy as np

from pointnet_desc.commands.library import Codebooks, load_library
from pointnet_desc.core.clouds import as_cloud
from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import as_frame, as_mask
from pointnet_desc.core.records import Camera
from pointnet_desc.io.clouds import CLOUD_SUFFIXES, list_clouds, read_cloud
from pointnet_desc.io.colmap import CameraLike, camera_for, given_cameras
from pointnet_desc.io.files import claim_outputs, write_bytes
from pointnet_desc.io.folders import list_images, mask_files
from pointnet_desc.io.images import PICTURE_SUFFIXES, encode_picture, is_table, palette_doubt, read_image
from pointnet_desc.io.kinds import kind_of
from pointnet_desc.io.sequences import is_frame, is_sequence
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.models.images import ImageModel
from pointnet_desc.pipeline.library import Library
from pointnet_desc.report.object_pictures import draw_in_cloud, draw_in_frame
from pointnet_desc.tasks.locate_cloud import locate_in_cloud
from pointnet_desc.tasks.locate_image import locate_in_frame
from pointnet_desc.tasks.located import Located

Query = str | Path | np.ndarray
_PICTURE = "-located.png"


def _is_many(query: Query) -> bool:
    return isinstance(query, str | Path) and (Path(query).is_dir() or is_sequence(Path(query)))


def _expanded(queries: Sequence[Query]) -> Iterator[Path | np.ndarray]:
    for query in queries:
        if not isinstance(query, str | Path):
            yield np.asarray(query)
        elif _is_many(query):
            found = list_clouds(Path(query)) if kind_of(Path(query)) == "clouds" else list_images(Path(query))
            yield from (path for path in found if not path.name.endswith(_PICTURE))
        elif Path(query).exists() or is_frame(Path(query)):
            yield Path(query)
        else:
            raise InputError(f"{query}: no such file")


def _is_cloud(query: Path | np.ndarray) -> bool:
    if isinstance(query, Path):
        return query.suffix.lower() in CLOUD_SUFFIXES and not is_table(query)
    return query.shape[1:] == (3,)


def _pictures(out: Path, queries: list[Path | np.ndarray]) -> list[Path]:
    if out.suffix.lower() in PICTURE_SUFFIXES and not out.is_dir():
        if len(queries) > 1:
            raise InputError(f"{out}: for several queries, out must be a folder")
        return [out]
    stems = [query.stem if isinstance(query, Path) else "query" for query in queries]
    uses = Counter(stem.lower() for stem in stems)
    return [out / f"{stem}{f'-{index}' * (uses[stem.lower()] > 1)}{_PICTURE}" for index, stem in enumerate(stems)]


@dataclass(frozen=True)
class _Job:
    library: Library
    cameras: list[Camera] | np.ndarray | None
    masks: Path | None
    seed: int

    def _in_frame(self, query: Path | np.ndarray, draw: bool) -> tuple[Located, np.ndarray | None]:
        frame = as_frame(read_image(query) if isinstance(query, Path) else query)
        mask = mask_files(self.masks, [query.name])[0] if self.masks and isinstance(query, Path) else None
        try:
            camera, mask = camera_for(frame.shape, self.cameras), None if mask is None else as_mask(mask, frame)
        except InputError as error:
            raise InputError(f"{query}: {error}" if isinstance(query, Path) else str(error)) from None
        result = locate_in_frame(self.library, frame, mask, camera, self.seed)
        if result.reason and isinstance(query, Path):
            result = replace(result, reason=result.reason + palette_doubt([query]))
        return result, draw_in_frame(frame, result, self.library) if draw else None

    def _in_cloud(self, query: Path | np.ndarray, draw: bool) -> tuple[Located, np.ndarray | None]:
        cloud = read_cloud(query) if isinstance(query, Path) else as_cloud(query, "the query")
        result = locate_in_cloud(self.library, cloud, self.seed)
        return result, draw_in_cloud(cloud, result, self.library) if draw else None

    def answer(self, query: Path | np.ndarray, picture: Path | None) -> Located:
        result, drawn = (self._in_cloud if _is_cloud(query) else self._in_frame)(query, picture is not None)
        if picture and drawn is not None:
            write_bytes(picture, encode_picture(drawn, picture.suffix))
        return result


def locate_each(
    queries: Sequence[Query],
    codebook: Codebooks,
    *,
    camera: CameraLike | None = None,
    masks: str | Path | None = None,
    out: str | Path | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> Iterator[Located]:
    """Each query's result as soon as it is known. Among several, one that cannot be read does not stop the others."""
    every = list(_expanded(queries))
    pictures: Sequence[Path | None] = [None] * len(every) if out is None else _pictures(Path(out), every)
    claim_outputs(filter(None, pictures), overwrite)
    if masks and not all(isinstance(query, Path) for query in every):
        raise InputError("masks are found by file name, so the queries must be files")
    cameras = given_cameras(camera)
    job = _Job(load_library(codebook, device), cameras, Path(masks) if masks else None, seed)
    for query in every:
        own, other = (CloudModel, ImageModel) if _is_cloud(query) else (ImageModel, CloudModel)
        if not job.library.shelves_for(own):
            name = query if isinstance(query, Path) else f"the query, of shape {query.shape},"
            kind = "a point cloud" if _is_cloud(query) else "no point cloud"
            raise InputError(f"{name} is {kind}, and the codebooks are for {other.takes}")
    for query, picture in zip(every, pictures, strict=True):
        try:
            result = job.answer(query, picture)
        except InputError as error:
            if len(every) == 1:
                raise
            result = Located(reason=str(error), unusable=True)
        yield replace(result, query=str(query) if isinstance(query, Path) else None)


@overload
def locate(queries: Query, codebook: Codebooks, **options: Any) -> Located: ...
@overload
def locate(queries: list[Any] | tuple[Any, ...], codebook: Codebooks, **options: Any) -> list[Located]: ...
def locate(queries: Any, codebook: Codebooks, **options: Any) -> Any:
    """The objects in a frame or a cloud, given as a file or an array. A list or a folder gives a list of results.

    The options are `camera`, `masks`, `out`, `device`, `seed` and `overwrite`.
    """
    is_one = isinstance(queries, Query)
    results = list(locate_each([queries] if is_one else list(queries), codebook, **options))
    return results[0] if is_one and not _is_many(queries) else results
