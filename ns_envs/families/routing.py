"""Routing jobs to parallel servers of different, changing speeds."""

import functools

import numpy as np

from ns_envs import checks
from ns_envs.families.kit.description import Description, Mix, Values, level_features
from ns_envs.families.kit.parameters import Parameters, scaled
from ns_envs.model.tables import check_size, make_tables

DEFAULT_PLACES = 6


def routing(parameters: Parameters, servers: int = 3, buffer: int = 2) -> Description:
    """`Routing-<Regime>-v0`: sending jobs to parallel servers of changing speeds.

    The state is the number of jobs at each server, with the index `sum(jobs_i * (buffer + 1)^i)`. The action
    is the server that gets the next job. A step is one event of the uniformised chain: an arrival, or a
    completion at server i, in proportion to `arrival_rate` and `speed_i`. A job sent to a full server is
    lost, and an idle server completes nothing.

        raw reward = job_reward * [a job joins] - holding_cost * jobs
        low = -holding_cost * servers * buffer, which is -0.9 by default
        high = job_reward, which is 1 by default

    | Parameter | Allowed | Usual | Swing | Group |
    |---|---|---|---|---|
    | `arrival_rate` | ≥ 0 | 0.7 to 0.8 | 0.4 to 0.7 | |
    | `speed_0` | > 0 | 0.9 to 1 | 0.02 to 1 | 0 |
    | `job_reward` | ≥ 0 | 0.9 to 1 | 0.8 to 1 | |
    | `holding_cost` | ≥ 0 | 0.08 to 0.1 | 0.1 to 0.15 | |

    Each further `speed_i` is in a group of its own, and its usual range is divided by `1 + 3 i`. The ranges
    of `holding_cost` are multiplied by `6 / (servers * buffer)`, so a full system costs the same at any size.

    The metric is the summed difference in queue lengths, and the features are their level features. There are
    `servers + 1` transition entries for each state and action.

    Args:
        servers: The number of servers, from 2 to 40.
        buffer: The most jobs at one server. There are `(buffer + 1)^servers` states.
    """
    servers = checks.integer("servers", servers, 2, 40)
    buffer = checks.integer("buffer", buffer, 1, 10**6)
    n_pairs = (buffer + 1) ** servers * servers
    check_size((servers + 1) * n_pairs, 2 * n_pairs)

    per_job = DEFAULT_PLACES / (servers * buffer)  # a full system costs the same at every size
    parameters.add("arrival_rate", (0.7, 0.8), (0.4, 0.7))
    names = [f"speed_{server}" for server in range(servers)]
    for server, name in enumerate(names):
        usual = scaled((0.9, 1.0), 1 / (1 + 3 * server))
        parameters.add(name, usual, (0.02, 1.0), turn=server, positive=True)
    reward = parameters.add("job_reward", (0.9, 1.0), (0.8, 1.0))
    holding = parameters.add("holding_cost", scaled((0.08, 0.1), per_job), scaled((0.1, 0.15), per_job))

    strides = (buffer + 1) ** np.arange(servers)
    states = np.arange((buffer + 1) ** servers)[:, None]
    jobs = states // strides % (buffer + 1)
    joins = jobs < buffer
    completed = (states - strides * (jobs > 0)).T
    successor = np.vstack([(states + strides * joins).ravel(), np.repeat(completed, servers, axis=1)])
    tables = make_tables(
        np.arange(n_pairs).reshape(-1, servers),
        successor[..., None],
        payoff=np.outer(np.arange(servers + 1) == 0, joins)[..., None],
        terms=[np.repeat(-jobs.sum(axis=1, keepdims=True), servers, axis=1)],
    )
    return Description(
        tables,
        functools.partial(_mix, names),
        raw_range=(-holding.greatest * servers * buffer, reward.greatest),
        options={
            "family": "Routing",
            "coordinates": jobs,
            "features": level_features(jobs),
            "layout": {
                "servers": servers,
                "buffer": buffer,
                "actions": [f"server {server}" for server in range(servers)],
            },
        },
    )


def _mix(speed_names: list[str], values: Values) -> Mix:
    rates = [values[name] for name in ["arrival_rate", *speed_names]]
    total = sum(rates)
    return Mix([rate / total for rate in rates], [values["holding_cost"]], values["job_reward"])
