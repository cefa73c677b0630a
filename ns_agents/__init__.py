"""Agents for non-stationary MDPs, and `run`, which scores any agent by exact dynamic regret."""

from typing import Any

from ns_agents.core.agent import Agent, Tunable
from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.core.record import Run
from ns_agents.core.run import run
from ns_agents.planning.returns import return_distribution
from ns_agents.registry import AGENTS, agent_class, make, names

__all__ = [
    "Agent",
    "CompiledAgent",
    "Run",
    "Tunable",
    "agent_class",
    "compile_agent",
    "make",
    "names",
    "return_distribution",
    "run",
]

_CLASSES = {path.partition(":")[2]: path for path in AGENTS.values()}


def __getattr__(name: str) -> Any:
    if name in _CLASSES:
        return agent_class(_CLASSES[name])
    raise AttributeError(f"module 'ns_agents' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_CLASSES]
