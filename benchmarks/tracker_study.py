"""The figures of docs/tracker.md: `tracker` against published agents tuned for each task, and its ablation.

    python benchmarks/tracker_study.py [tune] [compare] [ablate] --out results-tracker

Each step keeps what it has finished in the folder. Delete the folder's TOML files to tune again.
"""

import argparse
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ns_bench
from ns_agents.tracker.agent import PARTS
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
STATIONARY_RIVALS = ["psrl", "q-learning"]  # compared on stationary tasks too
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
# Tasks, rivals, and the seeds and trials that each rival is tuned with on each task.
GROUPS: dict[str, tuple[list[Any], list[str], int, int]] = {
    "changing": (CHANGING, PUBLISHED, 3, 30),
    "stationary": (["*-Stationary"], PUBLISHED + STATIONARY_RIVALS, 2, 30),
    "unseen": (UNSEEN, PUBLISHED, 2, 20),
}


def tune(out: Path, workers: int | None) -> None:
    for group, (envs, rivals, seeds, trials) in GROUPS.items():
        for name in rivals:
            if not (tuned := out / f"{group}-{name}.toml").exists():
                draft = out / "draft.toml"
                ns_bench.tune(
                    name, envs=envs, seeds=seeds, trials=trials, per_task=True, out=draft, workers=workers
                )
                draft.rename(tuned)


def compare(out: Path, workers: int | None) -> None:
    for group, (envs, rivals, _, _) in GROUPS.items():
        files = [tomllib.loads((out / f"{group}-{name}.toml").read_text("utf-8")) for name in rivals]
        agents = ["tracker", *rivals, *(entry for file in files for entry in file["agents"])]
        regret = excess_regret(ns_bench.run(envs=envs, agents=agents, out=out, workers=workers, report=False))
        others = regret.drop(columns="tracker")
        ratio = regret["tracker"] / others.min(axis=1)
        columns = {
            f"Task ({group})": regret.index.map(short_name),
            "tracker": regret["tracker"].map("{:.1%}".format),
            "Best rival": others.idxmin(axis=1).str.removesuffix(" (tuned per task)"),
            "Its regret": others.min(axis=1).map("{:.1%}".format),
            "Ratio": ratio.map("{:.2f}".format),
        }
        cells = pd.DataFrame(columns)
        cells.loc["mean"] = ["Geometric mean", "", "", "", f"{geometric_mean(ratio):.2f}"]
        print(markdown(cells))


def ablate(out: Path, workers: int | None) -> None:
    agents = ["tracker", *({"name": "tracker", "params": {"without": part}, "label": part} for part in PARTS)]
    runs = ns_bench.run(envs=CHANGING + UNSEEN, agents=agents, out=out, workers=workers, report=False)
    regret = excess_regret(runs)
    ratios = {part: regret[part] / regret["tracker"] for part in PARTS}
    rows = [
        (part, f"{geometric_mean(ratio):.2f}", f"{ratio.max():.2f}", short_name(ratio.idxmax()))
        for part, ratio in ratios.items()
    ]
    print(
        markdown(pd.DataFrame(rows, columns=["without=", "Regret, over the whole agent's", "At worst", "On"]))
    )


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
    steps = {"tune": tune, "compare": compare, "ablate": ablate}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("steps", nargs="+", choices=steps)
    parser.add_argument("--out", type=Path, default=Path("results-tracker"))
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    for step in arguments.steps:
        steps[step](arguments.out, arguments.workers)
