"""Spreads jobs over a Dask cluster. Code and data travel with the jobs, so no file system is shared.

Each Dask thread hands its job to a worker process of ours, as on one machine: an agent that crashes then
leaves Dask standing, threads share no random state, and no module of an earlier command lingers.
"""

import contextlib
import dataclasses
import pickle
import sys
import threading
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import distributed

from ns_bench.execution.jobs import Context, Job, Outcome
from ns_bench.execution.worker import Worker
from ns_bench.experiment.code import ModuleText, installation

ATTEMPTS = 5

_workers: dict[int, tuple[str, Worker]] = {}
"""On a Dask worker: for each of its threads, the command it last served and its process."""


class ClusterPool:
    def __init__(self, context: Context, scheduler: Any) -> None:
        """`scheduler` is an address, or a cluster or client of Dask's, whose credentials are then used."""
        self._submitted: dict[Any, tuple[Job, int, int]] = {}
        address = scheduler.scheduler.address if isinstance(scheduler, distributed.Client) else scheduler
        security = getattr(scheduler, "security", None)
        try:
            self._client = distributed.Client(address, security=security, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise ValueError(f"No Dask scheduler answers at {scheduler!r}: {error}") from error
        if not self._client.nthreads():
            print(f"Waiting for a worker to join {scheduler}.", file=sys.stderr)
        self._command = uuid.uuid4().hex
        shared = pickle.dumps(dataclasses.replace(context, path=[], installation=installation()))
        self._shared = self._client.submit(bytes, shared, pure=False)

    def expect(self, jobs: Sequence[Job]) -> None:
        """A shared cluster is given no work that may be wasted."""

    def do(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        ending = distributed.as_completed(loop=self._client.loop)

        def submit(job: Job, place: int, attempt: int) -> None:
            # Jobs go as bytes, since only our worker processes can import what they may refer to.
            arguments = cloudpickle.dumps(job), self._shared, self._command
            future = self._client.submit(_do, *arguments, pure=False, priority=-place)
            self._submitted[future.key] = job, place, attempt
            ending.add(future)

        for place, job in enumerate(jobs):
            submit(job, place, 1)
        for future in ending:
            job, place, attempt = self._submitted.pop(future.key)
            try:
                outcome = future.result()
            except Exception as error:
                # Dask blames a run after four lost workers, but a scheduler's time limit is as likely.
                if isinstance(error, distributed.KilledWorker) and attempt < ATTEMPTS:
                    submit(job, place, attempt + 1)
                    continue
                outcome = f"Dask could not finish this run: {error!r}"
            finally:
                future.release()
            yield job, outcome

    def running(self) -> list[Job]:
        with contextlib.suppress(Exception):  # The cluster may be gone.
            stacks = self._client.call_stack().values()
            return [self._submitted[key][0] for keys in stacks for key in keys if key in self._submitted]
        return []

    def close(self) -> None:
        with contextlib.suppress(Exception):  # The cluster may be gone already.
            self._shared.cancel()  # And with it every job, since they all depend on it.
            self._client.run(_release, self._command, on_error="ignore")
        self._client.close()


def _do(job: bytes, shared: bytes, command: str) -> Outcome:
    thread = threading.get_ident()
    served, worker = _workers.get(thread, (None, None))
    if worker is None or served != command:
        if worker:
            worker.close()
        worker = Worker(_with_files(pickle.loads(shared), f"{command}-{thread}"))
        _workers[thread] = command, worker
    return worker.do(job)


def _with_files(context: Context, name: str) -> Context:
    """Give each of the user's modules a file on this machine, which numba's cache for one needs."""
    modules = dict(context.modules)
    for module, source in context.modules.items():
        if not Path(source.path).exists():
            path = Path(distributed.get_worker().local_directory, name, module, Path(source.path).name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.text)
            modules[module] = ModuleText(str(path), source.text)
    return dataclasses.replace(context, modules=modules)


def _release(command: str) -> None:
    for served, worker in list(_workers.values()):
        if served == command:
            worker.close()
