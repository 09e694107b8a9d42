"""The results of a long run's steps, kept until the run ends, so that an interrupted one goes on where it stopped."""

import hashlib
import io
import shutil
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from pointnet_desc.io.files import write_bytes


@dataclass(frozen=True)
class Workspace:
    folder: Path | None = None
    """With none, nothing is kept."""
    key: str = ""

    def depending_on(self, *inputs: object) -> Self:
        """For steps whose results hold only while these inputs, and all before them, print the same."""
        return replace(self, key=hashlib.sha256(repr((self.key, inputs)).encode()).hexdigest()[:16])

    def step(self, name: str, compute: Callable[[], Mapping[str, Any]]) -> Mapping[str, Any]:
        """The arrays that `compute` returns, or returned in an earlier run."""
        if self.folder is None:
            return compute()
        path = self.folder / f"{name}-{self.key}.npz"
        with suppress(FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError), path.open("rb") as file:
            return dict(np.load(file))
        arrays, data = compute(), io.BytesIO()
        np.savez(data, **arrays)
        write_bytes(path, data.getvalue())
        return arrays

    def remove(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)
