"""The targets of tree search, control, cost limits, performative tasks and games, each on its worst task."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.linalg import solve_discrete_are

import ns_agents
from timing.findings import Comparison, Section, Target
from timing.solving import linear_program
from timing.stopwatch import Setup
from timing.tasks import HORIZON, drifting

PLANTS = ["Spring-Drift", "Puck-Drift", "Racks-Drift"]
LIMITED = ["ConstrainedQueue-Drift", "ConstrainedInventory-Drift", "ConstrainedGridWorld-Drift"]
REACTING = ["Recommender-Piecewise", "PerformativeInventory-Piecewise", "PerformativeQueue-Piecewise"]
GAMES = ["RockPaperScissors-Piecewise", "JammedRouting-Piecewise", "Soccer"]
SIMULATIONS = (100, 10_000)


def setting_targets(setup: Setup) -> Section:
    def each(seconds: Callable[..., float], names: list[str], **options: Any) -> np.ndarray:
        makers = [_maker(setup, name, **options) for name in names[: 1 if setup.tiny else None]]
        return np.array([seconds(setup, make) for make in makers])

    yield Target("mcts", min(_simulation_rates(setup)) / 1e3, "k simulations/s", at_least=440)

    faster = step_seconds(setup, lambda: gym.make("Pendulum-v1")) / each(step_seconds, PLANTS).max()
    yield Target("Linear-quadratic step, against Pendulum-v1", faster, "×", at_least=4)
    solving = each(_solving, PLANTS)
    yield Target("Linear-quadratic J*_t", 1e6 * solving.max(), " µs", at_most=5)
    theirs = each(_riccati, PLANTS).min()
    yield Comparison("Linear-quadratic J*", 1 / solving.max(), "SciPy", 1 / theirs)

    unscored = functools.partial(_learning, regret=False)
    solving = each(_solving, LIMITED)
    yield Target(f"Constrained J* for {HORIZON:,} steps", HORIZON * solving.max(), " s", at_most=2)
    yield Comparison("Constrained J*", 1 / solving.max(), "HiGHS", 1 / each(_program, LIMITED).min())
    for where, names in {"under a cost limit": LIMITED, "on a performative task": REACTING}.items():
        millions = 1e-6 / each(unscored, names).max()
        yield Target(f"Q-learning {where}, steps a second", millions, " million", at_least=2)
    yield Target(
        f"Both regrets for {HORIZON:,} steps", HORIZON * each(_learning, REACTING).max(), " s", at_most=2
    )

    thousands = 1e-3 / each(_learning, GAMES).max()
    yield Target("Q-learning against the best response, scored", thousands, "k steps/s", at_least=200)
    thousands = 1e-3 / each(_learning, GAMES[:1], opponent="wolf-phc", period=1).max()
    yield Target("Q-learning against an agent that renews at each step", thousands, "k steps/s", at_least=75)


def step_seconds(setup: Setup, make: Callable[[], Any], steps: int = 10_000) -> float:
    """For a step of a new environment or batch, with one action throughout."""
    steps = setup.steps(steps) - 1

    def started() -> tuple[Any, Any]:
        env = make()
        env.reset(seed=0)
        env.action_space.seed(0)
        env.step(action := env.action_space.sample())  # loads the kernels
        return env, action / 10 if isinstance(env.action_space, gym.spaces.Box) else action

    def play(given: tuple[Any, Any]) -> None:
        env, action = given
        alone = isinstance(env, gym.Env)
        for _ in range(steps):
            _, _, terminated, truncated, _ = env.step(action)
            if alone and (terminated or truncated):
                env.reset()

    return setup.best(play, started) / steps


def _maker(setup: Setup, name: str, **options: Any) -> Callable[..., Any]:
    return functools.partial(gym.make, f"ns_envs/{name}-v0", horizon=setup.steps(HORIZON), **options)


def _solving(setup: Setup, make: Callable[..., Any]) -> float:
    make(horizon=50).unwrapped.mdp.optimal_gains()  # loads the kernels
    return setup.best(lambda env: env.unwrapped.mdp.optimal_gains(), make) / setup.steps(HORIZON)


def _learning(setup: Setup, make: Callable[..., Any], regret: bool = True) -> float:
    def learn(env: gym.Env) -> None:
        ns_agents.run(ns_agents.make("q-learning", env), env, regret=regret)

    learn(make(horizon=50))  # loads the kernels
    return setup.best(learn, make) / setup.steps(HORIZON)


def _riccati(setup: Setup, make: Callable[..., Any]) -> float:
    mdp = make().unwrapped.mdp
    return setup.best(functools.partial(solve_discrete_are, mdp.A(0), mdp.B(0), mdp.Q(0), mdp.R(0)))


def _program(setup: Setup, make: Callable[..., Any]) -> float:
    mdp = make().unwrapped.mdp
    limit = mdp.c(0).reshape(1, -1), [mdp.cost_limit(0)]
    return setup.best(functools.partial(linear_program, mdp.P(0), mdp.r(0), *limit))


def _simulation_rates(setup: Setup) -> Iterable[float]:
    envs = [gym.make(f"ns_envs/{name}-v0") for name in ("Bridge", "Crossing")]
    for env in envs + [drifting("Inventory", size, 400) for size in setup.sizes]:
        yield from (_simulation_rate(setup, env, setup.steps(n)) for n in SIMULATIONS)


def _simulation_rate(setup: Setup, env: gym.Env, simulations: int) -> float:
    agent, (state, _) = ns_agents.make("mcts", env, simulations=simulations), env.reset(seed=0)
    decisions = setup.steps(max(SIMULATIONS)) // simulations
    agent.act(state, 0)
    return simulations * decisions / setup.best(lambda: [agent.act(state, 0) for _ in range(decisions)])
