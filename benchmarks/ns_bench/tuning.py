"""Searches an agent's parameters with Optuna, on MDPs that no evaluation uses."""

import contextlib
import fnmatch
import os
import tempfile
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
import tomli_w
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

import ns_agents
from ns_agents.core.traits import is_sb3
from ns_bench.execution.pool import open_pool
from ns_bench.experiment import catalogue
from ns_bench.experiment.description import Description, Entry, Experiment, listed, read
from ns_bench.experiment.inputs import Inputs
from ns_bench.experiment.plan import Plan
from ns_bench.output import tables, terminal
from ns_bench.results import stats
from ns_bench.results.manifest import Pair
from ns_bench.results.runs import Results
from ns_bench.results.store import Store, write_atomically
from ns_bench.runner import keep, locked
from ns_envs import checks
from ns_envs.scoring import MEASURES

FIRST_TUNING_SEED = 1_000_000
MAX_KEPT_MDPS = 256
OVER_LIMIT = 1e200  # the least loss of a trial that breaks a limit: more than any other's


@dataclass
class Search:
    """One agent's search on some tasks."""

    agent: Entry
    scope: str  # the task's label, or "all"
    setting: Experiment
    space: dict[str, BaseDistribution]
    study: optuna.Study

    def pairs(self, plan: Plan, values: dict[str, Any]) -> list[Pair]:
        candidate = replace(self.agent, options=self.agent.options | values, seeds=None)
        return plan.pairs(replace(self.setting, agents=[candidate]))

    @property
    def found(self) -> bool:
        return any(trial.values and np.isfinite(trial.values[0]) for trial in self.study.get_trials(False))


def tune(
    agent: Any,
    experiment: Description = None,
    *,
    envs: Any = None,
    horizon: int | None = None,
    seeds: int = 3,
    trials: int = 40,
    ranges: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    per_task: bool = False,
    measure: str | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    timeout: float | None = None,
) -> pd.DataFrame:
    """Search for the parameters with the least mean relative regret, as `ns-bench tune` does.

    The search uses Optuna's TPE sampler. A class declares what to search as, for example,
    `tunable = {"step_size": ns_agents.Tunable(default=0.1, low=0.001, high=1)}`, and trial 0 is then its
    defaults. A trial that fails is skipped. Trials with runs that break a limit, which `over_limit` counts,
    come after all others, the least far over first. A task with no model is tuned for its mean return, so it
    must be tuned alone or with `per_task`.

    Args:
        agent: An agent or a list of them, each searched apart. A name starts from the agent's defaults, and a
            label picks that entry of the experiment, with its parameters and wrappers.
        experiment: The suite, file or dict that gives the tasks. By default it is the standard suite.
        envs: Tasks, as for `run`.
        horizon: Steps in a run, as for `run`.
        seeds: The number of seeds for each task. They start at 1,000,000.
        trials: The number of settings to try.
        ranges: What to search in place of the class's `tunable`. Each value is `(low, high)`,
            `(low, high, "log")` or a list of choices. Two whole ends give whole numbers.
        params: Parameters to hold fixed. Among several agents, a range or a fixed value goes to those that
            take its name.
        per_task: Search for each task apart.
        measure: The name of a measure to optimise in place of the one that ranks agents.
        seed: The seed of the search.
        out: An experiment file, which gets the best parameters after every trial. An existing one is replaced
            only if it came from tuning the same agents. For `tuned.toml`, the folder `tuned-trials` keeps
            `trials.csv` and every run, so the same call resumes the search and more `trials` extend it.
        workers: As for `run`.
        scheduler: As for `run`.
        timeout: As for `run`.

    Returns:
        A row for each trial, best first. Its `attrs["best"]` holds the best parameters under "all", or under
            each task's label with `per_task`. With several agents, it is keyed by agent first.
    """
    source = "standard" if experiment is None and envs is None else experiment
    setting = read(source, envs=envs, agents=list(map(_fresh, listed(agent))), horizon=horizon)
    trials = checks.integer("trials", trials, 1, 100_000)
    checks.choice("measure", measure, [None, *(name for name, own in MEASURES.items() if own.better)])
    count = checks.integer("seeds", seeds, 1, 10_000)
    setting = replace(setting, seeds=tuple(range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + count)))
    if any("drift_seed" in given for env in setting.envs for given in (env.options, *env.wrappers)):
        raise ValueError("A fixed drift_seed would tune on the MDP that is evaluated: leave it out.")
    searches = _searches(setting, dict(ranges or {}), dict(params or {}), per_task, seed)
    if out is not None:
        _as_toml(setting, [(search, {}) for search in searches])  # Refused now, not after the search.
        _check_replaceable(Path(out), setting)

    plan, rows = Plan(setting.horizon), []
    for search in searches:
        drawn = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed)).ask(search.space).params
        plan.validate(plan.jobs(search.pairs(plan, _defaults(search) or drawn), Path()))
    context = plan.context(timeout, min(len(setting.envs) * count, MAX_KEPT_MDPS))
    with contextlib.ExitStack() as stack:
        folder = trials_folder(Path(out)) if out else Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pool = stack.enter_context(contextlib.closing(open_pool(context, workers, scheduler)))
        stack.enter_context(locked(folder))
        store = Store(folder / "store")
        for number in terminal.progress(range(trials), trials, "Trials", pool.running):
            asked = [(search, search.study.ask(search.space)) for search in searches]
            inputs = Inputs(folder, store.records)
            pairs = [inputs.keyed(search.pairs(plan, trial.params)) for search, trial in asked]
            for job, outcome in pool.do(
                plan.jobs([p for some in pairs for p in some], folder, store.records)
            ):
                if job.agent is None and isinstance(outcome, str):
                    raise ValueError(f"{job.title} failed:\n{outcome}")
                keep(folder, store, job, outcome)
            for (search, trial), own in zip(asked, pairs, strict=True):
                loss, scores = _score(Results.of(folder, own, store), measure)
                search.study.tell(trial, loss)
                rows.append(
                    {"agent": search.agent.label, "env": search.scope, "trial": number, "_loss": loss}
                )
                rows[-1] |= scores | trial.params
            best = [(search, search.study.best_params) for search in searches if search.found]
            table = (
                pd.DataFrame(rows).sort_values(["_loss", "trial"], ignore_index=True).drop(columns="_loss")
            )
            write_atomically(folder / "trials.csv", tables.csv(table), sync=False)
            if out and best:  # After each trial, so that an interruption loses none.
                write_atomically(Path(out), _as_toml(setting, best))
        store.pack()

    for search in (search for search in searches if not search.found):
        errors = table["error"][(table["agent"] == search.agent.label) & (table["env"] == search.scope)]
        raise ValueError(f"Every trial of {search.agent.label} failed. One said:\n{errors.iloc[0]}")
    by_agent: dict[str, dict[str, Any]] = {}
    for search, values in best:
        by_agent.setdefault(search.agent.label, {})[search.scope] = values
    table.attrs["best"] = by_agent if len(by_agent) > 1 else by_agent.popitem()[1]
    return table


