"""A variant of Strehl and Littman's RiverSwim in which the current and the food at both ends change."""

import numpy as np

from ns_envs import checks
from ns_envs.families.kit.description import Description, Mix, Values, level_features
from ns_envs.families.kit.parameters import Parameters
from ns_envs.model.tables import check_size, make_tables


def riverswim(parameters: Parameters, n_states: int = 6) -> Description:
    """`RiverSwim-<Regime>-v0`: exploring against a current.

    The state is a place in the river, 0 being downstream. Action 0 floats one place down, and action 1 swims.
    A swimmer is swept one place down with probability `current`, and otherwise gains one with probability
    `strength`. The ends of the river stop both.

        raw reward = downstream_reward for floating at 0, and upstream_reward for swimming at the top
        low = 0
        high = the greater of the two, which is 1 by default

    | Parameter | Allowed | Usual | Swing | Group |
    |---|---|---|---|---|
    | `current` | [0, 1] | 0.04 to 0.06 | 0.03 to 0.12 | |
    | `strength` | (0, 1] | 0.34 to 0.4 | 0.35 to 0.6 | |
    | `downstream_reward` | ≥ 0 | 0.004 to 0.006 | 0 to 0.8 | 1 |
    | `upstream_reward` | ≥ 0 | 0.9 to 1 | 0 to 1 | 0 |

    The metric is the distance along the river, and the features are the level features of the place. There
    are 6 transition entries for each state.

    Args:
        n_states: The number of places.
    """
    n_states = checks.integer("n_states", n_states, 2)
    check_size(6 * n_states, 4 * n_states)

    parameters.add("current", (0.04, 0.06), (0.03, 0.12), limits=(0, 1))
    parameters.add("strength", (0.34, 0.4), (0.35, 0.6), limits=(0, 1), positive=True)
    downstream = parameters.add("downstream_reward", (0.004, 0.006), (0.0, 0.8), turn=1)
    upstream = parameters.add("upstream_reward", (0.9, 1.0), (0.0, 1.0), turn=0)

    places = np.arange(n_states)
    down, up = np.maximum(places - 1, 0), np.minimum(places + 1, n_states - 1)
    successor = np.stack([np.column_stack([down, swum]) for swum in (down, up, places)])
    paid = np.zeros((2, n_states, 2))
    paid[0, 0, 0] = paid[1, -1, 1] = 1
    return Description(
        make_tables(np.arange(2 * n_states).reshape(-1, 2), successor.reshape(3, -1, 1), terms=paid),
        _mix,
        raw_range=(0, max(downstream.greatest, upstream.greatest)),
        options={
            "family": "RiverSwim",
            "coordinates": places,
            "features": level_features(places),
            "layout": {"actions": ["float down", "swim up"]},
        },
    )


def _mix(values: Values) -> Mix:
    current, strength = values["current"], values["strength"]
    calm = 1 - current
    return Mix(
        [current, calm * strength, calm * (1 - strength)],
        [values["downstream_reward"], values["upstream_reward"]],
    )
