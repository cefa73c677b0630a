"""How much a model changes: from step to step, in total (the variation budget) and at most (Lipschitz).

Rewards and transitions are linear in a frame's numbers, so the size of a change is a seminorm of the
difference between two frames. It is measured on the few rows that can attain it, and a difference that
is a multiple of the last one measured is not measured again.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ns_envs.kernels.jit import kernel
from ns_envs.model.base import Model
from ns_envs.model.sources import time_blocks
from ns_envs.model.tables import Block, Tables, n_components
from ns_envs.solvers import transport

ROUNDING = 1e-15  # differences that miss being proportional by this share of a frame count as proportional

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (indices, amounts) of changes -> their sizes


class Budget(NamedTuple):
    """Sums over t of max |r_{t+1} - r_t| and of max ||P_{t+1} - P_t||_1, each maximum over (s, a)."""

    reward: float
    transition: float

    @property
    def total(self) -> float:
        return self.reward + self.transition


class LipschitzConstants(NamedTuple):
    """The largest one-step change of a mean reward and, in W1 distance, of a row of P."""

    reward: float
    transition: float


class Changes(NamedTuple):
    reward: np.ndarray
    transition: np.ndarray


def variation_budget(mdp: Model) -> Budget:
    if "budget" not in mdp.cache:
        total = sum((np.sum(part, axis=1) for part in _all_changes(mdp, False)), np.zeros(2))
        mdp.cache["budget"] = Budget(*total.tolist())
    return mdp.cache["budget"]


def lipschitz_constants(mdp: Model) -> LipschitzConstants:
    if "lipschitz" not in mdp.cache:
        largest = np.zeros(2)
        for part in _all_changes(mdp, True):
            largest = np.maximum(largest, np.max(part, axis=1))
        mdp.cache["lipschitz"] = LipschitzConstants(*largest.tolist())
    return mdp.cache["lipschitz"]


def changes(mdp: Model, times: Any, wasserstein: bool = False) -> Changes:
    """The largest change in r, and in a row of P, from each of `times` to the next of them.

    Rows are compared in L1 norm, or in W1 distance under the model's metric if `wasserstein`.
    """
    times = mdp.model_times(times)
    if times.ndim != 1:
        raise ValueError(f"times has shape {times.shape}: give a sequence of times.")
    result = Changes(*np.zeros((2, max(len(times) - 1, 0))))
    steps = max(mdp.source.block_steps - 1, 1)
    for first in range(0, len(times) - 1, steps):
        block = mdp.block(times[first : first + steps + 1])
        result.reward[first : first + steps] = _reward_changes(mdp, block)
        result.transition[first : first + steps] = _transition_changes(mdp, block, wasserstein)
    return result


def _all_changes(mdp: Model, wasserstein: bool) -> Iterator[Changes]:
    period = mdp.episode_length or 1
    for periods in time_blocks(0, mdp.horizon // period - 1, max(mdp.source.block_steps - 1, 1)):
        yield changes(mdp, np.append(periods, periods[-1] + 1) * period, wasserstein)


def _reward_changes(mdp: Model, block: Block) -> np.ndarray:
    tables, frames = block
    basis = _memoised(mdp, "reward basis", tables, lambda: _reward_basis(tables))
    index, value = frames.term, frames.coefficient
    if len(basis) > len(tables.terms):
        index = np.hstack([index, frames.component + len(tables.terms)])
        value = np.hstack([value, frames.weight * frames.price[:, None]])

    def measure(index: np.ndarray, amount: np.ndarray) -> np.ndarray:
        out = np.zeros(len(index))
        _largest_combination(basis, index, amount, np.zeros(basis.shape[1]), out)
        return out

    return _sizes(index, value, measure)


def _transition_changes(mdp: Model, block: Block, wasserstein: bool) -> np.ndarray:
    tables, frames = block
    geometry = mdp.coordinates if mdp.given_metric is None else mdp.given_metric
    if not wasserstein:
        geometry = None

    def measure(component: np.ndarray, amount: np.ndarray) -> np.ndarray:
        if frames.weight.shape[1] <= 2:  # blends of two are measured too rarely to repay a search
            rows = np.unique(tables.row_of)
        else:
            name = "rows for L1" if geometry is None else "rows for W1"
            rows = _memoised(mdp, name, tables, lambda: _distinct_rows(mdp, tables, geometry is not None))
        return transport.largest_moves(
            tables, rows, component, amount, geometry, mdp.given_metric is not None
        )

    sizes = _sizes(frames.component, frames.weight, measure)
    return sizes / 2 if wasserstein and geometry is None else sizes  # W1 under the 0/1 metric is half of L1


def _memoised(mdp: Model, name: str, tables: Tables, prepare: Callable[[], Any]) -> Any:
    """`prepare()`, kept in the model's cache for as long as its tables stay the same object."""
    if mdp.cache.get(name, (None,))[0] is not tables:
        mdp.cache[name] = tables, prepare()
    return mdp.cache[name][1]


def _sizes(index: np.ndarray, value: np.ndarray, measure: Measure) -> np.ndarray:
    """The size of the difference between each sparse vector (index[i], value[i]) and the next."""
    factor, model = np.zeros(len(index) - 1), np.zeros(len(index) - 1, np.int64)
    _find_multiples(index, value, factor, model)
    steps = np.flatnonzero((model == np.arange(len(model))) & (factor > 0))
    size = np.zeros(len(model))
    if len(steps):
        old, new = index[steps], index[steps + 1]
        same = old == new
        amount = value[steps + 1] - same * value[steps]
        if not same.all():
            new, amount = np.hstack([new, old]), np.hstack([amount, ~same * -value[steps]])
        size[steps] = measure(new, amount)
    return factor * size[model]


