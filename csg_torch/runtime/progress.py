"""Progress, as a callback or as bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from csg_torch.errors import Cancelled, InputError


class Progress(NamedTuple):
    stage: str
    done: float
    total: float


Callback = Callable[[Progress], Any]


class Meter:
    """One stage's progress. Calling it adds to what is done."""

    def __init__(self, callback: Callback, stage: str, total: float) -> None:
        self._callback, self._stage, self._done, self._total = callback, stage, 0.0, total
        self(0)

    def __call__(self, amount: float) -> None:
        self._done = min(self._done + amount, self._total)
        answer = self._callback(Progress(self._stage, round(self._done, 9), self._total))
        if answer is False or answer is np.False_:
            raise Cancelled(f"Cancelled at the stage {self._stage!r}.")


@contextmanager
def reporting(progress: bool | Callback | None) -> Iterator[Callback]:
    """The callback that a `progress` argument stands for."""
    if callable(progress):
        yield progress
    elif progress is None or progress is False:
        yield lambda _: None
    elif progress is True:
        from rich.console import Console
        from rich.progress import Progress as Bars

        bars = Bars(console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False)
        tasks: dict[str, Any] = {}

        def show(state: Progress) -> None:
            if state.stage not in tasks:
                bars.start()
                tasks[state.stage] = bars.add_task(state.stage, total=state.total)
            bars.update(tasks[state.stage], completed=state.done)

        try:
            yield show
        finally:
            if tasks:
                bars.stop()
    else:
        raise InputError(f"progress must be True, False or a function, not {progress!r}.")
