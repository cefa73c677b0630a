"""How far a change of mixture weights moves the rows of P, in L1 norm or in Wasserstein distance (W1).

A change adds an amount to the weight of each of some components, and its amounts sum to zero. Each kernel
raises a change's entry in `out` to the largest distance that it moves any of `rows`.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import uintp

from ns_envs.kernels.jit import hot, kernel
from ns_envs.model.tables import Tables
from ns_envs.solvers.differences import Batches
from ns_envs.solvers.lanes import LANES, add_to, filled, highest, load, magnitude, maximum, store, zeros

WORK_PER_CALL = 1e8  # steps of a kernel's inner loop between chances for Ctrl-C


def largest_moves(
    tables: Tables, rows: np.ndarray, batches: Batches, geometry: np.ndarray | None, is_metric: bool
) -> np.ndarray:
    """In L1 norm if `geometry` is None. Otherwise in W1, under that metric or those Manhattan coordinates."""
    (component, amount, _), n_states = batches, len(tables.row_of)
    work = amount.shape[1] * int(np.diff(tables.first_entry).max())  # for one row and one change
    out = np.zeros((len(amount), LANES))
    if geometry is None or geometry.shape[1] == 1:
        places = None
        if geometry is not None:
            order = np.argsort(geometry[:, 0])
            tables = tables._replace(successor=np.argsort(order).astype(np.int32)[tables.successor])
            places = geometry[order, 0]
        extras = zeros(n_states, LANES), np.empty(len(rows)), places
        _in_parts(_largest_sums, work, tables, rows.copy(), component, amount, out, *extras)
        return out
    n, (batch, lane) = min(n_states, work), np.nonzero(amount.any(axis=1))
    scratch = np.empty((6, n)), np.empty((5, n), np.int64), np.empty((2, n, n))
    moves = np.zeros(len(batch))
    changes = component[batch], np.ascontiguousarray(amount[batch, :, lane]), moves
    _in_parts(
        _largest_w1,
        work + n**3 // 8,
        tables,
        rows,
        *changes,
        np.zeros(n_states),
        geometry,
        is_metric,
        *scratch,
    )
    out[batch, lane] = moves
    return out


def _in_parts(
    measure: Callable[..., None],
    work: int,
    tables: Tables,
    rows: np.ndarray,
    component: np.ndarray,
    amount: np.ndarray,
    out: np.ndarray,
    *extras: Any,
) -> None:
    n_rows = 1 + int(WORK_PER_CALL // work)
    n_changes = 1 + n_rows // len(rows)
    for change, row in itertools.product(range(0, len(out), n_changes), range(0, len(rows), n_rows)):
        part = slice(change, change + n_changes)
        measure(tables, rows[row : row + n_rows], component[part], amount[part], out[part], *extras)


@kernel
def _largest_sums(
    tables: Tables,
    rows: np.ndarray,
    component: np.ndarray,
    amount: np.ndarray,
    out: np.ndarray,
    mass: np.ndarray,
    due: np.ndarray,
    places: np.ndarray | None,
) -> None:
    """For batches: the L1 norm or, for states at rising `places`, the area between distribution functions.

    From one batch to the next, no row's distance moves by more than `reach` times the L1 norm by which the
    amounts do. So a row that trails the largest is not measured again until they have `travelled` far
    enough for it to catch up. The leading row is kept first in `rows`. `mass` is zeroed scratch space.
    """
    width, travelled = component.shape[1], 0.0
    reach = 1.0 if places is None else (places[len(places) - 1] - places[0]) / 2
    for b in range(len(out)):
        before, fresh, stride, ceiling = b - (b > 0), b == 0, filled(0.0), filled(0.0)
        for w in range(width):
            fresh |= component[b, w] != component[before, w]
            stride += magnitude(load(amount, b * width + w) - load(amount, before * width + w))
            ceiling += magnitude(load(amount, b * width + w))
        travelled += highest(stride)
        if fresh:
            travelled = 0.0
            for k in range(len(rows)):
                due[k] = 0.0
        largest = load(out, b)
        for k in range(len(rows)):
            if due[k] > travelled:
                continue
            low, high = _add_change(tables, rows[k], component[b], amount[b], mass)
            total = filled(0.0)
            if places is None:
                for w in range(width):
                    at = uintp(component[b, w] * tables.n_rows + rows[k])
                    for entry in range(tables.first_entry[at], tables.first_entry[at + uintp(1)]):
                        total += magnitude(load(mass, tables.successor[uintp(entry)]))
                        store(mass, tables.successor[uintp(entry)], 0.0)
            else:
                carried = filled(0.0)
                for state in range(low, high):
                    carried += load(mass, state)
                    store(mass, state, 0.0)
                    total += magnitude(carried) * (places[state + 1] - places[state])
                store(mass, high, 0.0)
            ahead, largest = highest(total - largest), maximum(largest, total)
            due[k] = travelled - ahead / (2 * reach)
            if ahead > 0:
                rows[0], rows[k], due[0], due[k] = rows[k], rows[0], due[k], due[0]
            if highest(ceiling * (reach * (1 - 1e-14)) - largest) <= 0:  # no row can move farther
                break
        store(out, b, largest)


@kernel
def _largest_w1(
    tables: Tables,
    rows: np.ndarray,
    component: np.ndarray,
    amount: np.ndarray,
    out: np.ndarray,
    mass: np.ndarray,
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
    """Add one row's change to `mass`, in floats or lanes, and return the lowest and highest state touched."""
    low, high = len(mass), 0
    for w in range(len(amount)):
        at = uintp(component[w] * tables.n_rows + row)
        for entry in range(tables.first_entry[at], tables.first_entry[at + uintp(1)]):
            state = tables.successor[uintp(entry)]
            add_to(mass, state, load(amount, w) * tables.probability[uintp(entry)])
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
