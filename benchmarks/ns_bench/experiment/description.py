"""What to run: a suite, a TOML file or plain data, read into lists of environments, agents and seeds."""

import fnmatch
import itertools
import math
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ns_bench.experiment import catalogue
from ns_envs import checks

MAX_RUNS = 200_000
DEFAULTS: dict[str, Any] = {"horizon": 100_000, "seeds": 10}
SUITES: dict[str, dict[str, Any]] = {
    path.stem: tomllib.loads(path.read_text("utf-8"))
    for path in sorted(Path(__file__).with_name("suites").glob("*.toml"))
}

Description = str | os.PathLike[str] | Mapping[str, Any] | None
Seeds = int | Iterable[int]


@dataclass(frozen=True)
class Entry:
    """An environment with its options, or an agent with its parameters, at one point of its sweep."""

    target: Any
    series: str
    """Its label, less the swept values."""
    options: dict[str, Any]
    swept: dict[str, Any] = field(default_factory=dict)
    envs: tuple[str, ...] | None = None
    """The labels of the only environments that this agent runs on."""
    seeds: tuple[int, ...] | None = None
    wrappers: tuple[dict[str, Any], ...] = ()
    """Innermost first: each one's `name` and options."""
    group: str | None = None
    """The name under which this environment is scored together with others."""

    @property
    def label(self) -> str:
        return labelled(self.series, self.swept)

    def runs_on(self, env: "Entry") -> bool:
        return self.envs is None or env.label in self.envs


@dataclass(frozen=True)
class Experiment:
    envs: list[Entry]
    agents: list[Entry]
    horizon: int
    seeds: tuple[int, ...]


def read(
    description: Description = None,
    *,
    envs: Any = None,
    agents: Any = None,
    kinds: str | Iterable[str] | None = None,
    seeds: Seeds | None = None,
    horizon: int | None = None,
) -> Experiment:
    """The experiment described, with each keyword given in place of the description's own value."""
    if description is None:  # What is not given comes from the quick suite, which then limits no wildcard.
        description = SUITES["quick"] if envs is None else {"agents": SUITES["quick"]["agents"]}
        description = description if agents is None else description | {"agents": []}
    data, folder = _load(description)
    checks.known_names("experiment key", data, ["envs", "agents", "horizon", "seeds"])
    data = DEFAULTS | data
    own_envs = [env for item in listed(data.get("envs")) for env in _envs(item, folder)]
    chosen_envs = _choose(envs, own_envs, lambda item: _envs(item, Path()))
    known_envs = own_envs + chosen_envs
    own_agents = [agent for item in listed(data.get("agents")) for agent in _agents(item, known_envs)]
    chosen_agents = _choose(agents, own_agents, lambda item: _agents(item, known_envs))
    if kinds is not None:
        kinds = [checks.choice("kind of agent", kind, catalogue.KINDS) for kind in listed(kinds)]
        chosen_agents = [agent for agent in chosen_agents if catalogue.kind(agent.target) in kinds]
    chosen_seeds = _seeds(data["seeds"] if seeds is None else seeds)
    if seeds is not None:  # An agent with seeds of its own keeps those that are asked for.
        limited = [
            replace(a, seeds=a.seeds and tuple(sorted({*a.seeds} & {*chosen_seeds}))) for a in chosen_agents
        ]
        chosen_agents = [agent for agent in limited if agent.seeds != ()]
    experiment = Experiment(
        chosen_envs,
        chosen_agents,
        checks.integer("horizon", data["horizon"] if horizon is None else horizon, 1),
        chosen_seeds,
    )
    _check(experiment)
    return experiment


def labelled(name: str, values: Mapping[str, Any]) -> str:
    shown = [
        f"{key}={value:.12g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in values.items()
    ]
    return f"{name} [{', '.join(shown)}]" if shown else name


def _load(description: Description) -> tuple[dict[str, Any], Path]:
    if isinstance(description, Mapping):
        return dict(description), Path()
    if description in SUITES:
        return SUITES[str(description)], Path()
    path = Path(str(description))
    if not path.is_file():
        raise ValueError(f"{str(path)!r} is neither a file nor a suite.{checks.suggestion(path, SUITES)}")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not a TOML file in UTF-8: {error}") from error


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]


def _seeds(value: Any) -> tuple[int, ...]:
    if isinstance(value, str) or np.ndim(value) == 0:
        return tuple(range(checks.integer("seeds", value, 1, MAX_RUNS)))
    seeds = tuple(dict.fromkeys(checks.integer("seed", seed, 0, 2**31 - 1) for seed in value))
    if not seeds:
        raise ValueError("seeds is empty: give a count, or a list of seeds.")
    return seeds


def _matching(pattern: Any, entries: list[Entry]) -> list[Entry]:
    """The entries that a label, a name, a group or a wildcard stands for, tried in that order."""
    if not isinstance(pattern, str):
        return []
    wanted = catalogue.short(pattern)
    for names in (lambda e: (e.label, e.series), lambda e: (str(e.target),), lambda e: listed(e.group)):
        found = [
            entry
            for entry in entries
            for shorts in [[catalogue.short(name) for name in names(entry)]]
            if wanted in shorts or ("*" in wanted and fnmatch.filter(shorts, wanted))
        ]
        if found:
            return found
    return []


