"""A frame as a table of temperatures, which is how thermal software exports one to CSV."""

import csv
import re
from itertools import groupby

import numpy as np

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import SMALLEST_SIDE, check_size

WIDE = 32
"""Numbers on a line, from which on a table is a frame and not a cloud."""
_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_LONGEST_LINE = 2**20


def _cells(line: str, delimiter: str | None) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))] if delimiter else line.split()


def _numbers_in(line: str, delimiter: str | None) -> int:
    return sum(_NUMBER.fullmatch(cell) is not None for cell in _cells(line, delimiter))


def _delimiter(line: str) -> str | None:
    """Commas come last, since they may be decimal."""
    return next((one for one in (";", "\t", None) if _numbers_in(line, one) >= SMALLEST_SIDE), ",")


def is_frame_table(start: str) -> bool:
    """From the start of a file. A cloud may be as wide, but then it names its columns."""
    lines = [line[:_LONGEST_LINE] for line in start.splitlines()[:60]]
    named = any(re.search(r"\bx\b.*\by\b.*\bz\b", line, re.IGNORECASE) for line in lines)
    return not named and any(_numbers_in(line[:10_000], _delimiter(line[:10_000])) >= WIDE for line in lines)


def _counts_up(values: np.ndarray) -> bool:
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _block(lines: list[tuple[int, str]], delimiter: str | None) -> list[tuple[int, str]]:
    """The one run of lines that hold many numbers."""
    runs = [
        list(run)
        for wide, run in groupby(lines, lambda line: _numbers_in(line[1][:2000], delimiter) >= SMALLEST_SIDE // 2)
        if wide
    ]
    if len(runs) > 1:
        raise InputError(f"line {runs[0][-1][0] + 1} parts two tables, and a file must hold one frame")
    if not runs:
        raise InputError(f"expected a table of temperatures in UTF-8, with at least {SMALLEST_SIDE} on a line")
    return runs[0]


def _values(block: list[tuple[int, str]], delimiter: str | None) -> np.ndarray:
    rows = [_cells(line, delimiter) for _, line in block]
    width = max(len(_cells(line.rstrip(" \t,;"), delimiter)) for _, line in block)
    rows = [row[:width] for row in rows]
    if not _NUMBER.fullmatch(rows[0][0]) and rows[1][0] in ("", "0", "1"):  # A label, such as FLIR's "Frame 1".
        rows[0][0] = ""
    values = np.empty((len(rows), len(rows[0])), np.float32)
    for out, row, (number, _) in zip(values, rows, block, strict=True):
        if len(row) != len(rows[0]):
            raise InputError(f"line {number} has {len(row)} cells, not {len(rows[0])}: it is cut short or damaged")
        try:
            out[:] = [float(cell.replace(",", ".") or "nan") for cell in row]
        except ValueError as error:
            raise InputError(f"line {number}: {error}") from None
    return values


def decode_table(text: str) -> np.ndarray:
    """(H, W) float32. Titles, a size row, and a row or a column that only counts are left out."""
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(" \t,;\x1a")]
    if not lines:
        raise InputError("the file is empty")
    middle = lines[len(lines) // 2][1]
    block = _block(lines, delimiter := _delimiter(middle[:2000]))
    check_size(len(block), len(_cells(middle, delimiter)))
    after = [line for number, line in lines if number > block[-1][0]]
    if after and _NUMBER.fullmatch(_cells(after[0], delimiter)[0]):
        raise InputError("it is cut short within its last line")
    values = _values(block, delimiter)
    values = values[1:] if _counts_up(values[0, 1:]) or _counts_up(values[0]) else values
    values = values[:, 1:] if _counts_up(values[:, 0]) or np.isnan(values[:, 0]).all() else values
    if delimiter == "," and "." not in middle and '"' not in middle and values.shape[1] % 2 == 0:
        whole, parts = values[:, 0::2], values[:, 1::2]
        if parts.min() >= 0 and np.abs(parts - whole).mean() > 3 * np.abs(np.diff(whole)).mean():
            raise InputError("its commas seem to be decimal too, which is ambiguous: export it with semicolons")
    for number, line in lines[: lines.index(block[0])]:
        if (size := re.fullmatch(r"[\s\",;]*(\d+)[\s\",;x]+(\d+)[\s\",;]*", line)) and sorted(
            map(int, size.groups())
        ) != sorted(values.shape):
            raise InputError(
                f"line {number} gives its size as {size[1]}x{size[2]}, but it is {values.shape[1]}x{len(values)}"
            )
    check_size(*values.shape)
    return values
