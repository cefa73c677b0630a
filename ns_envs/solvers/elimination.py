"""Sparse Gaussian elimination for Markov chains, without subtraction (Grassmann, Taksar and Heyman, 1985).

States are removed in order, and each removal reroutes the paths through that state. A pivot is the sum of
the ways out of a state, never one minus the way back, so no digits are lost however slowly the chain mixes.
The last states of the order are pins, which stay. Vectors are indexed by position in the order, and
hold floats or lanes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uintp
from scipy import sparse
from scipy.sparse import csgraph, linalg

from ns_envs.kernels.jit import hot, kernel
from ns_envs.model.tables import Tables
from ns_envs.solvers.lanes import add_to, load, lowest_bit, store, unfilled

MAX_BYTES = 2**31  # of factors


class Factors(NamedTuple):
    """Position i's entries to earlier positions start at `first[2 * i]`, to later ones at the next."""

    order: np.ndarray  # the states that take part
    position: np.ndarray  # (S,) in that order, or -1
    first: np.ndarray
    column: np.ndarray
    value: np.ndarray
    stay: np.ndarray  # the inverse pivots: how often a position is visited before a later one is
    work: np.ndarray
    marks: np.ndarray  # (3, n): each column's last row; a row's later columns; its earlier, as bits


class Ordering(NamedTuple):
    order: np.ndarray
    entries: int  # a bound on the size of the factors, apart from pins
    operations: float  # and on the cost of computing them


def good_ordering(moves: Any, states: np.ndarray) -> Ordering:
    """`states` as given, in reverse Cuthill-McKee order or by minimum degree: whichever fills in least."""
    links = moves[states][:, states]
    links = (links + links.T).tocsr()
    rows, columns = links.nonzero()

    def with_fronts(order: np.ndarray, front: np.ndarray) -> Ordering:
        return Ordering(states[order], 2 * int(front.sum()), float(np.sum(front**2.0)))

    def banded(order: np.ndarray) -> Ordering:
        position = np.argsort(order)
        leftmost = np.arange(len(states))
        np.minimum.at(leftmost, position[rows], position[columns])
        return with_fronts(order, np.cumsum(np.bincount(leftmost, minlength=len(states)) - 1))

    best = banded(np.arange(len(states)))
    if best.operations > 16 * len(states):
        best = min(best, banded(csgraph.reverse_cuthill_mckee(links, symmetric_mode=True)), key=_cost)
    if 16 * len(states) < best.operations < 2e9:  # scipy gives this order only along with a factorisation
        dominant = csgraph.laplacian(links.astype(bool) * 1.0) + 1e-6 * sparse.eye_array(len(states))
        lu = linalg.splu(dominant.tocsc(), "MMD_AT_PLUS_A", 0, relax=1, options={"SymmetricMode": True})
        best = min(best, with_fronts(np.argsort(lu.perm_c), np.diff(lu.L.indptr) - 1), key=_cost)
    return best


def _cost(ordering: Ordering) -> float:
    return ordering.operations


