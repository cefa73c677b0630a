"""The tracker's step: filter the reward, count the transition, watch for change, and plan optimistically."""

import math
from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.tracker.memory import MOST_CHANGES, TrackerMemory, TrackerSettings, new_memory
from ns_agents.tracker.rewards import learn_reward, let_shared_wander, level_now, reward_per_move, shared_now
from ns_agents.tracker.transitions import count_transition, estimate_row, find_outcome, update_tilts
from ns_envs import checks
from ns_envs.kernels.jit import Record, hot, kernel

WORK_PER_STEP = 100  # pairs and outcomes swept by value iteration, on average
DAMPING = 0.8  # undamped sweeps never settle on a periodic model
CONTINUING_DISCOUNT = 0.999  # keeps values finite while the model seems to have a trap
TERMINATING_DISCOUNT = 0.99
SURPRISE_CAP, SURPRISE_ALLOWANCE = 20.0, 3.0  # in squared standard deviations
SHIFT_CAP, SHIFT_ALLOWANCE = 4.0, 0.22  # in standard deviations
FASTEST_PACE = 0.01

# For the ablation: the settings that switch each part off.
PARTS: dict[str, dict[str, Any]] = {
    "shared": {"shared_prior": 0.0},
    "offsets": {"uses_offsets": False},
    "volatility": {"learns_volatility": False},
    "tilts": {"move_prior": 1e100},
    "trust": {"learns_trust": False},
    "surprise": {"surprise_limit": math.inf},
    "shift": {"shift_limit": math.inf},
    "pace": {"pace_step": 0.0},
    "frontier": {"frontier": 0.0},
}


@hot
def act(memory: TrackerMemory, state: int, t: int) -> int:
    return _best(memory, state)[0]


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
    now, pair = memory.now[0], memory.pairs[state, action]
    now.steps += 1
    now.age += now.pace
    now.n_visited += not memory.visited[state]
    memory.visited[state] = True
    if terminated:
        next_state = len(memory.pairs)
        memory.visited[next_state] = True
        now.discount = min(now.discount, TERMINATING_DISCOUNT)

    slot = find_outcome(memory, state, action, next_state)
    outcome = memory.outcomes[state, action, slot]
    value_error = value_variance = familiarity = 0.0
    if outcome.visits > 0:
        recent, lifetime = estimate_row(memory, state, action)
        _, _, expected, value_variance = _outlook(memory, state, action)
        value_error = _worth(memory, state, outcome, next_state) - expected
        familiarity = recent / (recent + lifetime)
    error, variance, noise = learn_reward(memory, state, action, next_state - state, outcome, reward)
    if outcome.visits > 0:
        _learn_pace(memory, pair, outcome, error**2 / variance, 1 - noise / variance)
        shift = (error + value_error) / math.sqrt(variance + value_variance)
        _watch(now, error**2 / variance, familiarity * min(max(shift, -SHIFT_CAP), SHIFT_CAP))
    count_transition(memory, state, action, slot)
    pair.age = outcome.age = now.age
    pair.last_reward = outcome.last_reward = reward

    if now.surprise > memory.settings.surprise_limit or max(now.rise, now.fall) > memory.settings.shift_limit:
        _declare_change(memory)
    if now.steps % 8 == 0:
        _catch_up(memory)
    # Hopes grow stale slowly, so the pair just played and one other in turn are enough.
    now.next_pair = (now.next_pair + 1) % memory.pairs.size
    _set_hope(memory, state, action)
    _set_hope(memory, *divmod(now.next_pair, memory.pairs.shape[1]))
    now.work += WORK_PER_STEP
    if now.work >= now.n_outcomes + memory.pairs.size:
        now.work = 0
        _sweep(memory)


@hot
def _catch_up(memory: TrackerMemory) -> None:
    """Bring what all pairs share up to the present."""
    now = memory.now[0]
    elapsed, now.shared_age = now.age - now.shared_age, now.age
    let_shared_wander(memory, elapsed)
    update_tilts(memory, elapsed)


@hot
def _watch(now: Record, surprise: float, shift: float) -> None:
    """Page's CUSUM, on the size of reward errors and on the sign of reward-plus-value errors."""
    now.surprise = max(0.0, now.surprise + min(surprise, SURPRISE_CAP) - SURPRISE_ALLOWANCE)
    now.rise = max(0.0, now.rise + shift - SHIFT_ALLOWANCE)
    now.fall = max(0.0, now.fall - shift - SHIFT_ALLOWANCE)


@kernel
def _declare_change(memory: TrackerMemory) -> None:
    """Nothing is erased: everything known just becomes old."""
    now = memory.now[0]
    if now.steps > now.alarm_step + 2 * memory.pairs.size:  # alarms in a burst are one change
        memory.changes[now.n_changes % MOST_CHANGES] = now.steps - 1
        now.n_changes += 1
    now.age += memory.settings.jump
    now.alarm_step, now.alarm_age = now.steps, now.age
    now.surprise = now.rise = now.fall = 0.0
    _catch_up(memory)
    for state in range(memory.pairs.shape[0]):
        for action in range(memory.pairs.shape[1]):
            _set_hope(memory, state, action)


@hot
def _learn_pace(memory: TrackerMemory, pair: Record, outcome: Record, surprise: float, drift: float) -> None:
    """Age faster if old estimates surprise too much. `drift` is the variance's share that is not noise."""
    now, settings = memory.now[0], memory.settings
    if outcome.age >= now.alarm_age:
        step = settings.pace_step * drift * min(now.age - pair.age, 1.0) * (min(surprise, 8.0) - 1)
        now.pace = max(min(now.pace * (1 + step), FASTEST_PACE), settings.slowest_pace)


