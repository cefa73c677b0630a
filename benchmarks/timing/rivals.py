"""The agents that have a target, each beside the implementation that sets it."""

import collections
import functools
from typing import Any

import gymnasium as gym
import numpy as np

import ns_agents
from literal_ns_nac import literal_ns_nac
from timing.findings import NO_PEER, Comparison, Section, Table, Target, duration, rate, ratio
from timing.playing import MakeEnv, figures, run_rate, tabular_names
from timing.stopwatch import Setup
from timing.tasks import HORIZON, drifting

RATS_DEPTH = 6


def rivals(setup: Setup) -> Section:
    rows: list[list[str]] = []

    def ours(name: str, task: str, make_env: MakeEnv, horizon: int = HORIZON, **params: Any) -> float:
        found = figures(setup, name, make_env, horizon, **params)
        label = " ".join([name, *(f"{key}={value!r}" for key, value in params.items())])
        rows.append([label, task, f"{found.horizon:,}", rate(found.rate), duration(found.fresh)])
        return found.rate

    dense = "RandomMDP-Drift, 50 dense states", functools.partial(drifting, "RandomMDP", None, n_states=50)
    nac = ours("ns-nac", *dense, 10 * HORIZON)
    long = setup.steps(10 * HORIZON)
    sparse_nac = run_rate(setup, "ns-nac", drifting("RandomMDP", setup.sizes[-1], long))
    rows.append(["ns-nac", "RandomMDP-Drift, 1,000 sparse states", f"{long:,}", rate(sparse_nac), ""])
    literal = _literal_rate(setup, dense[1](HORIZON))
    rows.append(["NS-NAC as a literal NumPy loop", dense[0], "", rate(literal), ""])
    yield Target("NS-NAC at 50 states", nac / 1e6, "M steps/s", at_least=10)
    yield Comparison("ns-nac, 50 states", nac, "A NumPy loop", literal, at_least=200)
    yield Target("NS-NAC, cost of a step at 1,000 sparse states against 50", nac / sparse_nac, "×", at_most=2)
    if "tracker" in tabular_names(setup):
        yield Target("tracker at 50 states", ours("tracker", *dense) / 1e3, "k steps/s", at_least=500)

    for n in (6, 50):
        river = f"RiverSwim-Stationary, {n} states", functools.partial(_river, n)
        slower = min(ours("ucrl2", *river), ours("ucrl2", *river, preset="paper"))
        peer = setup.peer(f"ucrl2 {n}")
        rows.append(["statisticalrl-learners UCRL2", f"Its RiverSwim, {n} states", "100,000", rate(peer), ""])
        yield Comparison(f"ucrl2, {n} states", slower, "statisticalrl", peer, at_least=50)
    for name in ("sw-ucrl2-cw", "borl"):
        work = f"{name} at 50 dense states, against that UCRL2 on RiverSwim-50"
        yield Target(work, ratio(ours(name, *dense), peer), "×", at_least=10)

    columns = ["Agent", "Task", "Horizon", "Steps a second", "Fresh run with regret"]
    yield Table("Agents beside their peers", "Steps a second are without regret.", columns, rows)


def rats(setup: Setup) -> Section:
    seconds = _decision_seconds(setup)
    peer = setup.peer("ns-gym rats")
    rows = [
        [f"rats, bridge, depth {RATS_DEPTH}", duration(seconds)],
        ["ns-gym's RATS, its lake, depth 5", duration(1 / peer) if peer else NO_PEER],
    ]
    note = "One `act` in the start state. The snapshot changes between calls, so each one searches anew."
    yield Table("A RATS decision", note, ["", "Time"], rows)
    yield Comparison(f"rats, depth {RATS_DEPTH}", 1 / seconds, "NS-Gym's, depth 5", peer)
    yield Target(f"A RATS decision on the bridge at depth {RATS_DEPTH}", seconds * 1e6, " µs", at_most=25)


def _decision_seconds(setup: Setup) -> float:
    env = gym.make("ns_envs/Bridge-v0")
    agent, (state, _) = ns_agents.make("rats", env, depth=RATS_DEPTH), env.reset(seed=0)
    times = [0, 1, 2] * setup.steps(500)

    def decide() -> None:
        for t in times:
            agent.act(state, t)

    decide()
    return setup.best(decide) / len(times)


def _river(n_states: int, horizon: int) -> gym.Env:
    return gym.make("ns_envs/RiverSwim-Stationary-v0", n_states=n_states, horizon=horizon)


def _literal_rate(setup: Setup, env: Any) -> float:
    agent, steps = ns_agents.make("ns-nac", env), setup.steps(2000)
    settings = {name: getattr(agent, name) for name in ("critic_lr", "actor_lr", "gain_lr", "radius")}

    def play() -> None:
        loop = literal_ns_nac(
            lambda state, action: env.step(action)[:2],
            np.random.default_rng(0).random,
            env.reset(seed=0)[0],
            (agent.n_states, agent.n_actions),
            steps,
            restarts=1,
            **settings,
        )
        collections.deque(loop, maxlen=0)

    return steps / setup.best(play)
