"""Spreading serial kernels that release the GIL over torch's own threads.

Those spin for milliseconds after each of torch's operations, so threads of ours would have to share cores with them.
"""

import ctypes
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch
from torch import Tensor

Task = TypeVar("Task")

_Body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_torch: Any = ctypes.CDLL(torch._C.__file__) if sys.platform == "linux" else None
_parallel = getattr(_torch, "GOMP_parallel", None)  # A parallel region, as every OpenMP on Linux names it


def in_threads(work: Callable[[Task], object], tasks: Iterable[Task]) -> None:
    """An error or Ctrl-C is raised once the other threads have finished their present tasks."""
    waiting, threads = deque(tasks), torch.get_num_threads()
    errors: list[BaseException] = []

    def drain(_: object = None) -> None:
        try:
            while not errors:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                work(task)
        except BaseException as error:  # None can pass through OpenMP.
            errors.append(error)

    def drain_in_region(_: object) -> None:
        # Within the region a thread is alone, and oneDNN must know that or it waits for ever for a team.
        torch.get_num_threads()  # A thread's first call sets the count, so it comes first.
        _torch.omp_set_num_threads(1)
        drain()

    if min(threads, len(waiting)) <= 1:
        drain()
    elif _parallel is not None:
        _parallel(_Body(drain_in_region), None, threads, 0)
    else:
        with ThreadPoolExecutor(threads - 1) as pool:
            pool.map(drain, range(threads - 1))
            drain()
    if errors:
        raise errors[0]


def map_chunks(work: Callable[[Tensor], Tensor], chunks: Sequence[Tensor]) -> list[Tensor]:
    """On a CPU, a chunk a thread: many small operations then stay in one core's cache, and wait for no other."""
    if chunks[0].device.type != "cpu" or _parallel is None:
        return [work(chunk) for chunk in chunks]
    results = list(chunks)
    in_threads(lambda at: results.__setitem__(at, work(chunks[at])), range(len(chunks)))
    return results
