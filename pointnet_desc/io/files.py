"""Reading any file, and writing one so that a reader sees the old file or the whole new one."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pointnet_desc.core.errors import InputError

MOST_BYTES = 2**33


def read_start(path: Path) -> str:
    """Enough of a text file to tell what it holds."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(2**16)


def read_bytes(path: Path, most: int = MOST_BYTES) -> bytes:
    try:
        if (size := path.stat().st_size) > most:
            raise InputError(f"{path}: it has {size / 2**30:.1f} GB, and the limit is {most // 2**30} GB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text") from None


def read_rows(path: Path) -> list[list[str]]:
    """The words of each line that is neither empty nor a comment."""
    return [words for line in read_text(path).splitlines() if (words := line.partition("#")[0].split())]


def read_numbers(path: Path) -> np.ndarray:
    """A table (rows, columns) of numbers that white space parts."""
    try:
        return np.array(read_rows(path), float, ndmin=2)
    except ValueError:
        raise InputError(f"{path}: expected rows of numbers, all of one length") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to make a file or a folder, which becomes `path` once it is whole."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", ".", path.parent) as holder:
            yield (partial := Path(holder, "new"))
            if partial.is_dir() and path.exists():  # A folder cannot be renamed over another.
                path.rename(partial.with_name("old"))
            partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, values: object) -> None:
    write_text(path, json.dumps(values, indent=2, allow_nan=False) + "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(
        [f"'{cell}" if isinstance(cell, str) and cell[:1] in "=+-@\t\r" else cell for cell in row] for row in rows
    )
    write_text(path, text.getvalue())


def claim_outputs(paths: Iterable[Path], overwrite: bool, folders: Sequence[Path] = ()) -> None:
    """Refuse, before any work is done, to replace earlier results or to write where a file cannot go."""
    for path in (*folders, *paths):
        if path.is_dir() and path not in folders:
            raise InputError(f"{path} is a folder, where a file is to be written")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists: choose another place, or pass --overwrite to replace it")
        nearest = next(parent for parent in path.absolute().parents if parent.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"cannot write {path}: {nearest} is not a writable folder")
