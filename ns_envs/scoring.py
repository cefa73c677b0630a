"""What dynamic regret measures each step against."""

from typing import Any

import numpy as np

from ns_envs.model.mdp import NonStationaryMDP


def optimal_rewards(mdp: NonStationaryMDP, times: np.ndarray, states: np.ndarray) -> np.ndarray:
    """What the optimum is credited with at each of some rising times. Regret subtracts the mean rewards.

    On a continuing task that is J*_t. In the episodic setting an episode's first step is credited
    with the optimal H-step value of its state, and its other steps with nothing.
    """
    if mdp.episode_length:
        from ns_envs.episodic import optimal_values

        credit = np.zeros(len(times))
        starts = times % mdp.episode_length == 0
        if starts.any():
            credit[starts] = optimal_values(mdp, times[starts], states[starts])
        return credit
    first, gains = gains_around(mdp, int(times[0]), int(times[-1]))
    return gains[times - first]


def gains_around(mdp: NonStationaryMDP, t: int, last: int) -> tuple[int, np.ndarray]:
    """(first time, J* from then on) for the whole blocks that cover t to `last`.

    Whole blocks are what the cache holds, and they make the digits independent of who asks.
    """
    steps = mdp.source.block_steps
    first, stop = t - t % steps, last - last % steps + steps
    return first, mdp.optimal_gains(first, min(stop, mdp.horizon) if last < mdp.horizon else stop)


def check_has_regret(mdp: NonStationaryMDP) -> None:
    if not mdp.has_regret:
        raise ValueError("Regret is not defined on a model with terminal states. Give it an episode_length.")


def check_single_step(t: int, info: dict[str, Any], terminated: bool) -> None:
    """Refuse a step that hides others, or that has lost the model's info."""
    if "expected_reward" not in info or (info.get("t") != t + 1 and not terminated):
        raise ValueError(
            f"One step from t={t} gave the info {info}, so its regret is unknown. Remove the wrapper that "
            "repeats actions or drops the info, or put RecordRegret inside it."
        )
