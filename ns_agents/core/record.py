"""The result of a run, and the bookkeeping that builds it from chunks of steps."""

import dataclasses
import math
from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.kernels.jit import hot, scalars
from ns_envs.scoring import Chunk, Scorer


@dataclasses.dataclass(frozen=True, repr=False)
class Run:
    """What `run` returns. The first five arrays have an entry for each recorded step, the last included.

    A recorded step takes about 48 bytes, and a record of over 4 GB is refused: thin it with `record_every`.

    Attributes:
        times: The clock at each recorded step, from 0.
        states: The state in which it began. With no model it is the observation, and a tuple or a dict
            is flattened.
        actions: The action played.
        rewards: The reward paid.
        earned: The sum so far of the steps' mean rewards. With no model, it sums the rewards paid.
        regret: The dynamic regret so far, which can be negative. In the episodic setting it has an entry
            for each episode, and is never thinned. It is None with `regret=False`, on a task that
            terminates and has no `episode_length`, such as the bridge, and on a task with no model.
        regret_times: The last step that each entry of `regret` covers.
        returns: The discounted return of each finished episode, or None on a continuing task.
        episode_ends: The last step of each finished episode.
        series: Every running sum of the task's scorer, by name, at each recorded step. Each can also be
            read as an attribute, as in `run.violation`.
        checkpoints: The times at which the agent's policy was read.
        policies: The action probabilities at those times, with the shape (checkpoints, S, A).
        diagnostic_steps: The clock at each reading of the agent's `diagnostics()`.
        diagnostics: An array for each name that it gave, with NaN where a reading lacked the name.
    """

    times: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    earned: np.ndarray
    regret: np.ndarray | None
    regret_times: np.ndarray | None
    returns: np.ndarray | None
    episode_ends: np.ndarray
    series: dict[str, np.ndarray]
    checkpoints: np.ndarray
    policies: np.ndarray
    diagnostic_steps: np.ndarray
    diagnostics: dict[str, np.ndarray]

    def __getattr__(self, name: str) -> np.ndarray:
        """Any other series of the scorer, such as `violation`."""
        series = vars(self).get("series", {})
        if name not in series:
            raise AttributeError(f"This run has no {name!r}. Its task's series are: {', '.join(series)}.")
        return series[name]

    def __repr__(self) -> str:
        regret = "" if self.regret is None else f", regret {self.regret[-1]:.6g}"
        return f"<Run to t={self.times[-1]}: earned {self.earned[-1]:.6g}{regret}>"


class Observer:
    """Reads an agent's policy at checkpoints, and its diagnostics every so many steps."""

    def __init__(self, agent: Any, horizon: int, checkpoints: Any, stride: int | None) -> None:
        self.agent, self.horizon = agent, horizon
        self.policies: dict[int, np.ndarray] = {}
        self.readings: dict[int, dict[str, float]] = {}
        self._checkpoints = _checkpoint_times(checkpoints, horizon)
        self._stride = stride if hasattr(agent, "diagnostics") else None
        self.due = 0  # play must pause for `read` when the clock gets here

    def read(self, t: int, last: bool = False) -> None:
        if self._checkpoints and self._checkpoints[-1] <= t and not last:
            self.policies[t] = np.array(self.agent.policy(), np.float64)
            self._checkpoints = [time for time in self._checkpoints if time > t]
        stops = [self.horizon, *self._checkpoints[-1:]]
        if self._stride:
            if last or t // self._stride > next(reversed(self.readings), 0) // self._stride:
                self.readings[t] = self._numbers(self.agent.diagnostics())
            stops.append(t - t % self._stride + self._stride)
        self.due = min(stops)

    def diagnostics(self) -> dict[str, np.ndarray]:
        names = dict.fromkeys(name for reading in self.readings.values() for name in reading)
        return {name: np.array([r.get(name, np.nan) for r in self.readings.values()]) for name in names}

    def _numbers(self, reading: Any) -> dict[str, float]:
        try:
            return {str(name): float(value) for name, value in reading.items()}
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"diagnostics() gave {reading!r}: return a dict of single numbers.") from error


