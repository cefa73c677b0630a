"""Runs an experiment into a folder, doing only what is missing."""

import contextlib
import dataclasses
import json
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from ns_bench.execution.jobs import Job, Outcome
from ns_bench.execution.pool import open_pool
from ns_bench.experiment.description import SUITES, Description, Experiment, Seeds, read
from ns_bench.experiment.inputs import Inputs
from ns_bench.experiment.plan import Plan
from ns_bench.output import terminal
from ns_bench.output.reporting import check_folder, write_report
from ns_bench.results import manifest
from ns_bench.results.runs import Results
from ns_bench.results.store import Store, write_atomically


def run(
    experiment: Description = None,
    *,
    envs: Any = None,
    agents: Any = None,
    kinds: str | Iterable[str] | None = None,
    seeds: Seeds | None = None,
    horizon: int | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    timeout: float | None = None,
    replace: bool = False,
    report: bool = True,
) -> pd.DataFrame:
    """Do what `ns-bench run` does, and return a row for each of this experiment's runs.

    `experiment` is a suite's name, a TOML file or a dict of the same shape. In it and in `agents`, an agent
    may be a class. `scheduler` is an address, or a Dask cluster or client. If runs fail, this warns,
    and their rows have the status "failed".
    """
    out = default_folder(experiment) if out is None else out
    given = {"envs": envs, "agents": agents, "kinds": kinds, "seeds": seeds, "horizon": horizon}
    arguments = [] if experiment is None else [repr(experiment)]
    arguments += [f"{name}={value!r}" for name, value in given.items() if value is not None]
    command = f"ns_bench.run({', '.join([*arguments, f'out={str(out)!r}'])})"
    how: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "timeout": timeout}
    runs = execute(read(experiment, **given), Path(out), command, **how, replace=replace, report=report).table
    if failed := (runs["status"] != "ok").sum():
        warnings.warn(f"{failed} of {len(runs)} runs failed: see {Path(out, 'failures')}.", stacklevel=2)
    return runs


def default_folder(experiment: Description) -> Path:
    """A folder has one leaderboard, so each suite gets its own. Version 0.1.0 gave its two `results`."""
    apart = isinstance(experiment, str) and experiment in SUITES.keys() - {"quick", "standard"}
    return Path(f"results-{experiment}" if apart else "results")


def execute(
    experiment: Experiment,
    folder: Path,
    command: str,
    *,
    workers: int | None = None,
    scheduler: Any = None,
    timeout: float | None = None,
    replace: bool = False,
    report: bool = True,
) -> Results:
    check_folder(folder)
    plan = Plan(experiment.horizon)
    planned = plan.pairs(experiment, command)
    store = Store(folder / "store")
    inputs = Inputs(folder, store.records)
    plan.validate(plan.jobs(inputs.keyed(planned), folder, store.records))
    with contextlib.closing(open_pool(plan.context(timeout), workers, scheduler)) as pool, locked(folder):
        store.refresh()  # A command that held the lock may have done some of the jobs.
        pairs, earlier = inputs.keyed(planned), [] if replace else manifest.read(folder)
        everything, left_out = manifest.merge(
            earlier, pairs, lambda label, seed: inputs.key(plan.task_key(label, seed) or ""), inputs.changed
        )
        manifest.write(folder, everything)
        jobs = plan.jobs(pairs, folder, store.records)
        terminal.announce(Results.of(folder, everything, store), pairs, jobs, left_out, plan.prints.doubts)
        for job, outcome in terminal.progress(pool.do(jobs), len(jobs), "Runs and references", pool.running):
            keep(folder, store, job, outcome)
        pool.close()
        store.pack()
        found = Results.of(folder, everything, store)
        write_report(folder, found, figures=report)
    whole = [(p.labels, p.keys) for p in pairs] == [(p.labels, p.keys) for p in everything]
    return found if whole else dataclasses.replace(found, pairs=pairs)


def keep(folder: Path, store: Store, job: Job, outcome: Outcome) -> None:
    failure = folder / "failures" / f"{job.key}.txt"
    if isinstance(outcome, str):
        failure.parent.mkdir(exist_ok=True)
        write_atomically(failure, f"{job.title}\n{outcome}")
    else:
        if opened := json.loads(outcome.settings):
            opened["out"] = str(folder.resolve())
        store.add(job.key, outcome._replace(settings=json.dumps(job.settings | opened)))
        failure.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One command at a time in a folder. With flock, the system frees the lock however its holder ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        terminal.say(
            f"Waiting for another command in {folder} to end. "
            f"If none is running, a killed one left its lock: delete {lock.lock_file}."
        )
        lock.acquire(poll_interval=0.25)
    except OSError as error:
        raise OSError(
            f"Cannot lock {lock.lock_file} ({error}). Give an --out on a file system that has locks, "
            "such as a local disk, and copy the folder afterwards"
        ) from error
    try:
        for draft in (folder / "store").glob(".*.tmp"):  # Left by a command that was killed.
            draft.unlink()
        yield
    finally:
        lock.release()
