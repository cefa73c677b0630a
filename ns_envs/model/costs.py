"""A model's cost c_t(s, a), and the limit b_t on its long-run mean."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uintp

from ns_envs.kernels.jit import hot, kernel
from ns_envs.model import inputs, sources
from ns_envs.model.tables import Block, Frames, n_components, reward_mix, reward_parts
from ns_envs.schedules import BoundSchedule
from ns_envs.schedules.base import as_schedule


class Costs(NamedTuple):
    """In frame i, c(s, a) is the sum over w of `weight[i, w] * parts[part[i, w], s, a]`."""

    parts: np.ndarray  # (J, S, A)
    part: np.ndarray  # (n, W) int32
    weight: np.ndarray  # (n, W)
    limit: np.ndarray  # (n,)


class Constraint:
    """A checked cost and limit. Its methods take times within the horizon, at most a block of them."""

    def __init__(self, source: sources.Source, horizon: int, cost: Any, limit: Any) -> None:
        if cost is None or limit is None:
            raise ValueError("cost= and cost_limit= go together: give both, or neither.")
        tables = source.block(np.zeros(1, np.int64)).tables
        self.shape = tables.row_of.shape
        self.limit = limit if isinstance(limit, BoundSchedule) else bound_limit(limit, horizon)
        by_time = isinstance(source, sources.Functions)
        if callable(cost) and not by_time:
            raise ValueError("cost can be a function of t only in from_functions. Give arrays here.")
        shapes = [self.shape] + [(n_components(tables), *self.shape)] * (not by_time)
        self.cost = cost if callable(cost) else _checked("cost", cost, shapes)
        self.at(source, np.zeros(1, np.int64))

    def at(self, source: sources.Source, times: np.ndarray) -> Costs:
        part, weight = np.zeros((len(times), 1), np.int32), np.ones((len(times), 1))
        if callable(self.cost):
            distinct, part[:, 0] = np.unique(times, return_inverse=True)
            parts = np.array([_checked(f"cost({t})", self.cost(t), [self.shape]) for t in distinct.tolist()])
        elif self.cost.ndim == 2:
            parts = self.cost[None]
        else:
            parts, (part, weight, *_) = self.cost, source.block(times).frames
        return Costs(parts, part, weight, np.array(self.limit(times), np.float64))


def bound_limit(limit: Any, horizon: int, drift_seed: int = 0) -> BoundSchedule:
    path = as_schedule(limit, "cost_limit").bind(horizon, drift_seed, "cost_limit")
    path.check_range(0, 1)
    return path


def lagrangian(block: Block, costs: Costs, price: float = 1.0, reward_weight: float = 1.0) -> Block:
    """The block whose mean rewards are `reward_weight` * r - `price` * (c - b), all as terms.

    Each frame lists the terms of r first, and then `costs.part.shape[1] + 1` of the rest.
    """
    (tables, frames), rewards = block, reward_parts(block.tables)
    terms = np.concatenate([rewards, costs.parts, np.ones((1, *tables.row_of.shape))])
    terms = np.ascontiguousarray(terms)  # with another layout, the solvers would be compiled again
    index, amount = reward_mix(block)
    index = np.column_stack([index, len(rewards) + costs.part, np.full(len(index), len(terms) - 1)])
    amount = np.column_stack([reward_weight * amount, -price * costs.weight, price * costs.limit])
    return Block(
        tables._replace(terms=terms, mean_payoff=0 * tables.mean_payoff, event_terms=0),
        Frames(frames.component, frames.weight, index.astype(np.int32), amount, 0 * frames.price),
    )


@hot
def cost_of(costs: Costs, frame: int, state: int, action: int) -> float:
    i, total = uintp(frame), 0.0
    for w in range(costs.part.shape[1]):
        total += costs.weight[i, w] * costs.parts[uintp(costs.part[i, w]), uintp(state), uintp(action)]
    return total if total < 1 else 1.0  # weights may sum to a little more


@hot
def charge(costs: Costs | None, frame: int, state: int, action: int, out: Any) -> None:
    """Write a step's cost and limit, if the model has any."""
    if costs is not None:
        out[0], out[1] = cost_of(costs, frame, state, action), costs.limit[uintp(frame)]


@kernel
def costs_of(costs: Costs, frames: np.ndarray, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    out = np.empty(len(frames))
    for i in range(len(frames)):
        out[i] = cost_of(costs, frames[i], states[i], actions[i])
    return out


def _checked(name: str, cost: Any, shapes: list[tuple[int, ...]]) -> np.ndarray:
    given = np.array(inputs.numbers(name, cost), order="C")
    if given.shape not in shapes:
        raise ValueError(
            f"{name} has shape {given.shape}; it needs {shapes[0]}"
            + "".join(f", or {shape} to give one for each element of P" for shape in shapes[1:])
            + "."
        )
    if len(invalid := np.argwhere(~((given >= 0) & (given <= 1)))):
        raise ValueError(
            f"{name}{invalid[0].tolist()} holds {given[tuple(invalid[0])]:g}. Costs must be from 0 to 1: "
            "shift and scale them, and cost_limit alike."
        )
    return given
