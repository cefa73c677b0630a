"""SB3's agents, the share of their training time that is ours, and their twins in JAX."""

import functools
from typing import Any

import gymnasium as gym

import ns_agents
from ns_envs.wrappers import ObserveRich, RecordRegret
from timing.findings import Comparison, Section, Table, Target, figure, rate
from timing.stopwatch import Setup
from timing.tasks import HORIZON, drifting, size_columns

STEPS = 2100  # one whole PPO rollout and its update


def deep(setup: Setup) -> Section:
    names = ["ppo"] if setup.tiny else ["ppo", "a2c", "dqn"]
    _training_seconds(setup, names[0], drifting("Queue", 10, 400))  # loads torch and the kernels
    _our_seconds(Setup(tiny=True), 10)
    ours = [_our_seconds(setup, size) for size in setup.sizes]
    rows, shares = [], []
    for name in names:
        steps = setup.steps(STEPS)
        whole = _training_seconds(setup, name, drifting("Queue", 10, steps)) / steps
        shares += [100 * own / (whole + own) for own in ours]
        rows.append([name, rate(1 / whole), *(f"{figure(share)}%" for share in shares[-len(ours) :])])
    note = (
        f"Steps a second through `run` without regret, over {STEPS:,} steps of a small queue. Then the "
        "share of such training that stepping `RecordRegret` would take on each queue, the optimum included."
    )
    yield Table("Stable-Baselines3", note, ["", "Steps a second", *size_columns(setup.sizes)], rows)
    yield Target("The environment and regret, as a share of SB3 training", max(shares), "%", at_most=5)


def twins(setup: Setup) -> Section:
    rows, steps = [], setup.steps(STEPS)
    views = {"states": lambda env: env} | ({} if setup.tiny else {"vectors": ObserveRich})
    for name in ["dqn"] if setup.tiny else ["ppo", "dqn"]:
        for seen, wrap in views.items():
            env, rates = wrap(drifting("Queue", 10, steps)), []
            for agent in (f"jax-{name}", name):
                _training_seconds(Setup(tiny=True), agent, env, preset="sb3")  # compiles
                rates.append(steps / _training_seconds(setup, agent, env, preset="sb3"))
            ours, sb3, sbx = *rates, setup.peer(f"sbx {name} {seen}")
            rows.append([name.upper(), seen, rate(ours), rate(sb3), rate(sbx)])
            faster = ("SB3", sb3) if sbx and sb3 > sbx else ("SBX", sbx)
            yield Comparison(f"jax-{name} on {seen}", ours, *faster, at_least=15)
    note = (
        "Steps a second at SB3's settings, with two layers of 64, on Queue-Drift's states or on 64 numbers "
        "from `ObserveRich`. SBX steps an environment with the same spaces that does no work."
    )
    yield Table("Deep agents in JAX", note, ["Algorithm", "Observations", "Ours", "SB3", "SBX"], rows)


def _training_seconds(setup: Setup, name: str, env: gym.Env, **params: Any) -> float:
    play = functools.partial(ns_agents.run, env=env, regret=False, diagnostics=0)
    return setup.best(play, lambda: ns_agents.make(name, env, **params))


def _our_seconds(setup: Setup, size: int) -> float:
    steps = setup.steps(HORIZON)

    def play(env: gym.Env) -> None:
        env.action_space.seed(0)
        action = env.action_space.sample()  # a NumPy integer, as SB3 passes
        env.reset(seed=0)
        for _ in range(steps):
            env.step(action)

    return setup.best(play, lambda: RecordRegret(drifting("Queue", size, steps))) / steps