@hot
def _worth(memory: TrackerMemory, state: int, outcome: Record, next_state: int) -> float:
    """The part of reward plus value that depends on the outcome."""
    return (
        outcome.offset + reward_per_move(memory) * (next_state - state) + memory.values[np.uintp(next_state)]
    )


@hot
def _outlook(memory: TrackerMemory, state: int, action: int) -> tuple[float, float, float, float]:
    """Over a pair's outcomes: the mean offset and next state, and the mean and variance of the worth."""
    offset = place = mean = square = 0.0
    for slot in range(np.uintp(memory.pairs[state, action].n_outcomes)):
        outcome, chance = memory.outcomes[state, action, slot], memory.probability[state, action, slot]
        next_state = np.int64(memory.successor[state, action, slot])
        worth = _worth(memory, state, outcome, next_state)
        offset += chance * outcome.offset
        place += chance * next_state
        mean += chance * worth
        square += chance * worth**2
    return offset, place, mean, max(square - mean**2, 0.0)


@hot
def _set_hope(memory: TrackerMemory, state: int, action: int) -> None:
    """The reward that planning uses: the estimate, plus bonuses for what is uncertain and what is unseen."""
    settings, pair = memory.settings, memory.pairs[state, action]
    if pair.visits == 0:
        return
    recent, lifetime = estimate_row(memory, state, action)
    offset, place, worth, worth_variance = _outlook(memory, state, action)
    level, level_variance = level_now(memory, pair)
    shared, shared_variance = shared_now(memory, state, action, place - state)
    uncertainty = (
        settings.level_optimism**2 * level_variance
        + settings.shared_optimism**2 * shared_variance
        + settings.transition_optimism**2 * worth_variance / (recent + lifetime)
    )
    # An outcome not yet seen may pay 1 and lead to the best state, or to an unvisited one that is better.
    best_case = 1 + settings.frontier * (1 - memory.now[0].n_visited / len(memory.pairs))
    unseen = (
        settings.novelty / (pair.visits + settings.novelty) * max(best_case - shared - level - worth, 0.0)
    )
    pair.hope = min(max(shared + level + offset, 0.0), 1.0) + math.sqrt(uncertainty) + unseen


@hot
def _best(memory: TrackerMemory, state: int) -> tuple[int, float]:
    """The first best action and its value. An untried pair pays 1 and leads to the best state."""
    s, best_action, best = np.uintp(state), 0, -math.inf
    for action in range(memory.pairs.shape[1]):
        pair, future = memory.pairs[s, action], 0.0
        for slot in range(np.uintp(pair.n_outcomes)):
            future += memory.probability[s, action, slot] * memory.values[memory.successor[s, action, slot]]
        value = pair.hope + memory.now[0].discount * future if pair.visits > 0 else 1.0
        if value > best:
            best_action, best = action, value
    return best_action, best


@hot
def _sweep(memory: TrackerMemory) -> None:
    """One damped sweep of relative value iteration."""
    values, backed_up, ended = memory.values, memory.backed_up, len(memory.pairs)
    top = -math.inf
    for state in range(ended + 1):
        if memory.visited[state]:
            if state < ended:
                target = _best(memory, state)[1]
            else:
                target = memory.settings.ended_reward + memory.now[0].discount * values[state]
            backed_up[state] = values[state] + DAMPING * (target - values[state])
            top = max(top, backed_up[state])
    for state in range(ended + 1):
        if memory.visited[state]:
            values[state] = backed_up[state] - top


@hot
def _fill_policy(memory: TrackerMemory, out: np.ndarray) -> None:
    for state in range(len(out)):
        out[state, act(memory, state, 0)] = 1.0


class Tracker(CompiledAgent):
    """Tracks a changing model with learned filters and plans on it optimistically. It is deterministic.

    Args:
        without: Names from `PARTS` to switch off, for an ablation.
    """

    scales_rewards = True
    kernels = compile_agent(act, observe)
    tunable = {
        "level_optimism": Tunable(1.1, 0.5, 2.5),
        "shared_optimism": Tunable(0.9, 0.3, 2.5),
        "transition_optimism": Tunable(0.9, 0.2, 3.0),
        "novelty": Tunable(0.35, 0.05, 2.0),
        "ages": Tunable(8.5, 2.0, 20.0),
        "move_forgetting": Tunable(15.0, 2.0, 60.0),
        "move_prior": Tunable(5.0, 1.0, 50.0),
        "jump": Tunable(4.0, 1.0, 8.0),
        "level_prior": Tunable(1.5, 0.1, 4.0),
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
            pace_step=0.1,
            frontier=10.0,
            trust=30.0,
            surprise_limit=50.0,
            shift_limit=24.0,
            uses_offsets=True,
            learns_volatility=True,
            learns_trust=True,
            ended_reward=self.ended_reward,
            **constants,
        )
        for part in [without] if isinstance(without, str) else without:
            settings = settings._replace(**PARTS[checks.choice("part", part, PARTS)])
        discount = 1 - 1 / self.episode_length if self.episode_length else CONTINUING_DISCOUNT
        self.memory = new_memory(settings, self.n_states, self.n_actions, discount)

    @property
    def changes(self) -> list[int]:
        """The steps, counted from 0, at which it declared a change; the latest 10,000."""
        return sorted(self.memory.changes[: self.memory.now["n_changes"][0]].tolist())

    def policy(self) -> np.ndarray:
        policy = np.zeros((self.n_states, self.n_actions))
        _fill_policy(self.memory, policy)
        return policy