def _reward_basis(tables: Tables) -> np.ndarray:
    """The terms, then the components' mean payoffs, at the pairs (s, a) that can change the most.

    A pair halfway between two neighbours cannot change more than both of them.
    """
    payoffs = tables.mean_payoff.reshape(-1, tables.n_rows)
    if not payoffs.any():
        payoffs = payoffs[:0]
    parts = (tables.terms.reshape(len(tables.terms), tables.row_of.size), payoffs)
    by_pair, by_row = (_probe(len(part)) / _scales(part) @ part for part in parts)
    mark = by_pair.reshape(tables.row_of.shape) + 1j * by_row[tables.row_of]
    tolerance = 1e-14 * np.abs(mark).max()
    padded = np.pad(mark, 1, constant_values=np.nan)
    needed = np.ones(mark.shape, bool)
    for shift in ((1, 0), (0, 1), (1, -1)):
        sides = np.roll(padded, shift, (0, 1)) + np.roll(padded, np.negative(shift), (0, 1))
        needed &= ~(np.abs(sides[1:-1, 1:-1] - 2 * mark) <= tolerance)
    pairs = np.flatnonzero(needed)
    pairs = pairs[_first_of_each(mark.ravel()[pairs])]
    return np.ascontiguousarray(np.vstack([parts[0][:, pairs], payoffs[:, tables.row_of.ravel()[pairs]]]))


def _distinct_rows(mdp: Model, tables: Tables, keep_distances: bool) -> np.ndarray:
    """One row of each pattern, the most spread out first.

    Two rows share a pattern if renaming the next states, or else translating them, makes them equal.
    """
    component, row = np.divmod(
        np.repeat(np.arange(len(tables.mean_payoff)), np.diff(tables.first_entry)), tables.n_rows
    )
    cells, cell = np.unique(row * mdp.n_states + tables.successor, return_inverse=True)
    mass = np.bincount(cell, _probe(n_components(tables)).real[component] * tables.probability)
    row, state = np.divmod(cells, mdp.n_states)
    if not keep_distances:
        marks = mass * np.exp(1j * mass)
    elif mdp.coordinates is None:
        marks = mass * _probe(mdp.n_states)[state]
    else:
        offset = mdp.coordinates[state] - mdp.coordinates[tables.successor[tables.first_entry[row]]]
        marks = mass * np.exp(100j * (offset / _scales(offset.T) @ _probe(offset.shape[1]).real))
    mark = np.add.reduceat(marks, np.searchsorted(row, np.arange(tables.n_rows)))
    rows = np.unique(tables.row_of)
    rows = rows[_first_of_each(mark[rows])]
    return rows[np.argsort(-np.bincount(row)[rows], kind="stable")]


def _probe(length: int) -> np.ndarray:
    """Fixed irregular complex numbers: vectors with equal products against them are taken to be equal."""
    return np.random.default_rng(0).uniform(1, 2, (length, 2)) @ np.array([1, 1j])


def _scales(vectors: np.ndarray) -> np.ndarray:
    largest = np.abs(vectors).max(axis=1)
    return np.where(largest > 0, largest, 1.0)


def _first_of_each(marks: np.ndarray) -> np.ndarray:
    return np.unique(np.round(marks / _scales(marks[None]), 14), return_index=True)[1]


@kernel
def _find_multiples(index: np.ndarray, value: np.ndarray, factor: np.ndarray, model: np.ndarray) -> None:
    """Step i's difference is plus or minus `factor[i]` times that of step `model[i]`."""
    last, lead = -1, 0  # the last step to be measured, and its largest coordinate
    for i in range(len(factor)):
        largest, widest, scale, same_indices = 0.0, 0, 0.0, True
        for w in range(index.shape[1]):
            same_indices &= index[i, w] == index[i + 1, w]
            scale += abs(value[i, w])
            if abs(value[i + 1, w] - value[i, w]) > largest:
                largest, widest = abs(value[i + 1, w] - value[i, w]), w
        if same_indices and largest == 0:
            continue
        if same_indices and last >= 0:
            ratio = (value[i + 1, lead] - value[i, lead]) / (value[last + 1, lead] - value[last, lead])
            miss = 0.0
            for w in range(index.shape[1]):
                miss += abs(value[i + 1, w] - value[i, w] - ratio * (value[last + 1, w] - value[last, w]))
            if miss <= ROUNDING * scale:
                factor[i], model[i] = abs(ratio), last
                continue
        factor[i], model[i] = 1.0, i
        last, lead = i if same_indices else -1, widest


@kernel
def _largest_combination(
    basis: np.ndarray, index: np.ndarray, amount: np.ndarray, total: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        for w in range(index.shape[1]):
            share, vector = amount[i, w], basis[index[i, w]]
            if share != 0:
                for pair in range(len(total)):
                    total[pair] += share * vector[pair]
        for pair in range(len(total)):
            if abs(total[pair]) > out[i]:
                out[i] = abs(total[pair])
            total[pair] = 0.0
