"""The switching random MDP of the NS-NAC paper (arXiv:2504.16415), and how regret scales on it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from matplotlib.ticker import LogLocator

import ns_agents
from ns_bench.output import terminal
from ns_bench.reproduce.claims import Claim, below, mean_of, plot, show_claims
from ns_bench.results.stats import Estimate
from ns_envs import NonStationaryMDP

SEEDS = 5
PAPER, TUNED, RANDOM = "ns-nac, preset paper", "ns-nac, our defaults", "random"
AGENTS = {PAPER: ("ns-nac", "paper"), TUNED: ("ns-nac", None), RANDOM: ("random", None)}
SUBLINEAR = 0.95  # an exponent nearer to 1 is a straight line for any practical purpose
NEAR_RANDOM = 0.8  # of random play's regret, which is a ceiling: up there, slow growth shows nothing
RIVALS = ("sw-ucrl2-cw", "var-ucrl2", "restart-q-ucb")


class PaperTask(NamedTuple):
    horizon: int = 50_000
    switches: int = 1000
    n_states: int = 50
    n_actions: int = 4


class Sweep(NamedTuple):
    label: str
    tasks: list[PaperTask]
    upper: tuple[int, int]  # the exponent in NS-NAC's regret bound, as a fraction
    lower: tuple[int, int]  # and in the lower bound for any learner


class Measured(NamedTuple):
    x: np.ndarray  # (seeds, tasks)
    regret: dict[str, np.ndarray]  # the same shape for each of AGENTS


# Each sweep varies the field that it is listed under. The last is ours: it gives the learner time to learn.
SWEEPS = [
    (
        "horizon",
        Sweep("T", [PaperTask(horizon=t) for t in (50_000, 100_000, 150_000, 250_000)], (5, 6), (2, 3)),
    ),
    (
        "switches",
        Sweep("the budget", [PaperTask(switches=n) for n in (10, 30, 100, 300, 1000)], (1, 6), (1, 3)),
    ),
    ("n_states", Sweep("S", [PaperTask(n_states=n) for n in (50, 100, 200)], (1, 2), (1, 3))),
    ("n_actions", Sweep("A", [PaperTask(n_actions=n) for n in (5, 10, 25)], (1, 2), (1, 3))),
    ("horizon", Sweep("T, 10 switches", [PaperTask(50_000 * 3**i, 10) for i in range(4)], (5, 6), (2, 3))),
]


def reproduce(out: Path) -> None:
    found = [
        (sweep, _measure(field, sweep)) for field, sweep in terminal.progress(SWEEPS, len(SWEEPS), "Sweeps")
    ]
    show_claims(
        "The paper's experiment (preset paper; the thresholds are ours)", experiment_claims(*found[0])
    )
    for agent in PAPER, TUNED:
        claims = [exponent_claim(sweep, measured, agent) for sweep, measured in found]
        show_claims(f"Does regret grow no faster than the bound? ({agent})", claims)
    _draw(out / "ns-nac.png", found)


def switching_mdp(task: PaperTask, seed: int) -> NonStationaryMDP:
    """Two random MDPs that take turns, changing `task.switches` times at even intervals."""
    generator = np.random.default_rng(seed)
    shape = task.n_states, task.n_actions
    P = generator.dirichlet(np.full(task.n_states, 0.5), (2, *shape))
    r = [generator.beta(0.5, 0.5, shape), generator.beta(0.2, 0.9, shape)]

    def weights(start: int, stop: int) -> np.ndarray:
        return np.eye(2)[np.arange(start, stop) * (task.switches + 1) // task.horizon % 2]

    return NonStationaryMDP.mixture(P, r, weights, horizon=task.horizon)


def exponent(x: np.ndarray, regret: np.ndarray) -> Estimate:
    """The slope of log regret against log x, fitted for each seed (row) and then averaged."""
    return mean_of([np.polyfit(*logs, 1)[0] for logs in zip(np.log(x), np.log(regret), strict=True)])


def exponent_claim(sweep: Sweep, measured: Measured, agent: str) -> Claim:
    ours = exponent(measured.x, measured.regret[agent])
    paper = "bound {}/{}, lower bound {}/{}".format(*sweep.upper, *sweep.lower)
    holds = below(ours, sweep.upper[0] / sweep.upper[1])
    learns = np.any(measured.regret[agent].mean(axis=0) < NEAR_RANDOM * measured.regret[RANDOM].mean(axis=0))
    return Claim(f"Exponent of {sweep.label}", paper, ours, None if holds and not learns else holds)


def experiment_claims(sweep: Sweep, by_horizon: Measured) -> Iterator[Claim]:
    growth = exponent(by_horizon.x, by_horizon.regret[PAPER])
    yield Claim("Exponent of T", f"sublinear: below {SUBLINEAR}", growth, below(growth, SUBLINEAR))
    ours = by_horizon.regret[PAPER][:, 0]
    share = mean_of(ours / by_horizon.regret[RANDOM][:, 0])
    yield Claim(
        "Regret over random play's", f"it learns: below {NEAR_RANDOM}", share, below(share, NEAR_RANDOM)
    )
    envs = [_env(sweep.tasks[0], seed) for seed in range(SEEDS)]
    for rival in RIVALS:
        ratio = mean_of(ours / [_regret(rival, "paper", env, seed) for seed, env in enumerate(envs)])
        yield Claim(f"Regret over {rival}'s", "comparable: below 1.25", ratio, below(ratio, 1.25))


def _measure(field: str, sweep: Sweep) -> Measured:
    shape = SEEDS, len(sweep.tasks)
    measured = Measured(np.empty(shape), {label: np.empty(shape) for label in AGENTS})
    for seed, column in np.ndindex(shape):
        task = sweep.tasks[column]
        env = _env(task, seed)
        by_budget = field == "switches"
        measured.x[seed, column] = (
            env.unwrapped.mdp.variation_budget().total if by_budget else getattr(task, field)
        )
        for label, (name, preset) in AGENTS.items():
            measured.regret[label][seed, column] = _regret(name, preset, env, seed)
    return measured


def _env(task: PaperTask, seed: int) -> Any:
    return gym.make("ns_envs/Tabular-v0", mdp=switching_mdp(task, seed))


def _regret(name: str, preset: str | None, env: Any, seed: int) -> float:
    agent = ns_agents.make(name, env, seed, preset=preset)
    regret: Any = ns_agents.run(agent, env, seed, record_every=agent.horizon).regret
    return float(regret[-1])


def _draw(path: Path, found: list[tuple[Sweep, Measured]]) -> None:
    with plot(path, 2, 3) as grid:
        for axes, (sweep, measured) in zip(grid.flat, found, strict=False):
            x = measured.x.mean(axis=0)
            for (label, regret), style in zip(
                measured.regret.items(), ("C0o-", "C1s-", "C7x--"), strict=True
            ):
                mean, low, high = np.transpose([mean_of(column) for column in regret.T])
                axes.loglog(x, mean, style, markersize=4, label=label)
                axes.fill_between(x, low, high, color=style[:2], alpha=0.15, linewidth=0)
            first = measured.regret[PAPER][:, 0].mean()
            slope = sweep.upper[0] / sweep.upper[1]
            axes.loglog(x, first * (x / x[0]) ** slope, "k:", label="the slope of the bound")
            axes.set(xlabel=sweep.label, ylabel="dynamic regret")
            axes.set_xticks(x, [f"{value:,.0f}" for value in x])
            axes.set_xticks([], minor=True)
            axes.yaxis.set_major_formatter("{x:,.0f}")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
            axes.set_yticks([], minor=True)
        grid.flat[-1].axis("off")
        grid.flat[-1].legend(*grid.flat[0].get_legend_handles_labels(), loc="center")
