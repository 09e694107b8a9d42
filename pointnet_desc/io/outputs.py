"""The list of what a reconstruction wrote, by which its files are told from the user's own."""

from collections.abc import Iterable
from pathlib import Path

from pointnet_desc.io.files import read_text, write_text

_LIST = ".written"


def written_in(folder: Path) -> set[Path]:
    """Files and folders."""
    return {folder / name for name in read_text(folder / _LIST).splitlines()} if (folder / _LIST).is_file() else set()


def written_under(root: Path) -> set[Path]:
    return {path for found in root.rglob(_LIST) for path in written_in(found.parent)}


def note_written(folder: Path, paths: Iterable[Path]) -> None:
    write_text(folder / _LIST, "".join(f"{path.relative_to(folder).as_posix()}\n" for path in sorted(paths)))
