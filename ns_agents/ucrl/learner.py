"""What the model-based learners share: hold a policy until a pair's visits double, then plan again.

The papers call the time between two plans an episode. Here it is an epoch, since tasks have episodes too.
"""

import abc
import sys
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.compiled import CompiledAgent
from ns_agents.ucrl.counts import (
    SPARE_STEPS,
    Counts,
    Rows,
    count_step,
    enlarged,
    new_counts,
    steps_with_room,
)
from ns_agents.ucrl.evi import MAX_SWEEPS, ValueIteration, iterate, new_value_iteration
from ns_envs import checks
from ns_envs.kernels.jit import hot, scalars

FOREVER = sys.maxsize // 4
ASSUMED_EPISODE_LENGTH = 100  # on a task that terminates and states no limit
WORK_PER_CALL = 1e8  # pairs and counts swept in one call into compiled code, so that Ctrl-C is heard


class Learner(NamedTuple):
    counts: Counts
    evi: ValueIteration
    plays_left: np.ndarray  # by pair, in this epoch
    n_states: int
    n_actions: int
    episode_length: int
    skips_clock: bool  # whether a termination uses up the rest of the episode's steps
    sweeps_per_step: float
    now: np.ndarray


@hot
def act(memory: Any, state: int, t: int) -> int:
    return _planned_action(memory.learner, state)


