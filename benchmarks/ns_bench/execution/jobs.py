"""What passes between a command and its workers."""

from dataclasses import dataclass
from typing import Any

from ns_bench.experiment.fingerprints import ModuleText

Outcome = dict[str, Any] | str
"""A job's measurements, or the traceback of its failure."""


@dataclass(frozen=True)
class File:
    """Stands in an environment's options for a data file, whose content is in the context."""

    name: str
    digest: str


@dataclass(frozen=True)
class Context:
    """What a worker is sent once."""

    modules: dict[str, ModuleText]
    files: dict[str, bytes]
    path: list[str]
    kept_mdps: int = 1
    installation: dict[str, str] | None = None
    """The command's, for a worker on another machine to compare with its own."""


@dataclass(frozen=True)
class Job:
    """One agent's run on one MDP or, with no agent, that MDP's references."""

    key: str
    mdp: str
    env: str
    options: dict[str, Any]
    seed: int
    agent: str | type | None
    params: dict[str, Any]
    settings: dict[str, Any]

    @property
    def title(self) -> str:
        who = "The references" if self.agent is None else self.settings["agent"]["label"]
        return f"{who} on {self.settings['env']['label']}, seed {self.seed}"
