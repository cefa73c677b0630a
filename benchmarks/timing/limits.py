"""Tasks with a cost limit: J*_t beside a linear program, and the learners on the compiled loop."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np

import ns_agents
from ns_envs import NonStationaryMDP
from timing.findings import Section, Table, Target, duration, figure, rate
from timing.solving import SAMPLED_TIMES, linear_program
from timing.stopwatch import Setup
from timing.tasks import HORIZON, model

TASKS: list[Any] = [("Queue", {}), ("Inventory", {}), ("GridWorld", {}), ("Queue", {"buffer": 99})]


def constrained(setup: Setup) -> Section:
    names = ["q-learning"] + ([] if setup.tiny else ns_agents.names("constrained"))
    rows, scoring, learning, steps = [], [], [], setup.steps(HORIZON)
    for family, options in TASKS[: 1 if setup.tiny else None]:
        make = functools.partial(gym.make, f"ns_envs/Constrained{family}-Drift-v0", **options)
        for name in names:  # loads the kernels
            ns_agents.run(ns_agents.make(name, short := make(horizon=50)), short)
        env = make(horizon=steps)
        mdp = model(env)
        ours = setup.best(lambda _, mdp=mdp: mdp.optimal_gains(), mdp.cache.clear) / steps
        theirs = _program_seconds(setup, mdp)
        play = functools.partial(ns_agents.run, env=env, regret=False)
        rates = [steps / setup.best(play, functools.partial(ns_agents.make, name, env)) for name in names]
        solving = [duration(ours), duration(theirs), f"{figure(theirs / ours)}×"]
        rows.append([family, str(mdp.n_states), *solving, *map(rate, rates)])
        if not options:
            scoring.append(ours * HORIZON)
            learning.append(rates[0] / 1e6)
    note = "J* under the limit, for each step; HiGHS on one snapshot; then steps a second, without regret."
    yield Table("Cost limits", note, ["", "States", "J*", "HiGHS", "Speed-up", *names], rows)
    yield Target(f"Constrained J* for {HORIZON:,} steps", max(scoring), " s", at_most=2)
    yield Target("Q-learning under a cost limit, steps a second", min(learning), " million", at_least=2)


def _program_seconds(setup: Setup, mdp: NonStationaryMDP) -> float:
    times = np.linspace(0, mdp.horizon - 1, SAMPLED_TIMES).astype(int)
    programs = [(mdp.P(t), mdp.r(t), mdp.c(t).reshape(1, -1), [mdp.cost_limit(t)]) for t in times]
    return setup.best(lambda: [linear_program(*program) for program in programs]) / SAMPLED_TIMES
