"""The two-state sinusoidal task associated with SWUCRL2-CW (Cheung, Simchi-Levi and Zhu)."""

import math

import numpy as np

from ns_envs import checks
from ns_envs.families.kit.description import Description, Mix, Values
from ns_envs.families.kit.parameters import Parameters
from ns_envs.model.tables import make_tables
from ns_envs.schedules import Sinusoid

BASE_REWARD = 0.2
TILTS = np.array([[3.0, 1.0], [-1.0, -3.0]])


def two_state(
    parameters: Parameters, reward_variation: float | None = None, transition_variation: float | None = None
) -> Description:
    """`TwoState-v0`: two states whose rewards and transitions follow sinusoids. Its constants are unverified.

    Action 0 stays, and action 1 changes state with probability `crossing`. The raw reward is 0.2 plus `tilt`
    times 3 and 1 for the two actions in state 0, and times -1 and -3 in state 1. A step pays (raw + 2.8) / 6.

    It takes the options that all families share. The horizon T is 5,000 by default, and `drift_seed` matters
    only to a random schedule or to `shuffle`.

    Args:
        reward_variation: V_r, which is T^0.2 by default. The reward budget is about 5 V_r after scaling.
        transition_variation: V_p, which is T^0.2 by default. The transition budget is about 6 V_p.

    Keyword Args:
        tilt (float | Schedule): In [-1, 1]. The default is `cos(5 pi V_r t / T)`.
        crossing (float | Schedule): In (0, 1]. The default is `0.5 + 0.3 sin(5 pi V_p t / T)`.
    """

    def period(name: str, variation: float | None) -> str:
        variation = parameters.horizon**0.2 if variation is None else variation
        return f"{100 * 2 / (5 * checks.number(name, variation, 0, 1e9, above=True)):.25f}%"

    tilt = Sinusoid(0, 1, period("reward_variation", reward_variation), phase=math.pi / 2)
    crossing = Sinusoid(0.5, 0.3, period("transition_variation", transition_variation))
    parameters.add_scheduled("tilt", tilt, limits=(-1, 1))
    parameters.add_scheduled("crossing", crossing, limits=(0, 1), positive=True)

    successor = np.array([[0, 0, 1, 1], [0, 1, 1, 0]])
    return Description(
        make_tables(np.arange(4).reshape(2, 2), successor[..., None], terms=[TILTS, np.ones((2, 2))]),
        _mix,
        raw_range=(BASE_REWARD - 3, BASE_REWARD + 3),
        options={"family": "TwoState", "layout": {"actions": ["stay", "cross"]}},
    )


def _mix(values: Values) -> Mix:
    return Mix([1 - values["crossing"], values["crossing"]], [values["tilt"], BASE_REWARD])
