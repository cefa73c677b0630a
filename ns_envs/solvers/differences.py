"""The size of the change from one frame to the next.

Rewards and transitions are linear in a frame's numbers, so the size of a change is a seminorm of the
difference between two frames. It is measured on the few rows that can attain it, and a difference that
is a multiple of the last one measured is not measured again.
"""

from collections.abc import Callable

import numpy as np

from ns_envs.kernels.jit import kernel
from ns_envs.model.tables import Tables, n_components, reward_parts

ROUNDING = 1e-15  # as a share of the numbers compared

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (indices, amounts) of changes -> their sizes


def sizes(index: np.ndarray, value: np.ndarray, measure: Measure) -> np.ndarray:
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


def reward_basis(tables: Tables) -> np.ndarray:
    """The `reward_parts`, at the pairs (s, a) that can change the most.

    A pair that is halfway between two neighbours in every part cannot change more than both of them.
    """
    parts = reward_parts(tables)
    needed = np.ones(tables.row_of.shape, bool)
    before, middle, after, every = slice(-2), slice(1, -1), slice(2, None), slice(None)
    for one, here, other in (
        ((before, every), (middle, every), (after, every)),
        ((every, before), (every, middle), (every, after)),
        ((before, after), (middle, middle), (after, before)),
    ):
        needed[here] &= (parts[:, *one] - parts[:, *here] != parts[:, *here] - parts[:, *other]).any(axis=0)
    pairs = np.ascontiguousarray(parts[:, needed].T)
    distinct = {pair.tobytes(): place for place, pair in enumerate(pairs)}
    return np.ascontiguousarray(pairs[list(distinct.values())].T)


def distinct_rows(tables: Tables, keep_distances: bool, coordinates: np.ndarray | None) -> np.ndarray:
    """One row of each pattern, the most spread out first.

    Two rows share a pattern if renaming the next states, or else translating them, makes them equal.
    """
    n_states = len(tables.row_of)
    component, row = np.divmod(
        np.repeat(np.arange(len(tables.mean_payoff)), np.diff(tables.first_entry)), tables.n_rows
    )
    cells, cell = np.unique(row * n_states + tables.successor, return_inverse=True)
    mass = np.bincount(cell, _probe(n_components(tables)).real[component] * tables.probability)
    row, state = np.divmod(cells, n_states)
    if not keep_distances:
        marks = mass * np.exp(1j * mass)
    elif coordinates is None:
        marks = mass * _probe(n_states)[state]
    else:
        offset = coordinates[state] - coordinates[tables.successor[tables.first_entry[row]]]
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
def largest_combinations(
    basis: np.ndarray, blended: bool, index: np.ndarray, amount: np.ndarray
) -> np.ndarray:
    """For each i, the largest magnitude in the sum over w of `amount[i, w] * basis[index[i, w]]`.

    The amounts of a blend sum to 0 but for rounding, which a huge reward would turn into change. So they
    are measured from one of the parts: a reward that all of them share is then exactly 0.
    """
    out, total, zero = np.zeros(len(index)), np.zeros(basis.shape[1]), np.zeros(basis.shape[1])
    for i in range(len(out)):
        lead = 0
        for w in range(index.shape[1]):
            lead = w if abs(amount[i, w]) > abs(amount[i, lead]) else lead
        origin, noise = basis[index[i, lead]] if blended else zero, ROUNDING * abs(amount[i, lead])
        for w in range(index.shape[1]):
            share, vector = amount[i, w], basis[index[i, w]]
            if share != 0:
                for pair in range(len(total)):
                    total[pair] += share * (vector[pair] - origin[pair])
        for pair in range(len(total)):
            # A reward that moves only in its last digits was blended by the caller from equal ones.
            if abs(total[pair]) > out[i] and abs(total[pair]) > noise * abs(origin[pair]):
                out[i] = abs(total[pair])
            total[pair] = 0.0
    return out
