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
    """Run what is missing of an experiment and write its report, as `ns-bench run` does.

    `envs`, `agents`, `seeds` and `horizon` take the place of the experiment's own values. With no experiment,
    the rest comes from the quick suite, except that `envs` brings the default seeds and horizon.

    **Keys of an experiment**

    | Key | Meaning |
    |---|---|
    | `envs`, `agents` | Lists of entries. An entry is a name, or a table with the keys below |
    | `horizon` | Steps in a run, 100,000 by default |
    | `seeds` | A count, 10 by default, or a list. An experiment has at most 200,000 runs |

    **Keys of an entry**

    | Key | In | Meaning |
    |---|---|---|
    | `id` | `envs` | A full or short ID, a wildcard, any Gymnasium ID, or `module:ID` for one of yours |
    | `options` | `envs` | Keywords of `gym.make`. A `trace` is a path from the experiment file's folder |
    | `group` | `envs` | A name under which tasks are scored together. A folder keeps the last one given |
    | `name` | `agents` | A name, a wildcard, `module:Class` or, in Python, a class |
    | `params` | `agents` | Keywords of the agent's constructor |
    | `envs` | `agents` | The only tasks that it plays, by label, ID, group or wildcard |
    | `seeds` | `agents` | Its own seeds. If the command gives seeds too, it plays those in both |
    | `label` | Both | Its name in tables. By default, that lists its simple options and its wrappers |
    | `sweep` | Both | A table of lists, for every combination, or a list of tables, for just those cases |
    | `wrappers` | Both | Innermost first: each is a name, or a table of `name` and the wrapper's options |

    Agents may share a label if their `envs` differ. A wrapper is one of `ns_envs.wrappers`, one of
    `gymnasium.wrappers` or `module:Wrapper`. If it takes `horizon` or `drift_seed`, it gets the task's.

    **What your agent's class may declare**

    | Attribute | Default | Meaning |
    |---|---|---|
    | `told` | `"nothing"` | What it knows of the model. `ns-bench list` shows the values in use |
    | `kind` | `"learner"` | Otherwise `"deep"`, `"planner"` or `"reference"` |
    | `supports` | All | The settings that it can play. Any other is refused before the work starts |
    | `sees_opponent` | `False` | Whether `observe` takes the keyword `opponent_action` |
    | `constrained` | `False` | Whether `observe` takes the keywords `cost` and `cost_limit` |
    | `packages` | None | The packages whose versions its results depend on |
    | `assumes_gradual_change` | `False` | Marks its rows on tasks with switches, in the column `outside` |

    The global generators of `random`, NumPy and PyTorch, and `env.action_space`, are seeded before each run.
    A diagnostic that is named like a series of the task is stored as `diagnostics/NAME`. An agent's `folder`
    is on the machine that did the run, and what an unfinished attempt left there is moved aside.

    In `train_on(env, steps, proceed)`, `steps` is the most that the run can take. The first reset gets the
    run's seed, whatever you pass, and a reset in the middle of an episode is refused. `env.totals()` gives
    the sums so far. On a continuing task, `regret` is among them only if the agent takes `folder`.

    **When a stored run is reused**

    All of these must be unchanged. Every run starts from your modules as they are when imported, and a class
    from a script or a notebook is sent as it is when you call `run`.

    - The task as it was built for that seed: its transitions, rewards, wrappers and options. A task that
      builds another model each time, even with the global generators seeded, is refused.
    - The agent's module, those that its imports mention, and the ns-envs code that plays and scores.
    - The agent's parameters, and whatever its class holds or reads, such as global variables. If one of them
      cannot be pickled, the command says so, and those runs are never reused.
    - Each file that the run or the import of your modules opened, and each folder that it listed, apart from
      libraries, caches and what it wrote itself. You may move the project. On a cluster, these are compared
      with the files on the command's machine.
    - The files, folders and environment variables that the agent's values name.
    - The versions of ns-envs, Gymnasium, numba, NumPy, SciPy and the libraries that the agent uses.

    Args:
        experiment: A suite's name, a TOML file, or a dict of the same shape.
        envs: Entries for tasks. A name, label, group or wildcard that matches entries of the experiment picks
            those, with their options. Any other wildcard stands for ordinary finite tasks, and for others,
            such as `"Puck-*"`, only if it fits none of those.
        agents: Entries for agents, which are matched in the same way. Any Stable-Baselines3 algorithm can be
            given as `module:Class`.
        kinds: Keep only the agents of these kinds: "learner", "deep", "planner" or "reference".
        seeds: A count n for seeds 0 to n - 1, or a list.
        horizon: Steps in a run. A task's own `horizon` option wins, and Bridge, Crossing and Tabular keep
            theirs.
        out: The results folder. By default it is `results`, or `results-SUITE` for a suite other than quick
            and standard. A second command on a folder waits for the first. A folder that has files named like
            a report's, but no `experiment.json`, is refused.
        workers: The number of local processes, by default one for each core.
        scheduler: A Dask scheduler's address, or a cluster or client, whose workers do the runs instead.
        timeout: Seconds after which a run fails. Starting a worker, building the task and compiling with
            numba do not count, here or in a run's `seconds`. Compiling past ten minutes does count here.
        replace: Leave the runs of earlier commands out of the report. They stay stored.
        report: If false, write only `runs.csv`, and remove a report that no longer matches it.

    Returns:
        A row for each of this experiment's runs, as in `runs.csv`. If runs fail, there is a warning, and
            their rows have the status "failed".

    Raises:
        ValueError: If the experiment is wrong. Each task, and each built-in agent on it, is built before any
            work starts. Your own agent's parameters are checked against its signature.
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
    jobs = plan.jobs(inputs.keyed(planned), folder, store.records)
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(contextlib.closing(open_pool(plan.context(timeout), workers, scheduler)))
        pool.expect(jobs)
        plan.validate(jobs)
        stack.enter_context(locked(folder))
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
