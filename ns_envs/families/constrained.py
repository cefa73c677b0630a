"""The queue, the inventory and the gridworld, each with a cost whose long-run mean is limited."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ns_envs.families.gridworld import gridworld
from ns_envs.families.inventory import inventory
from ns_envs.families.kit.description import Description
from ns_envs.families.kit.parameters import Parameters
from ns_envs.families.queue import queue

# Each goal is two steps away across a hazard, and six round it.
SHORTCUTS = (".....", ".#.#.", "GHSHG", ".#.#.", ".....")

_with_options_of: Callable[..., Any] = functools.partial(functools.wraps, assigned=())


@_with_options_of(queue)
def constrained_queue(parameters: Parameters, **options: Any) -> Description:
    """`ConstrainedQueue-<Regime>-v0`: the cost is the square of the effort, so the limit is a power budget.

    It takes the keywords of `Queue`, except `episode_length`.

    Keyword Args:
        cost_limit (float | Schedule): The limit on the mean cost, in any regime; 0.3 by default.
    """
    description = queue(parameters, **options)
    levels = description.options["layout"]["service_levels"]
    effort = (np.arange(2 * levels) // 2 + 1) / levels
    return _limited(description, effort**2, 0.3)


@_with_options_of(inventory)
def constrained_inventory(parameters: Parameters, **options: Any) -> Description:
    """`ConstrainedInventory-<Regime>-v0`: the cost is 1 for a step that starts with no stock.

    It takes the keywords of `Inventory`, except `episode_length`.

    Keyword Args:
        cost_limit (float | Schedule): The limit on the mean cost, in any regime; 0.1 by default.
    """
    description = inventory(parameters, **options)
    return _limited(description, description.options["coordinates"][:, :1] == 0, 0.1)


@_with_options_of(gridworld)
def constrained_gridworld(parameters: Parameters, **options: Any) -> Description:
    """`ConstrainedGridWorld-<Regime>-v0`: the cost is 1 for a step on a hazard.

    It takes the keywords of `GridWorld`, except `episode_length`. Here `hazard_cost` is 0 by default, and the
    default map has two goals, each two steps away across a hazard and six steps away round it.

    Keyword Args:
        cost_limit (float | Schedule): The limit on the mean cost, in any regime; 0.15 by default.
    """
    if options.get("map") is None and options.get("size") is None:
        options["map"] = SHORTCUTS
    if parameters.given.get("hazard_cost") is None:
        parameters.given["hazard_cost"] = 0
    description = gridworld(parameters, **options)
    layout = description.options["layout"]
    return _limited(
        description, [[layout["map"][row][column] == "H"] for row, column in layout["cells"]], 0.15
    )


def _limited(description: Description, cost: Any, limit: float) -> Description:
    cost = np.broadcast_to(cost, description.tables.row_of.shape)
    description.options |= {"cost": cost, "cost_limit": limit}
    return description
