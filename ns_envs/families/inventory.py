"""Inventory control with lost sales, Poisson demand and an optional lead time."""

import functools
import math

import numpy as np

from ns_envs import checks
from ns_envs.families.kit.description import Description, Mix, Values, level_features
from ns_envs.families.kit.parameters import Parameters, scaled
from ns_envs.kernels.jit import kernel
from ns_envs.model.tables import check_size, make_tables

DEFAULT_MAX_ORDER = 5
MAX_DEMAND_RATE = 700  # exp(-rate) underflows soon after


def inventory(
    parameters: Parameters, capacity: int = 10, max_order: int | None = None, lead_time: int = 0
) -> Description:
    """`Inventory-<Regime>-v0`: ordering one product, with Poisson demand and lost sales.

    The state is the stock and the orders still on their way. The action is the number of units to order. An
    order is cut so that stock and outstanding orders fit in `capacity`, and only what is left is paid for.

        raw reward = price * sold - fixed_cost * [order > 0] - unit_cost * order - holding_cost * unsold
        low = -(fixed_cost + unit_cost * max_order + holding_cost * capacity), which is -11 by default
        high = price * m, which is 20 by default

    Demand above `m = min(capacity, ceil(d + 7 sqrt(d) + 8))` counts as m, where d is the greatest
    `demand_rate`. This moves at most about 1e-12 of probability, and keeps a step quick at any capacity.

    To charge l for each lost sale, add l to `price`. Every policy's mean reward then rises by the same
    `l * demand_rate`, so regret in raw units is that of the problem with the charge.

    | Parameter | Allowed | Usual | Swing | Group |
    |---|---|---|---|---|
    | `demand_rate` | (0, 700] | 1.8 to 2.2 | 1.5 to 4 | 0 |
    | `price` | ≥ 0 | 1.8 to 2 | 1 to 2 | 0 |
    | `fixed_cost` | ≥ 0 | 1.3 to 1.5 | 0.5 to 1.5 | |
    | `unit_cost` | ≥ 0 | 0.5 to 0.6 | 0.4 to 1.6 | 1 |
    | `holding_cost` | ≥ 0 | 0.1 to 0.15 | 0.05 to 0.15 | |

    The ranges of `demand_rate` and `fixed_cost` are multiplied by `max_order / 5`, and those of
    `holding_cost` by `2 * max_order / capacity`. A demand of 0 is refused, because stock could never fall and
    the optimal gain would depend on the state.

    The metric is the Manhattan distance between `mdp.coordinates`, and the features are their level features.
    There are m + 1 transition entries for each state and action.

    Args:
        capacity: The most units that may be in stock or on order.
        max_order: The largest order. The default is 5, or `capacity` if that is less.
        lead_time: The steps until an order goes on sale. With 0 or 1 the state is just the stock. With more,
            it also holds the orders that are due in 1 to `lead_time - 1` steps.
    """
    capacity = checks.integer("capacity", capacity, 1)
    max_order = _largest_order(capacity, max_order)
    lead_time = checks.integer("lead_time", lead_time, 0, 1000)

    volume = max_order / DEFAULT_MAX_ORDER
    per_unit = 2 * max_order / capacity  # a full store costs the same at every capacity
    demand = parameters.add(
        "demand_rate",
        scaled((1.8, 2.2), volume),
        scaled((1.5, 4.0), volume),
        turn=0,
        limits=(0, MAX_DEMAND_RATE),
        positive=True,
        trace_peak=max_order,
    )
    price = parameters.add("price", (1.8, 2.0), (1.0, 2.0), turn=0)
    fixed = parameters.add("fixed_cost", scaled((1.3, 1.5), volume), scaled((0.5, 1.5), volume))
    unit = parameters.add("unit_cost", (0.5, 0.6), (0.4, 1.6), turn=1)
    holding = parameters.add("holding_cost", scaled((0.1, 0.15), per_unit), scaled((0.05, 0.15), per_unit))

    # The last component stands for all larger demands: they sell the same, or have a chance near 1e-12.
    most_sold = min(capacity, math.ceil(demand.greatest + 7 * math.sqrt(demand.greatest) + 8))
    states = _states(capacity, max_order, lead_time, entries_per_state=(most_sold + 1) * (max_order + 1))
    order = np.minimum(np.arange(max_order + 1), capacity - states.sum(axis=1, keepdims=True))
    # After ordering: the stock on sale, then what arrives 1, 2, ... steps from now.
    pipeline = np.dstack([np.repeat(states[:, None], max_order + 1, axis=1), order])
    if not lead_time:
        pipeline = np.dstack([pipeline.sum(axis=2), 0 * order])
    rows, row_of = np.unique(pipeline.reshape(order.size, -1), axis=0, return_inverse=True)
    sold = np.minimum(np.arange(most_sold + 1)[:, None], rows[:, 0])
    tables = make_tables(
        row_of.reshape(order.shape),
        _index(states, rows[:, 0] - sold + rows[:, 1], rows[:, 2:])[..., None],
        payoff=sold[..., None],
        terms=[-1.0 * (order > 0), -order, -pipeline[..., 0]],
    )
    worst_cost = fixed.greatest + unit.greatest * max_order + holding.greatest * capacity
    return Description(
        tables,
        functools.partial(_mix, most_sold),
        raw_range=(-worst_cost, price.greatest * most_sold),
        options={
            "family": "Inventory",
            "coordinates": states,
            "features": level_features(states),
            "layout": {
                "capacity": capacity,
                "max_order": max_order,
                "lead_time": lead_time,
                "actions": [f"order {units}" for units in range(max_order + 1)],
            },
        },
    )


