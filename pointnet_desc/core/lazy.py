"""Sequences that are never in memory whole."""

from collections.abc import Callable, Sequence
from typing import Any


class OnDemand[T](Sequence[T]):
    """What `make` gives for each of `items`, made whenever it is asked for."""

    def __init__(self, items: Sequence[Any], make: Callable[[Any], T]) -> None:
        self.items, self.make = items, make

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.make(self.items[index])
