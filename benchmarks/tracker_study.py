"""The figures of docs/tracker.md: `tracker` against published agents tuned for each task, and its ablation.

    python benchmarks/tracker_study.py [tune] [compare] [ablate] [grow] [--groups hard] --out results-tracker

Each step keeps what it has finished in the folder. Delete the folder's TOML files to tune again.
"""

import argparse
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import ns_bench
from ns_agents.tracker.agent import PARTS
from ns_bench.experiment.description import SUITES
from ns_bench.output.tables import markdown

PUBLISHED = [
    "discounted-ucrl2",
    "sw-ucrl2-cw",
    "sw-ucrl",
    "restart-ucrl2",
    "var-ucrl2",
    "ucrl2",
    "borl",
    "ns-nac",
    "borl-ns-nac",
    "restart-q-ucb",
]
ALL_RIVALS = [*PUBLISHED, "psrl", "q-learning"]
FLOOR = 0.01  # of random play's regret


def task(env_id: str, **options: Any) -> dict[str, Any]:
    return {"id": env_id, "options": options}


CHANGING = ["*-Piecewise", "*-Drift", "*-Lipschitz"]
UNSEEN = [
    task("Inventory-Drift", lead_time=2),
    task("Queue-Drift", buffer=29),
    task("GridWorld-Piecewise", size=8),
    task("RandomMDP-Lipschitz", n_states=50, branching=5),
    task("RiverSwim-Drift", n_states=12),
    task("Queue-Trace"),
    task("TwoState", horizon=20_000),
    task("Queue-Lipschitz", horizon=20_000),
    task("Inventory-Piecewise", horizon=20_000),
    task("RandomMDP-Drift", horizon=1_000_000),
    task("Queue-Piecewise", horizon=1_000_000),
]
HARD = SUITES["hard"]["envs"]
HORIZONS = [5000, 20_000, 80_000, 320_000, 1_000_000]


class Group(NamedTuple):
    envs: list[Any]
    rivals: list[str]  # each plays with its defaults, and tuned for each task
    seeds: int = 2
    trials: int = 20


GROUPS = {
    "hard": Group(HARD, ALL_RIVALS),
    "changing": Group(CHANGING, PUBLISHED, 3, 30),
    "stationary": Group(["*-Stationary"], ALL_RIVALS, 2, 30),
    "unseen": Group(UNSEEN, PUBLISHED),
}


def tune(out: Path, workers: int | None, groups: dict[str, Group]) -> None:
    for title, group in groups.items():
        for name in group.rivals:
            if not (tuned := out / f"{title}-{name}.toml").exists():
                draft = out / "draft.toml"
                effort: dict[str, Any] = {"seeds": group.seeds, "trials": group.trials}
                ns_bench.tune(name, envs=group.envs, per_task=True, out=draft, workers=workers, **effort)
                draft.rename(tuned)


def compare(out: Path, workers: int | None, groups: dict[str, Group]) -> None:
    for title, group in groups.items():
        files = [tomllib.loads((out / f"{title}-{name}.toml").read_text("utf-8")) for name in group.rivals]
        agents = ["tracker", *group.rivals, *(entry for file in files for entry in file["agents"])]
        runs = ns_bench.run(envs=group.envs, agents=agents, out=out, workers=workers, report=False)
        regret = excess_regret(runs)
        others = regret.drop(columns="tracker")
        ratio = regret["tracker"] / others.min(axis=1)
        columns = {
            f"Task ({title})": regret.index.map(short_name),
            "tracker": regret["tracker"].map("{:.1%}".format),
            "Best rival": others.idxmin(axis=1).str.removesuffix(" (tuned per task)"),
            "Its regret": others.min(axis=1).map("{:.1%}".format),
            "Ratio": ratio.map("{:.2f}".format),
        }
        cells = pd.DataFrame(columns)
        for name, mean in (by_group(ratio, runs) | {"All": geometric_mean(ratio)}).items():
            cells.loc[name] = [f"Geometric mean: {name}", "", "", "", f"{mean:.2f}"]
        print(markdown(cells))


def ablate(out: Path, workers: int | None, groups: dict[str, Group]) -> None:
    """On the hard suite, and on the standard suite's Piecewise tasks as one more group."""
    agents = ["tracker", *({"name": "tracker", "params": {"without": part}, "label": part} for part in PARTS)]
    envs = [*HARD, {"id": "*-Piecewise", "group": "Piecewise"}]
    runs = ns_bench.run(envs=envs, agents=agents, seeds=3, out=out, workers=workers, report=False)
    regret, rows = excess_regret(runs), []
    for part in PARTS:
        ratio = regret[part] / regret["tracker"]
        group, most = max(by_group(ratio, runs).items(), key=lambda item: item[1])
        rows.append((part, f"{geometric_mean(ratio):.2f}", f"{most:.2f}", group))
    print(markdown(pd.DataFrame(rows, columns=["without=", "All tasks", "At most", "In the group"])))


def grow(out: Path, workers: int | None, groups: dict[str, Group]) -> None:
    """Regret against the horizon T, with a budget of 0.2 sqrt(T). The fit leaves out the last."""
    cases = [{"horizon": horizon, "budget": round(0.2 * horizon**0.5, 1)} for horizon in HORIZONS]
    agents = ["tracker", "discounted-ucrl2", "sw-ucrl2-cw", "psrl", "q-learning"]
    envs = {"id": "RandomMDP-Drift", "sweep": cases}
    runs = ns_bench.run(envs=envs, agents=agents, seeds=5, out=out, workers=workers, report=False)
    regret = runs.pivot_table("regret", "agent", "horizon")
    exponent = np.polyfit(np.log(HORIZONS[:-1]), np.log(regret[HORIZONS[:-1]].T), 1)[0]
    cells = regret.map("{:,.0f}".format).rename(columns="{:,}".format)
    print(markdown(cells.assign(Exponent=[f"{x:.2f}" for x in exponent]).reset_index()))


def by_group(ratio: pd.Series, runs: pd.DataFrame) -> dict[str, float]:
    names = runs.groupby("env")["group"].first() if "group" in runs else {}
    return ratio.groupby(ratio.index.map(names), sort=False).agg(geometric_mean).to_dict()


def short_name(env: str) -> str:
    return env.removeprefix("ns_envs/").replace("-v0", "")


def excess_regret(runs: pd.DataFrame) -> pd.DataFrame:
    """Mean regret beyond the oracle's, over random play's, floored: a row a task, a column an agent."""
    means = runs.groupby(["env", "agent"], sort=False)[["regret", "oracle_regret", "random_regret"]].mean()
    share = (means["regret"] - means["oracle_regret"]) / (means["random_regret"] - means["oracle_regret"])
    return share.clip(lower=FLOOR).unstack().loc[runs["env"].unique()]


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))


if __name__ == "__main__":
    steps = {"tune": tune, "compare": compare, "ablate": ablate, "grow": grow}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("steps", nargs="+", choices=steps)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS, help="to tune and compare on")
    parser.add_argument("--out", type=Path, default=Path("results-tracker"))
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    for step in arguments.steps:
        steps[step](arguments.out, arguments.workers, {name: GROUPS[name] for name in arguments.groups})
