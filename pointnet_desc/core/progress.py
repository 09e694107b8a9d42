"""Progress bars, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Drawn on a terminal alone, and cleared at the end, so that an error stays the only line."""
    return tqdm(items, label, total, leave=False, disable=None)
