"""UCRL2's rule, for any radii and any way of forgetting: play the best policy of the best plausible model.

The papers differ only in when they restart and in the `Phase` that they restart with.
"""

import abc
import math
from typing import Any, NamedTuple

import gymnasium as gym

from ns_agents.core.compiled import compile_agent
from ns_agents.ucrl.counts import apply_discount, clear
from ns_agents.ucrl.learner import (
    FOREVER,
    Learner,
    ModelBasedAgent,
    act,
    epoch_is_over,
    extended_value_iteration,
    hold_policy,
    record_step,
    set_confidence_regions,
)
from ns_envs import checks
from ns_envs.kernels.jit import hot, kernel


class Radius(NamedTuple):
    """widening + scale * sqrt(ln(inside * tau ** power) / N), for N visits at step tau of a phase."""

    scale: float
    inside: float
    power: float = 0.0
    widening: float = 0.0


class Phase(NamedTuple):
    reward: Radius
    transition: Radius
    length: int = FOREVER
    window: int = 0  # 0 keeps every step
    memory: float = math.inf  # a step weighs exp(-age / memory)
    longest_epoch: int = FOREVER


class OptimistMemory(NamedTuple):
    learner: Learner
    phase: Phase


@hot
def observe(
    memory: OptimistMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    record_step(memory.learner, state, action, reward, next_state, terminated, truncated)
    if epoch_is_over(memory.learner, next_state, terminated or truncated):
        start_epoch(memory)


@kernel
def start_epoch(memory: OptimistMemory) -> None:
    learner, phase = memory
    estimates, tau = learner.counts.rows, learner.now[0].tau
    apply_discount(learner.counts)
    reward_radius = _at_one_visit(phase.reward, tau)
    transition_radius = _at_one_visit(phase.transition, tau)
    for pair in range(len(estimates.total)):
        visits = estimates.total[pair]
        shrink = 1 / math.sqrt(visits) if visits > 0 else 1.0
        rad_p = phase.transition.widening + transition_radius * shrink
        set_confidence_regions(learner, pair, reward_radius * shrink, rad_p, phase.reward.widening)
    extended_value_iteration(learner, estimates, accuracy=tau**-0.5)
    hold_policy(learner, until=tau + phase.longest_epoch)


@hot
def _at_one_visit(radius: Radius, tau: int) -> float:
    return radius.scale * math.sqrt(math.log(radius.inside) + radius.power * math.log(tau))


class OptimisticAgent(ModelBasedAgent):
    """A subclass gives `next_phase`, ends its constructor with `begin`, and has two tunable constants,
    `reward_radius` and `transition_radius`, which multiply the scales of its radii.

    Args:
        delta: The confidence parameter.
    """

    kernels = compile_agent(act, observe)
    has_paper_preset = True

    def __init__(self, env: gym.Env, seed: int = 0, *, delta: float | None = None, **common: Any) -> None:
        super().__init__(env, seed, **common)
        self.delta = 0.05 if delta is None else checks.number("delta", delta, 0, 1, above=True)

    @abc.abstractmethod
    def next_phase(self, t: int) -> Phase:
        """The phase that starts at step t, counted from 0, with the paper's radii."""

    def begin(self, longest_window: int = 0) -> None:
        unset = Radius(0.0, 1.0)
        self.memory = OptimistMemory(self.new_learner(longest_window), Phase(unset, unset))
        self.upkeep()

    def start_phase(self, t: int) -> int:
        phase = self.next_phase(t)
        phase = phase._replace(
            reward=_scaled(phase.reward, self.constants["reward_radius"]),
            transition=_scaled(phase.transition, self.constants["transition_radius"]),
        )
        self.memory = self.memory._replace(phase=phase)
        clear(self.memory.learner.counts, phase.window, phase.memory)
        start_epoch(self.memory)
        return phase.length


def _scaled(radius: Radius, factor: float) -> Radius:
    return Radius(factor * radius.scale, *map(float, radius[1:]))