@hot
def record_step(
    learner: Learner,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    """Count one step, and advance the clocks and the allowance of sweeps."""
    now, pair = learner.now[0], state * learner.n_actions + action
    count_step(learner.counts, pair, reward, learner.counts.n_outcomes - 1 if terminated else next_state)
    learner.plays_left[pair] -= 1
    now.some_pair_spent |= learner.plays_left[pair] <= 0
    now.clock += 1
    now.tau += 1
    now.phase_reward += reward
    now.sweeps_left += learner.sweeps_per_step
    now.steps_to_go -= 1
    if terminated and not now.episodic:
        now.episodic, now.deadline, now.steps_to_go = True, 0, 0
    if terminated and learner.skips_clock:
        now.clock += now.steps_to_go
        now.phase_reward += now.steps_to_go * learner.evi.ended_reward
    if terminated or truncated or now.steps_to_go == 0:
        now.steps_to_go = learner.episode_length
        now.sweeps_left += now.episodic * learner.episode_length


@hot
def epoch_is_over(learner: Learner, state: int, ended: bool) -> bool:
    """Whether the deadline has come or the next pair has no plays left, and a sweep can be afforded."""
    now = learner.now[0]
    if ended:  # the next state is not known yet
        spent = now.some_pair_spent
    else:
        spent = learner.plays_left[state * learner.n_actions + _planned_action(learner, state)] <= 0
    return (spent or now.tau >= now.deadline) and now.sweeps_left >= 1


@hot
def set_confidence_regions(
    learner: Learner, pair: int, rad_r: float, rad_p: float, reward_widening: float = 0.0
) -> None:
    """Give a pair its highest plausible reward, and its row's L1 radius. An unvisited one may be anything."""
    counts, evi, visits = learner.counts, learner.evi, learner.counts.rows.total[pair]
    # No branch, so that a loop over the pairs vectorises. With no visits the quotient is not used.
    highest = min(1.0, counts.reward_sum[pair] / visits + reward_widening + rad_r)
    evi.reward[pair] = highest if visits > 0 else 1.0
    evi.radius[pair] = rad_p if visits > 0 else 2.0


@hot
def extended_value_iteration(learner: Learner, rows: Rows, accuracy: float) -> None:
    """Find the policy for the regions around `rows`, within the allowance of sweeps."""
    now = learner.now[0]
    now.sweeps_left = min(now.sweeps_left, MAX_SWEEPS)
    max_sweeps = len(learner.evi.actions) if now.episodic else max(int(now.sweeps_left), 1)
    now.sweeps_left -= iterate(learner.evi, rows, accuracy, max_sweeps, now.episodic)


@hot
def hold_policy(learner: Learner, until: int) -> None:
    """Begin an epoch that ends by step `until`, in which a pair counted N times has max(1, N) plays."""
    now = learner.now[0]
    for pair in range(len(learner.plays_left)):
        learner.plays_left[pair] = max(1.0, learner.counts.rows.total[pair])
    now.deadline, now.some_pair_spent = until, False
    now.epochs += 1


@hot
def _planned_action(learner: Learner, state: Any) -> Any:
    row = min(learner.now[0]["steps_to_go"], learner.evi.now[0]["depth"]) - 1
    return learner.evi.actions[row, state]


class ModelBasedAgent(CompiledAgent):
    """An agent whose `memory` has a `learner`. Its life is a series of phases, each begun with no data.

    Args:
        sweeps_per_step: The mean number of sweeps of value iteration that a step may cost. By default
            100 / (S A), kept within [0.1, 10]; 10 under the paper preset.
    """

    scales_rewards = True

    def __init__(
        self, env: gym.Env, seed: int = 0, *, sweeps_per_step: float | None = None, **common: Any
    ) -> None:
        super().__init__(env, seed, **common)
        if sweeps_per_step is None:
            sweeps_per_step = (
                10.0 if self.paper else min(max(100 / (self.n_states * self.n_actions), 0.1), 10.0)
            )
        self.sweeps_per_step = checks.number("sweeps_per_step", sweeps_per_step, 0, MAX_SWEEPS, above=True)
        self._time_limit = env.spec.max_episode_steps if env.spec else None
        self._phase_end = self._next_upkeep = 0

    def new_learner(self, longest_window: int = 0) -> Learner:
        n_pairs = self.n_states * self.n_actions
        length = self.episode_length or self._time_limit or ASSUMED_EPISODE_LENGTH
        now = scalars(
            clock=np.int64,  # the environment's
            tau=np.int64,  # the number of the next step in this phase, from 1
            deadline=np.int64,
            steps_to_go=np.int64,
            epochs=np.int64,
            phase_reward=float,
            sweeps_left=float,
            some_pair_spent=np.bool_,
            episodic=np.bool_,
        )
        now["steps_to_go"], now["sweeps_left"] = length, MAX_SWEEPS
        now["episodic"] = bool(self.episode_length)
        return Learner(
            new_counts(n_pairs, self.n_states + 1, longest_window),
            new_value_iteration(self.n_states, self.n_actions, length, self.ended_reward, self.generator),
            np.zeros(n_pairs),
            self.n_states,
            self.n_actions,
            length,
            bool(self.episode_length),
            self.sweeps_per_step,
            now,
        )

    @abc.abstractmethod
    def start_phase(self, t: int) -> int:
        """Clear the counts and make the first plan of a phase that starts at step t. Give its length."""

    def upkeep(self) -> None:
        """Do what kernels cannot: start a phase that is due, and make room for more counts."""
        learner = self.memory.learner
        t = int(learner.now["clock"][0])
        if t >= self._phase_end:
            learner.now["tau"] = 1
            learner.evi.values.fill(0)
            self._phase_end = t + self.start_phase(t)
            learner.now["phase_reward"] = 0
        if steps_with_room(learner.counts) < SPARE_STEPS:
            learner = learner._replace(counts=enlarged(learner.counts))
            self.memory = self.memory._replace(learner=learner)
        self._next_upkeep = min(self._phase_end, t + steps_with_room(learner.counts))

    def prepare(self, t: int) -> int:
        learner = self.memory.learner
        sweep = 4 * len(learner.plays_left) + int(learner.counts.now["used"][0])
        affordable = int(WORK_PER_CALL / (sweep * (self.sweeps_per_step + bool(self.episode_length)))) + 1
        return t + min(self._next_upkeep - int(learner.now["clock"][0]), affordable)

    def play(self, *arguments: Any) -> int:
        n_steps = super().play(*arguments)
        self.upkeep()
        return n_steps

    def observe(
        self,
        state: int,
        action: int,
        reward: float,
        next_state: int,
        terminated: bool = False,
        truncated: bool = False,
        cost: float | None = None,
        cost_limit: float | None = None,
    ) -> None:
        super().observe(state, action, reward, next_state, terminated, truncated)
        if self._memory.learner.now.item(0)[0] >= self._next_upkeep:
            self.upkeep()

    def policy(self) -> np.ndarray:
        actions = _planned_action.py_func(self.memory.learner, np.arange(self.n_states))
        return 1.0 * (actions[:, None] == np.arange(self.n_actions))

    @property
    def epochs(self) -> int:
        """How many times it has planned."""
        return int(self.memory.learner.now["epochs"][0])


def whole_steps(length: float) -> int:
    """A formula's value as a usable number of steps."""
    return int(min(max(length, 1), FOREVER))


def memory_length(agent: ModelBasedAgent, given: float | None) -> float:
    """The memory given, or else a multiple of the one that balances drift against noise."""
    if given is not None:
        return checks.number("memory", given, 1)
    steps_per_change = agent.horizon / max(agent.budget.total, 1)
    balanced = (agent.n_states * agent.n_actions) ** (1 / 3) * steps_per_change ** (2 / 3)
    return max(1.0, agent.constants["memory_scale"] * balanced)
