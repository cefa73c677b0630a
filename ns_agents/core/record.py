"""The result of a run, and the bookkeeping that builds it from chunks of steps."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ns_envs import NonStationaryMDP, checks
from ns_envs.kernels.jit import hot, scalars
from ns_envs.model.sources import BLOCK_STEPS
from ns_envs.scoring import optimal_rewards


@dataclasses.dataclass(frozen=True, repr=False)
class Run:
    """One run. The first five arrays have an entry for each recorded step, the last step included."""

    times: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    earned: np.ndarray  # the sum of mean rewards so far
    regret: np.ndarray | None  # cumulative: for each recorded step, or for each episode when episodic
    regret_times: np.ndarray | None  # the last step that each entry of `regret` covers
    returns: np.ndarray | None  # the discounted return of each finished episode; None if continuing
    checkpoints: np.ndarray  # the times at which `policies` were read
    policies: np.ndarray  # (checkpoints, S, A)

    def __repr__(self) -> str:
        regret = "" if self.regret is None else f", regret {self.regret[-1]:.6g}"
        return f"<Run to t={self.times[-1]}: earned {self.earned[-1]:.6g}{regret}>"


class Chunk(NamedTuple):
    """A chunk of consecutive steps."""

    time: np.ndarray
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    mean: np.ndarray
    ended: np.ndarray


def empty_chunk(n: int = BLOCK_STEPS) -> Chunk:
    return Chunk(*(np.empty(n, dtype) for dtype in (np.int64,) * 3 + (np.float64,) * 2 + (np.bool_,)))


class Records(NamedTuple):
    time: np.ndarray
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    earned: np.ndarray
    regret: np.ndarray


class Recorder:
    """Sums regret and returns, and thins the steps. How they are cut into chunks changes nothing."""

    def __init__(
        self, mdp: NonStationaryMDP | None, horizon: int, record_every: int, regret: bool, checkpoints: Any
    ) -> None:
        self.mdp = mdp
        self.horizon = horizon
        self.every = checks.integer("record_every", record_every, 1)
        self.scored = mdp if regret and mdp is not None and mdp.has_regret else None
        slots = -(-horizon // self.every)
        checks.fits_in_memory(f"Recording {slots:,} steps", 48 * slots, "Thin them with record_every=.")
        self.records = Records(*(np.empty(slots, dtype) for dtype in (np.int64,) * 3 + (np.float64,) * 3))
        self.totals = scalars(slot=int, in_slot=int, earned=float, regret=float, gathered=float, weight=float)
        self.totals["weight"] = 1
        self.episodes: list[np.ndarray] = []  # rows of (last step, regret so far, return)
        self.wanted = _checkpoint_times(checkpoints, horizon)
        self.policies: dict[int, np.ndarray] = {}

    @property
    def next_checkpoint(self) -> int:
        return self.wanted[-1] if self.wanted else self.horizon

    def read_policy_if_due(self, agent: Any, t: int) -> None:
        if self.next_checkpoint <= t < self.horizon:
            self.policies[t] = np.array(agent.policy(), np.float64)
            self.wanted = [time for time in self.wanted if time > t]

    def add(self, steps: Chunk, n: int) -> None:
        """Take in the first n of `steps`, which lie within one of the model's blocks."""
        best = optimal_rewards(self.scored, steps.time[:n], steps.state[:n]) if self.scored else np.zeros(0)
        episodes = np.empty((np.count_nonzero(steps.ended[:n]), 3))
        discount = self.mdp.discount if self.mdp else 1.0
        _add(steps, n, best, self.every, discount, self.totals, self.records, episodes)
        if len(episodes):
            self.episodes.append(episodes)

    def result(self) -> Run:
        n = int(self.totals["slot"][0] + (self.totals["in_slot"][0] > 0))
        times, states, actions, rewards, earned, step_regret = (array[:n] for array in self.records)
        last_steps, episode_regret, returns = np.concatenate([np.empty((0, 3)), *self.episodes]).T.copy()
        regret = regret_times = None
        if self.scored and self.scored.episode_length:
            regret, regret_times = episode_regret, last_steps.astype(np.int64)
        elif self.scored:
            regret, regret_times = step_regret, times
        continuing = self.mdp is not None and self.mdp.has_regret and not self.mdp.episode_length
        return Run(
            *(times, states, actions, rewards, earned, regret, regret_times),
            returns=None if continuing else returns,
            checkpoints=np.array(list(self.policies), np.int64),
            policies=np.array(list(self.policies.values())),
        )


def _checkpoint_times(checkpoints: Any, horizon: int) -> list[int]:
    """Latest first."""
    if np.ndim(checkpoints) == 0:
        count = checks.integer("checkpoints", checkpoints, 0, horizon)
        checkpoints = [i * horizon // count for i in range(count)]
    return sorted({checks.integer("A checkpoint", t, 0, horizon - 1) for t in checkpoints}, reverse=True)


@hot
def _add(
    steps: Chunk,
    n: int,
    best: np.ndarray,
    every: int,
    discount: float,
    all_totals: np.ndarray,
    out: Records,
    episodes: np.ndarray,
) -> None:
    totals = all_totals[0]
    slot, in_slot, earned, regret = totals.slot, totals.in_slot, totals.earned, totals.regret
    gathered, weight = totals.gathered, totals.weight
    episode = 0
    for i in range(n):
        earned += steps.mean[i]
        if len(best):
            regret += best[i] - steps.mean[i]
        gathered += weight * steps.reward[i]
        weight = weight * discount if weight > 1e-300 else 0.0  # subnormal numbers are slow
        in_slot += 1
        if in_slot == every or i == n - 1:  # a later chunk overwrites a slot that is not yet full
            at = np.uintp(slot)
            out.time[at], out.state[at], out.action[at] = steps.time[i], steps.state[i], steps.action[i]
            out.reward[at], out.earned[at] = steps.reward[i], earned
            if len(best):  # untouched pages cost neither time nor memory
                out.regret[at] = regret
            if in_slot == every:
                slot, in_slot = slot + 1, 0
        if steps.ended[i]:
            episodes[episode, 0], episodes[episode, 1], episodes[episode, 2] = steps.time[i], regret, gathered
            episode, gathered, weight = episode + 1, 0.0, 1.0
    totals.slot, totals.in_slot, totals.earned, totals.regret = slot, in_slot, earned, regret
    totals.gathered, totals.weight = gathered, weight
