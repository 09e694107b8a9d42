"""Models and codebooks as safetensors files. docs/formats.md gives the layout."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from pointnet_desc.core.errors import InputError
from pointnet_desc.io.files import write_bytes

FORMAT_VERSION = 1
MOST_ROWS = 20_000_000
_FORMAT_PREFIX = "pointnet-desc/"


@dataclass(frozen=True)
class Stored:
    kind: str | None
    """"model" or "codebook", or None for another program's weights."""
    tensors: dict[str, Tensor]
    encoder: dict[str, Any]
    """The encoder's settings."""
    notes: dict[str, Any]
    """How the file was made. Nothing depends on them."""


def write_stored(path: Path, stored: Stored) -> None:
    metadata = {
        "format": f"{_FORMAT_PREFIX}{stored.kind}",
        "format_version": str(FORMAT_VERSION),
        "encoder": json.dumps(stored.encoder),
        "notes": json.dumps(stored.notes),
    }
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in stored.tensors.items()}
    write_bytes(path, safetensors.torch.save(tensors, metadata))


def _read(path: Path, skipped: str) -> Stored:
    if path.suffix in (".pt", ".pth", ".params"):  # As the peers' authors publish their weights.
        return Stored(None, dict(torch.load(path, "cpu", weights_only=True)), {}, {})
    with safetensors.safe_open(path, "pt") as file:
        metadata, shapes = file.metadata() or {}, [file.get_slice(name).get_shape() for name in file.keys()]  # noqa: SIM118
        if (rows := max((shape[0] for shape in shapes if shape), default=0)) > MOST_ROWS:
            raise InputError(f"{path} has {rows:,} centres or points, and the limit is {MOST_ROWS:,}")
        tensors = {name: file.get_tensor(name).clone() for name in file.keys() if name != skipped}  # noqa: SIM118 (not a dict)
    if not metadata.get("format", "").startswith(_FORMAT_PREFIX):
        return Stored(None, tensors, {}, {})
    if (version := int(metadata["format_version"])) > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, and this release reads {FORMAT_VERSION}: upgrade")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} holds numbers that are not finite")
    kind = metadata["format"].removeprefix(_FORMAT_PREFIX)
    return Stored(kind, tensors, dict(json.loads(metadata["encoder"])), json.loads(metadata["notes"]))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Damage surfaces as an error of safetensors, JSON, zip or pickle.
        raise InputError(f"{path}: not a model or codebook, or a cut or damaged one") from error


def read_stored(path: Path, skipped: str = "") -> Stored:
    """All of a file, but for the tensor named `skipped`."""
    with _reading(path):
        return _read(path, skipped)


class StoredRows:
    """A table in a file, whose slices are read when asked for. Mapped whole, it would all count as memory in use."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        with _reading(path), safetensors.safe_open(path, "pt") as file:
            self.shape = tuple(file.get_slice(name).get_shape())

    def __getitem__(self, rows: slice) -> np.ndarray:
        with _reading(self.path), safetensors.safe_open(self.path, "pt") as file:
            values = file.get_slice(self.name)[slice(*rows.indices(self.shape[0]))].float().numpy().copy()
        if not np.isfinite(values).all():
            raise InputError(f"{self.path} holds numbers that are not finite")
        return values
