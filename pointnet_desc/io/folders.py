"""Folders of frames, posed or not."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import luminance
from pointnet_desc.core.records import PosedImages, View
from pointnet_desc.io.colmap import read_views, write_views
from pointnet_desc.io.files import read_text, write_bytes
from pointnet_desc.io.images import IMAGE_SUFFIXES, encode_picture, is_table, read_colours, read_image, read_plain
from pointnet_desc.io.outputs import written_under
from pointnet_desc.io.sequences import VIDEO_SUFFIXES, frame_paths, is_frame, is_sequence


class ImageFiles(Sequence[np.ndarray]):
    """Images that are read when asked for, so that memory does not grow with the folder."""

    def __init__(
        self, paths: Sequence[Path], sizes: Sequence[tuple[int, int]] | None = None, colour: bool = False
    ) -> None:
        self.paths, self.sizes, self.read = paths, sizes, read_colours if colour else read_image

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        image = self.read(self.paths[index])
        if self.sizes is not None and image.shape[:2] != self.sizes[index]:
            found, expected = ("x".join(map(str, size[::-1])) for size in (image.shape[:2], self.sizes[index]))
            raise InputError(f"{self.paths[index]} is {found}, but its camera is {expected}")
        return image


class MaskFiles(ImageFiles):
    def __init__(self, paths: Sequence[Path], sizes: Sequence[tuple[int, int]] | None = None) -> None:
        super().__init__(paths, sizes)
        self.read = lambda path: luminance(read_plain(Path(path)))  # A mask's colours are no palette.

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(index) != 0


def _require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder}: {'not a folder, a video or a stack' if folder.exists() else 'no such folder'}")


def is_posed(folder: Path) -> bool:
    """Here and below, a video or a stack stands for a folder of its frames."""
    if is_sequence(folder):
        return False
    _require_folder(folder)
    return (folder / "sparse").is_dir()


def image_root(folder: Path) -> Path:
    """The folder that image names are relative to."""
    return folder / "images" if is_posed(folder) and (folder / "images").is_dir() else folder


def find_files(root: Path, pattern: str = "*") -> list[Path]:
    """The files at any depth, in name order, less hidden ones."""
    _require_folder(root)
    return [
        path
        for path in sorted(root.rglob(pattern))
        if not path.is_dir() and not any(part.startswith(".") for part in path.relative_to(root).parts)
    ]


def frame_files(root: Path) -> list[Path]:
    """The images and stacks; else the videos; else the tables. Beside images, those are logs or the same frames again.

    What a reconstruction wrote below `root` is left out.
    """
    own = written_under(root)
    paths = [path for path in find_files(root) if "masks" not in path.relative_to(root).parts]
    paths = [path for path in paths if own.isdisjoint((path, *path.parents))] if own else paths
    images, videos = (
        [path for path in paths if path.suffix.lower() in kind] for kind in (IMAGE_SUFFIXES, VIDEO_SUFFIXES)
    )
    return images or videos or list(filter(is_table, paths))


def list_images(folder: Path) -> list[Path]:
    """The frames at any depth, in name order, less hidden files and what lies in a folder named `masks`."""
    root = image_root(folder)
    paths = [root] if root.is_file() else frame_files(root)
    empty = {path for path in paths if path.is_file() and not path.stat().st_size}
    if len(empty) == len(paths):
        raise InputError(f"{root}: no images found (looked for {' '.join(IMAGE_SUFFIXES)}, videos and CSV frames)")
    for path in sorted(empty):
        logging.getLogger(__name__).warning("skipped %s: the file is empty", path)
    return [
        frame for path in paths if path not in empty for frame in (frame_paths(path) if is_sequence(path) else [path])
    ]


def mask_files(folder: Path, names: Sequence[str], sizes: Sequence[tuple[int, int]] | None = None) -> MaskFiles:
    """The mask of `a.tiff` is `a.tiff.png` (as COLMAP names it), `a.png` or `a.tiff`."""
    _require_folder(folder)
    paths = []
    for name in names:
        candidates = (folder / f"{name}.png", (folder / name).with_suffix(".png"), folder / name)
        if (path := next(filter(Path.is_file, candidates), None)) is None:
            raise InputError(f"{folder}: no mask for {name}")
        paths.append(path)
    return MaskFiles(paths, sizes)


def _read_pairs(path: Path, views: Sequence[View]) -> list[tuple[int, int]]:
    index = {view.name: view_id for view_id, view in enumerate(views)}
    pairs = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            names = shlex.split(line, comments=True)
        except ValueError:
            names = line.split()
        if not names:
            continue
        if len(names) != 2 or names[0] == names[1] or not index.keys() >= set(names):
            raise InputError(
                f"{path}, line {number}: expected the names of two posed images, quoted if they hold spaces"
            )
        pairs.append((index[names[0]], index[names[1]]))
    if not pairs:
        raise InputError(f"{path}: it lists no pairs")
    return list(dict.fromkeys(pairs))


def read_posed(folder: Path, masks: Path | None = None, colour: bool = False) -> PosedImages:
    """`images/`, a COLMAP model in `sparse/` and, optionally, `pairs.txt`."""
    if not is_posed(folder):
        raise InputError(f"{folder}: no poses found: expected a COLMAP model in {folder / 'sparse'}")
    views = read_views(folder / "sparse")
    if len(views) < 2:
        raise InputError(f"{folder / 'sparse'}: it needs two or more posed images, and has {len(views)}")
    names, sizes = [view.name for view in views], [view.camera.size for view in views]
    paths = [image_root(folder) / name for name in names]
    if missing := [path for path in paths if not path.is_file() and not is_frame(path)]:
        raise InputError(f"{missing[0]} has a pose, but there is no such file")
    pairs = _read_pairs(folder / "pairs.txt", views) if (folder / "pairs.txt").exists() else None
    images = ImageFiles(paths, sizes, colour)
    return PosedImages(views, images, mask_files(masks, names, sizes) if masks else None, pairs)


def write_posed(folder: Path, scene: PosedImages) -> None:
    """The images and the poses, in the layout that `read_posed` takes."""
    for view, image in zip(scene.views, scene.images, strict=True):
        write_bytes(folder / "images" / view.name, encode_picture(image, Path(view.name).suffix))
    write_views(folder / "sparse", scene.views)
