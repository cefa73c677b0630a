"""Schedules: how a parameter changes with time, as a pure function of the step and `drift_seed`."""

from ns_envs.schedules.base import Array, Constant, Function, Schedule, as_schedule
from ns_envs.schedules.curves import ExponentialDecay, Ramp, Sigmoid, Sinusoid
from ns_envs.schedules.jumps import Bursts, MarkovSwitching, Steps
from ns_envs.schedules.noise import OrnsteinUhlenbeck, RandomWalk, Uniform
from ns_envs.schedules.paths import BoundSchedule

__all__ = [
    "Array",
    "Bursts",
    "Constant",
    "ExponentialDecay",
    "Function",
    "MarkovSwitching",
    "OrnsteinUhlenbeck",
    "BoundSchedule",
    "Ramp",
    "RandomWalk",
    "Schedule",
    "Sigmoid",
    "Sinusoid",
    "Steps",
    "Uniform",
    "as_schedule",
]
