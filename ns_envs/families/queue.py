"""Admission and service-rate control of a discrete-time queue with a finite buffer."""

import numpy as np

from ns_envs import checks
from ns_envs.families.kit.description import Description, Mix, Values, level_features
from ns_envs.families.kit.parameters import Parameters, scaled
from ns_envs.model.tables import check_size, make_tables

DEFAULT_BUFFER = 9


def queue(parameters: Parameters, buffer: int = DEFAULT_BUFFER, service_levels: int = 3) -> Description:
    """`Queue-<Regime>-v0`: admission and service-rate control of a queue.

    The state is the number of jobs. Action `2 * level + admit` sets `effort = (level + 1) / service_levels`,
    and opens the door if `admit` is 1. In a step, a job arrives with probability `arrival_rate` and joins if
    it is admitted and finds room. Independently, a job that was present leaves with probability
    `service_rate * effort`.

        raw reward = job_reward * [a job joins] - holding_cost * jobs - energy_price * effort^2
        low = -(holding_cost * buffer + energy_price), which is -0.97 by default
        high = job_reward, which is 1 by default

    | Parameter | Allowed | Usual | Swing | Group |
    |---|---|---|---|---|
    | `arrival_rate` | [0, 1] | 0.45 to 0.55 | 0.6 to 0.9 | |
    | `service_rate` | (0, 1] | 0.8 to 0.9 | 0.7 to 0.95 | |
    | `job_reward` | ≥ 0 | 0.8 to 1 | 0.05 to 1 | 0 |
    | `holding_cost` | ≥ 0 | 0.02 to 0.03 | 0.01 to 0.02 | |
    | `energy_price` | ≥ 0 | 0.25 to 0.35 | 0 to 0.7 | 1 |

    The ranges of `holding_cost` are multiplied by `9 / buffer`, so a full buffer costs the same at any size.
    The metric is the difference in length, and the features are the level features of the length. There are
    6 transition entries for each state and action.

    Args:
        buffer: The most jobs that the queue holds; 9 by default. There are `buffer + 1` states.
        service_levels: The number of levels of effort. There are twice as many actions.
    """
    buffer = checks.integer("buffer", buffer, 1)
    service_levels = checks.integer("service_levels", service_levels, 1)
    n_pairs = (buffer + 1) * 2 * service_levels
    check_size(6 * n_pairs, 3 * n_pairs)

    per_job = DEFAULT_BUFFER / buffer  # a full buffer costs the same at every size
    parameters.add("arrival_rate", (0.45, 0.55), (0.6, 0.9), limits=(0, 1), trace_peak=0.95)
    parameters.add("service_rate", (0.8, 0.9), (0.7, 0.95), limits=(0, 1), positive=True)
    reward = parameters.add("job_reward", (0.8, 1.0), (0.05, 1.0), turn=0)
    holding = parameters.add("holding_cost", scaled((0.02, 0.03), per_job), scaled((0.01, 0.02), per_job))
    energy = parameters.add("energy_price", (0.25, 0.35), (0.0, 0.7), turn=1)

    jobs, action = np.divmod(np.arange(n_pairs), 2 * service_levels)
    effort = (action // 2 + 1) / service_levels
    joins = (action % 2) * (jobs < buffer)
    leaves = jobs > 0
    # The components: nothing; an arrival; a chance to finish a job, taken with probability effort; both.
    finish = np.stack([np.ones(n_pairs), np.ones(n_pairs), effort, 1 - effort, effort, 1 - effort])
    successor = np.stack([jobs, jobs + joins, jobs - leaves, jobs, jobs + joins - leaves, jobs + joins])
    joined = np.outer([0, 1, 0, 0, 1, 1], joins)
    shape = (buffer + 1, 2 * service_levels)
    tables = make_tables(
        np.arange(n_pairs).reshape(shape),
        _by_row(successor),
        _by_row(finish),
        payoff=_by_row(joined),
        terms=np.reshape([-jobs, -(effort**2)], (2, *shape)),
        row_lengths=np.repeat([[1], [1], [2], [2]], n_pairs, axis=1),
    )
    lengths = np.arange(buffer + 1)
    actions = [
        f"{door}, effort {level + 1}/{service_levels}"
        for level in range(service_levels)
        for door in ("reject", "admit")
    ]
    return Description(
        tables,
        _mix,
        raw_range=(-holding.greatest * buffer - energy.greatest, reward.greatest),
        options={
            "family": "Queue",
            "coordinates": lengths,
            "features": level_features(lengths),
            "layout": {"buffer": buffer, "service_levels": service_levels, "actions": actions},
        },
    )


def _by_row(outcomes: np.ndarray) -> np.ndarray:
    """Six outcomes for each pair, flattened component by component and row by row."""
    return np.concatenate([outcomes[:2].ravel(), outcomes[2:4].T.ravel(), outcomes[4:].T.ravel()])


def _mix(values: Values) -> Mix:
    arrival, service = values["arrival_rate"], values["service_rate"]
    no_arrival, no_service = 1 - arrival, 1 - service
    return Mix(
        [no_arrival * no_service, arrival * no_service, no_arrival * service, arrival * service],
        [values["holding_cost"], values["energy_price"]],
        values["job_reward"],
    )