def trials_folder(out: Path) -> Path:
    return out.with_name(f"{out.stem}-trials")


def _fresh(agent: Any) -> Any:
    """An agent's name starts from its defaults. Only a label stands for an entry of the experiment."""
    label = isinstance(agent, str) and ":" not in agent and not fnmatch.filter(ns_agents.names("all"), agent)
    return agent if label or isinstance(agent, Mapping) else {"name": agent}


def _searches(
    setting: Experiment, ranges: dict[str, Any], params: dict[str, Any], per_task: bool, seed: int
) -> list[Search]:
    """Among several agents, a range or a fixed value is for those that take its name."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    several, searches = len(setting.agents) > 1, []
    taken = [_parameter_names(agent) if several else {*ranges, *params} for agent in setting.agents]
    if not any("**" in names for names in taken):
        checks.known_names("parameter", [*ranges, *params], sorted(set().union(*taken)))
    for agent, names in zip(setting.agents, taken, strict=True):
        spans, fixed = ({k: v for k, v in given.items() if {k, "**"} & names} for given in (ranges, params))
        agent = replace(agent, options=agent.options | fixed)
        envs = [env for env in setting.envs if agent.runs_on(env)]
        for scope, own in ({env.label: [env] for env in envs} if per_task else {"all": envs}).items():
            study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
            searches.append(Search(agent, scope, replace(setting, envs=own), _space(agent, spans), study))
            if defaults := _defaults(searches[-1]):
                study.enqueue_trial(defaults)
    return searches


def _parameter_names(agent: Entry) -> set[str]:
    cls: Any = catalogue.agent_class(agent.target)
    own = (
        cls.parameter_names() if hasattr(cls, "parameter_names") and not is_sb3(cls) else checks.keywords(cls)
    )
    return set(own)


def _tunable(agent: Entry) -> dict[str, Any]:
    return getattr(catalogue.agent_class(agent.target), "tunable", {})


def _space(agent: Entry, ranges: dict[str, Any]) -> dict[str, BaseDistribution]:
    declared = {
        name: (*map(int if t.whole else float, (t.low, t.high)), "log" if t.log else "linear")
        for name, t in _tunable(agent).items()
    }
    if fixed := ranges.keys() & agent.options.keys():
        raise ValueError(f"{', '.join(fixed)} is given both a range and a fixed value: keep one.")
    spans = {name: span for name, span in (ranges or declared).items() if name not in agent.options}
    if not spans:
        raise ValueError(
            f"{agent.label} has nothing to tune: give ranges, as in --ranges step_size=0.001:1:log."
        )
    return {name: _distribution(name, span) for name, span in spans.items()}


def _defaults(search: Search) -> dict[str, Any]:
    """The agent's defaults, if it declares them all and they lie inside the space."""
    space: dict[str, Any] = search.space
    defaults = {name: t.default for name, t in _tunable(search.agent).items() if name in space}
    inside = (
        x in space[name].choices
        if hasattr(space[name], "choices")
        else space[name].low <= x <= space[name].high
        for name, x in defaults.items()
    )
    return defaults if len(defaults) == len(space) and all(inside) else {}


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


