"""Run or resume suites, and rewrite their tables in leaderboard.md and their pictures in images/."""

import argparse
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

import ns_bench
from ns_bench import cli
from ns_bench.experiment.catalogue import short
from ns_bench.output import drawing, figures, tables
from ns_bench.output.page import POOLED_CVAR
from ns_bench.results import manifest
from ns_bench.results.manifest import Pair
from ns_envs.scoring import MEASURES
from timing.pages import code_version, with_block

DOCS = Path(__file__).parent
PICTURED_CROSSING = "Pass [lipschitz=0.03]"
SHOWN_CROSSINGS = {
    "Pass [lipschitz=0.01]": "Pass, L = 0.01",
    PICTURED_CROSSING: "Pass, L = 0.03",
    "Pass [lipschitz=0.1]": "Pass, L = 0.1",
    "Cliff [lipschitz=0.03]": "Cliff, L = 0.03",
    "Lake [lipschitz=0.03]": "Lake, L = 0.03",
}


def overall(runs: pd.DataFrame) -> pd.DataFrame:
    """The leaderboard's cells, without the two agents that define relative regret."""
    cells = tables.leaderboard_cells(ns_bench.leaderboard(runs))
    return cells[~cells["Agent"].isin(["oracle", "random"])].drop(columns=["Rank", "Tasks", "Runs", "s/run"])


def with_groups(cells: pd.DataFrame, runs: pd.DataFrame, digits: int) -> str:
    """A table of `cells` with a further column for each group of tasks."""
    groups = ns_bench.group_scores(runs)
    groups = groups[groups["agent"].isin(cells["Agent"])]
    scores = groups.pivot(index="agent", columns="group", values="iqm")[groups["group"].unique()]
    reach = groups[["low", "high"]].sub(groups["iqm"], axis="index").abs().max().max()
    table = tables.markdown(cells.join(rounded(scores, digits), on="Agent"))
    return f"{table}\nA group's 95% interval reaches up to {reach:.{digits}f} either side of its score.\n"


def rounded(values: pd.DataFrame, digits: int) -> pd.DataFrame:
    return values.map(lambda value: f"{value:z.{digits}f}")


def plain_table(runs: pd.DataFrame) -> str:
    return tables.markdown(overall(runs))


def grouped_table(runs: pd.DataFrame) -> str:
    return with_groups(overall(runs), runs, 2)


def games_table(runs: pd.DataFrame) -> str:
    """Regret a step has no fixed scale, so the references stay, and opponents are not summed up."""
    return with_groups(tables.leaderboard_cells(ns_bench.leaderboard(runs))[["Told", "Agent"]], runs, 3)


def planning_table(runs: pd.DataFrame) -> str:
    summary = ns_bench.summary(runs).set_index(["env", "agent"])
    shown = [
        (env, name, measure)
        for env, name in SHOWN_CROSSINGS.items()
        for measure in ("mean_return", "cvar_return")
    ]
    continuing = runs["env"][runs["relative_regret"].notna()].unique()
    shown += [(env, short(env).partition(" [")[0], "relative_regret") for env in continuing]
    rows = {(name, MEASURES[measure].title): summary[measure][env] for env, name, measure in shown}
    cells = rounded(pd.DataFrame(rows).T[runs["agent"].unique()], 2).replace("nan", tables.BLANK)
    return tables.markdown(cells.reset_index(names=["Task", "Measure"]))


def leaderboard_figure(runs: pd.DataFrame, pairs: list[Pair]) -> Figure:
    scale = MEASURES["relative_regret"].scale
    assert scale
    return figures.leaderboard(ns_bench.leaderboard(runs), drawing.looks(pairs), scale)


def crossing_figure(runs: pd.DataFrame, pairs: list[Pair]) -> Figure:
    summary = ns_bench.summary(runs[runs["env"] == PICTURED_CROSSING])
    own = [pair for pair in pairs if pair.env["label"] == PICTURED_CROSSING]
    return figures.versus(summary, own, drawing.looks(pairs), POOLED_CVAR)


class Board(NamedTuple):
    options: str  # of `ns-bench run`. They leave out the deep agents, which would take hours.
    table: Callable[[pd.DataFrame], str]
    pictures: dict[str, Callable[[pd.DataFrame, list[Pair]], Figure]] = {}


BOARDS = {
    "standard": Board("--kinds learner planner", plain_table),
    "hard": Board("--kinds learner", grouped_table, {"leaderboard.png": leaderboard_figure}),
    "planning": Board("", planning_table, {"planning.png": crossing_figure}),
    "control": Board("--agents rls idle", plain_table),
    "constrained": Board("", plain_table),
    "performative": Board("", grouped_table),
    "games": Board("", games_table),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suites", nargs="+", choices=list(BOARDS), default=list(BOARDS), help="(default: all)")
    add("--out", type=Path, default=Path("results-leaderboards"), help="gets a folder for each suite")
    add("--page", type=Path, default=DOCS / "leaderboard.md", help="pictures go to images/ beside it")
    add("--workers", help="as for ns-bench run")
    add("--seeds", help="as for ns-bench run, for a trial")
    add("--horizon", help="as for ns-bench run, for a trial")
    given = parser.parse_args()

    def passed_on(*names: str) -> list[str]:
        return [f"--{name}={value}" for name in names if (value := getattr(given, name))]

    version = code_version()
    for suite in given.suites:
        board, folder = BOARDS[suite], given.out / suite
        command = ["run", suite, *board.options.split(), *passed_on("seeds", "horizon")]
        if cli.main([*command, "--out", str(folder), "--replace", "--no-report", *passed_on("workers")]):
            sys.exit(f"The {suite} suite did not finish, so its table is left as it was.")
        runs = ns_bench.load(folder)
        block = f"{board.table(runs)}\nFrom `ns-bench {shlex.join(command)}` at {version}.\n"
        given.page.write_text(with_block(given.page.read_text("utf-8"), suite, block), "utf-8")
        for name, draw in board.pictures.items():
            with drawing.style():
                draw(runs, manifest.read(folder)).savefig(given.page.parent / "images" / name, dpi=130)


if __name__ == "__main__":
    main()
