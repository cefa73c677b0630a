"""Searches an agent's parameters with Optuna, on MDPs that no evaluation uses."""

import contextlib
import os
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
import tomli_w
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ns_bench.execution.pool import Pool, open_pool
from ns_bench.experiment import catalogue
from ns_bench.experiment.description import Description, Entry, Experiment, read
from ns_bench.experiment.plan import Plan
from ns_bench.output import terminal
from ns_bench.results.manifest import Pair
from ns_bench.results.runs import Results
from ns_bench.results.store import Row, write_atomically
from ns_envs import checks

FIRST_TUNING_SEED = 1_000_000
MAX_KEPT_MDPS = 256


def tune(
    agent: str | type,
    experiment: Description = None,
    *,
    envs: Any = None,
    horizon: int | None = None,
    seeds: int = 3,
    trials: int = 40,
    ranges: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    per_task: bool = False,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Minimise `agent`'s mean relative regret, and return a row for each trial, best first.

    The tasks are those of `envs` or `experiment` (by default, the standard suite's), on `seeds` seeds from
    1,000,000. The search covers the agent's `tunable`, or else `ranges`, whose values are `(low, high)`,
    `(low, high, "log")` or a list of choices. `params` are held fixed. Trial 0 is the agent's defaults.
    `per_task` searches for each task apart. `seed` seeds the search. The best parameters go to `out` as an
    experiment file, and to the table's `attrs["best"]` by task label (or "all").
    """
    source = "standard" if experiment is None and envs is None else experiment
    setting = read(source, envs=envs, agents=[{"name": agent, "params": dict(params or {})}], horizon=horizon)
    if len(setting.agents) > 1:
        raise ValueError(f"{agent!r} names several agents: tune one at a time.")
    base = setting.agents[0]
    space, defaults = _space(base, ranges)
    trials = checks.integer("trials", trials, 1, 100_000)
    count = checks.integer("seeds", seeds, 1, 10_000)
    setting = replace(setting, seeds=tuple(range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + count)))
    if any("drift_seed" in env.options for env in setting.envs):
        raise ValueError("A fixed drift_seed would tune on the MDP that is evaluated: leave it out.")
    groups = {env.label: [env] for env in setting.envs} if per_task else {"all": setting.envs}
    if out is not None:
        _write(None, setting, {})  # Whatever TOML cannot hold is refused now, not after the search.
        _check_replaceable(Path(out), base)
        Path(out).parent.mkdir(parents=True, exist_ok=True)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    studies = {name: optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)) for name in groups}
    if defaults is not None:
        for study in studies.values():
            study.enqueue_trial(defaults)
    plan, records = Plan(setting.horizon), []
    references: dict[str, Row] = {}

    def pairs_for(name: str, values: dict[str, Any]) -> list[Pair]:
        candidate = replace(base, options=base.options | values)
        return plan.pairs(replace(setting, envs=groups[name], agents=[candidate]))

    middle = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed)).ask(space).params
    plan.validate(plan.jobs([pair for name in groups for pair in pairs_for(name, defaults or middle)]))
    context = plan.context(min(len(setting.envs) * count, MAX_KEPT_MDPS))
    with contextlib.closing(open_pool(context, workers, scheduler)) as pool:
        for number in terminal.progress(range(trials), trials, "Trials"):
            asked = {name: study.ask(space) for name, study in studies.items()}
            pairs = {name: pairs_for(name, trial.params) for name, trial in asked.items()}
            found = _evaluate(plan, pool, [pair for some in pairs.values() for pair in some], references)
            for name, trial in asked.items():
                score, error = _score(replace(found, pairs=pairs[name]))
                studies[name].tell(trial, np.inf if error else score)
                records.append(
                    {"env": name, "trial": number, "relative_regret": score, "error": error} | trial.params
                )
            if out is not None:
                _write(
                    Path(out), setting, _best(studies)
                )  # After each trial, so that an interruption loses none.

    table = pd.DataFrame(records).sort_values(["relative_regret", "trial"], ignore_index=True)
    table.attrs["best"] = _best(studies)
    if failed := [name for name in groups if name not in table.attrs["best"]]:
        raise ValueError(
            f"Every trial failed. One said:\n{table[table['env'] == failed[0]]['error'].iloc[0]}"
        )
    return table


def _space(agent: Entry, ranges: Mapping[str, Any] | None) -> tuple[dict[str, BaseDistribution], dict | None]:
    """The distributions to search, and the agent's defaults if it declares them all and they lie inside."""
    tunable = getattr(catalogue.agent_class(agent.target), "tunable", {})
    declared = {
        name: (float(t.low), float(t.high), "log" if t.log else "linear") for name, t in tunable.items()
    }
    if ranges and (fixed := ranges.keys() & agent.options.keys()):
        raise ValueError(f"{', '.join(fixed)} is given both a range and a fixed value: keep one.")
    spans = {name: span for name, span in (ranges or declared).items() if name not in agent.options}
    if not spans:
        raise ValueError(
            f"{agent.label} has nothing to tune: give ranges, as in --ranges step_size=0.001:1:log."
        )
    space = {name: _distribution(name, span) for name, span in spans.items()}
    defaults = {name: tunable[name].default for name in spans if name in tunable}
    inside = [
        value in spans[name] if isinstance(spans[name], list) else spans[name][0] <= value <= spans[name][1]
        for name, value in defaults.items()
    ]
    return space, defaults if len(defaults) == len(space) and all(inside) else None


def _distribution(name: str, span: Any) -> BaseDistribution:
    if isinstance(span, list) and span:
        return CategoricalDistribution(span)
    if not isinstance(span, tuple) or len(span) not in (2, 3):
        raise ValueError(
            f"The range {name}={span!r} is not allowed: give low:high, low:high:log or choices a,b,c."
        )
    log = len(span) == 3 and checks.choice("scale", span[2], ["log", "linear"]) == "log"
    low = checks.number(f"{name}'s low end", span[0], 0 if log else -np.inf, above=log)
    high = checks.number(f"{name}'s high end", span[1], low)
    if isinstance(span[0], int) and isinstance(span[1], int):
        return IntDistribution(span[0], span[1], log=log)
    return FloatDistribution(low, high, log=log)


def _evaluate(plan: Plan, pool: Pool, pairs: list[Pair], references: dict[str, Row]) -> Results:
    """Run `pairs`. The references are computed on the first call and added to `references`."""
    runs: dict[str, Row] = {}
    failures = {}
    for job, outcome in pool.do(plan.jobs(pairs, references)):
        if not isinstance(outcome, str):
            (references if job.agent is None else runs)[job.key] = outcome
        elif job.agent is None:
            raise ValueError(f"{job.title} failed:\n{outcome}")
        else:
            failures[job.key] = outcome
    return Results(pairs, runs | references, failures)


def _score(found: Results) -> tuple[float, str]:
    """The mean relative regret, or else a failed run's traceback."""
    for pair in found.pairs:
        for seed in pair.seeds:
            if error := found.failure(pair, seed):
                return np.nan, error
    runs = found.table
    if (undefined := runs["env"][runs["relative_regret"].isna()]).size:
        raise ValueError(f"{undefined.iloc[0]} has no relative regret to minimise: leave it out.")
    return float(runs["relative_regret"].mean()), ""


def _best(studies: dict[str, optuna.Study]) -> dict[str, dict[str, Any]]:
    return {name: study.best_params for name, study in studies.items() if np.isfinite(study.best_value)}


def _check_replaceable(path: Path, agent: Entry) -> None:
    """Only an earlier search of the same agent may be written over."""
    if not path.exists():
        return
    with contextlib.suppress(ValueError, LookupError, TypeError):
        earlier = tomllib.loads(path.read_text(encoding="utf-8"))["agents"]
        if all(entry["name"] == _name(agent) and "(tuned" in entry["label"] for entry in earlier):
            return
    raise ValueError(
        f"{path} is not from an earlier search of {_name(agent)}, and would be replaced. Give another --out."
    )


def _name(agent: Entry) -> str:
    target = agent.target
    return target if isinstance(target, str) else f"{target.__module__}:{target.__qualname__}"


def _write(path: Path | None, setting: Experiment, best: dict[str, dict[str, Any]]) -> None:
    base = setting.agents[0]
    agents = [
        {"name": _name(base), "label": f"{base.label} (tuned{'' if task == 'all' else ' per task'})"}
        | ({} if task == "all" else {"envs": [task]})
        | {"params": base.options | values}
        for task, values in (best or {"all": {}}).items()
    ]
    envs = [
        {"id": env.target, "label": env.label}
        | {
            "options": {
                key: str(value) if isinstance(value, Path) else value for key, value in env.options.items()
            }
        }
        for env in setting.envs
    ]
    try:
        text = tomli_w.dumps({"horizon": setting.horizon, "envs": envs, "agents": agents})
    except TypeError as error:
        raise ValueError(
            f"The result cannot be written as TOML ({error}). Use plain data, or no `out`."
        ) from error
    if path and best:
        write_atomically(path, text)
