"""The oracles, beside cold policy iteration in NumPy and a linear program."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.optimize import linprog

from ns_envs import NonStationaryMDP, analysis, solve_average_reward
from timing.findings import Comparison, Section, Table, Target, duration, figure
from timing.playing import run_rate
from timing.stopwatch import Setup
from timing.tasks import HORIZON, SIZED, drifting, model

SAMPLED_TIMES = 8
MIXED_STATES, COMPONENTS = 50, 4
LARGEST_DENSE = 100  # beyond it, the dense peers take seconds for each snapshot
ALMOST_ONE = 1 - 1e-12  # as a discount, it keeps the equations of a multichain policy solvable


def oracles(setup: Setup) -> Section:
    rows, pairs, errors = [], [], []
    _load_gain_solvers()
    for family in SIZED:
        short = _model(family, 10, 400)
        short.optimal_gains(), short.variation_budget(), short.lipschitz_constants()  # loads the kernels
        for size in setup.sizes:
            make = functools.partial(_model, family, size, setup.steps(HORIZON))
            mdp = make()
            solved = mdp.horizon if size <= LARGEST_DENSE else min(mdp.horizon, mdp.source.block_steps)
            solve = functools.partial(NonStationaryMDP.optimal_gains, stop=solved)
            per_step = setup.best(solve, functools.partial(_emptied, mdp)) / solved
            peers = ["", "", ""]
            if size <= LARGEST_DENSE:
                iteration, program, error = _peers(setup, mdp)
                peers = [duration(iteration), figure(iteration / per_step) + "×", duration(program)]
                pairs.append((1 / per_step, 1 / iteration))
                errors.append(error)
            others = [
                setup.best(make),
                setup.best(NonStationaryMDP.variation_budget, functools.partial(_emptied, mdp)),
                setup.best(NonStationaryMDP.lipschitz_constants, functools.partial(_emptied, mdp)),
            ]
            rows.append([family, f"{mdp.n_states:,}", duration(per_step), *peers, *map(duration, others)])
    columns = [
        "",
        "States",
        "J*",
        "Policy iteration",
        "Speed-up",
        "HiGHS",
        "gym.make",
        "Budget",
        "Lipschitz",
    ]
    note = (
        f"J* is `optimal_gains()` per step, over a horizon of {HORIZON:,} (at 1,000 states, over its first "
        f"8,192 steps). Its peers solve {SAMPLED_TIMES} of those snapshots, given dense arrays. "
        "The last three columns are for the whole horizon."
    )
    yield Table("Oracles", note, columns, rows)
    ours, theirs = min(pairs, key=lambda pair: pair[0] / pair[1])
    yield Comparison("Optimal gain, up to 100 states", ours, "NumPy policy iteration", theirs, at_least=25)
    yield Target("optimal_gains(), distance from policy iteration's gain", max(errors), "", at_most=1e-8)


def whole(setup: Setup) -> Section:
    """Whole horizons: the gains of large models, the budgets of default ones, and a user's mixture."""
    horizon, size = setup.steps(HORIZON), setup.sizes[-1]
    _load_gain_solvers()
    solve, budget = NonStationaryMDP.optimal_gains, NonStationaryMDP.variation_budget
    gains = {
        family: setup.best(solve, functools.partial(_model, family, size, horizon))
        for family in ("Queue", "GridWorld", "Routing", "RandomMDP")
    }
    budgets = {
        family: setup.best(budget, functools.partial(_emptied, _model(family, None, horizon)))
        for family in ("Queue", "Inventory")
    }
    own = _mixture(horizon)
    budgets["a dense mixture"] = setup.best(budget, functools.partial(_emptied, model(own)))
    rows = [[f"optimal_gains() on {name}, {size:,} states", duration(time)] for name, time in gains.items()]
    rows += [[f"variation_budget() on {name}", duration(time)] for name, time in budgets.items()]
    note = (
        f"Over {horizon:,} steps of drift. The budgets of the families are at their default sizes. "
        f"The mixture has {MIXED_STATES} states and {COMPONENTS} components, with an array of weights."
    )
    yield Table("Whole horizons", note, ["", "Time"], rows)
    yield Target("optimal_gains() for 100,000 steps at 1,000 states", max(gains.values()), " s", at_most=1.5)
    slowest = max(budgets["Queue"], budgets["Inventory"])
    yield Target("variation_budget() on default Queue and Inventory", 1e3 * slowest, " ms", at_most=5)
    family = drifting("RandomMDP", None, horizon, n_states=MIXED_STATES)
    lag = run_rate(setup, "ns-nac", family) / run_rate(setup, "ns-nac", own)
    yield Target("NS-NAC's time on a user's mixture, against a family", lag, "×", at_most=1.25)


