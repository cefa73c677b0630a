"""The games against the best-response opponent, which solves an MDP at each renewal of its policy."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.optimize import linprog

import ns_agents
import ns_envs
from ns_envs.games.solving import solve_game
from timing.findings import Section, Table, Target, duration
from timing.stopwatch import Setup

STEPS = 100_000
GAMES = ("RockPaperScissors-Piecewise", "JammedRouting-Piecewise", "Soccer")


def games(setup: Setup) -> Section:
    seconds = {name: _seconds(setup, f"ns_envs/{name}-v0", setup.steps(STEPS)) for name in GAMES}
    yield Table(
        "Games",
        "Time a step, and time to find the value. One sweep of SciPy's linear programs is there to compare.",
        [
            "Game",
            "`q-learning`",
            "With both regrets",
            "`gym.make`",
            "`parallel_env`",
            "Value",
            "SciPy, a sweep",
        ],
        [[name, *map(duration, row)] for name, row in seconds.items()],
    )
    slowest = max(row[1] for row in seconds.values())
    yield Target("Q-learning against the best response, scored", 1e-3 / slowest, "k steps/s", at_least=200)


def _seconds(setup: Setup, env_id: str, steps: int) -> list[float]:
    def make() -> Any:
        return gym.make(env_id, horizon=steps)

    def learn(regret: bool, env: Any) -> None:
        ns_agents.run(ns_agents.make("q-learning", env), env, regret=regret)

    def step(actions: list[Any], env: Any) -> None:
        env.reset(seed=0)
        for action in actions:
            env.step(action)

    env, both = make(), ns_envs.parallel_env(env_id, horizon=steps)
    pairs = np.random.default_rng(0).integers(env.action_space.n, size=(steps // 5, 2)).tolist()
    alone, together = [a for a, _ in pairs], [{"agent": a, "opponent": b} for a, b in pairs]
    learn(True, env)  # these load the kernels
    step(alone[:1], env)
    step(together[:1], both)
    seat = both.game.seat(0)
    return [
        *(setup.best(functools.partial(learn, regret), make) / steps for regret in (False, True)),
        setup.best(lambda: step(alone, env)) / len(pairs),
        setup.best(lambda: step(together, both)) / len(pairs),
        setup.best(lambda: solve_game(seat, 0)),
        setup.best(lambda: _matrix_value(seat.reward[0])) * len(seat.reward),
    ]


def _matrix_value(payoff: np.ndarray) -> float:
    return -1 / linprog(-np.ones(payoff.shape[1]), 1 + payoff, np.ones(len(payoff))).fun - 1
