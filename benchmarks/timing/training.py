"""The deep agents, and the share of their training time that is ours."""

import functools

import gymnasium as gym

import ns_agents
from ns_envs.wrappers import RecordRegret
from timing.findings import Section, Table, Target, figure, rate
from timing.stopwatch import Setup
from timing.tasks import HORIZON, drifting, size_columns

STEPS = 2100  # one whole PPO rollout and its update


def deep(setup: Setup) -> Section:
    names = [name for name in ns_agents.names() if ns_agents.agent_class(name).kind == "deep"]
    names = names[:1] if setup.tiny else names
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


def _training_seconds(setup: Setup, name: str, env: gym.Env) -> float:
    return setup.best(
        functools.partial(ns_agents.run, env=env, regret=False), lambda: ns_agents.make(name, env)
    )


def _our_seconds(setup: Setup, size: int) -> float:
    steps = setup.steps(HORIZON)

    def play(env: gym.Env) -> None:
        env.action_space.seed(0)
        action = env.action_space.sample()  # a NumPy integer, as SB3 passes
        env.reset(seed=0)
        for _ in range(steps):
            env.step(action)

    return setup.best(play, lambda: RecordRegret(drifting("Queue", size, steps))) / steps
