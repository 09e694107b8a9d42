"""Jobs side by side."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from pointnet_desc.core.progress import progress

_MOST_THREADS = 8  # More would wait for Python's lock.


def in_threads[Item, Result](
    job: Callable[[Item], Result], items: Collection[Item], label: str | None = None
) -> list[Result]:
    """In the items' order. Each job has its share of PyTorch's threads: jobs divide better than their steps.

    With a `label`, there is a progress bar.
    """

    def collected(results: Iterator[Result]) -> list[Result]:
        return list(progress(results, label, len(items)) if label else results)

    cores = torch.get_num_threads()
    if (count := min(cores, len(items), _MOST_THREADS)) < 2:
        return collected(map(job, items))
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(cores // count,))
    try:
        return collected(pool.map(job, items))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
