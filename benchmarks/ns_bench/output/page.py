"""report.html: one file with its figures inside. Each figure is also saved beside it as a PDF."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from ns_bench.execution import measure
from ns_bench.experiment import catalogue
from ns_bench.output import drawing, figures, tables
from ns_bench.output.sweep_figures import sweep_figures
from ns_bench.results import stats
from ns_bench.results.manifest import Pair
from ns_bench.results.runs import Results
from ns_bench.results.store import write_atomically
from ns_envs.scoring.measures import MEASURES, RECOVERY_LEVEL

MOST_SERIES = 10  # drawn for each task; `curves` has them all
POOLED_CVAR = MEASURES["cvar_return"]._replace(title="CVaR 5%, pooled over seeds", versus="mean_return")


class Picture(NamedTuple):
    svg: Markup
    pdf: str


class Section(NamedTuple):
    """One task's part of the page."""

    name: str
    env: dict[str, Any]
    cells: pd.DataFrame
    agents: pd.Series
    pictures: list[Picture]
    notes: list[str]


def render(folder: Path, found: Results, analysis: tables.Analysis, stamp: str) -> str:
    runs, (summary, odds, boards, fits, groups) = found.table, analysis
    look = drawing.looks(found.pairs)
    ranked_by = stats.board_measure(runs)
    numbers = itertools.count(1)
    (folder / "figures").mkdir(exist_ok=True)

    def picture(name: str, figure: Figure) -> Picture:
        slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:80].strip("-")
        pdf = f"figures/ns-{next(numbers):03}-{slug}.pdf"
        write_atomically(folder / pdf, _saved(figure, "pdf", metadata={"CreationDate": None}), sync=False)
        svg = _saved(figure, "svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])).decode()
        return Picture(Markup(svg[svg.index("<svg") :]), pdf)  # Matplotlib has escaped the labels.

    with drawing.style():
        drawn = {title: figures.leaderboard(board, look, ranked_by.scale) for title, board in boards.items()}
        if drawn:
            write_atomically(folder / "leaderboard.png", _saved(next(iter(drawn.values())), "png", dpi=130))
        board_views = [
            (title, boards[title], tables.leaderboard_cells(boards[title]), picture("leaderboard", figure))
            for title, figure in drawn.items()
        ]
        tasks = []
        for label, rows in summary.groupby("env", sort=False):
            name, pairs = catalogue.short(label), [pair for pair in found.pairs if pair.env["label"] == label]
            pictures = [
                picture(f"{name}-{what}", figure) for what, figure in _task_figures(found, pairs, rows, look)
            ]
            cells = tables.summary_cells(rows).drop(columns="Task", errors="ignore")
            notes = [*filter(None, [pairs[0].env["note"]]), *tables.notes(runs[runs["env"] == label])]
            tasks.append(Section(name, pairs[0].env, cells, rows["agent"], pictures, notes))
        sweeps = [
            picture(f"sweep-{name}", figure)
            for name, figure in sweep_figures(found.pairs, summary, fits, look)
        ]

    loader = jinja2.PackageLoader("ns_bench", "output")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.globals.update(zip=zip, dumps=json.dumps, n_runs=tables.n_runs)
    unscored = runs[(runs["status"] == "ok") & runs[ranked_by.name].isna()]
    return environment.get_template("page.html").render(
        stamp=stamp,
        runs=runs,
        unfinished=runs[runs["status"] != "ok"].groupby(["agent", "status"], sort=False).size(),
        holes=found.holes(),
        commands=dict.fromkeys(command for pair in found.pairs for command in pair.commands),
        look=look,
        boards=board_views,
        scale=ranked_by.scale,
        groups=tables.group_cells(groups, next(iter(boards.values()))) if len(groups) else None,
        unscored=unscored["env"].map(catalogue.short).unique(),
        ranked=_compared(runs, odds, boards),
        odds={(row.agent, row.rival): row for row in odds.itertuples()},
        tasks=tasks,
        sweeps=sweeps,
        agents={(pair.agent["label"], pair.agent["digest"]): pair for pair in found.pairs}.values(),
        versions=sorted(
            {item for x in found.records.values() for item in json.loads(x.settings)["versions"].items()}
        ),
        bold_note=tables.BOLD_NOTE,
        damage=found.damage_notes(),
        board_notes=tables.notes(runs.assign(outside=False, law=None)),
        grid=tables.ablation_cells(runs, summary),
        returns=tables.return_cells(summary),
        returns_title=tables.RETURNS_TITLE,
        fits=tables.exponent_cells(fits),
        recovery_level=RECOVERY_LEVEL,
        reference_runs=measure.REFERENCE_RUNS,
    )


def _task_figures(
    found: Results, pairs: list[Pair], rows: pd.DataFrame, look: dict[str, Any]
) -> Iterator[tuple[str, Figure]]:
    has_laws = "law" in rows and rows["law"].notna().any()
    for x in [*MEASURES.values(), *[POOLED_CVAR] * bool(has_laws)]:
        if x.versus and len(rows.reindex(columns=[x.name, x.versus]).dropna()):
            yield f"{x.versus}-against-{x.name}", figures.versus(rows, pairs, look, x)
    names = dict.fromkeys(
        name for pair in pairs for run in found.finished(pair).values() for name in run.curves
    )
    # Where there is regret, it says all that the returns do.
    for name in sorted(names.keys() - {"return"} if "regret" in names else names, key=_place)[:MOST_SERIES]:
        yield (
            ("reward", figures.reward(found, rows, pairs, look))
            if name == "earned"
            else (name, figures.series(found, rows, pairs, look, name))
        )


def _place(series: str) -> tuple[bool, bool, str]:
    return series not in figures.TITLES, series != "earned", series


def _compared(runs: pd.DataFrame, odds: pd.DataFrame, boards: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The agents that have a probability of improvement, in the leaderboard's order if there is one."""
    agents = next(iter(boards.values()), runs.drop_duplicates("agent"))
    return agents[agents["agent"].isin(odds["agent"])]


def _saved(figure: Figure, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, **options)
    return buffer.getvalue()
