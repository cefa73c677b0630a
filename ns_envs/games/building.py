"""From a game's ID and options to its model, or to an environment with both seats."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from ns_envs import checks
from ns_envs.families.building import DEFAULT_HORIZON, option_names, taken_by
from ns_envs.families.kit import regimes
from ns_envs.families.kit.description import FamilyMDP, Route, Routed
from ns_envs.families.kit.parameters import WAYPOINT_STREAM, Parameters, generator
from ns_envs.games.families import GAMES
from ns_envs.games.model import MarkovGame
from ns_envs.model.task import MAX_HORIZON
from ns_envs.schedules import Schedule

OPPONENT_OPTIONS = ["opponent", "period", "opponent_params"]
COMMON_OPTIONS = ["horizon", "drift_seed", "reward_noise", *OPPONENT_OPTIONS]


def build(
    family: str,
    regime: str,
    horizon: int = DEFAULT_HORIZON,
    drift_seed: int = 0,
    reward_noise: str | None = None,
    **options: Any,
) -> MarkovGame:
    """The options that `gym.make` takes for the built-in games, beside `render_mode`.

    `opponent`, `period` and `opponent_params` are those of `MarkovGame.against`. The default `period` is 1
    for RockPaperScissors, and 100 for the others.

    Args:
        family: Set by the ID.
        regime: Set by the ID. Under Piecewise, each switch passes the stakes round among the hands, or the
            speeds among the servers, by a random number of places. Values that you give move too.
        horizon: The number of steps; 100,000 by default.
        drift_seed: Fixes the switches. A stationary game is the same on any seed.
        reward_noise: With "bernoulli", a step pays 0 or 1 with the same mean.
        **options: The opponent's options, the game's sizes, a number for any of its parameters, and under
            Piecewise `switches`, `recurring` and `spacing`.
    """
    describe, period, takes_turns = GAMES[family]
    horizon = checks.integer("horizon", horizon, 1, MAX_HORIZON)
    drift_seed = checks.integer("drift_seed", drift_seed)
    given = {name: value for name, value in options.items() if value is not None}
    if "episode_length" in given:
        raise ValueError("A game is measured by its long-run value: drop episode_length=.")
    for name in (name for name, value in given.items() if isinstance(value, Schedule)):
        raise ValueError(
            f"{name} must be a number in a game. For other change, use MarkovGame.from_snapshots."
        )
    parameters = Parameters(given, horizon, drift_seed, None, takes_schedules=False, traced_rate=None)
    description = describe(parameters, **taken_by(describe, given))
    description.options["reward_noise"] = reward_noise
    of_regime = option_names(regimes.piecewise) * (regime == "Piecewise")
    allowed = [*option_names(describe), *parameters.declared, *of_regime, *COMMON_OPTIONS]
    checks.known_names(f"{family} option", given, allowed)

    def joint(route: Route, horizon: int = horizon) -> FamilyMDP:
        waypoints = parameters.waypoints(route.n_waypoints)
        if of_regime:
            waypoints |= _in_turns({k: v for k, v in waypoints.items() if takes_turns in k}, drift_seed)
        return FamilyMDP(Routed(description, waypoints, route), horizon, description)

    terrain = regimes.Terrain(horizon, drift_seed, False, 1, joint)
    model = joint(
        regimes.piecewise(terrain, **taken_by(regimes.piecewise, given)) if of_regime else regimes.STILL
    )
    game = MarkovGame(model, math.isqrt(model.n_actions))
    return game.against(
        **{"period": period} | {name: given[name] for name in OPPONENT_OPTIONS if name in given}
    )


def _in_turns(values: dict[str, np.ndarray], drift_seed: int) -> dict[str, np.ndarray]:
    """At each waypoint the values move on among the names, by a random number of places."""
    table = np.array(list(values.values()))
    n, count = table.shape
    turns = np.cumsum(generator(drift_seed, WAYPOINT_STREAM).integers(1, n, count))
    return {name: table[(i + turns) % n, 0] for i, name in enumerate(values)}


def parallel_env(env_id: str, render_mode: str | None = None, **options: Any) -> Any:
    """Both seats of a game as a PettingZoo `ParallelEnv`. The ID and options are as for `gym.make`."""
    checks.require("pettingzoo", "games")
    from ns_envs.games.parallel import GameParallelEnv

    for name in options.keys() & OPPONENT_OPTIONS:
        raise ValueError(f"You play both seats here, so there is no opponent to set up: drop {name}=.")
    game = getattr(gym.make(env_id, **options).unwrapped, "game", None)
    if not isinstance(game, MarkovGame):
        raise ValueError(f'{env_id} is not a game. ns_envs.env_ids("games") lists those that are.')
    return GameParallelEnv(game, render_mode)
