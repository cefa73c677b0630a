"""A step through `gym.make`, and through `gym.make_vec`."""

from typing import Any

import gymnasium as gym
import numpy as np

from timing.findings import Section, Table, Target, rate, ratio
from timing.stopwatch import Setup
from timing.tasks import HORIZON, SIZED, drift_id, drifting, size_columns

COPIES = 1024


def step(setup: Setup) -> Section:
    lake = frozen_lake_rate(setup)
    rates = {
        family: [_single_rate(setup, drifting(family, size, HORIZON)) for size in setup.sizes]
        for family in SIZED
    }
    peers = {
        "FrozenLake-v1": lake,
        "ns-gym, drifting lake": setup.peer("ns-gym lake"),
        "ns-gym, drifting bridge": setup.peer("ns-gym bridge"),
    }
    yield _table(setup, "Gymnasium step", "Steps a second through `gym.make`.", rates, peers)
    slowest = min(map(min, rates.values()))
    yield Target("Gymnasium step, against FrozenLake-v1", slowest / lake, "×", at_least=4)
    growth = max(row[0] / row[-1] for row in rates.values())
    yield Target("Gymnasium step, cost at 1,000 states against 10", growth, "×", at_most=1.25)


def vector(setup: Setup) -> Section:
    rates = {family: [_vector_rate(setup, family, size) for size in setup.sizes] for family in SIZED}
    gymnax = setup.peer("gymnax")
    peers = {
        "gymnax FourRooms, under jit, vmap and scan": gymnax,
        "envpool FrozenLake": setup.peer("envpool"),
    }
    note = f"Steps a second, summed over {COPIES:,} copies. Ours returns to Python after every call."
    yield _table(setup, "Vector step", note, rates, peers)
    slowest = min(map(min, rates.values()))
    yield Target("Vector step, against gymnax", ratio(slowest, gymnax), "×", at_least=2)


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


def _table(
    setup: Setup, title: str, note: str, rates: dict[str, list[float]], peers: dict[str, float | None]
) -> Table:
    rows = [[family, *map(rate, row)] for family, row in rates.items()]
    rows += [[name, rate(value), *[""] * (len(setup.sizes) - 1)] for name, value in peers.items()]
    return Table(title, note, ["", *size_columns(setup.sizes)], rows)
