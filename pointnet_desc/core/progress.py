"""Progress bars, on standard error."""

from collections.abc import Iterable

from tqdm import tqdm


def progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Drawn on a terminal alone, and cleared at the end, so that an error stays the only line."""
    return tqdm(items, label, total, leave=False, disable=None)
