"""Spreading serial kernels that release the GIL over torch's own threads.

Those spin for milliseconds after each of torch's operations, so threads of ours would have to share cores with them.
"""

import ctypes
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

Task = TypeVar("Task")

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGALRM")]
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

    if min(threads, len(waiting)) > 1:
        with _signal_errors_kept_in(errors):
            if _parallel is not None:
                _parallel(_Body(drain_in_region), None, threads, 0)
            else:
                with ThreadPoolExecutor(threads - 1) as pool:
                    pool.map(drain, range(threads - 1))
                    drain()
    drain()
    if errors:
        raise errors[0]


@contextmanager
def _signal_errors_kept_in(errors: list[BaseException]) -> Iterator[None]:
    """A handler's error that came just as ctypes called back would be printed and dropped."""

    def keeping(handler: Callable[..., object], *arguments: object) -> None:
        try:
            handler(*arguments)
        except BaseException as error:
            errors.append(error)

    with ExitStack() as stack:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if callable(handler := signal.getsignal(number)):
                stack.callback(signal.signal, number, handler)
                signal.signal(number, partial(keeping, handler))
        yield


def map_chunks(work: Callable[[Tensor], Tensor], chunks: Sequence[Tensor]) -> list[Tensor]:
    """On a CPU, a chunk a thread: many small operations then stay in one core's cache, and wait for no other."""
    if chunks[0].device.type != "cpu" or _parallel is None:
        return [work(chunk) for chunk in chunks]
    results = list(chunks)
    in_threads(lambda at: results.__setitem__(at, work(chunks[at])), range(len(chunks)))
    return results
