"""A step through `gym.make`, through `gym.make_vec`, and through `run` with an agent in Python."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np

import ns_agents
from timing.findings import Comparison, Section, Table, Target, duration, rate
from timing.stopwatch import Setup
from timing.tasks import HORIZON, SIZED, drift_id, drifting, size_columns

COPIES = 1024


def step(setup: Setup) -> Section:
    lake = frozen_lake_rate(setup)
    rates = {
        family: [_single_rate(setup, drifting(family, size, HORIZON)) for size in setup.sizes]
        for family in SIZED
    }
    yield _table(setup, "Gymnasium step", "Steps a second through `gym.make`.", rates)
    slowest = min(map(min, rates.values()))
    yield Comparison("Gymnasium step", slowest, "FrozenLake-v1", lake, at_least=4)
    yield Comparison("Gymnasium step", slowest, "NS-Gym's bridge", setup.peer("ns-gym bridge"))
    growth = max(row[0] / row[-1] for row in rates.values())
    yield Target("Gymnasium step, cost at 1,000 states against 10", growth, "×", at_most=1.25)


def vector(setup: Setup) -> Section:
    rates = {family: [_vector_rate(setup, family, size) for size in setup.sizes] for family in SIZED}
    note = f"Steps a second through `gym.make_vec`, summed over {COPIES:,} copies."
    yield _table(setup, "Vector step", note, rates)
    slowest = min(map(min, rates.values()))
    yield Comparison("Vector step", slowest, "gymnax FourRooms", setup.peer("gymnax"))
    yield Comparison("Vector step", slowest, "EnvPool FrozenLake", setup.peer("envpool"))


def python(setup: Setup) -> Section:
    """`run` with a user's agent that does no work of its own."""
    steps, seconds = setup.steps(HORIZON), {}
    for family in SIZED:
        play = functools.partial(ns_agents.run, _Idle(), drifting(family, None, steps))
        play()
        seconds[family] = setup.best(play) / steps
    note = "What `run` adds to each step of a Python agent, with the environment, once the optimum is solved."
    yield Table("A Python agent", note, list(seconds), [list(map(duration, seconds.values()))])
    yield Target("What run adds to a step of a Python agent", 1e6 * max(seconds.values()), " µs", at_most=1.2)


class _Idle:
    def act(self, state: int) -> int:
        return 1

    def observe(self, *step: Any) -> None:
        pass


def frozen_lake_rate(setup: Setup) -> float:
    return _single_rate(setup, gym.make("FrozenLake-v1"))


def _single_rate(setup: Setup, env: Any) -> float:
    # Two whole blocks of the model, so that the figure includes working them out.
    actions = np.random.default_rng(0).integers(env.action_space.n, size=setup.steps(16_384)).tolist()

    def play() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    play()
    return len(actions) / setup.best(play)


def _vector_rate(setup: Setup, family: str, size: int) -> float:
    options: dict[str, Any] = SIZED[family][size]
    envs: Any = gym.make_vec(drift_id(family), num_envs=COPIES, **options)
    shape = setup.steps(1000), COPIES
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=shape)

    def play() -> None:
        for row in actions:
            envs.step(row)

    envs.reset(seed=0)
    play()
    return actions.size / setup.best(play)


def _table(setup: Setup, title: str, note: str, rates: dict[str, list[float]]) -> Table:
    rows = [[family, *map(rate, row)] for family, row in rates.items()]
    return Table(title, note, ["", *size_columns(setup.sizes)], rows)