def _largest_order(capacity: int, max_order: int | None) -> int:
    if max_order is None:
        return min(DEFAULT_MAX_ORDER, capacity)
    return checks.integer("max_order", max_order, 1, min(capacity, MAX_DEMAND_RATE))


def _states(capacity: int, max_order: int, lead_time: int, entries_per_state: int) -> np.ndarray:
    """Every (stock, order due in 1 step, ..., in lead_time - 1 steps) that fits; stock varies fastest."""
    n_outstanding = max(lead_time - 1, 0)
    size_of_state = entries_per_state + (max_order + 1) * n_outstanding
    # Counted before they are listed: ways[n] is the number of pipelines that hold n units in all.
    ways = np.ones(1)
    for _ in range(n_outstanding + 1):
        check_size(np.sum(ways * (capacity + 1.0 - np.arange(len(ways)))) * size_of_state)
        ways = np.convolve(ways, np.ones(max_order + 1))[: capacity + 1]

    states = np.zeros((1, 0), int)
    for largest in [max_order] * n_outstanding + [capacity]:
        earlier, units = np.nonzero(states.sum(axis=1, keepdims=True) + np.arange(largest + 1) <= capacity)
        states = np.column_stack([units, states[earlier]])
    return states


def _index(states: np.ndarray, stock: np.ndarray, outstanding: np.ndarray) -> np.ndarray:
    """The state with each stock and, along the last axis, each row's outstanding orders."""
    empty = np.flatnonzero(states[:, 0] == 0)
    first = {orders.tobytes(): state for state, orders in zip(empty, states[empty, 1:], strict=True)}
    return stock + np.array([first[orders.tobytes()] for orders in outstanding])


def _mix(most_sold: int, values: Values) -> Mix:
    rate, holding = values["demand_rate"], values["holding_cost"]
    weights = np.empty((len(rate), most_sold + 1))
    _fill_poisson(rate, np.exp(-rate), 1 / np.arange(1, most_sold + 1), weights)
    # Holding is charged on all that is on sale, and refunded on what sells.
    return Mix(weights, [values["fixed_cost"], values["unit_cost"], holding], values["price"] + holding)


@kernel
def _fill_poisson(rate: np.ndarray, none: np.ndarray, reciprocals: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rate)):
        chance, rest = none[i], 1.0
        for demand in range(len(reciprocals)):
            out[i, demand] = chance
            rest -= chance
            chance *= rate[i] * reciprocals[demand]
        out[i, len(reciprocals)] = max(rest, 0.0)
