"""How much a model changes: from step to step, in total (the variation budget) and at most (Lipschitz)."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ns_envs.model.base import Model
from ns_envs.model.memos import of_tables
from ns_envs.model.tables import Block, reward_mix
from ns_envs.solvers import differences, transport

SMALLEST_STEP = 1e-13  # in a family's task, a smaller change in one tick is lost in rounding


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


def variation_budget(mdp: Any, measure: Callable[[np.ndarray], Changes] | None = None) -> Budget:
    """`measure` stands in for `changes`, on a model that has no tables."""
    measure = measure or functools.partial(changes, mdp)
    if "budget" not in mdp.cache:
        total = np.zeros(2)
        for times in mdp.outline():
            total += [part.sum() for part in measure(times)]
        mdp.cache["budget"] = Budget(*total.tolist())
    return mdp.cache["budget"]


def lipschitz_constants(
    mdp: Any, measure: Callable[[np.ndarray], Changes] | None = None
) -> LipschitzConstants:
    measure = measure or functools.partial(changes, mdp, wasserstein=True)
    if "lipschitz" not in mdp.cache:
        largest = np.zeros(2)
        for times in mdp.outline():
            speeds = np.divide(measure(times), np.diff(times) // mdp.tick)
            largest = np.maximum(largest, speeds.max(axis=1, initial=0))
        mdp.cache["lipschitz"] = LipschitzConstants(*largest.tolist())
    return mdp.cache["lipschitz"]


def changes(mdp: Model, times: Any, wasserstein: bool = False) -> Changes:
    """The largest change in r, and in a row of P, from each of some times to the next of them.

    Args:
        mdp: A finite model.
        times: A sequence of steps, in any order.
        wasserstein: Whether rows are compared in W1 distance under the model's metric, and not in L1 norm.

    Returns:
        A named tuple of the arrays `reward` and `transition`, each one shorter than `times`.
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
    if mdp.held:  # moving weight between parts that are equal leaves rounding, which is not change
        sizes = result.reward if mdp.held == "rewards" else result.transition
        sizes[sizes < SMALLEST_STEP] = 0
    return result


def _reward_changes(mdp: Model, block: Block) -> np.ndarray:
    basis = of_tables(mdp.cache, "reward basis", block.tables, lambda: differences.reward_basis(block.tables))
    index, value = reward_mix(block)
    blended = mdp.source.blends
    return differences.sizes(
        index, value, functools.partial(differences.largest_combinations, basis, blended)
    )


def _transition_changes(mdp: Model, block: Block, wasserstein: bool) -> np.ndarray:
    tables, frames = block
    geometry = mdp.coordinates if mdp.given_metric is None else mdp.given_metric
    if not wasserstein:
        geometry = None

    def measure(batches: differences.Batches) -> np.ndarray:
        if frames.weight.shape[1] <= 2:  # blends of two are measured too rarely to repay a search
            rows = np.unique(tables.row_of)
        else:
            name = "rows for L1" if geometry is None else "rows for W1"
            search = functools.partial(
                differences.distinct_rows, tables, geometry is not None, mdp.coordinates
            )
            rows = of_tables(mdp.cache, name, tables, search)
        return transport.largest_moves(tables, rows, batches, geometry, mdp.given_metric is not None)

    sizes = differences.sizes(frames.component, frames.weight, measure)
    return sizes / 2 if wasserstein and geometry is None else sizes  # W1 under the 0/1 metric is half of L1
