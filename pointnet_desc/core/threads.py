"""Many small jobs, side by side."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from pointnet_desc.core.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 8  # More would wait for Python's lock.


def in_threads(job: Callable[[Item], Result], items: Collection[Item], label: str) -> list[Result]:
    """In the items' order. Each job has its share of PyTorch's threads: jobs divide better than their steps."""
    cores = torch.get_num_threads()
    count = min(cores, _MOST_THREADS)
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(cores // count,))
    try:
        return list(progress(pool.map(job, items), label, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
