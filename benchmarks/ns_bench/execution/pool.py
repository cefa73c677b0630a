"""Spreads jobs over this machine's cores."""

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import cloudpickle
import joblib

from ns_bench.execution.jobs import Context, Job, Outcome
from ns_bench.execution.worker import Worker
from ns_bench.experiment.catalogue import is_built_in
from ns_envs import checks


class Pool(Protocol):
    def expect(self, jobs: Sequence[Job]) -> None:
        """A hint that these are likely to come. It returns at once, and does none of them."""

    def do(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Each job with its outcome, as soon as it ends."""

    def running(self) -> list[Job]:
        """The jobs under way. Any thread may ask."""

    def close(self) -> None:
        """Stop every job under way."""


def open_pool(context: Context, workers: int | None, scheduler: Any) -> Pool:
    if scheduler is None:
        return LocalPool(context, joblib.cpu_count() if workers is None else workers)
    checks.require("distributed", "cluster")
    from ns_bench.execution.cluster import ClusterPool

    return ClusterPool(context, scheduler)


class LocalPool:
    """A worker keeps to one MDP's jobs, so it builds the MDP once. With no MDP left, it helps another."""

    def __init__(self, context: Context, workers: int) -> None:
        self._workers = [Worker(context) for _ in range(checks.integer("workers", workers, 1, 1024))]
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._unclaimed: deque[deque[Job]] = deque()
        self._claimed: list[deque[Job]] = [deque() for _ in self._workers]
        self._running: list[Job | None] = [None for _ in self._workers]
        self._played: set[Any] = set()  # the agents that have ended a job, and so are compiled
        self._waiting_is_over = threading.Event()

    def expect(self, jobs: Sequence[Job]) -> None:
        """While the command checks the agents from the first, a spare core compiles them from the last."""
        agents = dict.fromkeys(job.agent for job in jobs if job.agent and is_built_in(job.agent))
        if len(self._workers) > 1:
            threading.Thread(target=self._rehearse, args=[agents], daemon=True).start()

    def do(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        self._waiting_is_over.set()
        by_mdp: dict[str, deque[Job]] = {}
        for job in jobs:
            by_mdp.setdefault(job.task_key, deque()).append(job)
        self._unclaimed = deque(by_mdp.values())
        done: queue.SimpleQueue[tuple[Job, Outcome | Exception]] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=self._drive, args=(i, done), daemon=True)
            for i in range(len(self._workers))
        ]
        for thread in self._threads:
            thread.start()
        for _ in jobs:
            job, outcome = done.get()
            if isinstance(outcome, Exception):
                raise outcome
            yield job, outcome
        self._join()

    def running(self) -> list[Job]:
        return [job for job in self._running if job]

    def close(self) -> None:
        self._waiting_is_over.set()
        with self._lock:
            self._unclaimed.clear()
            self._claimed = [deque() for _ in self._workers]
        for worker in self._workers:
            worker.close()
        self._join()

    def _join(self) -> None:
        for thread in self._threads:
            if thread.is_alive():
                thread.join()

    def _rehearse(self, agents: dict[Any, None]) -> None:
        with contextlib.suppress(OSError):  # if no process can be started, the first job will say so
            for agent in reversed(agents):
                if not self._waiting_is_over.is_set():
                    self._workers[-1].do(cloudpickle.dumps(agent))

    def _drive(self, i: int, done: queue.SimpleQueue[tuple[Job, Outcome | Exception]]) -> None:
        while job := self._next(i):
            try:
                done.put((job, self._workers[i].do(cloudpickle.dumps(job))))
            except Exception as error:  # Not the job's fault: say, no process could be started.
                done.put((job, error))
                return

    def _next(self, i: int) -> Job | None:
        with self._lock:
            if not self._claimed[i] and self._unclaimed:
                self._claimed[i] = self._unclaimed.popleft()
            jobs = self._claimed[i] or max(self._claimed, key=len)
            if ended := self._running[i]:
                self._played.add(ended.agent)
            self._running[i] = self._take(jobs) if jobs else None
            return self._running[i]

    def _take(self, jobs: deque[Job]) -> Job:
        """The first, unless another worker is still compiling its agent and there is other work."""
        compiling = {job.agent for job in self.running()} - self._played
        place = next((place for place, job in enumerate(jobs) if job.agent not in compiling), 0)
        job = jobs[place]
        del jobs[place]
        return job
