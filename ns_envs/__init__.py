"""Non-stationary MDPs as Gymnasium environments, with exact oracles. Importing registers the IDs."""

import importlib
from typing import Any

from ns_envs import kernels, wrappers
from ns_envs.control.model import LinearQuadraticMDP
from ns_envs.env import NonStationaryEnv
from ns_envs.families.kit.logic import Logic
from ns_envs.games.building import parallel_env
from ns_envs.games.model import MarkovGame
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.performative.model import PerformativeMDP
from ns_envs.registration import env_ids, register_family
from ns_envs.rendering import plot
from ns_envs.schedules import (
    Array,
    Bursts,
    Constant,
    ExponentialDecay,
    Function,
    MarkovSwitching,
    OrnsteinUhlenbeck,
    Ramp,
    RandomWalk,
    Schedule,
    Sigmoid,
    Sinusoid,
    Steps,
    Uniform,
)
from ns_envs.solvers.average_reward import solve_average_reward
from ns_envs.traces import load_trace

__all__ = [
    "Array",
    "Bursts",
    "Constant",
    "ExponentialDecay",
    "Function",
    "LinearQuadraticMDP",
    "Logic",
    "MarkovGame",
    "MarkovSwitching",
    "NonStationaryEnv",
    "NonStationaryMDP",
    "OrnsteinUhlenbeck",
    "PerformativeMDP",
    "Ramp",
    "RandomWalk",
    "Schedule",
    "Sigmoid",
    "Sinusoid",
    "Steps",
    "Uniform",
    "env_ids",
    "kernels",
    "load_trace",
    "parallel_env",
    "plot",
    "register_family",
    "solve_average_reward",
    "wrappers",
]


def __getattr__(name: str) -> Any:
    if name == "analysis":  # on demand, since it loads scipy
        return importlib.import_module("ns_envs.analysis")
    raise AttributeError(f"module 'ns_envs' has no attribute {name!r}")
