"""Performative tasks: both optima beside linear programs, and the learners on the compiled loop."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np

import ns_agents
from timing.findings import Section, Table, Target, duration, figure, rate
from timing.solving import linear_program
from timing.stopwatch import Setup
from timing.tasks import HORIZON

TASKS: list[tuple[str, dict[str, Any]]] = [
    ("Recommender", {}),
    ("PerformativeInventory", {}),
    ("PerformativeQueue", {}),
    ("PerformativeQueue", {"buffer": 99}),
]


def performative(setup: Setup) -> Section:
    names = ["q-learning"] + ([] if setup.tiny else ["toll-search", "rr"])
    rows, scoring, learning, steps = [], [], [], setup.steps(HORIZON)
    for family, options in TASKS[: 1 if setup.tiny else None]:
        make = functools.partial(gym.make, f"ns_envs/{family}-Piecewise-v0", **options)
        for name in names:  # loads the kernels
            ns_agents.run(ns_agents.make(name, short := make(horizon=50)), short)
        env = make(horizon=steps)
        mdp: Any = env.unwrapped.mdp  # type: ignore[attr-defined]
        optimum = setup.best(lambda _, mdp=mdp: mdp.performative_optimum(), mdp.cache.clear)
        agents = [functools.partial(ns_agents.make, name, env) for name in names]
        plays = [setup.best(functools.partial(ns_agents.run, env=env, regret=False), new) for new in agents]
        mdp.cache.clear()
        scored = setup.best(functools.partial(ns_agents.run, env=env), agents[0])
        snapshots = [(model.P(0), model.r(0)) for model in map(mdp.snapshot, np.linspace(0, 1, 5))]
        theirs = setup.best(lambda given=snapshots: [linear_program(*pair) for pair in given]) / 5
        solving = [duration(optimum), duration(scored / steps), f"{figure(theirs * steps / scored)}×"]
        rows.append([family, str(mdp.n_states), *solving, *(rate(steps / seconds) for seconds in plays)])
        if not options:
            scoring.append(scored * HORIZON / steps)
            learning.append(steps / plays[0] / 1e6)
    note = (
        "F*; a step with both regrets, and HiGHS on J*(x) against that; then steps a second, without regret."
    )
    yield Table("Performative tasks", note, ["", "States", "F*", "Scored", "Speed-up", *names], rows)
    yield Target(f"Both regrets for {HORIZON:,} steps", max(scoring), " s", at_most=2)
    yield Target("Q-learning on a performative task, steps a second", min(learning), " million", at_least=2)
