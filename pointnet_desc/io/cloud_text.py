"""Clouds as text: a point on each line, as XYZ, PTS and CSV files have them."""

import csv
import re

import numpy as np

from pointnet_desc.core.clouds import check_count
from pointnet_desc.core.errors import InputError

_AXIS_NAMES = ({"x", "e", "east", "easting"}, {"y", "n", "north", "northing"}, {"z", "h", "height", "elevation"})
_MOST_TITLE_LINES = 50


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
            if sum(map(_is_number, cells)) >= max(3, sum(map(bool, cells)) / 2) and line[0] not in "#/":
                return index, delimiter
    raise InputError("it has no points: expected x, y and z on each line")


def _axis_columns(title: list[str], first: list[str]) -> list[int] | None:
    """The columns of x, y and z, where a line of names heads the table."""
    names = [re.sub(r"^[#/ ]+|\s*[(\[].*|_m+$", "", name.lower()) for name in title if name not in ("#", "//")]
    found = [[index for index, name in enumerate(names) if name in known] for known in _AXIS_NAMES]
    if all(found) and len(names) == len(first):
        return [min(columns, key=lambda column: names[column] not in "xyz") for columns in found]
    if len(names) == len(first) and sum(map(bool, first)) > 3 and title[0][:1] not in ("#", "/"):
        raise InputError(
            f"it is not clear which columns are the coordinates: name them x, y and z, not {' '.join(title)}"
        )
    return None


def decode_text(text: str) -> np.ndarray:
    lines = [line for line in text.splitlines() if line.strip(" \t,;\x1a")]
    check_count(len(lines))
    start, delimiter = _first_point(lines)
    title, first = _cells(lines[start - 1], delimiter) if start else [], _cells(lines[start], delimiter)
    if len(title) == 2 and all(map(_is_number, title)):
        raise InputError("its first row has fewer than three numbers")
    named = _axis_columns(title, first)
    rows = lines[start:] if delimiter == "," else [line.replace(",", ".") for line in lines[start:]]
    try:
        table = np.loadtxt(rows, delimiter=delimiter, usecols=named or (0, 1, 2), quotechar='"', ndmin=2)
    except ValueError as error:
        raise InputError(f"expected x, y and z on each line: {error}") from None
    if len(_cells(lines[-1], delimiter)) < sum(map(bool, first)) and not text.endswith(("\n", "\r")):
        raise InputError("it is cut short within its last line")
    if len(title) == 1 and title[0].isdecimal() and int(title[0]) != len(table):  # A PTS file.
        raise InputError(
            f"it is cut short or damaged: its first line gives {int(title[0]):,} points, not {len(table):,}"
        )
    if not named and len(first) > 3 and len(table) > 3 and (np.diff(table[:, 0]) == 1).all():
        raise InputError("its first column may be x or a row number: add a line that names the columns x, y and z")
    return table
