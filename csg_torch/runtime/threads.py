"""Spreading serial kernels that release the GIL over as many threads as torch uses."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import torch

Task = TypeVar("Task")

_MOST_HELPERS = 1024


def in_threads(work: Callable[[Task], object], tasks: Iterable[Task]) -> None:
    """The caller works too. `work` should not call torch, which would start a team of its own in each thread."""
    waiting = deque(tasks)

    def drain() -> None:
        try:
            while True:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                work(task)
        finally:
            waiting.clear()  # An error or Ctrl-C stops the other threads after their present task.

    helpers = [_helpers().submit(drain) for _ in range(min(torch.get_num_threads(), len(waiting)) - 1)]
    try:
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


@cache
def _helpers() -> ThreadPoolExecutor:
    """Started on demand, and kept: a start can take a millisecond while torch's own threads spin."""
    return ThreadPoolExecutor(_MOST_HELPERS, "csg")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)