class Recorder:
    """Sums a scorer's series and thins the steps. How they are cut into chunks changes nothing."""

    def __init__(self, scorer: Scorer, horizon: int, every: int, regret: bool, step_bytes: int) -> None:
        self.scorer, self.horizon, self.every, self.regret = scorer, horizon, every, regret
        self.slots = -(-horizon // every)
        checks.fits_in_memory(
            f"Recording {self.slots:,} steps", step_bytes * self.slots, "Thin them with record_every=."
        )
        self.totals: dict[str, float] = {}
        self._count = 0
        self._columns: list[np.ndarray] = []  # times, states, actions, rewards, then each series
        self._episodes: list[np.ndarray] = []  # rows of (last step, regret so far, return)
        self._episode = scalars(gathered=float, weight=float)
        self._episode["weight"] = 1

    def add(self, chunk: Chunk) -> None:
        """Take in some consecutive steps."""
        sums = {}
        for name, amounts in self.scorer.series(chunk, self.regret).items():
            sums[name] = np.empty(len(amounts))
            self.totals[name] = _accumulate(amounts, self.totals.get(name, 0.0), sums[name])
            if not math.isfinite(self.totals[name]):
                t = chunk.time[np.isfinite(sums[name]).argmin()]
                raise ValueError(f"The sum {name!r} is not finite from t={t} on. Check the task's rewards.")
        self._keep([*chunk[:4], *sums.values()])
        if self.scorer.has_episodes:
            ends = np.flatnonzero(chunk.ended)
            returns = np.empty(len(ends))
            discount = self.scorer.mdp.discount if self.scorer.mdp else 1.0
            _gather_returns(chunk.reward, chunk.ended, discount, self._episode, returns)
            regret = sums["regret"][ends] if "regret" in sums else 0 * ends
            self._episodes.append(np.column_stack([chunk.time[ends], regret, returns]))

    def result(self, observer: Observer) -> Run:
        times, states, actions, rewards, *sums = (x[: -(-self._count // self.every)] for x in self._columns)
        series, diagnostics = dict(zip(self.totals, sums, strict=True)), observer.diagnostics()
        last_steps, episode_regret, returns = np.concatenate([np.empty((0, 3)), *self._episodes]).T.copy()
        ends, by_episode = last_steps.astype(np.int64), self.scorer.has_episodes
        regret = regret_times = None
        if "regret" in series:
            regret, regret_times = (episode_regret, ends) if by_episode else (series["regret"], times)
        return Run(
            *(times, states, actions, rewards, series["earned"], regret, regret_times),
            returns=returns if by_episode else None,
            episode_ends=ends,
            series=series,
            checkpoints=np.array(list(observer.policies), np.int64),
            policies=np.array(list(observer.policies.values())),
            diagnostic_steps=np.array(list(observer.readings), np.int64),
            diagnostics=diagnostics,
        )

    def _keep(self, columns: list[np.ndarray]) -> None:
        if not self._columns:
            self._columns = [np.empty((self.slots, *x.shape[1:]), x.dtype) for x in columns]
        first, due = self._count // self.every, slice((-self._count - 1) % self.every, None, self.every)
        self._count += len(columns[0])
        for kept, column in zip(self._columns, columns, strict=True):
            kept[first : self._count // self.every] = column[due]
            kept[(self._count - 1) // self.every] = column[-1]  # a later chunk overwrites an unfilled slot


def _checkpoint_times(checkpoints: Any, horizon: int) -> list[int]:
    """Latest first."""
    if np.ndim(checkpoints) == 0:
        count = checks.integer("checkpoints", checkpoints, 0, horizon)
        checkpoints = [i * horizon // count for i in range(count)]
    return sorted({checks.integer("A checkpoint", t, 0, horizon - 1) for t in checkpoints}, reverse=True)


@hot
def _accumulate(amounts: np.ndarray, total: float, out: np.ndarray) -> float:
    """`np.cumsum` from a total so far, at a third of its cost."""
    for i in range(len(amounts)):
        total += amounts[i]
        out[i] = total
    return total


@hot
def _gather_returns(
    rewards: np.ndarray, ended: np.ndarray, discount: float, open_episode: np.ndarray, out: np.ndarray
) -> None:
    episode, n = open_episode[0], 0
    for i in range(len(rewards)):
        episode.gathered += episode.weight * rewards[i]
        episode.weight *= discount * (episode.weight > 1e-300)  # subnormal numbers are slow
        if ended[i]:
            out[n] = episode.gathered
            n, episode.gathered, episode.weight = n + 1, 0.0, 1.0
