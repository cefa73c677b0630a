"""What passes between a command and its workers."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ns_bench.execution.tasks import Task, Wrapping
from ns_bench.experiment.code import ModuleText
from ns_envs.traces.recent import Reading, Request

DIAGNOSTIC = (
    "diagnostics/"  # starts the name of an agent's own curve, so that no measure takes it for a score
)


class Record(NamedTuple):
    """What is kept of a job. Each of `curves` has a value for each of `facts["steps"]`."""

    curves: dict[str, Any]
    facts: dict[str, Any]
    settings: str = "{}"  # JSON


Outcome = Record | str  # the text is the traceback of a failure


@dataclass(frozen=True)
class Context:
    """What a worker is sent once."""

    modules: dict[str, ModuleText]
    files: dict[str, bytes]
    path: list[str]
    kept_mdps: int = 1
    timeout: float | None = None  # the seconds that an agent's run may take
    installation: dict[str, str] | None = None  # the command's, for a worker on another machine to compare
    traces: dict[Request, Reading] = field(default_factory=dict)  # so that no worker parses `files` again


@dataclass(frozen=True)
class Job:
    """One agent's run on one task and seed or, with no agent, the references of those."""

    key: str
    task_key: str
    task: Task
    model: str | None  # the fingerprint that the task's model must have
    seed: int
    settings: dict[str, Any]
    agent: str | type | None = None
    params: dict[str, Any] = field(default_factory=dict)
    wrappers: tuple[Wrapping, ...] = ()
    folder: str | None = None

    @property
    def title(self) -> str:
        who = "The references" if self.agent is None else self.settings["agent"]["label"]
        return f"{who} on {self.settings['env']['label']}, seed {self.seed}"
