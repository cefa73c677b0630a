"""Which runs a folder's report is about. Commands add to it, so an experiment can be run in parts."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ns_bench.experiment.code import digest
from ns_bench.results.store import FORMAT, write_atomically


@dataclass(frozen=True)
class Pair:
    """One agent on one task. `env` and `agent` are JSON data, each with a `label`."""

    env: dict[str, Any]
    agent: dict[str, Any]
    keys: dict[int, tuple[str, str]]
    """By seed, the key of the run and that of the task, under which its references are stored."""
    commands: list[str] = field(default_factory=list)

    @property
    def labels(self) -> tuple[str, str]:
        return self.env["label"], self.agent["label"]


def read(folder: Path) -> list[Pair]:
    path = folder / "experiment.json"
    if not path.exists():
        return []
    try:
        data = json.loads(path.read_bytes())
        if data["format"] == 1:
            return [_from_format_1(**pair) for pair in data["pairs"]]
        if data["format"] != FORMAT:
            raise ValueError(f"it has format {data['format']}, and this version reads up to {FORMAT}")
        return [
            Pair(**pair | {"keys": {int(seed): tuple(keys) for seed, keys in pair["keys"].items()}})
            for pair in data["pairs"]
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"Cannot read {path}: {error}. Use another folder, or pass --replace.") from error


def write(folder: Path, pairs: list[Pair]) -> None:
    path = folder / "experiment.json"
    if path.exists() and (earlier := path.read_bytes()).startswith(b'{"format": 1,'):
        write_atomically(folder / "experiment-format-1.json", earlier)
    write_atomically(path, json.dumps({"format": FORMAT, "pairs": list(map(vars, pairs))}))


def merge(
    old: list[Pair],
    new: list[Pair],
    task_key: Callable[[str, int], str | None],
    changed: Callable[[str, str], bool],
) -> tuple[list[Pair], int]:
    """Both lists, and the number of old runs left out because a label of theirs now means something else.

    `task_key` gives the key that a task of `new` has for any seed. `changed` says of a run's key whether a
    file that its "task" or its "agent" opened is different now.
    """
    envs = {pair.env["label"]: pair.env for pair in new}
    # An agent given for some tasks only, as per-task tuning writes it, says nothing of the others.
    agents = {pair.agent["label"]: pair.agent["digest"] for pair in new if not pair.agent["per_task"]}
    fresh = {pair.labels: pair for pair in new}
    merged, left_out = [], 0
    for pair in old:
        (env, agent), now = pair.labels, fresh.pop(pair.labels, None)
        keys = pair.keys
        if pair.agent["digest"] != (now.agent["digest"] if now else agents.get(agent, pair.agent["digest"])):
            keys = {}
        elif env in envs and not _same_released_task(pair.env, envs[env]):
            keys = {seed: both for seed, both in keys.items() if both[1] == task_key(env, seed)}
        for reader in ["task"] * (env in envs) + ["agent"] * bool(now or agent in agents):
            keys = {seed: both for seed, both in keys.items() if not changed(both[0], reader)}
        if env in envs:  # A task is in one group, the one last given, for every agent.
            pair = replace(pair, env=pair.env | {"group": envs[env].get("group")})
        left_out += len(pair.keys) - len(keys)
        if now or keys:
            merged.append(_joined(replace(pair, keys=keys), now) if now else replace(pair, keys=keys))
    return [*merged, *fresh.values()], left_out


def _joined(old: Pair, new: Pair) -> Pair:
    """The seeds of both, and the commands that it takes to make them."""
    if new.keys.keys() <= old.keys.keys():
        return replace(new, keys=old.keys | new.keys, commands=old.commands)
    if old.keys.keys() < new.keys.keys():
        return new
    return replace(
        new, keys=dict(sorted((old.keys | new.keys).items())), commands=old.commands + new.commands
    )


def _same_released_task(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Format 1 did not key a task by its model. But our IDs keep their dynamics, unless they read data."""
    ours = old.get("format") == 1 and old["name"].startswith("ns_envs/") and "trace" not in old["options"]
    return ours and (old["name"], old["options"], []) == (new["name"], new["options"], new["wrappers"])


def _from_format_1(
    env: dict[str, Any], agent: dict[str, Any], references: str, seeds: list[int], commands: list[str]
) -> Pair:
    def key(player: str, seed: int) -> str:
        return digest(f"1 {env['digest']} {player} {seed}".encode())

    return Pair(
        env | {"format": 1, "wrappers": [], "note": ""},
        agent | {"wrappers": [], "gradual": agent["name"] == "rats"},
        {seed: (key(agent["digest"], seed), key(references, seed)) for seed in seeds},
        commands,
    )
