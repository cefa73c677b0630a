"""Keeping numba's work out of a run's time, whatever the agent and the task turn out to need."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import event


class Pauses(event.Listener):
    """Adds up the `seconds` for which this thread compiles kernels or loads them from the cache."""

    def __init__(self, counting: Callable[[bool], None]) -> None:
        self.seconds, self._counting = 0.0, counting
        self._home, self._depth, self._began = _place(), 0, 0.0

    def on_start(self, event: Any) -> None:
        if _place() == self._home:
            self._depth += 1
            if self._depth == 1:
                self._counting(False)
                self._began = time.perf_counter()

    def on_end(self, event: Any) -> None:
        if _place() == self._home:
            self._depth -= 1
            if self._depth == 0:
                self.seconds += time.perf_counter() - self._began
                self._counting(True)


@contextlib.contextmanager
def pausing(counting: Callable[[bool], None]) -> Iterator[Pauses]:
    """`counting` is told at the start, and at each change, whether the time that follows counts."""
    counting(True)
    with event.install_listener("numba:compiler_lock", Pauses(counting)) as pauses:
        yield pauses


def _place() -> tuple[int, int]:
    """An agent may start threads and fork processes, which inherit the listener."""
    return os.getpid(), threading.get_ident()
