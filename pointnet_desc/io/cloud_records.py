"""PLY and PCD: a text header, then records. Each is held to the count in its header, so a cut file is refused."""

import io
import re
import struct
from collections.abc import Mapping

import imagecodecs
import numpy as np

from pointnet_desc.core.clouds import check_count
from pointnet_desc.core.errors import InputError

_PLY_TYPES = {
    name: code
    for code, names in {
        "i1": "char int8", "u1": "uchar uint8", "i2": "short int16", "u2": "ushort uint16", "i4": "int int32",
        "u4": "uint uint32", "i8": "int64", "u8": "uint64", "f4": "float float32", "f8": "double float64",
    }.items()
    for name in names.split()
}  # fmt: skip
_LONGEST_HEADER = 2**20
_LZF_EXPANSION = 100  # Three bytes stand for at most 264.
Fields = list[tuple[str, np.dtype]]


def _split(data: bytes, last_line: bytes) -> tuple[list[list[str]], bytes]:
    """The words of each line of the header, and the body."""
    end = re.search(rb"^" + last_line + rb"[ \t]*\r?\n", data[:_LONGEST_HEADER], re.MULTILINE)
    if end is None:
        raise InputError("it is cut short, or damaged, within its header")
    lines = data[: end.end()].decode("latin-1").split("\n")
    return [words for line in lines if (words := line.split())], data[end.end() :]


def _require(held: int, count: int, what: str = "points") -> None:
    if held < count:
        raise InputError(f"it is cut short: its header gives {count:,} {what}, and it holds {max(0, held):,}")


def _axes(fields: Fields) -> list[int]:
    names = [name.lower() for name, _ in fields]
    if not {"x", "y", "z"} <= set(names):
        raise InputError("its points have no x, y and z")
    return [names.index(axis) for axis in "xyz"]


def _from_text(body: bytes, fields: Fields, count: int, skipped: int = 0) -> np.ndarray:
    starts = np.cumsum([0, *(int(np.prod(kind.shape)) for _, kind in fields)])
    _require(body.count(b"\n") + (not body.endswith(b"\n") and bool(body)) - skipped, count)
    if not count:
        return np.empty((0, 3))
    columns = [*starts[_axes(fields)], starts[-1] - 1]  # The last one too, which a cut record lacks.
    points = np.loadtxt(io.BytesIO(body), usecols=columns, skiprows=skipped, max_rows=count, ndmin=2)[:, :3]
    _require(len(points), count)
    return points


def _from_binary(body: bytes, fields: Fields, count: int, skipped: int = 0) -> np.ndarray:
    record = np.dtype([("", kind) for _, kind in fields])
    _require((len(body) - skipped) // record.itemsize, count)
    records = np.frombuffer(body, record, count, skipped)
    return np.stack([records[f"f{axis}"] for axis in _axes(fields)], 1, dtype=np.float64)


def decode_ply(data: bytes) -> np.ndarray:
    header, body = _split(data, b"end_header")
    encoding = next(words[1] for words in header if words[0] == "format")
    order = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}[encoding]
    counts: dict[str, int] = {}
    fields: dict[str, Fields] = {}
    has_list = set()
    for keyword, *words in header:
        if keyword == "element":
            element = words[0]
            counts[element], fields[element] = int(np.uint64(words[1])), []
        elif keyword == "property":
            kinds = [np.dtype(order + _PLY_TYPES[word]) for word in words[:-1] if word != "list"]
            if words[0] == "list":  # At its shortest: three corners of a face, and otherwise nothing but its length.
                has_list.add(element)
                kinds[1:] *= 3 if words[-1].startswith("vertex_ind") and element == "face" else 0
            fields[element] += [(words[-1], kind) for kind in kinds]
    if "vertex" not in counts:
        return np.empty((0, 3))
    check_count(counts["vertex"])
    before = list(counts)[: list(counts).index("vertex")]
    if has_list & {"vertex", *(name for name in before if counts[name])}:
        raise InputError("lists in or before a PLY's vertices are not supported")
    if encoding == "ascii":
        points = _from_text(body, fields["vertex"], counts["vertex"], sum(counts[name] for name in before))
        _require(body.count(b"\n") + (not body.endswith(b"\n")), sum(counts.values()), "records")
        return points
    sizes = {name: count * sum(kind.itemsize for _, kind in fields[name]) for name, count in counts.items()}
    points = _from_binary(body, fields["vertex"], counts["vertex"], sum(sizes[name] for name in before))
    _require(len(body), sum(sizes.values()), "bytes")
    return points


def decode_pcd(data: bytes) -> np.ndarray:
    lines, body = _split(data, rb"DATA[ \t]+\w+")
    header = {words[0]: words[1:] for words in lines}
    count = int(np.uint64(header["POINTS"][0]))
    check_count(count)
    repeats = map(int, header.get("COUNT", "1" * len(header["FIELDS"])))
    fields = [
        (name, np.dtype((f"<{kind.lower()}{int(size)}", () if repeat == 1 else (repeat,))))
        for name, kind, size, repeat in zip(header["FIELDS"], header["TYPE"], header["SIZE"], repeats, strict=True)
    ]
    if header["DATA"] != ["binary_compressed"] or not count:
        return (_from_binary if header["DATA"] == ["binary"] else _from_text)(body, fields, count)
    fields = [field for field in fields if field[0] != "_"]  # Padding is left out when compressing.
    packed, unpacked = struct.unpack_from("<II", body)
    _require(len(body) - 8, packed, "bytes")
    starts = np.cumsum([0, *(count * kind.itemsize for _, kind in fields)])
    if not starts[-1] == unpacked <= _LZF_EXPANSION * packed:
        raise ValueError("its sizes disagree")
    planes = imagecodecs.lzf_decode(body[8 : 8 + packed], out=unpacked)  # One field after another.
    return np.stack(
        [np.frombuffer(planes, fields[axis][1], count, starts[axis]) for axis in _axes(fields)], 1, dtype=float
    )


def encode_ply(
    points: np.ndarray, columns: Mapping[str, np.ndarray] | None = None, faces: np.ndarray | None = None
) -> bytes:
    """Points in their own precision, with further properties (N,) by name, and triangles (M, 3)."""
    every = dict(zip("xyz", points.T, strict=True)) | dict(columns or {})
    names = {code: name for name, code in reversed(_PLY_TYPES.items())}
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    lines += [f"property {names[values.dtype.str[1:]]} {name}" for name, values in every.items()]
    body = np.rec.fromarrays(list(every.values())).tobytes()
    if faces is not None:
        lines += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        body += np.rec.fromarrays([np.full(len(faces), 3, np.uint8), *faces.astype("<i4").T]).tobytes()
    return "\n".join([*lines, "end_header\n"]).encode() + body