def _score(found: Results, measure: str | None) -> tuple[float, dict[str, Any]]:
    """What the search minimises, and the trial's columns: its measure, or else a failed run's traceback."""
    if holes := found.holes():
        return np.inf, {measure or "relative_regret": np.nan, "error": holes[0].traceback}
    runs = found.table
    measures, values, losses = stats.ranking(runs), stats.chosen(runs), stats.losses(runs)
    if measure:
        values = runs.reindex(columns=[measure])[measure]
        measures, losses = pd.Series([measure]), values if MEASURES[measure].better == "lower" else -values
    if len(odd := runs["env"][losses.isna()]):
        raise ValueError(f"{odd.iloc[0]} has no {measure or 'relative regret'} to minimise: leave it out.")
    if len(measures) > 1 and len(odd := measures.index[measures != stats.board_measure(runs).name]):
        raise ValueError(
            f"{odd[0]} is scored by {measures[odd[0]]}, in units of its own: tune on it alone, or --per-task."
        )
    columns: dict[str, Any] = {measures.iloc[0]: float(values.mean()), "error": ""}
    if len(excess := stats.breaches(runs).dropna()):
        columns["over_limit"] = int((excess > 0).sum())
    return float(OVER_LIMIT * (1 + excess.mean()) if excess.any() else losses.mean()), columns


def _check_replaceable(path: Path, setting: Experiment) -> None:
    """Only an earlier search of the same agents may be written over."""
    if not path.exists():
        return
    names = [_name(agent.target) for agent in setting.agents]
    with contextlib.suppress(ValueError, LookupError, TypeError):
        earlier = tomllib.loads(path.read_text(encoding="utf-8"))["agents"]
        if all(entry["name"] in names and "(tuned" in entry["label"] for entry in earlier):
            return
    raise ValueError(
        f"{path} is not from an earlier search of {', '.join(names)}, and would be replaced. "
        "Give another --out."
    )


def _name(target: Any) -> str:
    return target if isinstance(target, str) else f"{target.__module__}:{target.__qualname__}"


def _as_toml(setting: Experiment, best: list[tuple[Search, dict[str, Any]]]) -> str:
    def wrappers(entry: Entry) -> dict[str, Any]:
        named = [table | {"name": _name(table["name"])} for table in entry.wrappers]
        return {"wrappers": named} if named else {}

    agents = [
        {"name": _name(s.agent.target), "label": f"{s.agent.label} (tuned{' per task' * (s.scope != 'all')})"}
        | ({} if s.scope == "all" and not s.agent.envs else {"envs": [env.label for env in s.setting.envs]})
        | {"params": s.agent.options | values}
        | wrappers(s.agent)
        for s, values in best
    ]
    envs = [
        {"id": env.target, "label": env.label}
        | ({"group": env.group} if env.group else {})
        | {"options": {key: str(x) if isinstance(x, Path) else x for key, x in env.options.items()}}
        | wrappers(env)
        for env in setting.envs
    ]
    try:
        return tomli_w.dumps({"horizon": setting.horizon, "envs": envs, "agents": agents})
    except TypeError as error:
        raise ValueError(
            f"The result cannot be written as TOML ({error}). Use plain data, or no `out`."
        ) from error
