"""Which runs a folder's report is about. Commands add to it, so an experiment can be run in parts."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ns_bench.experiment.fingerprints import digest
from ns_bench.results.store import FORMAT, write_atomically


@dataclass(frozen=True)
class Pair:
    """One agent on one task. `env` and `agent` are JSON data, each with a `label` and a `digest`."""

    env: dict[str, Any]
    agent: dict[str, Any]
    references: str
    """The fingerprint of the code behind the task's references."""
    seeds: list[int]
    commands: list[str] = field(default_factory=list)

    @property
    def labels(self) -> tuple[str, str]:
        return self.env["label"], self.agent["label"]

    def key(self, seed: int) -> str:
        return self._key(self.agent["digest"], seed)

    def reference_key(self, seed: int) -> str:
        return self._key(self.references, seed)

    def _key(self, player: str, seed: int) -> str:
        return digest(f"{FORMAT} {self.env['digest']} {player} {seed}".encode())


def read(folder: Path) -> list[Pair]:
    path = folder / "experiment.json"
    if not path.exists():
        return []
    try:
        data = json.loads(path.read_bytes())
        if data["format"] != FORMAT:
            raise ValueError(f"it has format {data['format']}, and this version reads format {FORMAT}")
        return [Pair(**pair) for pair in data["pairs"]]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"Cannot read {path}: {error}. Use another folder, or pass --replace.") from error


def write(folder: Path, pairs: list[Pair]) -> None:
    write_atomically(
        folder / "experiment.json", json.dumps({"format": FORMAT, "pairs": list(map(asdict, pairs))})
    )


def merge(old: list[Pair], new: list[Pair]) -> tuple[list[Pair], int]:
    """Both lists, and the number of old runs left out because a label of theirs now means something else."""
    envs = {pair.env["label"]: pair.env["digest"] for pair in new}
    # An agent given for some tasks only, as per-task tuning writes it, says nothing of the others.
    agents = {pair.agent["label"]: pair.agent["digest"] for pair in new if not pair.agent["per_task"]}
    fresh = {pair.labels: pair for pair in new}
    merged, left_out = [], 0
    for pair in old:
        env, agent = pair.labels
        if now := fresh.pop(pair.labels, None):
            same = (pair.key(0), pair.reference_key(0)) == (now.key(0), now.reference_key(0))
            merged.append(_joined(pair, now) if same else now)
        elif same := pair.env["digest"] == envs.get(env, pair.env["digest"]) and (
            pair.agent["digest"] == agents.get(agent, pair.agent["digest"])
        ):
            merged.append(pair)
        left_out += 0 if same else len(pair.seeds)
    return [*merged, *fresh.values()], left_out


def _joined(old: Pair, new: Pair) -> Pair:
    """The seeds of both, and the commands that it takes to make them."""
    if set(new.seeds) <= set(old.seeds):
        return replace(new, seeds=old.seeds, commands=old.commands)
    if set(old.seeds) < set(new.seeds):
        return new
    return replace(new, seeds=sorted({*old.seeds, *new.seeds}), commands=old.commands + new.commands)
