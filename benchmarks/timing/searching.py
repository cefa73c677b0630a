"""Simulations a second in Monte Carlo tree search."""

import gymnasium as gym

import ns_agents
from timing.findings import Section, Table, Target, rate
from timing.stopwatch import Setup
from timing.tasks import drifting

SIMULATIONS = (100, 10_000)


def mcts(setup: Setup) -> Section:
    envs = {name: gym.make(f"ns_envs/{name}-v0") for name in ("Bridge", "Crossing")}
    envs |= {f"Inventory, {size:,} states": drifting("Inventory", size, 400) for size in setup.sizes}
    rates = {name: [_rate(setup, env, setup.steps(n)) for n in SIMULATIONS] for name, env in envs.items()}
    rows = [[name, *map(rate, row)] for name, row in rates.items()]
    note = "Simulations a second through `act` in the start state, by the simulations in a decision."
    yield Table("Tree search", note, ["", *(f"{n:,}" for n in SIMULATIONS)], rows)
    yield Target("mcts", min(map(min, rates.values())) / 1e3, "k simulations/s", at_least=440)


def _rate(setup: Setup, env: gym.Env, simulations: int) -> float:
    agent, (state, _) = ns_agents.make("mcts", env, simulations=simulations), env.reset(seed=0)
    decisions = setup.steps(max(SIMULATIONS)) // simulations
    agent.act(state, 0)
    return simulations * decisions / setup.best(lambda: [agent.act(state, 0) for _ in range(decisions)])
