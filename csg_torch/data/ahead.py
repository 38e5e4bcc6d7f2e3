"""Reading items in threads, ahead of their use and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import torch

from csg_torch.data.pictures import Item, Unreadable

Fetched = Item | str  # Or why it cannot be read
Fetch = Callable[[Sequence[int], int], Iterator[Fetched]]
"""Given indices and about how many bytes an item has, yields an answer for each in turn."""

_AHEAD_BYTES = 384 << 20
_TASK_BYTES = 4 << 20
_MOST_A_TASK = 256
_MOST_THREADS = 16
# Small images spend their time in the interpreter, where more threads only wait for each other.
_BYTES_A_THREAD = 8 << 10


def attempt(read: Callable[[Any], Item], key: Any) -> Fetched:
    try:
        return read(key)
    except Unreadable as error:
        return str(error)


def reading_ahead(read: Callable[[int], Item]) -> Fetch:
    def run(indices: Sequence[int]) -> tuple[list[Fetched], Sequence[int]]:
        """Stops early at images far larger than was foreseen, and returns the indices left."""
        found: list[Fetched] = []
        held = 0
        while len(found) < len(indices) and held <= 4 * _TASK_BYTES:
            found.append(item := attempt(read, indices[len(found)]))
            held += 0 if isinstance(item, str) else item.array.nbytes
        return found, indices[len(found) :]

    def fetch(indices: Sequence[int], item_bytes: int) -> Iterator[Fetched]:
        # Decoding takes some three times an image's own bytes.
        room = max(_AHEAD_BYTES // max(3 * item_bytes, _TASK_BYTES), 2)
        threads = min(torch.get_num_threads(), _MOST_THREADS, room, 1 + item_bytes // _BYTES_A_THREAD)
        step = max(1, min(_TASK_BYTES // max(item_bytes, 1), _MOST_A_TASK, len(indices) // threads))
        tasks = (indices[at : at + step] for at in range(0, len(indices), step))
        pool = ThreadPoolExecutor(threads, "csg-read")
        try:
            waiting: deque[Future[tuple[list[Fetched], Sequence[int]]]] = deque(
                pool.submit(run, task) for task in islice(tasks, min(room, 2 * threads + 2))
            )
            while waiting:
                found, left = waiting.popleft().result()
                if left:
                    waiting.appendleft(pool.submit(run, left))
                elif task := next(tasks, None):
                    waiting.append(pool.submit(run, task))
                yield from found
        finally:
            pool.shutdown(cancel_futures=True)

    return fetch
