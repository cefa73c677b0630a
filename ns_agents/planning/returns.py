"""The exact law of a planner's discounted return, found by pushing probability forward without sampling."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import tabular_model_of
from ns_agents.core.traits import traits
from ns_agents.planning.clock import ModelAgent
from ns_agents.planning.leaves import changed, steps_left
from ns_envs import NonStationaryMDP, checks
from ns_envs.env import requested_clock
from ns_envs.model.tables import drawn_reward

ROUNDING = 1e-12  # returns within this share of their rewards' summed sizes are one atom
NEGLIGIBLE = 1e-30  # an episode is not followed further once it is this unlikely to go on
MAX_BRANCHES = 5 * 10**6


@dataclasses.dataclass(frozen=True)
class ReturnDistribution:
    """The law of an episode's discounted return.

    Attributes:
        values: The possible returns, in rising order.
        probabilities: The probability of each.
    """

    values: np.ndarray
    probabilities: np.ndarray

    @property
    def mean(self) -> float:
        return float(self.probabilities @ self.values)

    def quantile(self, level: float) -> float:
        """The least return that, with those below it, has `level` of the probability mass."""
        return float(self.values[np.searchsorted(np.cumsum(self.probabilities)[:-1], level)])

    def cvar(self, level: float = 0.05) -> float:
        """The mean of the lowest `level` of the probability mass, splitting an atom if need be."""
        level = checks.number("level", level, 0, 1, above=True)
        below = np.cumsum(self.probabilities) - self.probabilities
        return float(np.clip(level - below, 0, self.probabilities) @ self.values / level)


def pooled(laws: Sequence[ReturnDistribution]) -> ReturnDistribution:
    """The law of a return drawn from one of `laws`, each as likely as another."""
    values, place = np.unique(np.concatenate([law.values for law in laws]), return_inverse=True)
    mass = np.concatenate([law.probabilities for law in laws]) / len(laws)
    return ReturnDistribution(values, np.bincount(place, mass))


def return_distribution(agent: Any, env: gym.Env, t: int = 0) -> ReturnDistribution:
    """The exact law of the discounted return of one episode. The agent is not changed.

    Returns that agree to 12 digits are merged, and the episode is followed until its chance of going on is
    below 1e-30. One with over 5 million distinct outcomes at one step is refused.

    Args:
        agent: A deterministic agent that is given the model: `oracle`, `rats`, `dp-snapshot` or `dp-nsmdp`.
        env: The environment that it was made from. Its task must end, or have an `episode_length`.
        t: The time at which the episode starts.

    Returns:
        The law, with its `mean`, `quantile(level)` and `cvar(level)`.
    """
    mdp = tabular_model_of(env)
    if mdp is None or mdp.setting == "continuing":
        raise ValueError(
            "A return needs episodes that end. Use ns_envs/Bridge-v0, or a model with terminal states or an "
            "episode_length."
        )
    if not isinstance(agent, ModelAgent):
        raise ValueError(
            f"{type(agent).__name__} is not a planner or the oracle, so its return has no exact law here. "
            "Sample it with ns_agents.run(agent, env).returns."
        )
    if not traits(type(agent)).deterministic:
        raise ValueError(
            f"{type(agent).__name__} does not declare `deterministic = True`, so its return has no exact law "
            "here. Sample it with ns_agents.run(agent, env).returns."
        )
    agent.check_model(mdp)
    t = requested_clock(mdp, {"t": t}) or 0
    states = np.flatnonzero(mdp.start)
    live = np.column_stack([states, np.zeros((len(states), 2)), mdp.start[states]])
    ended = []
    for step in range(steps_left(mdp, np.array(t))):
        live = _advance(agent, mdp, t + step, mdp.discount**step, live)
        over = mdp.terminal[live[:, 0].astype(int)]
        ended.append(live[over])
        live = live[~over]
        if live[:, -1].sum() < NEGLIGIBLE:
            break
    _, values, _, probabilities = _merged(np.concatenate([*ended, live]) * [0, 1, 1, 1]).T
    return ReturnDistribution(values, probabilities)


def _advance(agent: ModelAgent, mdp: NonStationaryMDP, t: int, weight: float, live: np.ndarray) -> np.ndarray:
    """One step of the rows (state, return so far, summed sizes of its rewards, probability)."""
    states, starts = np.unique(live[:, 0].astype(int), return_index=True)
    parts, n_branches = [], 0
    for state, action, paths in zip(
        states, agent.actions(states, t), np.split(live, starts[1:]), strict=True
    ):
        successor, reward, size, chance = _outcomes(mdp, t, state, action).T
        n_branches += len(paths) * len(successor)
        if n_branches > MAX_BRANCHES:
            raise ValueError(
                f"The episode has over {MAX_BRANCHES:,} distinct outcomes by t={t}. "
                "Use shorter episodes, or sample the return with ns_agents.run(agent, env).returns."
            )
        _, total, sizes, mass = paths.T[..., None]
        columns = np.broadcast_arrays(
            successor, total + weight * reward, sizes + weight * size, mass * chance
        )
        parts.append(np.stack(columns, axis=-1).reshape(-1, 4))
    return _merged(np.concatenate(parts))


def _outcomes(mdp: NonStationaryMDP, t: int, state: int, action: int) -> np.ndarray:
    """The rows (next state, reward, its size, probability) of one step."""
    first, block = mdp.block_around(t)
    (tables, frames), frame = block, t - first
    parts = []
    for k, weight in zip(frames.component[frame], frames.weight[frame], strict=True):
        row = k * tables.n_rows + tables.row_of[state, action]
        entries = slice(*tables.first_entry[row : row + 2])
        paid = drawn_reward(block, frame, k, state, action) if weight else 0.0
        paid += frames.price[frame] * tables.payoff[entries]
        parts.append([tables.successor[entries], paid, weight * tables.probability[entries]])
    successor, reward, chance = np.hstack(parts)
    if mdp.reward_noise:
        successor, chance = np.tile(successor, 2), np.append(chance * reward, chance * (1 - reward))
        reward = np.repeat([1.0, 0.0], len(reward))
    return _merged(np.column_stack([successor, reward, np.abs(reward), chance]))


def _merged(rows: np.ndarray) -> np.ndarray:
    """Sorted, with one row for each state and return."""
    rows = rows[rows[:, -1] > 0]
    state, total, size, chance = rows[np.lexsort((rows[:, 1], rows[:, 0]))].T
    new = changed(state)
    new[1:] |= np.diff(total) > ROUNDING * np.maximum(size[1:], size[:-1])
    starts = np.flatnonzero(new)
    return np.column_stack([state[starts], total[starts], size[starts], np.add.reduceat(chance, starts)])
