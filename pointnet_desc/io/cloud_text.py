"""Clouds as text: a point on each line, as XYZ, PTS and CSV files have them."""

import csv
import re

import numpy as np

from pointnet_desc.core.clouds import check_count
from pointnet_desc.core.errors import InputError

_AXIS_NAMES = ({"x", "e", "east", "easting"}, {"y", "n", "north", "northing"}, {"z", "h", "height", "elevation"})
_MOST_TITLE_LINES = 50
_COMMENT = ("# ", "//")


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", cell, re.IGNORECASE))


def _first_point(lines: list[str]) -> tuple[int, str | None]:
    """The first line with three numbers, and what parts them."""
    for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in (";", "\t", ",", None):
            cells = _cells(line, delimiter)
            if sum(map(_is_number, cells)) >= max(3, sum(map(bool, cells)) / 2) and not line.startswith(_COMMENT):
                return index, delimiter
    raise InputError("it has no points: expected x, y and z on each line")


def _axis_columns(titles: list[str], first: list[str], delimiter: str | None) -> list[int] | None:
    """The columns of x, y and z, where one of the lines above the points names them."""
    columns, unknown = None, None
    for line in titles:
        cells = _cells(line.lstrip("#/ "), delimiter)
        names = [re.sub(r"\s*[(\[].*|_m+$", "", cell.lower()) for cell in cells]
        found = [[index for index, name in enumerate(names) if name in known] for known in _AXIS_NAMES]
        if len(cells) != len(first):
            continue
        if all(found):
            columns = [min(candidates, key=lambda column: names[column] not in "xyz") for candidates in found]
        elif not line.startswith(_COMMENT):
            if any(map(_is_number, cells if delimiter else cells[:1])):
                raise InputError(f"expected x, y and z on each line, not {line[:80]!r}")
            unknown = line
    if unknown and not columns and sum(map(bool, first)) > 3:
        raise InputError(f"it is not clear which columns are the coordinates: name them x, y and z in {unknown[:80]!r}")
    return columns


def decode_text(text: str) -> np.ndarray:
    lines = [line for line in text.splitlines() if line.strip(" \t,;\x1a")]
    check_count(len(lines))
    start, delimiter = _first_point(lines)
    first, rows = _cells(lines[start], delimiter), [line for line in lines[start:] if not line.startswith(_COMMENT)]
    named = _axis_columns(lines[:start], first, delimiter)
    rows = rows if delimiter == "," else [line.replace(",", ".") for line in rows]
    try:
        table = np.loadtxt(rows, comments=None, delimiter=delimiter, usecols=named or (0, 1, 2), quotechar='"', ndmin=2)
    except ValueError as error:
        raise InputError(f"expected x, y and z on each line: {error}") from None
    if len(_cells(rows[-1], delimiter)) < sum(map(bool, first)) and not text.endswith(("\n", "\r")):
        raise InputError("it is cut short within its last line")
    if start and (count := lines[start - 1].strip()).isdecimal() and int(count) != len(table):  # As in a PTS file.
        raise InputError(f"it is cut short or damaged: its header gives {int(count):,} points, not {len(table):,}")
    if not named and len(first) > 3 and len(table) > 3 and (np.diff(table[:, 0]) == 1).all():
        raise InputError("its first column may be x or a row number: add a line that names the columns x, y and z")
    return table
