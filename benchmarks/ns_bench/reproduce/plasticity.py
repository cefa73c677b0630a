"""Loss of plasticity (Dohare et al., Nature 2024) and its remedies, on a task whose optimum never moves.

The observation's entries are shuffled at even intervals, so each period poses an equally hard problem.
A network that does worse in late periods than in early ones has become worse at learning.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ns_bench import runner
from ns_bench.output.reporting import curves
from ns_bench.reproduce.claims import Claim, below, mean_of, plot, show_claims

HORIZON, PERIOD, SEEDS = 250_000, 5000, 5
PARTS = 10  # of a run, each with a whole number of periods. Claims compare the first two with the last two
STEADY = 0.05  # a smaller rise in relative regret counts as none
PLAIN = "no remedy"
# Constants are stated here, so that the experiment does not follow the agent's tuning.
REMEDIES: dict[str, dict[str, float]] = {
    "l2-init": {"strength": 1e-4},
    "shrink-and-perturb": {"share": 1e-3},
    "redo": {"threshold": 0.1, "period": 100},
    "continual-backprop": {"rate": 1e-4, "maturity": 1000, "decay": 0.99},
}
DQN = {
    "network": [32, 32],
    "centre": True,
    "learning_rate": 0.001,
    "gamma": 0.9,
    "buffer_size": 2000,
    "batch_size": 32,
    "train_freq": 4,
    "target_update_interval": 128,
    "exploration_final_eps": 0.05,
    "exploration_fraction": 0.0,
    "learning_starts": 100,
    "tau": 1.0,
    "max_grad_norm": 10.0,
}


class Measured(NamedTuple):
    """Each is (seeds, PARTS)."""

    regret: np.ndarray  # relative, within the part
    dead: np.ndarray  # the mean share of dead units


def reproduce(out: Path) -> None:
    folder = out / "plasticity"
    runs = runner.run(experiment(), out=folder, replace=True, report=False)
    if (runs["status"] != "ok").any():
        raise ValueError(f"Some runs failed: see {folder / 'failures'}.")
    found = {str(label): measured(own) for label, own in curves(folder).groupby("agent", sort=False)}
    show_claims("From the first fifth of a run to the last (the task and thresholds are ours)", claims(found))
    _draw(out / "plasticity.png", found)


def experiment() -> dict[str, Any]:
    task = {"id": "GridWorld-Stationary", "wrappers": [{"name": "ObserveRich", "shuffle_every": PERIOD}]}
    variants = {PLAIN: DQN} | {x: DQN | {"plasticity": {"name": x} | own} for x, own in REMEDIES.items()}
    agents = [{"name": "jax-dqn", "label": label, "params": params} for label, params in variants.items()]
    return {"envs": [task], "agents": agents, "horizon": HORIZON, "seeds": SEEDS}


def measured(own: pd.DataFrame) -> Measured:
    """From one agent's rows of `ns_bench.curves`."""

    def series(name: str) -> pd.DataFrame:
        return own[own["series"] == name].pivot(index="step", columns="seed", values="value")

    edges = np.linspace(0, HORIZON, PARTS + 1)
    ours, oracle, random = (
        np.diff([np.interp(edges, sums.index, sums[seed]) for seed in sums])
        for sums in map(series, ("regret", "oracle_regret", "random_regret"))
    )
    dead = series("dead_units")
    by_part = dead.groupby(pd.cut(dead.index, edges), observed=False).mean()
    return Measured((ours - oracle) / (random - oracle), by_part.to_numpy().T)


def claims(found: dict[str, Measured]) -> Iterator[Claim]:
    plain = found[PLAIN]
    for what, values in ("regret", plain.regret), ("dead units", plain.dead):
        rise = mean_of(_late(values) - _early(values))
        holds = below(rise, STEADY)
        yield Claim(
            f"No remedy: rise in {what}", f"above {STEADY}", rise, None if holds is None else not holds
        )
    for name in REMEDIES:
        regret = found[name].regret
        gap, rise = mean_of(_late(regret) - _late(plain.regret)), mean_of(_late(regret) - _early(regret))
        yield Claim(f"{name}: late regret less no remedy's", "it helps: below 0", gap, below(gap, 0))
        yield Claim(f"{name}: rise in regret", f"none: below {STEADY}", rise, below(rise, STEADY))


def _early(values: np.ndarray) -> np.ndarray:
    return values[:, : PARTS // 5].mean(axis=1)


def _late(values: np.ndarray) -> np.ndarray:
    return _early(values[:, ::-1])


def _draw(path: Path, found: dict[str, Measured]) -> None:
    middles = (np.arange(PARTS) + 0.5) * HORIZON / PARTS / PERIOD
    with plot(path, 1, 2) as grid:
        for label, colour in ({PLAIN: "k"} | {name: f"C{i}" for i, name in enumerate(REMEDIES)}).items():
            for axes, values in zip(grid, found[label], strict=True):
                axes.plot(middles, values.mean(axis=0), color=colour, label=label)
                spread = values.min(axis=0), values.max(axis=0)
                axes.fill_between(middles, *spread, color=colour, alpha=0.12, linewidth=0)
        for axes, name in zip(grid, ("relative regret", "share of units that are dead"), strict=True):
            axes.set(xlabel="shuffles so far", ylabel=name, ylim=(0, None))
        grid[0].figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
