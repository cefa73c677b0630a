"""The two-path combination lock of Mao, Zhang, Zhu, Simchi-Levi and Basar, an episodic task."""

import functools

import numpy as np

from ns_envs import checks
from ns_envs.families.kit.description import Description, Mix, Values
from ns_envs.families.kit.parameters import STRUCTURE_STREAM, Parameters, generator
from ns_envs.model.tables import check_size, make_tables
from ns_envs.schedules import Array, Constant

DEFAULT_SWITCHES = 4
END_REWARDS = (1.0, 0.25)


def combination_lock(parameters: Parameters, switches: int | None = None) -> Description:
    """`CombinationLock-v0`: two paths of secret actions, of which the better one changes without notice.

    With episodes of H steps, state 0 is the start, states 1 to H - 1 are path 0, states H to 2H - 2 are
    path 1, and the last state is a sink. The first action picks a path, and gets the other with probability
    1 - `success`. Along a path, one secret action advances with probability `success`; all else falls into
    the sink for good.

        reward = end_reward_i at the end of path i, and 1 / (8 H) for a wrong action or a step in the sink

    It takes the options that all families share, with the defaults `horizon=25_000` and `episode_length=5`.
    H is at least 2, and there is no continuing form.

    Args:
        switches: How often the two end rewards are swapped, at even spacing; 4 by default.

    Keyword Args:
        success (float | Schedule): In [0, 1]; 0.98 by default.
        end_reward_0 (float | Schedule): In [0, 1]. By default it starts at 1.
        end_reward_1 (float | Schedule): In [0, 1]. By default it starts at 0.25.
    """
    length = checks.integer("episode_length", parameters.episode_length, 2)
    check_size(8 * length, 12 * length)
    most = parameters.horizon // length - 1
    switches = min(DEFAULT_SWITCHES, most) if switches is None else switches
    periods = np.arange(checks.integer("switches", switches, 0, most) + 1)
    parameters.add_scheduled("success", Constant(0.98), limits=(0, 1))
    for path in range(2):
        rewards = Array(np.take(END_REWARDS, (periods + path) % 2))
        parameters.add_scheduled(f"end_reward_{path}", rewards, limits=(0, 1))

    sink = 2 * length - 1
    paths = np.arange(1, sink).reshape(2, length - 1)
    locks = paths[:, :-1]
    secret = generator(parameters.drift_seed, STRUCTURE_STREAM).integers(2, size=locks.shape)
    succeeded, failed = successor = np.full((2, sink + 1, 2), sink)
    succeeded[0], failed[0] = paths[:, 0], paths[::-1, 0]
    succeeded[locks, secret] = locks + 1
    paid = np.zeros((3, sink + 1, 2))
    paid[[0, 1], paths[:, -1]] = paid[2, locks, 1 - secret] = paid[2, sink] = 1
    return Description(
        make_tables(np.arange(4 * length).reshape(-1, 2), successor.reshape(2, -1, 1), terms=paid),
        functools.partial(_mix, 1 / (8 * length)),
        raw_range=(0, 1),
        options={"family": "CombinationLock"},
    )


def _mix(sink_reward: float, values: Values) -> Mix:
    success = values["success"]
    return Mix([success, 1 - success], [values["end_reward_0"], values["end_reward_1"], sink_reward])
