"""A process that does jobs one at a time, so that a crash or a stray print in one touches no other."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import IO, Any

from ns_bench.execution.jobs import Context, Outcome
from ns_bench.execution.lab import Lab
from ns_bench.experiment.code import installation

# One thread each: the workers fill the cores, and sums then round the same way on any number of them.
_THREAD_LIMITS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"),
)
FREE_COMPILING_SECONDS = 600  # any more count, or an agent that compiles for ever would never time out


class Worker:
    """The parent's handle on a worker process, which is started when needed and again if it dies."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._busy = threading.Lock()

    def do(self, job: bytes) -> Outcome:
        """The outcome of a pickled job."""
        with self._busy:
            return self._do(job)

    def _do(self, job: bytes) -> Outcome:
        messages = [job]
        if self._process is None or self._process.poll() is not None:
            self._stop()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-X", "faulthandler", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | dict.fromkeys(_THREAD_LIMITS, "1"),
                start_new_session=True,  # so that the processes that an agent starts can be ended with it
            )
            messages.insert(0, pickle.dumps(self.context))
        process = self._process
        assert process.stdin and process.stdout
        late = threading.Event()

        def give_up() -> None:
            late.set()
            _kill(process)

        limit = self.context.timeout
        alarm, backstop = _Alarm(limit, give_up), _Alarm(limit and limit + FREE_COMPILING_SECONDS, give_up)
        try:
            if self._closed:
                raise EOFError
            for message in messages:
                _send(process.stdin, message)
            while isinstance(reply := pickle.load(process.stdout), bool):
                alarm.count(reply)
                backstop.count(True)
            return reply
        except (EOFError, OSError, pickle.UnpicklingError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=0 if self._closed else 5)
            self._stop()
            if late.is_set():
                return f"TimeoutError: The run took over {limit:g} s, the limit of --timeout."
            return (
                f"The worker process died with exit code {process.returncode}. "
                "A negative code is a signal: -9 often means that memory ran out."
            )
        finally:
            alarm.count(False)
            backstop.count(False)
            if late.is_set():  # the reply came just too soon to be lost, but the process is gone
                self._stop()

    def close(self) -> None:
        """End the process and any job under way, from any thread."""
        self._closed = True
        if process := self._process:
            _kill(process)
        with self._busy:
            self._stop()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(OSError), process:  # Leaving closes its pipes and reaps it.
                _kill(process)
            process.wait()


class _Alarm:
    """Rings once it has counted for so many seconds in all. With None, it never does."""

    def __init__(self, seconds: float | None, ring: Callable[[], None]) -> None:
        self._left, self._ring = seconds, ring
        self._timer: threading.Timer | None = None
        self._since = 0.0

    def count(self, counting: bool) -> None:
        if self._left is None:
            return
        if self._timer:
            self._timer.cancel()
            self._left -= time.monotonic() - self._since
            self._timer = None
        if counting:
            self._timer, self._since = threading.Timer(self._left, self._ring), time.monotonic()
            self._timer.start()


def _kill(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        process.kill()
    elif process.returncode is None:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _listen(requests: IO[bytes], inbox: queue.SimpleQueue[bytes]) -> None:
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os._exit(0)  # The parent is gone, perhaps by kill -9: do not outlive it.


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()

    context: Context = pickle.loads(inbox.get())
    differing = context.installation and dict(context.installation.items() - installation().items())
    lab = Lab(context)
    while True:
        message = inbox.get()
        try:
            if differing:
                raise RuntimeError(
                    f"This worker has another version of {', '.join(sorted(differing))} than the command, "
                    "so its numbers could differ. Install the same versions on both."
                )
            outcome: Outcome = lab.do(message, lambda counting: _send(replies, counting))
        except (Exception, SystemExit):
            outcome = traceback.format_exc()
        _send(replies, outcome)


if __name__ == "__main__":
    _serve()