def make_factors(ordering: Ordering, n_states: int, pins: np.ndarray, *lanes: int) -> Factors:
    """Room for the factors, in so many `lanes` if given. Memory that is not needed is never touched."""
    n, position = len(ordering.order), np.full(n_states, -1, np.int64)
    position[pins] = 0
    order = np.concatenate([ordering.order[position[ordering.order] < 0], pins], dtype=np.int64)
    position[order] = np.arange(n)
    capacity = min(ordering.entries + n * (len(pins) + 3), MAX_BYTES // (8 * math.prod(lanes) + 4))
    return Factors(
        order,
        position,
        np.zeros(2 * n + 1, np.int64),
        np.empty(capacity, np.uint32),
        unfilled(capacity, *lanes),
        unfilled(n, *lanes),
        unfilled(n, *lanes),
        np.zeros((3, n), np.int64),
    )


@kernel
def factorise(
    tables: Tables,
    policy: np.ndarray,
    component: np.ndarray,
    weight: np.ndarray,
    n_pins: int,
    leak: float,
    factors: Factors,
) -> bool:
    """Factorise the chain of `policy`, and say whether there was room.

    Every state also moves to the last pin with probability `leak`, which keeps all pivots positive.
    """
    order, position, first, column, value, stay, work, marks = factors
    seen, later, earlier, n = marks[0], marks[1], marks[2], len(order)
    for i in range(n):
        seen[i] = -1
        store(work, i, 0.0)
    used = np.int64(0)  # a literal would make numba work out every type again
    for i in range(n):
        if used + n > len(column):
            return False
        row = tables.row_of[order[i], policy[order[i]]]
        lowest, n_later = i, np.int64(1)
        seen[i] = seen[n - 1] = i
        later[0] = n - 1
        store(work, n - 1, leak)
        for w in range(len(component)):
            at, share = component[w] * tables.n_rows + row, load(weight, w)
            for entry in range(tables.first_entry[at], tables.first_entry[at + 1]):
                j = position[uintp(tables.successor[uintp(entry)])]
                if j >= 0 and tables.probability[uintp(entry)] > 0:
                    add_to(work, j, share * tables.probability[uintp(entry)])
                    n_later = _touch(seen, earlier, later, n_later, i, j)
                    lowest = j if j < lowest else lowest
        for word in range(lowest >> 6, (i >> 6) + 1):
            while earlier[word]:
                j = 64 * word + lowest_bit(earlier[word])
                earlier[word] ^= np.int64(1) << (j & 63)  # x & (x - 1) would overflow on the top bit
                share = load(work, j)
                store(work, j, 0.0)
                if j < n - n_pins:
                    column[uintp(used)] = j
                    store(value, used, share)
                    used += 1
                for entry in range(first[2 * j + 1], first[2 * j + 2]):
                    k = np.int64(column[uintp(entry)])
                    add_to(work, k, share * load(value, entry))
                    n_later = _touch(seen, earlier, later, n_later, i, k)
        first[2 * i + 1] = used
        store(stay, i, 1.0)
        if i < n - n_pins:
            pivot = load(work, later[0])
            for index in range(1, n_later):
                pivot += load(work, later[index])
            store(stay, i, 1.0 / pivot)
            for index in range(n_later):
                column[uintp(used)] = later[index]
                store(value, used, load(work, later[index]) * load(stay, i))
                used += 1
        first[2 * i + 2] = used
        store(work, i, 0.0)
        for index in range(n_later):
            store(work, later[index], 0.0)
    return True


@hot
def _touch(
    seen: np.ndarray, earlier: np.ndarray, later: np.ndarray, n_later: int, row: int, column: int
) -> int:
    if seen[uintp(column)] != row:
        seen[uintp(column)] = row
        if column > row:
            later[uintp(n_later)] = column
            return n_later + 1
        earlier[uintp(column >> 6)] |= np.int64(1) << (column & 63)
    return n_later


@kernel
def accumulate(factors: Factors, x: np.ndarray) -> None:
    """Turn amounts paid at each visit into totals: until a later position, or a pin's return to a pin."""
    for i in range(len(factors.order)):
        amount = load(x, i)
        for entry in range(factors.first[2 * i], factors.first[2 * i + 1]):
            amount += load(factors.value, entry) * load(x, factors.column[uintp(entry)])
        store(x, i, amount * load(factors.stay, i))


@kernel
def substitute(factors: Factors, x: np.ndarray) -> None:
    """Turn those totals into totals until a pin, plus the value that `x` holds for that pin."""
    for i in range(len(factors.order) - 1, -1, -1):
        amount = load(x, i)
        for entry in range(factors.first[2 * i + 1], factors.first[2 * i + 2]):
            amount += load(factors.value, entry) * load(x, factors.column[uintp(entry)])
        store(x, i, amount)


@kernel
def count_visits(factors: Factors, x: np.ndarray) -> None:
    """Turn visits to the pins, with zeros elsewhere, into the visits to every position."""
    for i in range(len(factors.order) - 1, -1, -1):
        visits = load(x, i) * load(factors.stay, i)
        store(x, i, visits)
        for entry in range(factors.first[2 * i], factors.first[2 * i + 1]):
            add_to(x, np.int64(factors.column[uintp(entry)]), visits * load(factors.value, entry))
