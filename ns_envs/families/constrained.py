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
    """The cost is effort^2: a budget of power."""
    description = queue(parameters, **options)
    levels = description.options["layout"]["service_levels"]
    effort = (np.arange(2 * levels) // 2 + 1) / levels
    return _limited(description, effort**2, 0.3)


@_with_options_of(inventory)
def constrained_inventory(parameters: Parameters, **options: Any) -> Description:
    """The cost is 1 for a step that starts with no stock."""
    description = inventory(parameters, **options)
    return _limited(description, description.options["coordinates"][:, :1] == 0, 0.1)


@_with_options_of(gridworld)
def constrained_gridworld(parameters: Parameters, **options: Any) -> Description:
    """The cost is 1 for a step on a hazard, which by default takes nothing from the reward."""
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
