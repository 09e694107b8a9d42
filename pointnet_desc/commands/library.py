"""`load_library`: codebooks by name, ready to be searched."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from pointnet_desc.commands.codebook import open_codebook
from pointnet_desc.core.errors import InputError
from pointnet_desc.core.hardware import choose_device
from pointnet_desc.core.progress import progress
from pointnet_desc.pipeline.codebook import Codebook
from pointnet_desc.pipeline.library import Library

Source = str | Path | Codebook
Codebooks = Source | Iterable[Source] | Mapping[str, Source] | Library


def _named(sources: list[Source]) -> dict[str, Source]:
    """A file's name less its suffix; its whole path where two share that; and a number for what has no file."""
    unique = {index if isinstance(one, Codebook) else Path(one).resolve(): one for index, one in enumerate(sources)}
    stems = Counter(Path(one).stem for one in unique.values() if not isinstance(one, Codebook))
    return {
        f"object-{key}"
        if isinstance(one, Codebook)
        else Path(one).stem
        if stems[Path(one).stem] == 1
        else str(one): one
        for key, one in unique.items()
    }


def load_library(codebooks: Codebooks, device: str = "auto") -> Library:
    """Files or codebooks: one, several, or a dict by name. Give the result to `locate`, to load them only once."""
    if isinstance(codebooks, Library):
        return codebooks
    if not isinstance(codebooks, Mapping):
        codebooks = _named([codebooks] if isinstance(codebooks, Source) else list(codebooks))
    if not codebooks:
        raise InputError("give at least one codebook")
    books = (
        (name, one if isinstance(one, Codebook) else open_codebook(Path(one), device))
        for name, one in progress(codebooks.items(), "loading")
    )
    return Library(books, choose_device(device))
