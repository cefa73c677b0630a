"""The size of the change from one frame to the next.

Rewards and transitions are linear in a frame's numbers, so the size of a change is a seminorm of the
difference between two frames. It is measured on the few rows that can attain it, and a difference that
is a multiple of the last one measured is not measured again. The others are measured in batches of eight.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import uintp

from ns_envs.kernels.jit import kernel
from ns_envs.model.tables import Tables, n_components, reward_parts, swaps_in
from ns_envs.solvers.lanes import LANES, exceeding, filled, load, magnitude, maximum, store, unfilled, zeros

ROUNDING = 1e-15  # as a share of the numbers compared
FAIR_SHARE = 1 / 4  # of the largest amount in a change


class Batches(NamedTuple):
    """In lane l of batch b is the change that adds `amount[b, w, l]` of part `index[b, w]`, for each w."""

    index: np.ndarray  # type: ignore[assignment]  # (B, W)
    amount: np.ndarray  # (B, W, LANES), zero in the lanes that are not used
    lead: np.ndarray  # (B,) a w that takes a fair share of the change in every lane


def sizes(index: np.ndarray, value: np.ndarray, measure: Callable[[Batches], np.ndarray]) -> np.ndarray:
    """The size of the difference between each sparse vector (index[i], value[i]) and the next.

    `measure` gives the sizes of some batches, as a (B, LANES) array.
    """
    (n, width), swaps = index[1:].shape, swaps_in(index)
    size, place = np.zeros(n), np.zeros(n, np.int64)
    # Memory that is not needed is never touched.
    room = Batches(np.empty((n, width), np.int32), unfilled(n, width, LANES), np.empty(n, np.int64))
    if count := _gather(index, value, swaps, *room, size, place):
        size *= measure(Batches._make(part[:count] for part in room)).take(place)
    if swaps.any():
        size[swaps] = measure(_one_to_a_batch(index, value, np.flatnonzero(swaps)))[:, 0]
    return size


def _one_to_a_batch(index: np.ndarray, value: np.ndarray, steps: np.ndarray) -> Batches:
    """Steps that bring in other parts, which name the new parts and then the old."""
    old, new = index[steps], index[steps + 1]
    change = np.hstack([value[steps + 1] - (old == new) * value[steps], (old != new) * -value[steps]])
    amount = zeros(*change.shape, LANES)
    amount[..., 0] = change
    return Batches(np.hstack([new, old]), amount, np.abs(change).argmax(axis=1))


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
def _gather(
    index: np.ndarray,
    value: np.ndarray,
    swaps: np.ndarray,
    parts: np.ndarray,
    amount: np.ndarray,
    lead: np.ndarray,
    factor: np.ndarray,
    place: np.ndarray,
) -> int:
    """Put the steps that are no swaps into batches, and give the number of those.

    Step i's difference is plus or minus `factor[i]` times that in lane `place[i]`, counted over all batches.
    """
    width, batch, lane, widest, joinable = index.shape[1], -1, 0, 0, False
    for i in range(len(factor) if width else 0):
        if swaps[i]:
            joinable = False
            continue
        old, new = uintp(i), uintp(i + 1)
        leading = value[new, widest] - value[old, widest]
        ratio = leading / amount[batch, widest, lane] if joinable else 0.0
        scale = largest = miss = 0.0
        for w in range(width):
            change = value[new, w] - value[old, w]
            scale += abs(value[old, w])
            if joinable:  # the last step to be measured had the same parts
                miss += abs(change - ratio * amount[uintp(batch), w, uintp(lane)])
            largest = abs(change) if abs(change) > largest else largest
        if largest == 0:
            continue
        if joinable and miss <= ROUNDING * scale:
            factor[i], place[i] = abs(ratio), batch * LANES + lane
            continue
        lane += 1
        if lane == LANES or abs(leading) < FAIR_SHARE * largest or not joinable:
            batch, lane = batch + 1, 0
            for w in range(width - 1, -1, -1):
                parts[batch, w] = index[old, w]
                store(amount, batch * width + w, 0.0)
                widest = w if abs(value[new, w] - value[old, w]) == largest else widest
            lead[batch] = widest
        for w in range(width):
            amount[uintp(batch), w, uintp(lane)] = value[new, w] - value[old, w]
        factor[i], place[i], joinable = 1.0, batch * LANES + lane, True
    return batch + 1


def largest_combinations(basis: np.ndarray, blended: bool, batches: Batches) -> np.ndarray:
    """For each change, the largest magnitude in its combination of the rows of `basis`.

    The amounts of a blend sum to 0 but for rounding, which a huge reward would turn into change. So they
    are measured from one of the parts: a reward that all of them share is then exactly 0.
    """
    out = np.empty((len(batches.lead), LANES))
    _combine(basis, batches.index, batches.amount, batches.lead if blended else None, out)
    return out


@kernel
def _combine(
    basis: np.ndarray, index: np.ndarray, amount: np.ndarray, lead: np.ndarray | None, out: np.ndarray
) -> None:
    width = index.shape[1]
    for b in range(len(out)):
        largest = filled(0.0)
        for pair in range(basis.shape[1]):
            total, origin, noise = filled(0.0), 0.0, filled(0.0)
            if lead is not None:
                origin = basis[index[b, lead[b]], pair]
                # A reward that moves only in its last digits was blended by the caller from equal ones.
                noise = magnitude(load(amount, b * width + lead[b]) * (ROUNDING * origin))
            for w in range(width):
                total += load(amount, b * width + w) * (basis[uintp(index[b, w]), pair] - origin)
            largest = maximum(largest, exceeding(magnitude(total), noise))
        store(out, b, largest)