def _choose(items: Any, own: list[Entry], new: Any) -> list[Entry]:
    """For each item, the description's entries that it names, with their options, or else new ones."""
    chosen: list[Entry] = []
    for item in listed(items):
        chosen += _matching(item, own) or new(item)
    # An entry named twice, as by overlapping wildcards, counts once.
    unique = {
        (e.label, e.envs, id(e) if e.options or e.wrappers else e.target): e
        for e in (own if items is None else chosen)
    }
    return list(unique.values())


def _envs(item: Any, folder: Path) -> list[Entry]:
    table = _table("envs", item, "id", ["label", "group", "options", "sweep", "wrappers"])
    group = _line("group", table["group"]) if "group" in table else None
    entries = []
    for env_id in catalogue.env_ids(table["id"]):
        for entry in _swept(env_id, env_id, table, "options"):
            trace = entry.options.get("trace")
            if isinstance(trace, str | os.PathLike):
                entry.options["trace"] = (folder / Path(trace).expanduser()).resolve()
            entries.append(replace(entry, group=group))
    return entries


def _agents(item: Any, envs: list[Entry]) -> list[Entry]:
    table = _table("agents", item, "name", ["label", "params", "sweep", "wrappers", "envs", "seeds"])
    only = None
    if "envs" in table:
        only = tuple(env.label for pattern in listed(table["envs"]) for env in _some(pattern, envs))
    seeds = _seeds(table["seeds"]) if "seeds" in table else None
    name = table["name"]
    return [
        replace(entry, envs=only, seeds=seeds)
        for target in catalogue.agent_names(name)
        for entry in _swept(target, getattr(target, "__name__", target), table, "params")
    ]


def _some(pattern: Any, envs: list[Entry]) -> list[Entry]:
    found = _matching(pattern, envs)
    if not found:
        checks.choice("environment in an agent's envs", pattern, [env.label for env in envs])
    return found


def _table(section: str, item: Any, first: str, others: list[str]) -> Mapping[str, Any]:
    table = item if isinstance(item, Mapping) else {first: item}
    checks.known_names(f"[[{section}]] key", table, [first, *others])
    if first not in table:
        raise ValueError(f"Each [[{section}]] table needs `{first}`, and {dict(table)} has none.")
    for key in {"options", "params"} & table.keys():
        if not isinstance(table[key], Mapping):
            raise ValueError(
                f"{key}={table[key]!r} is not allowed: give a table, as in {key} = {{ name = ... }}."
            )
    return table


def _swept(target: Any, name: str, table: Mapping[str, Any], options_key: str) -> list[Entry]:
    options, points = table.get(options_key, {}), _points(table.get("sweep", {}))
    if both := options.keys() & {key for point in points for key in point}:
        raise ValueError(f"{name} has {min(both)} in both {options_key} and sweep: keep one.")
    wrappers = tuple(map(_wrapper, listed(table.get("wrappers"))))
    parts = [(name, options), *((w["name"], {k: v for k, v in w.items() if k != "name"}) for w in wrappers)]
    usual = " + ".join(
        labelled(
            getattr(part, "__name__", str(part)),
            {k: v for k, v in given.items() if np.isscalar(v) or k == "where"},
        )
        for part, given in parts
    )
    label = _line("label", table.get("label", usual))
    return [Entry(target, label, {**options, **point}, point, wrappers=wrappers) for point in points]


def _line(key: str, text: Any) -> str:
    if not isinstance(text, str) or not text.strip() or re.search(r"[\x00-\x1f\x7f-\x9f]", text):
        raise ValueError(f"{key}={text!r} is not allowed: give one line of text.")
    return text


def _points(sweep: Any) -> list[dict[str, Any]]:
    """A list gives just its cases, and a table every combination of its values."""
    if isinstance(sweep, list | tuple) and sweep and all(isinstance(case, Mapping) for case in sweep):
        return list(map(dict, sweep))
    if not isinstance(sweep, Mapping):
        raise ValueError(
            f"sweep={sweep!r} is not allowed: give a table, as in sweep = {{ budget = [1, 4] }}, "
            "or a list of cases, as in sweep = [{ budget = 1 }, { budget = 4 }]."
        )
    for key, values in sweep.items():
        if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            raise ValueError(f"The sweep of {key}={values!r} is not allowed: give a list of values.")
    _check_size(math.prod(len(values) for values in sweep.values()))
    return [dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values())]


def _wrapper(item: Any) -> dict[str, Any]:
    table = dict(item) if isinstance(item, Mapping) else {"name": item}
    if "name" not in table:
        raise ValueError(f"A wrapper's table needs `name`, and {table} has none.")
    catalogue.wrapper(table["name"])
    return table


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise ValueError(
            f"{runs:,} runs are past the limit of {MAX_RUNS:,}. Split the experiment over folders."
        )


def _check(experiment: Experiment) -> None:
    envs = experiment.envs
    if not envs or not experiment.agents:
        raise ValueError(f"The experiment has no {'agents' if envs else 'envs'}. `ns-bench list` shows them.")
    _check_size(
        sum(len(agent.envs or envs) * len(agent.seeds or experiment.seeds) for agent in experiment.agents)
    )
    pairs = [(agent.label, env.label) for env in envs for agent in experiment.agents if agent.runs_on(env)]
    if not pairs:
        raise ValueError("No agent is left to run on these environments: see each agent's `envs`.")
    for labels in ([(env.label,) for env in envs], pairs):
        for label, count in Counter(labels).items():
            if count > 1:
                raise ValueError(f"{count} entries are labelled {label[0]!r}: give each its own `label`.")
