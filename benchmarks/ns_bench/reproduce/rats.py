"""The bridge experiment of Lecarpentier and Rachelson (NeurIPS 2019), by exact laws instead of samples."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import ns_agents
from ns_agents.planning.returns import ReturnDistribution
from ns_bench.reproduce.claims import Claim, plot, show_claims
from ns_bench.results.stats import Estimate

LEVEL = 0.05
EPISODES = 1008  # behind each cell of the paper's table
REPEATS = 20_000  # of that experiment, to find the range of its estimates
# The (mean, CVaR) of the discounted return at each epsilon, printed to two significant digits.
PUBLISHED = {
    "rats": {0.0: (-0.026, -0.81), 0.5: (-0.032, -0.81), 1.0: (0.67, 0.095)},
    "dp-snapshot": {0.0: (0.48, -0.90), 0.5: (-0.46, -0.90), 1.0: (-0.78, -0.90)},
    "dp-nsmdp": {0.0: (0.47, -0.90), 0.5: (-0.077, -0.81), 1.0: (0.66, -0.033)},
}


def reproduce(out: Path) -> None:
    show_claims(
        "The published table beside the exact values (preset paper, depth 4)",
        table_claims(),
        interval=f"95% of {EPISODES:,}-episode estimates",
    )
    show_claims("What the paper says of its method", method_claims())
    _draw(out / "rats.png")


def table_claims() -> Iterator[Claim]:
    """A published number is reproduced if sampling from the exact law could well have given it."""
    generator = np.random.default_rng(0)
    for name, cells in PUBLISHED.items():
        for epsilon, published in cells.items():
            law = _law(name, epsilon)
            shares = generator.multinomial(EPISODES, law.probabilities, REPEATS) / EPISODES
            sampled = [_statistics(ReturnDistribution(law.values, share)) for share in shares]
            ranges = np.quantile(sampled, [0.025, 0.975], axis=0).T
            for what, paper, exact, (low, high) in zip(
                ("mean", "CVaR"), published, _statistics(law), ranges, strict=True
            ):
                holds = float(f"{low:.2g}") <= paper <= float(f"{high:.2g}")
                label = f"{name}, epsilon {epsilon:g}: {what}"
                yield Claim(label, f"{paper:#.2g}", Estimate(exact, low, high), holds)


def method_claims() -> Iterator[Claim]:
    for rival in ("dp-snapshot", "dp-nsmdp"):
        lead = min(_law("rats", e).cvar(LEVEL) - _law(rival, e).cvar(LEVEL) for e in PUBLISHED["rats"])
        yield Claim(f"RATS's CVaR less {rival}'s, at the worst epsilon", "0 or more", lead, lead > -1e-9)

    published, deep = PUBLISHED["rats"][1.0][0], _law("rats", 1.0, depth=6).mean
    yield Claim("RATS's mean at epsilon 1 and the stated depth, 6", f"{published}", deep, deep > 0.6)

    env = gym.make("ns_envs/Bridge-v0", epsilon=0)
    closed, exact = (
        ns_agents.make("rats", env, preset="paper", adversary=kind) for kind in ("closed-form", "exact")
    )
    excess = max(
        np.max(closed.action_values(state, t) - exact.action_values(state, t))
        for t in range(closed.horizon)
        for state in range(closed.n_states)
    )
    yield Claim(
        "Largest excess of a Property 3 value over the worst case, epsilon 0", "0", excess, excess < 1e-9
    )


def _law(name: str, epsilon: float, preset: str | None = "paper", **params: Any) -> ReturnDistribution:
    env = gym.make("ns_envs/Bridge-v0", epsilon=epsilon)
    return ns_agents.return_distribution(ns_agents.make(name, env, preset=preset, **params), env)


def _statistics(law: ReturnDistribution) -> tuple[float, float]:
    return law.mean, law.cvar(LEVEL)


def _draw(path: Path) -> None:
    epsilons = np.linspace(0, 1, 41)
    curves = [(name, "paper", name, dash) for name, dash in zip(PUBLISHED, ("-", "-", "--"), strict=True)]
    with plot(path, 1, 2) as panels:
        for name, preset, label, dash in [*curves, ("rats", None, "rats, our defaults", ":")]:
            exact = np.array([_statistics(_law(name, epsilon, preset)) for epsilon in epsilons])
            for column, axes in enumerate(panels):
                (line,) = axes.plot(epsilons, exact[:, column], dash, label=label)
                if preset:
                    points = [cell[column] for cell in PUBLISHED[name].values()]
                    axes.plot(list(PUBLISHED[name]), points, "o", color=line.get_color(), fillstyle="none")
        panels[1].plot([], [], "o", color="grey", fillstyle="none", label="published")
        panels[0].set(xlabel="epsilon", title="Mean discounted return")
        panels[1].set(xlabel="epsilon", title=f"CVaR at {LEVEL:.0%}")
        panels[1].legend()
