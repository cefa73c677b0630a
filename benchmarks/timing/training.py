"""SB3's agents, the share of their training time that is ours, and their twins in JAX."""

import functools
from typing import Any

import gymnasium as gym

import ns_agents
from ns_envs.wrappers import ObserveRich, RecordRegret
from timing.findings import Section, Table, Target, figure, rate, ratio
from timing.stopwatch import Setup
from timing.tasks import HORIZON, drifting, size_columns

STEPS = 2100  # one whole PPO rollout and its update


def deep(setup: Setup) -> Section:
    names = ["ppo"] if setup.tiny else ["ppo", "a2c", "dqn", "ppo-restart", "dqn-window"]
    _training_seconds(setup, names[0], drifting("Queue", 10, 400))  # loads torch and the kernels
    _our_seconds(Setup(tiny=True), 10)
    ours = [_our_seconds(setup, size) for size in setup.sizes]
    rows, shares = [], []
    for name in names:
        row = [name]
        for size, own in zip(setup.sizes, ours, strict=True):
            steps = setup.steps(STEPS)
            whole = _training_seconds(setup, name, drifting("Queue", size, steps)) / steps
            shares.append(100 * own / (whole + own))
            row.append(f"{rate(1 / whole)}, {figure(shares[-1])}%")
        rows.append(row)
    note = (
        f"Steps a second through `run` without regret, over {STEPS:,} steps of Queue-Drift. Then the share "
        f"of training that a step through `RecordRegret` takes, averaged over {HORIZON:,} steps, J* included."
    )
    yield Table("Stable-Baselines3", note, ["", *size_columns(setup.sizes)], rows)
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
            faster = ratio(ours, sbx and max(sb3, sbx))
            yield Target(f"jax-{name} on {seen}, against the faster of SB3 and SBX", faster, "×", at_least=15)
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
