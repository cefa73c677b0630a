"""Schedules: how a parameter changes with time, as a pure function of the step and `drift_seed`.

A time or a duration is a whole number of steps, or a share of the horizon such as "25%". A `period`, `width`
or `half_life` need not be whole. Past the horizon, a schedule holds its last value.

Each random part of a schedule draws independently, unless parts are given the same `stream` name.

A gradual schedule is read once over the whole horizon to check its range. A walk keeps at most 512 kB at any
horizon. Jumps take memory in proportion to their number, and more than 4 GB of them are refused.
"""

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
