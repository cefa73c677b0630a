"""A folder's runs, as a table and as curves."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ns_bench.execution.jobs import DIAGNOSTIC, Record
from ns_bench.results.manifest import Pair
from ns_bench.results.pooling import pooled_columns
from ns_bench.results.store import Store
from ns_envs.scoring import MEASURES, Measure, Scores


class Hole(NamedTuple):
    agent: str
    runs: int
    traceback: str


class Finished(NamedTuple):
    run: Record
    references: Record

    @property
    def curves(self) -> dict[str, np.ndarray]:
        """The run's own, as shown. A diagnostic keeps its prefix only beside a series of its name."""
        own = self._own_curves()
        taken = {*own, *self.references.curves, "regret", "return", "optimal"}
        return {name if (bare := name.removeprefix(DIAGNOSTIC)) in taken else bare: own[name] for name in own}

    def _own_curves(self) -> dict[str, np.ndarray]:
        """An optimum that is the same for every run is stored once, and gives the regret."""
        own, optimal = self.run.curves, self.references.curves.get("optimal")
        return own if optimal is None or "regret" in own else {"regret": optimal - own["earned"]} | own

    @property
    def scores(self) -> Scores:
        return self.references.facts | self.references.curves | self.run.facts | self._own_curves()


@dataclass(frozen=True)
class Results:
    pairs: list[Pair]
    records: dict[str, Record]
    failures: dict[str, str]
    """Tracebacks, by key."""
    damaged: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, folder: Path, pairs: list[Pair], store: Store) -> "Results":
        keys = {key for pair in pairs for both in pair.keys.values() for key in both}
        records = {key: store.records[key] for key in keys if key in store.records}
        lacking = keys - records.keys()
        failed = [path for path in (folder / "failures").glob("*.txt") if path.stem in lacking]
        return cls(pairs, records, {path.stem: path.read_text("utf-8") for path in failed}, store.damaged)

    def finished(self, pair: Pair) -> dict[int, Finished]:
        return {
            seed: Finished(self.records[run], self.records[task])
            for seed, (run, task) in pair.keys.items()
            if run in self.records and task in self.records
        }

    def failure(self, pair: Pair, seed: int) -> str | None:
        return next(filter(None, map(self.failures.get, pair.keys[seed])), None)

    def holes(self) -> list[Hole]:
        """The failed runs, gathered by agent and type of error."""
        gathered: dict[tuple[str, str], list[str]] = {}
        for pair in self.pairs:
            for failure in filter(None, (self.failure(pair, seed) for seed in pair.keys)):
                error = failure.splitlines()[-1].partition(":")[0]
                gathered.setdefault((pair.agent["label"], error), []).append(failure)
        return [Hole(agent, len(failures), failures[0]) for (agent, _), failures in gathered.items()]

    def damage_notes(self) -> list[str]:
        return [
            f"{path} is damaged, so runs in it count as missing. Once they are run again, you may delete it."
            for path in self.damaged
        ]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each planned run. `status` is "ok", "failed" or, if it has not been tried, "missing"."""
        rows = []
        for pair in self.pairs:
            finished, env, agent = self.finished(pair), pair.env, pair.agent
            pooling = pooled_columns({seed: done.run.facts for seed, done in finished.items()})
            for seed, (key, _) in pair.keys.items():
                done = finished.get(seed)
                scores = done.scores if done else {}
                jumps = "Piecewise" in env["name"] or len(scores.get("change_points", ())) > 0
                folder = json.loads(done.run.settings).get("folder") if done else None
                rows.append(
                    {"env": env["label"], "agent": agent["label"], "seed": seed, "horizon": env["horizon"]}
                    | {name: _measured(measure, scores) for name, measure in MEASURES.items()}
                    | pooling.get(seed, {})
                    | {"seconds": scores["seconds"][0] if done else np.nan}
                    | {"status": "ok" if done else "failed" if self.failure(pair, seed) else "missing"}
                    | {"told": agent["told"], "kind": agent["kind"], "outside": agent["gradual"] and jumps}
                    | {"task": env["series"]}
                    | ({"group": env["group"]} if env.get("group") else {})
                    | {f"env.{name}": value for name, value in env["options"].items() if name != "horizon"}
                    | {f"agent.{name}": value for name, value in agent["options"].items()}
                    | ({"folder": folder} if folder else {})
                    | {"key": key}
                )
        table = pd.DataFrame(rows)
        table["key"] = table.pop("key")
        return table

    def curves(self, series: Collection[str] | None = None) -> pd.DataFrame:
        """A row for each point of each run's series, and of its references'."""
        names: list[tuple[Any, ...]] = []
        steps, values = [np.zeros(0, np.int64)], [np.zeros(0)]
        for pair in self.pairs:
            for seed, done in self.finished(pair).items():
                for name, curve in (done.references.curves | done.curves).items():
                    if series is None or name in series:
                        known = ~np.isnan(curve)
                        names.append((*pair.labels, seed, name))
                        steps.append(done.scores["steps"][known].astype(np.int64))
                        values.append(curve[known])
        table = pd.DataFrame(names, columns=["env", "agent", "seed", "series"])
        table = table.astype(dict.fromkeys(["env", "agent", "series"], "category"))
        table = table.take(np.repeat(table.index, list(map(len, values[1:])))).reset_index(drop=True)
        return table.assign(step=np.concatenate(steps), value=np.concatenate(values))


def _measured(measure: Measure, scores: Scores) -> float:
    try:
        return float(measure.compute(scores))
    except KeyError:
        return np.nan
