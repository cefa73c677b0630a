"""The tracker's step: filter the reward, count the transition, recognise the regime, and plan."""

import math
from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.tracker.memory import MOST_CHANGES, TrackerMemory, TrackerSettings, new_memory
from ns_agents.tracker.planning import best_action, plan
from ns_agents.tracker.regimes import recognise
from ns_agents.tracker.rewards import learn_reward
from ns_agents.tracker.tilts import update_tilts
from ns_agents.tracker.transitions import count_transition, find_outcome
from ns_envs import checks
from ns_envs.kernels.jit import hot

CONTINUING_DISCOUNT = 0.999  # keeps values finite while the model seems to have a trap
TERMINATING_DISCOUNT = 0.99
STEPS_PER_PAIR = 1500  # a run with fewer cannot afford to look at every pair again unprompted

# For the ablation: the settings that switch each part off.
PARTS: dict[str, dict[str, Any]] = {
    "pace": {"fastest_pace": 0.0},
    "regimes": {"remembers": False},
    "shared": {"shared_prior": 0.0},
    "offsets": {"uses_offsets": False},
    "volatility": {"pooled_looks": 1e9},
    "calibration": {"calibrates": False},
    "surprise": {"surprise_limit": math.inf},
    "tilts": {"move_prior": 1e100},
    "lean": {"lean_prior": 1e100},
    "trust": {"learns_trust": False},
    "frontier": {"frontier": 0.0},
    "curiosity": {"curiosity": 0.0},
}


@hot
def act(memory: TrackerMemory, state: int, t: int) -> int:
    return best_action(memory, state)[0]


