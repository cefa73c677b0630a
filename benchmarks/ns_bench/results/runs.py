"""A folder's runs, as a table and as curves."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ns_bench.results import stats
from ns_bench.results.manifest import Pair
from ns_bench.results.store import Row, Store

MEASURES = (
    "regret",
    "oracle_regret",
    "random_regret",
    "relative_regret",
    "recovery",
    "recovered",
    "mean_return",
    "cvar_return",
    "seconds",
)


@dataclass(frozen=True)
class Hole:
    agent: str
    count: int
    traceback: str


@dataclass(frozen=True)
class Results:
    pairs: list[Pair]
    rows: dict[str, Row]
    failures: dict[str, str]
    """Tracebacks, by key."""

    def finished(self, pair: Pair) -> dict[int, tuple[Row, Row]]:
        """By seed, each finished run with its MDP's references."""
        keys = {seed: (pair.key(seed), pair.reference_key(seed)) for seed in pair.seeds}
        return {
            seed: (self.rows[run], self.rows[references])
            for seed, (run, references) in keys.items()
            if run in self.rows and references in self.rows
        }

    def failure(self, pair: Pair, seed: int) -> str | None:
        return self.failures.get(pair.key(seed)) or self.failures.get(pair.reference_key(seed))

    def holes(self) -> list[Hole]:
        """The failed runs, gathered by agent and type of error."""
        gathered: dict[tuple[str, str], list[str]] = {}
        for pair in self.pairs:
            for seed in pair.seeds:
                if failure := self.failure(pair, seed):
                    gathered.setdefault(
                        (pair.agent["label"], failure.splitlines()[-1].partition(":")[0]), []
                    ).append(failure)
        return [Hole(agent, len(failures), failures[0]) for (agent, _), failures in gathered.items()]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each planned run. `status` is "ok", "failed" or, if it has not been tried, "missing"."""
        records = []
        for pair in self.pairs:
            finished = self.finished(pair)
            env, agent = pair.env, pair.agent
            for seed in pair.seeds:
                done = finished.get(seed)
                status = "ok" if done else "failed" if self.failure(pair, seed) else "missing"
                records.append(
                    {"env": env["label"], "agent": agent["label"], "seed": seed, "horizon": env["horizon"]}
                    | dict.fromkeys(MEASURES, np.nan)
                    | (measures(*done) if done else {})
                    | {"status": status, "told": agent["told"], "kind": agent["kind"]}
                    | {"outside": agent["name"] == "rats" and _jumps(env, done)}
                    | {f"env.{name}": value for name, value in env["options"].items() if name != "horizon"}
                    | {f"agent.{name}": value for name, value in agent["options"].items()}
                    | {"key": pair.key(seed)}
                )
        table = pd.DataFrame(records)
        table["key"] = table.pop("key")
        return table


def load(folder: Path, pairs: list[Pair]) -> Results:
    keys = {
        key for pair in pairs for seed in pair.seeds for key in (pair.key(seed), pair.reference_key(seed))
    }
    rows = Store(folder / "store").rows(keys)
    failed = [
        path for path in (folder / "failures").glob("*.txt") if path.stem in keys and path.stem not in rows
    ]
    return Results(pairs, rows, {path.stem: path.read_text(encoding="utf-8") for path in failed})


def regret_curve(run: Row, references: Row) -> np.ndarray:
    """Cumulative regret at `steps`. On a continuing task, J*_t is solved only once, with the references."""
    return references["optimal"] - run["earned"] if run.get("regret") is None else run["regret"]


def measures(run: Row, references: Row) -> dict[str, Any]:
    found = {name: run.get(name, np.nan) for name in ("seconds", "mean_return", "cvar_return")}
    if references.get("optimal") is None:
        return found
    regret, oracle, random = (
        regret_curve(run, references),
        references["oracle_regret"],
        references["random_regret"],
    )
    found |= {"regret": regret[-1], "oracle_regret": oracle[-1], "random_regret": random[-1]}
    if random[-1] - oracle[-1] > 1e-9 * run["steps"][-1]:  # Otherwise no policy is better than another.
        found["relative_regret"] = (regret[-1] - oracle[-1]) / (random[-1] - oracle[-1])
        times = stats.recoveries(run["steps"], regret, oracle, random, references["change_points"])
        if len(times):
            found["recovery"], found["recovered"] = times.mean(axis=0)
    return found


def _jumps(env: dict[str, Any], done: tuple[Row, Row] | None) -> bool:
    points = done[1].get("change_points") if done else None
    return "Piecewise" in env["name"] or (points is not None and len(points) > 0)
