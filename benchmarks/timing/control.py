"""The linear-quadratic tasks under Drift, where every step has a Riccati equation of its own."""

import functools
from typing import Any

import gymnasium as gym
from scipy.linalg import solve_discrete_are

import ns_agents
from timing.findings import Section, Table, Target, duration
from timing.stopwatch import Setup

STEPS, COPIES, SOLVED_BY_SCIPY = 50_000, 1024, 20


def control(setup: Setup) -> Section:
    steps = setup.steps(STEPS)
    few = steps // 10
    pendulum = setup.best(functools.partial(_step, few), lambda: _started(gym.make("Pendulum-v1"))) / few
    seconds = {
        plant: _seconds(setup, f"ns_envs/{plant}-Drift-v0", steps) for plant in ("Spring", "Puck", "Racks")
    }
    yield Table(
        "Linear-quadratic tasks",
        f"Time a step under Drift, solving included. A step of Pendulum-v1 takes {duration(pendulum)}.",
        ["Plant", "`gym.make`", f"A copy among {COPIES:,}", "`rls` in `run`", "J*_t", "SciPy's solver"],
        [[plant, *map(duration, row)] for plant, row in seconds.items()],
    )
    step, _, _, solve, _ = map(max, *seconds.values())
    yield Target("Linear-quadratic step, against Pendulum-v1", pendulum / step, "×", at_least=4)
    yield Target("Linear-quadratic J*_t", 1e6 * solve, " µs", at_most=5)


def _seconds(setup: Setup, env_id: str, steps: int) -> list[float]:
    def make(horizon: int = steps) -> Any:
        return gym.make(env_id, horizon=horizon)

    def learn(env: Any) -> None:
        ns_agents.run(ns_agents.make("rls", env), env)

    learn(make(20))  # loads the kernels
    mdp, calls = make().unwrapped.mdp, steps // 100
    matrices = mdp.A(0), mdp.B(0), mdp.Q(0), mdp.R(0)
    return [
        setup.best(functools.partial(_step, steps - 1), lambda: _started(make())) / steps,
        setup.best(functools.partial(_step, calls), lambda: _started(gym.make_vec(env_id, COPIES)))
        / calls
        / COPIES,
        setup.best(learn, make) / steps,
        setup.best(lambda env: env.unwrapped.mdp.optimal_gains(), make) / steps,
        setup.best(lambda: [solve_discrete_are(*matrices) for _ in range(SOLVED_BY_SCIPY)]) / SOLVED_BY_SCIPY,
    ]


def _started(env: Any) -> Any:
    env.reset(seed=0)
    env.step(env.action_space.sample())
    return env


def _step(steps: int, env: Any) -> None:
    action = env.action_space.sample() / 10
    for _ in range(steps):
        env.step(action)
