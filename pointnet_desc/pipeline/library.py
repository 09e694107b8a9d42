"""Many codebooks, made ready to be searched."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from pointnet_desc.core.index import Index, build_index
from pointnet_desc.models.base import Model
from pointnet_desc.pipeline.codebook import Codebook
from pointnet_desc.pipeline.match import Matcher, Pairing
from pointnet_desc.pipeline.shortlist import Shortlist

_FEW = 8  # Up to so many objects, every one is tried.
_PATIENCE = 4  # Of more, trying stops when so many in a row, down the shortlist, were not found.
_INDEXES = 24  # Kept at once.


@dataclass(eq=False)
class Known:
    name: str
    book: Codebook
    matcher: Matcher


@dataclass
class Shelf:
    """The objects that one description of a query serves: they share a model, and a voxel size."""

    model: Model
    voxel_size: float | None
    device: torch.device
    objects: list[Known] = field(default_factory=list)
    _indexes: dict[Known, Index] = field(default_factory=dict)

    @cached_property
    def shortlist(self) -> Shortlist:
        return Shortlist([known.matcher for known in self.objects])

    def match(self, known: Known, descriptors: np.ndarray) -> Pairing:
        index = self._indexes.pop(known, None) or build_index(known.matcher.keys, len(known.matcher), self.device)
        self._indexes[known] = index
        if len(self._indexes) > _INDEXES:
            del self._indexes[next(iter(self._indexes))]
        return known.matcher.match(descriptors, index)

    def worth_trying(self, descriptors: np.ndarray, was_found: Callable[[str], bool]) -> Iterator[Known]:
        """The objects that a query may show. Each is to be tried before the next is asked for."""
        is_few, misses = len(self.objects) <= _FEW, 0
        for row in range(len(self.objects)) if is_few else self.shortlist.rank(descriptors):
            yield self.objects[row]
            misses = 0 if was_found(self.objects[row].name) else misses + 1
            if misses == _PATIENCE and not is_few:
                break


class Library:
    def __init__(self, books: Iterable[tuple[str, Codebook]], device: torch.device) -> None:
        """From names and codebooks. Each codebook's descriptors are read once, here."""
        shelves: dict[tuple[str, float | None], Shelf] = {}
        for name, book in books:
            shelf = shelves.setdefault(
                (book.model.model_id, book.voxel_size), Shelf(book.model, book.voxel_size, device)
            )
            shelf.objects.append(Known(name, replace(book, model=shelf.model), Matcher(book)))
        self.shelves = list(shelves.values())

    def __getitem__(self, name: str) -> Codebook:
        return next(known.book for shelf in self.shelves for known in shelf.objects if known.name == name)

    def shelves_for(self, kind: type[Model]) -> list[Shelf]:
        return [shelf for shelf in self.shelves if isinstance(shelf.model, kind)]
