"""How far a change of mixture weights moves the rows of P, in L1 norm or in Wasserstein distance (W1).

Change i adds `amount[i, w]` to the weight of `component[i, w]`, and its amounts sum to zero. Each kernel
raises `out[i]` to the largest distance that the change moves any of `rows`.
"""

import itertools
from typing import Any

import numpy as np

from ns_envs.kernels.jit import hot, kernel
from ns_envs.model.tables import Tables

WORK_PER_CALL = 1e8  # steps of a kernel's inner loop between chances for Ctrl-C


def largest_moves(
    tables: Tables,
    rows: np.ndarray,
    component: np.ndarray,
    amount: np.ndarray,
    geometry: np.ndarray | None,
    is_metric: bool,
) -> np.ndarray:
    """In L1 norm if `geometry` is None. Otherwise in W1, under that metric or those Manhattan coordinates."""
    n_states = len(tables.row_of)
    work = amount.shape[1] * int(np.diff(tables.first_entry).max())  # for one row and one change
    extras: tuple[Any, ...] = ()
    if geometry is None:
        measure = _largest_l1
    elif geometry.shape[1] == 1:
        order = np.argsort(geometry[:, 0])
        tables = tables._replace(successor=np.argsort(order).astype(np.int32)[tables.successor])
        measure, extras = _largest_w1_on_line, (np.diff(geometry[order, 0]),)
    else:
        n = min(n_states, work)
        scratch = np.empty((6, n)), np.empty((5, n), np.int64), np.empty((2, n, n))
        measure, extras, work = _largest_w1, (geometry, is_metric, *scratch), work + n**3 // 8
    out, mass = np.zeros(len(amount)), np.zeros(n_states)
    n_rows = 1 + int(WORK_PER_CALL // work)
    n_changes = 1 + n_rows // len(rows)
    for change, row in itertools.product(range(0, len(out), n_changes), range(0, len(rows), n_rows)):
        part = slice(change, change + n_changes)
        measure(tables, rows[row : row + n_rows], component[part], amount[part], mass, out[part], *extras)
    return out


@kernel
def _largest_l1(
    tables: Tables,
    rows: np.ndarray,
    component: np.ndarray,
    amount: np.ndarray,
    mass: np.ndarray,
    out: np.ndarray,
) -> None:
    """`mass` is zeroed scratch space, a number for each state."""
    for i in range(len(out)):
        ceiling = 0.0  # reached by a row on which the components do not overlap
        for w in range(amount.shape[1]):
            ceiling += abs(amount[i, w])
        for row in rows:
            _add_change(tables, row, component[i], amount[i], mass)
            total = 0.0
            for k in component[i]:
                at = k * tables.n_rows + row
                for entry in range(tables.first_entry[at], tables.first_entry[at + 1]):
                    total += abs(mass[tables.successor[entry]])
                    mass[tables.successor[entry]] = 0.0
            if total > out[i]:
                out[i] = total
            if total >= ceiling * (1 - 1e-14):
                break


@kernel
def _largest_w1_on_line(
    tables: Tables,
    rows: np.ndarray,
    component: np.ndarray,
    amount: np.ndarray,
    mass: np.ndarray,
    out: np.ndarray,
    gap: np.ndarray,
) -> None:
    """The area between the distribution functions. State s + 1 lies `gap[s]` to the right of state s."""
    for i in range(len(out)):
        for row in rows:
            low, high = _add_change(tables, row, component[i], amount[i], mass)
            total = carried = 0.0
            for state in range(low, high):
                carried += mass[state]
                mass[state] = 0.0
                total += abs(carried) * gap[state]
            mass[high] = 0.0
            if total > out[i]:
                out[i] = total


@kernel
def _largest_w1(
    tables: Tables,
    rows: np.ndarray,
    component: np.ndarray,
    amount: np.ndarray,
    mass: np.ndarray,
    out: np.ndarray,
    geometry: np.ndarray,
    is_metric: bool,
    reals: np.ndarray,
    indices: np.ndarray,
    grids: np.ndarray,
) -> None:
    """`geometry` is the metric, or else coordinates. The last three arguments are scratch space."""
    supply, demand, senders, receivers, cost = reals[0], reals[1], indices[0], indices[1], grids[0]
    for i in range(len(out)):
        for row in rows:
            _add_change(tables, row, component[i], amount[i], mass)
            m = n = np.int64(0)  # a literal 0 would compile the solver twice
            for k in component[i]:
                at = k * tables.n_rows + row
                for entry in range(tables.first_entry[at], tables.first_entry[at + 1]):
                    state = tables.successor[entry]
                    if mass[state] < 0:
                        senders[m], supply[m] = state, -mass[state]
                        m += 1
                    elif mass[state] > 0:
                        receivers[n], demand[n] = state, mass[state]
                        n += 1
                    mass[state] = 0.0
            ceiling = 0.0
            for a in range(m):
                farthest = 0.0
                for b in range(n):
                    cost[a, b] = _distance(geometry, is_metric, senders[a], receivers[b])
                    if cost[a, b] > farthest:
                        farthest = cost[a, b]
                ceiling += supply[a] * farthest
            if ceiling > out[i] * (1 + 1e-14):
                total = _cheapest_transport(m, n, reals, indices, grids)
                if total > out[i]:
                    out[i] = total


@hot
def _add_change(
    tables: Tables, row: int, component: np.ndarray, amount: np.ndarray, mass: np.ndarray
) -> tuple[int, int]:
    """Add one row's change to `mass`, and return the lowest and highest state touched."""
    low, high = len(mass), 0
    for w in range(len(amount)):
        at = component[w] * tables.n_rows + row
        for entry in range(tables.first_entry[at], tables.first_entry[at + 1]):
            state = tables.successor[entry]
            mass[state] += amount[w] * tables.probability[entry]
            low = state if state < low else low
            high = state if state > high else high
    return low, high


@hot
def _distance(geometry: np.ndarray, is_metric: bool, a: int, b: int) -> float:
    if is_metric:
        return geometry[a, b]
    total = 0.0
    for axis in range(geometry.shape[1]):
        total += abs(geometry[a, axis] - geometry[b, axis])
    return total


@hot
def _cheapest_transport(m: int, n: int, reals: np.ndarray, indices: np.ndarray, grids: np.ndarray) -> float:
    """The transportation problem from m senders to n receivers, by successive shortest paths.

    The prices u and v keep every cost - u - v at or above zero, and at zero where mass flows.
    """
    supply, demand, u, v, reach, length = reals[0], reals[1], reals[2], reals[3], reals[4], reals[5]
    sender_of, receiver_of, settled, cost, flow = indices[2], indices[3], indices[4], grids[0], grids[1]
    for b in range(n):
        v[b] = 0.0
        for a in range(m):
            u[a] = flow[a, b] = 0.0
    total, origin, unmet = 0.0, 0, n
    while origin < m and unmet:
        for a in range(m):
            reach[a] = np.inf
        for b in range(n):
            length[b], sender_of[b], settled[b] = cost[origin, b] - u[origin] - v[b], origin, 0
        reach[origin] = 0.0
        while True:  # Dijkstra's search for the nearest receiver with demand left
            end, nearest = 0, np.inf
            for b in range(n):
                if not settled[b] and length[b] < nearest:
                    end, nearest = b, length[b]
            if demand[end] > 0:
                break
            settled[end] = 1
            for a in range(m):
                if flow[a, end] > 0 and reach[a] == np.inf:
                    reach[a], receiver_of[a] = nearest, end
                    for b in range(n):
                        through = nearest + cost[a, b] - u[a] - v[b]
                        if not settled[b] and through < length[b]:
                            length[b], sender_of[b] = through, a
        for a in range(m):
            if reach[a] < nearest:
                u[a] += nearest - reach[a]
        for b in range(n):
            if settled[b]:
                v[b] -= nearest - length[b]

        moved = supply[origin] if supply[origin] < demand[end] else demand[end]
        a = sender_of[end]
        while a != origin:
            if flow[a, receiver_of[a]] < moved:
                moved = flow[a, receiver_of[a]]
            a = sender_of[receiver_of[a]]
        b = end
        while True:
            a = sender_of[b]
            flow[a, b] += moved
            total += moved * cost[a, b]
            if a == origin:
                break
            b = receiver_of[a]
            flow[a, b] -= moved
            total -= moved * cost[a, b]
        supply[origin] -= moved
        demand[end] -= moved
        unmet -= demand[end] <= 0
        origin += supply[origin] <= 0
    return total
