"""Spreading serial kernels that release the GIL over as many threads as torch uses."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Task = TypeVar("Task")


def in_threads(work: Callable[[Task], object], tasks: Iterable[Task]) -> None:
    """`work` should not call torch, which would start a team of its own in each thread."""
    tasks = list(tasks)
    threads = min(torch.get_num_threads(), len(tasks))
    if threads <= 1:
        for task in tasks:
            work(task)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        list(pool.map(work, tasks))
    finally:
        pool.shutdown(cancel_futures=True)