def large(setup: Setup) -> Section:
    small = _model("Queue", 10, 400)
    mdp = _model("Queue", setup.sizes[-1], setup.steps(HORIZON // 10))
    calls: dict[str, Callable[[NonStationaryMDP], Any]] = {
        "solve_average_reward": lambda mdp: solve_average_reward(mdp.P(0, sparse=True), mdp.r(0)),
        "evaluate_policy": lambda mdp: analysis.evaluate_policy(mdp, _uniform(mdp)),
        "mixing_rate": lambda mdp: analysis.mixing_rate(mdp, _uniform(mdp)),
        "diameter": analysis.diameter,
        "clairvoyant_optimum": analysis.clairvoyant_optimum,
        "expected_rewards": lambda mdp: analysis.expected_rewards(mdp, _uniform(mdp)),
    }
    rows = []
    for name, call in calls.items():
        call(small)
        rows.append([name, duration(setup.best(call, functools.partial(_emptied, mdp)))])
    note = f"On the queue with {mdp.n_states:,} states. The last two cover {mdp.horizon:,} steps."
    yield Table("The other oracles", note, ["", "Time"], rows)


def policy_iteration(P: np.ndarray, r: np.ndarray) -> float:
    """The optimal gain, starting from the myopic policy."""
    states, policy = np.arange(len(r)), r.argmax(axis=1)
    while True:
        equations = np.eye(len(r)) - ALMOST_ONE * P[states, policy]
        equations[:, 0] = 1  # the bias of state 0 is 0, and the gain takes its place
        bias = np.linalg.solve(equations, r[states, policy])
        gain, bias[0] = bias[0], 0
        q = r + P @ bias
        better = q.max(axis=1) > q[states, policy] + 1e-10 + 1e-14 * np.abs(bias).max()
        if not better.any():
            return gain
        policy = np.where(better, q.argmax(axis=1), policy)


def linear_program(P: np.ndarray, r: np.ndarray, *limit: Any) -> float:
    """The optimal gain, over the long-run shares of the pairs (s, a). `limit` is a cost row and a bound."""
    S, A = r.shape
    balance = np.repeat(np.eye(S), A, axis=1) - P.reshape(S * A, S).T
    found = linprog(-r.ravel(), *limit, A_eq=np.vstack([balance, np.ones(S * A)]), b_eq=np.eye(S + 1)[S])
    return -found.fun if found.success else np.nan


def _peers(setup: Setup, mdp: NonStationaryMDP) -> tuple[float, float, float]:
    """Seconds a snapshot for policy iteration and for HiGHS, and our largest distance from the former."""
    times = np.linspace(0, mdp.horizon - 1, SAMPLED_TIMES).astype(int)
    snapshots = [(mdp.P(t), mdp.r(t)) for t in times]

    def solve_all(solver: Callable[..., float]) -> list[float]:
        return [solver(P, r) for P, r in snapshots]

    error = np.abs(mdp.optimal_gains()[times] - solve_all(policy_iteration)).max()
    iteration = setup.best(lambda: solve_all(policy_iteration))
    return iteration / len(times), setup.best(lambda: solve_all(linear_program)) / len(times), error


def _load_gain_solvers() -> None:
    for size in (10, 100):  # the larger is solved by iteration, which is compiled apart
        _model("RandomMDP", size, 400).optimal_gains()


def _mixture(horizon: int) -> gym.Env:
    rng, shape = np.random.default_rng(0), (COMPONENTS, MIXED_STATES, 4)
    P, r = rng.dirichlet(np.ones(MIXED_STATES), shape), rng.random(shape)
    weights = 1.1 + np.sin(np.linspace(0, 4 * np.pi, horizon)[:, None] + np.arange(COMPONENTS))
    weights /= weights.sum(axis=1, keepdims=True)
    return gym.make("ns_envs/Tabular-v0", mdp=NonStationaryMDP.mixture(P, r, weights))


def _model(family: str, size: int | None, horizon: int) -> NonStationaryMDP:
    return model(drifting(family, size, horizon))


def _uniform(mdp: NonStationaryMDP) -> np.ndarray:
    return np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)


def _emptied(mdp: NonStationaryMDP) -> NonStationaryMDP:
    mdp.cache.clear()
    return mdp
