"""Every tabular agent through `run`, and through `act` and `observe`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym

import ns_agents
from timing.findings import Section, Table, Target, duration, rate
from timing.stepping import frozen_lake_rate
from timing.stopwatch import Setup
from timing.tasks import HORIZON, SIZED, drifting, model, size_columns

MODEL_FREE = ("ns-nac", "linear-ns-nac", "borl-ns-nac", "q-learning", "restart-q-ucb")
OPTIMISTIC = ("ucrl2", "restart-ucrl2", "sw-ucrl", "sw-ucrl2-cw", "borl", "var-ucrl2", "discounted-ucrl2")
TREE_SEARCH = ("mcts", "pa-mcts")  # too slow for these tables, and timed in `searching`
SHORT_HORIZON = 2000
MODEL_BASED_RATE = 240  # thousands of steps a second: three times that of the slowest at commit da1096c
TRACKER_RATE = 306  # three times its own at that commit

MakeEnv = Callable[[int], gym.Env]  # from a horizon


class Figures(NamedTuple):
    rate: float  # steps a second without regret
    fresh: float  # seconds from nothing to a run with regret
    horizon: int


def agents(setup: Setup) -> Section:
    inventory = functools.cache(functools.partial(drifting, "Inventory"))
    rates = {}
    for name in tabular_names(setup):
        plans = ns_agents.agent_class(name).told in ("snapshot", "future")
        horizon = setup.steps(SHORT_HORIZON if plans else HORIZON)
        rates[name] = [run_rate(setup, name, inventory(size, horizon)) for size in setup.sizes]
    note = (
        f"Steps a second through `run(..., regret=False)`, on Inventory-Drift with a horizon of {HORIZON:,}. "
        f"For `oracle` and the planners the horizon is {SHORT_HORIZON:,}."
    )
    rows = [[name, *map(rate, row)] for name, row in rates.items()]
    yield Table("Agents by size", note, ["", *size_columns(setup.sizes)], rows)
    for title, names in {"Optimistic learners": OPTIMISTIC, "psrl": ("psrl",)}.items():
        slowest = min(row[-1] for name, row in rates.items() if name in names)
        yield Target(f"{title} at 1,000 states", slowest / 1e3, "k steps/s", at_least=MODEL_BASED_RATE)
    if "tracker" in rates:
        yield Target(
            "tracker at 1,000 states", rates["tracker"][-1] / 1e3, "k steps/s", at_least=TRACKER_RATE
        )


def methods(setup: Setup) -> Section:
    envs = [drifting("Inventory", size, setup.steps(SHORT_HORIZON * 5)) for size in setup.sizes]
    costs = {name: [_method_seconds(setup, name, env) for env in envs] for name in tabular_names(setup)}
    note = (
        f"One `act` and one `observe` from Python, averaged over {SHORT_HORIZON:,} steps early in a run on "
        "Inventory, planning included."
    )
    rows = [[name, *map(duration, row)] for name, row in costs.items()]
    yield Table("act and observe", note, ["", *size_columns(setup.sizes)], rows)
    worst = max(max(row) for name, row in costs.items() if name in MODEL_FREE) * frozen_lake_rate(setup)
    yield Target("Model-free act plus observe, against a FrozenLake-v1 step", worst, "×", at_most=1)


def tabular_names(setup: Setup) -> list[str]:
    if setup.tiny:
        return ["ns-nac", "ucrl2", "psrl"]
    names = [name for name in ns_agents.names() if ns_agents.agent_class(name).kind != "deep"]
    return [name for name in names if name not in TREE_SEARCH]


def figures(setup: Setup, name: str, make_env: MakeEnv, horizon: int, **params: Any) -> Figures:
    steps = setup.steps(horizon)
    per_second = run_rate(setup, name, make_env(steps), **params)
    return Figures(per_second, fresh_seconds(setup, name, make_env, steps, **params), steps)


def run_rate(setup: Setup, name: str, env: gym.Env, **params: Any) -> float:
    _load_kernels(name)
    play = functools.partial(ns_agents.run, env=env, regret=False)
    return model(env).horizon / setup.best(play, lambda: _unaided(name, env, params))


def fresh_seconds(setup: Setup, name: str, make_env: MakeEnv, horizon: int, **params: Any) -> float:
    _load_kernels(name)
    return setup.best(lambda: _fresh_run(name, make_env(horizon), params))


@functools.cache
def _load_kernels(name: str) -> None:
    for family in SIZED:
        _fresh_run(name, drifting(family, None, 400), {})


def _fresh_run(name: str, env: gym.Env, params: dict[str, Any]) -> None:
    ns_agents.run(ns_agents.make(name, env, **params), env)


def _unaided(name: str, env: Any, params: dict[str, Any]) -> Any:
    """A new agent that finds no plans left on the model by an earlier try."""
    env.unwrapped.mdp.cache.clear()
    return ns_agents.make(name, env, **params)


def _method_seconds(setup: Setup, name: str, env: gym.Env) -> float:
    """An agent with the same seed replays recorded steps, so that no time goes to the environment."""
    agent, (state, _) = ns_agents.make(name, env), env.reset(seed=0)
    steps = []
    for _ in range(setup.steps(SHORT_HORIZON)):
        action = agent.act(state)
        next_state, reward, *_ = env.step(action)
        agent.observe(state, action, reward, next_state)
        steps.append((state, reward, next_state))
        state = next_state

    def replay(agent: Any) -> None:
        for state, reward, next_state in steps:
            agent.observe(state, agent.act(state), reward, next_state)

    return setup.best(replay, lambda: _unaided(name, env, {})) / len(steps)
