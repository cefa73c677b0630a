"""Where a model's blocks come from: a mixture, snapshots or functions of time. Families add their own."""

import abc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ns_envs.kernels.jit import kernel
from ns_envs.model import inputs
from ns_envs.model.tables import Block, Frames, Tables, make_frames, n_components

BLOCK_STEPS = 8192
BLOCK_CELLS = 2**20  # numbers in a block's frames, for models that mix many components


class Timeline:
    """How any model runs over time. Every method gets int64 times within the horizon."""

    block_steps = BLOCK_STEPS

    def parameters(self, times: np.ndarray) -> dict[str, np.ndarray]:
        """The named quantities that the model is a function of."""
        return {}

    def jumps(self) -> np.ndarray | None:
        """The times at which the model may jump, or None if they must be searched for."""
        return None

    def knots(self) -> np.ndarray | None:
        """Times between which the model holds still or moves straight, or None if none are known."""
        return None


class Source(Timeline, abc.ABC):
    """The MDP as a pure function of time."""

    blends = True  # whether the amounts in which a frame combines the reward parts sum to 1

    @abc.abstractmethod
    def block(self, times: np.ndarray) -> Block:
        """A frame for each time. Return the same `Tables` object each time if it does not change."""

    def reward_range(self, horizon: int) -> tuple[float, float]:
        """The lowest and highest reward that a step can pay."""
        low, high = np.inf, -np.inf
        for tables in self.all_tables(horizon):
            paid = tables.terms if len(tables.terms) else tables.payoff[tables.probability > 0]
            low, high = min(low, paid.min()), max(high, paid.max())
        return float(low), float(high)

    def all_tables(self, horizon: int) -> Iterator[Tables]:
        """Every distinct `Tables` up to the horizon."""
        yield self.block(np.zeros(1, np.int64)).tables


def time_blocks(start: int, stop: int, steps: int) -> Iterator[np.ndarray]:
    """The times from `start` up to `stop`, at most `steps` at once."""
    for first in range(start, stop, steps):
        yield np.arange(first, min(first + steps, stop))


def steps_per_block(cells_per_step: int) -> int:
    return int(np.clip(BLOCK_CELLS // cells_per_step, 1, BLOCK_STEPS))


class Mixture(Source):
    """Weights from a (T, K) array or a function of (start, stop)."""

    def __init__(self, tables: Tables, weights: np.ndarray | Callable[[int, int], Any]) -> None:
        self.tables = tables
        self.weights = weights
        self.block_steps = steps_per_block(n_components(tables))

    def block(self, times: np.ndarray) -> Block:
        weight = self._weights_at(times)
        used = weight != 0
        mostly_used = 2 * np.count_nonzero(used) > used.size  # far quicker than a count for each row
        width = weight.shape[1] if mostly_used else int(used.sum(axis=1).max())
        if 2 * width > weight.shape[1]:
            return Block(self.tables, make_frames(weight))
        component = np.argsort(~used, axis=1, kind="stable")[:, :width]
        return Block(self.tables, make_frames(np.take_along_axis(weight, component, 1), component=component))

    def parameters(self, times: np.ndarray) -> dict[str, np.ndarray]:
        return {f"weight_{k}": column for k, column in enumerate(self._weights_at(times).T)}

    def _weights_at(self, times: np.ndarray) -> np.ndarray:
        if not callable(self.weights):
            return self.weights.take(times, axis=0)
        weight = np.empty((len(times), n_components(self.tables)))
        blocks = times // self.block_steps
        for block in np.unique(blocks):
            wanted = times[blocks == block]
            start, stop = int(wanted.min()), int(wanted.max()) + 1
            rows = inputs.weight_rows(self.weights(start, stop), weight.shape[1], start, stop)
            weight[blocks == block] = rows[wanted - start]
        return weight


class Snapshots(Source):
    """Component `order[i]`, with the reward term of that number, holds from `times[i]` or blends on."""

    def __init__(
        self, tables: Tables, times: np.ndarray, interpolate: bool, order: np.ndarray | None = None
    ) -> None:
        self.tables = tables
        self.times = np.array(times, np.float64)
        self.interpolate = interpolate
        self.order = np.array(np.arange(len(times)) if order is None else order, np.int32)

    def block(self, times: np.ndarray) -> Block:
        shape = (len(times), 2 if self.interpolate else 1)
        component, weight = np.empty(shape, np.int32), np.empty(shape)
        _locate(self.times, self.order, times, component, weight)
        if len(self.tables.terms):
            return Block(self.tables, Frames(component, weight, component, weight, np.zeros(len(times))))
        return Block(self.tables, make_frames(weight, component=component))

    def parameters(self, times: np.ndarray) -> dict[str, np.ndarray]:
        if self.interpolate:
            return {"snapshot": np.interp(times, self.times, np.arange(len(self.times)))}
        return {"snapshot": self.order[np.searchsorted(self.times, times, "right") - 1].astype(float)}

    def jumps(self) -> np.ndarray:
        return self.times[:0] if self.interpolate else self.times[1:]

    def knots(self) -> np.ndarray:
        return self.times


class Functions(Source):
    """Each time in a block becomes a component of that block's own tables."""

    def __init__(self, P: Callable[[int], Any], r: Callable[[int], Any], coin_rewards: bool) -> None:
        self.P, self.r, self.coin_rewards = P, r, coin_rewards
        self.shape: tuple[int, ...] | None = None
        first = self.block(np.zeros(1, np.int64)).tables
        self.shape = first.row_of.shape
        self.block_steps = min(steps_per_block(len(first.successor)), 256)

    def block(self, times: np.ndarray, successors: Any = None) -> Block:
        """With `successors`, rows keep the rewards of those moves even where their probability is zero."""
        distinct, order = np.unique(times, return_inverse=True)
        # Copied call by call: a function may refill and return one array.
        snapshots = [(inputs.copied(self.P(t)), inputs.copied(self.r(t))) for t in distinct.tolist()]
        P, r = zip(*snapshots, strict=True)
        tables = inputs.tables_from(
            P, r, coin_rewards=self.coin_rewards, successors=successors, times=distinct
        )
        if self.shape not in (None, tables.row_of.shape):
            raise ValueError(
                f"P({distinct[0]}) has (states, actions) = {tables.row_of.shape}, but P(0) has {self.shape}. "
                "Return the same shape at every time."
            )
        return Snapshots(tables, np.arange(len(times)), False, order).block(np.arange(len(times)))

    def all_tables(self, horizon: int) -> Iterator[Tables]:
        return (self.block(times).tables for times in time_blocks(0, horizon, self.block_steps))


@kernel
def _locate(
    knots: np.ndarray, order: np.ndarray, times: np.ndarray, component: np.ndarray, weight: np.ndarray
) -> None:
    last = len(knots) - 1
    knot = 0
    for i in range(len(times)):
        while knot < last and knots[knot + 1] <= times[i]:
            knot += 1
        while knots[knot] > times[i]:
            knot -= 1
        component[i, 0] = order[knot]
        weight[i, 0] = 1.0
        if weight.shape[1] == 2:
            share = (times[i] - knots[knot]) / (knots[knot + 1] - knots[knot]) if knot < last else 0.0
            component[i, 1] = order[min(knot + 1, last)]
            weight[i, 0] = 1 - share
            weight[i, 1] = share