@hot
def observe(
    memory: TrackerMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    now, s, a = memory.now[0], np.uintp(state), np.uintp(action)  # unsigned indices are faster
    now.steps += 1
    now.n_visited += not memory.visited[s]
    memory.visited[s] = True
    if terminated:
        next_state = len(memory.pairs)
        memory.visited[next_state] = True
        now.discount = min(now.discount, TERMINATING_DISCOUNT)

    slot = np.uintp(find_outcome(memory, s, a, next_state))
    error, alarm = learn_reward(memory, s, a, slot, reward)
    chance, evidence = count_transition(memory, s, a, slot)
    switched = False
    if memory.settings.remembers and memory.outcomes[slot].visits > 0:
        switched = recognise(memory, s, a, slot, reward, error, chance, evidence)
    _note_visit(memory, s, a, slot, reward)

    if alarm:
        _note_alarm(memory)
    if alarm or now.steps >= now.tilt_step + 8 + len(memory.pairs) // 4:
        update_tilts(memory)
    # Switches can come at every step, too often to estimate every pair again.
    plan(memory, s, a, alarm or (switched and now.steps > now.switch_step + memory.pairs.size))
    if switched:
        now.switch_step = now.steps


@hot
def _note_visit(memory: TrackerMemory, s: int, a: int, slot: int, reward: float) -> None:
    now, pair, outcome = memory.now[0], memory.pairs[s, a], memory.outcomes[slot]
    if pair.visits == 0:
        now.n_tried += 1
    else:
        now.repeats += 1 / pair.visits
    pair.visits += 1
    outcome.visits += 1
    outcome.mean_reward += (reward - outcome.mean_reward) / outcome.visits
    pair.step = outcome.step = now.steps
    pair.last_reward = outcome.last_reward = reward


@hot
def _note_alarm(memory: TrackerMemory) -> None:
    now = memory.now[0]
    if now.steps > now.alarm_step + 2 * memory.pairs.size:  # alarms in a burst are one change
        memory.changes[now.n_changes % MOST_CHANGES] = now.steps - 1
        now.n_changes += 1
    now.alarm_step = now.steps


@hot
def _fill_policy(memory: TrackerMemory, out: np.ndarray) -> None:
    for state in range(len(out)):
        out[state, act(memory, state, 0)] = 1.0


class Tracker(CompiledAgent):
    """Follows a changing model with learned filters, and plans in it optimistically.

    It is deterministic, and has no preset. It measures time in ages: an age is about how long the task takes
    to become unrelated to what it was.

    It plans with a discount of 0.999, or 1 - 1 / H with episodes of H steps, and of at most 0.99 once the
    task has terminated. It keeps about a million outcomes (state, action, next state) at some 400 bytes
    each, and at least 32 for each state and action. Past that, a new outcome replaces its pair's rarest.

    Args:
        without: A part to switch off for an ablation, or a list of them: "pace", "regimes", "shared",
            "offsets", "volatility", "calibration", "surprise", "tilts", "lean", "trust", "frontier" or
            "curiosity". These are values of `without`, and not parameters of their own.
        **common: The parameters of `Agent`, and the tuned constants below.

    Keyword Args:
        ages (float): How many ages the horizon lasts at the slowest time scale. Each further scale is four
            times as fast, up to a hundredth of an age in a step.
        jump (float): The ages that an alarm adds to the clock.
        level_optimism (float): The bonus for doubt about a pair's own reward, in standard deviations.
        shared_optimism (float): The same for the part of the reward that all pairs share.
        transition_optimism (float): The same for the value of the next state.
        novelty (float): The most visits that the outcomes not yet seen from a pair count for.
        level_prior (float): How far a pair's own reward is first expected to move in an age, as a share of
            the rewards' variance between pairs.
        shared_prior (float): The same for each shared weight.
        transition_forgetting (float): The rate, for each age, at which a pair's counts decay.
        move_forgetting (float): The same for the counts of each move (next state less state) in all pairs.
        move_prior (float): The imagined count that pulls the tilt of each move towards 1.
    """

    scales_rewards = True
    kernels = compile_agent(act, observe)
    tunable = {
        "level_optimism": Tunable(1.4, 0.5, 2.5),
        "shared_optimism": Tunable(0.8, 0.3, 2.5),
        "transition_optimism": Tunable(0.85, 0.2, 3.0),
        "novelty": Tunable(0.18, 0.05, 2.0),
        "ages": Tunable(2.5, 1.0, 20.0),
        "move_forgetting": Tunable(15.0, 2.0, 60.0),
        "move_prior": Tunable(5.0, 1.0, 50.0),
        "jump": Tunable(4.0, 1.0, 8.0),
        "level_prior": Tunable(0.8, 0.1, 4.0),
        "shared_prior": Tunable(0.4, 0.05, 3.0),
        "transition_forgetting": Tunable(6.0, 1.0, 40.0),
    }

    def __init__(
        self, env: gym.Env, seed: int = 0, *, without: str | Iterable[str] = (), **common: Any
    ) -> None:
        super().__init__(env, seed, **common)
        constants = dict(self.constants)
        settings = TrackerSettings(
            slowest_pace=constants.pop("ages") / self.horizon,
            fastest_pace=0.01,
            frontier=10.0,
            curiosity=1 / max(self.horizon, STEPS_PER_PAIR * self.n_states * self.n_actions),
            lean_prior=50.0,
            surprise_limit=50.0,
            pooled_looks=6.0,
            long_absence=3 * self.horizon / 10,
            uses_offsets=True,
            calibrates=True,
            learns_trust=True,
            remembers=True,
            ended_reward=self.ended_reward,
            **constants,
        )
        for part in [without] if isinstance(without, str) else without:
            settings = settings._replace(**PARTS[checks.choice("part", part, PARTS)])
        discount = 1 - 1 / self.episode_length if self.episode_length else CONTINUING_DISCOUNT
        self.memory = new_memory(settings, self.n_states, self.n_actions, discount)

    @property
    def changes(self) -> list[int]:
        """The steps, counted from 0, at which its rewards raised an alarm; the latest 10,000."""
        return sorted(self.memory.changes[: self.memory.now["n_changes"][0]].tolist())

    def policy(self) -> np.ndarray:
        policy = np.zeros((self.n_states, self.n_actions))
        _fill_policy(self.memory, policy)
        return policy
