"""Random MDPs with Dirichlet rows and Beta rewards. Each waypoint is a whole fresh MDP."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ns_envs import checks
from ns_envs.families.kit.description import Description, Mix, Route, Values
from ns_envs.families.kit.parameters import STRUCTURE_STREAM, Parameters, generator
from ns_envs.kernels.jit import kernel
from ns_envs.model.sources import Snapshots
from ns_envs.model.tables import Tables, check_size, make_tables

MIN_CONCENTRATION = 0.05  # below it, probabilities round to 0 and states become unreachable


def random_mdp(
    parameters: Parameters,
    n_states: int = 10,
    n_actions: int = 4,
    branching: int | None = None,
    concentration: float = 0.5,
    reward_beta: Sequence[float] = (0.5, 0.5),
) -> Description:
    """`RandomMDP-<Regime>-v0`: random transitions and rewards, drawn afresh for each waypoint.

    One action in each state s can lead to s + 1 (modulo `n_states`), so every snapshot is communicating.
    Rewards are paid unscaled. The start is state 0, the metric is 0/1, and there are no features. Under
    `changes=`, the kind that holds still is that of the first waypoint.

    Each waypoint is stored, with `branching` transition entries for each state and action. For thousands of
    switches on a large model, use `recurring=` or `branching=`.

    Args:
        n_states: The number of states.
        n_actions: The number of actions.
        branching: The number of next states of each state and action, chosen uniformly; all by default.
        concentration: The parameter of the symmetric Dirichlet law of a row, at least 0.05. Smaller values
            give more lopsided rows.
        reward_beta: The two shapes of the Beta law of a mean reward.

    Keyword Args:
        blend (float | Schedule): The share, from 0 to 1, of waypoint 1 that is mixed into waypoint 0. A
            number pins the whole model. Unless it is given, `mdp.parameters(t)` has the one entry
            `snapshot`, which counts the waypoints.
    """
    n_states = checks.integer("n_states", n_states, 1)
    if np.shape(reward_beta) != (2,):
        raise ValueError(f"reward_beta={reward_beta!r} is not allowed: give the Beta law's two shapes.")
    law = _Law(
        parameters.drift_seed,
        n_states,
        checks.integer("n_actions", n_actions, 1),
        n_states if branching is None else checks.integer("branching", branching, 1, n_states),
        checks.number("concentration", concentration, MIN_CONCENTRATION),
        [checks.number("reward_beta", shape, 0, above=True) for shape in reward_beta],
        parameters.changes,
    )
    parameters.add("blend", (0, 0), (0, 1), limits=(0, 1))
    return Description(
        law.tables(2),
        _mix,
        raw_range=(0, 1),
        options={"family": "RandomMDP"},
        snapshots=None if "blend" in parameters.paths else functools.partial(_snapshots, law),
    )


@dataclass(frozen=True)
class _Law:
    drift_seed: int
    n_states: int
    n_actions: int
    branching: int
    concentration: float
    reward_beta: list[float]
    changes: str | None

    def tables(self, count: int) -> Tables:
        """The first `count` snapshots, each a component and a term."""
        n_pairs = self.n_states * self.n_actions
        check_size(count * n_pairs * self.branching, count * n_pairs)
        successor = np.empty((count, n_pairs, self.branching), np.int32)
        probability = np.empty(successor.shape)
        rewards = np.empty((count, self.n_states, self.n_actions))
        rng = generator(self.drift_seed, STRUCTURE_STREAM)
        for snapshot in range(count):
            successor[snapshot] = self._successors(rng)
            probability[snapshot] = rng.dirichlet(np.full(self.branching, self.concentration), n_pairs)
            rewards[snapshot] = rng.beta(self.reward_beta[0], self.reward_beta[1], rewards.shape[1:])
        if self.changes == "rewards":
            successor[1:], probability[1:] = successor[0], probability[0]
        if self.changes == "transitions":
            rewards[1:] = rewards[0]
        row_of = np.arange(n_pairs).reshape(self.n_states, self.n_actions)
        return make_tables(row_of, successor, probability, terms=rewards)

    def _successors(self, rng: np.random.Generator) -> np.ndarray:
        states = np.arange(self.n_states)
        if self.branching == self.n_states:
            return states
        chosen = np.empty((self.n_states * self.n_actions, self.branching), np.int64)
        _fill_distinct(rng.random(chosen.shape), states.copy(), chosen)
        ring = states * self.n_actions + rng.integers(self.n_actions, size=self.n_states)
        chosen[ring] += states[:, None] + 1 - chosen[ring, :1]
        return chosen % self.n_states


def _snapshots(law: _Law, route: Route) -> Snapshots:
    return Snapshots(
        law.tables(route.n_waypoints), route.times, route.gradual, route.positions % route.n_waypoints
    )


def _mix(values: Values) -> Mix:
    shares = [1 - values["blend"], values["blend"]]
    return Mix(shares, shares)


@kernel
def _fill_distinct(levels: np.ndarray, deck: np.ndarray, out: np.ndarray) -> None:
    """Each row of `out` is the top of `deck` after a partial Fisher-Yates shuffle."""
    for row in range(out.shape[0]):
        for i in range(out.shape[1]):
            j = i + int(levels[row, i] * (len(deck) - i))
            deck[i], deck[j] = deck[j], deck[i]
            out[row, i] = deck[i]
