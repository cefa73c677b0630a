"""report.html: one file with its figures inside. Each figure is also saved beside it as a PDF."""

import io
import itertools
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from ns_bench.execution import measure
from ns_bench.experiment import catalogue
from ns_bench.output import figures, tables
from ns_bench.results import stats
from ns_bench.results.runs import Results
from ns_bench.results.store import write_atomically


class Picture(NamedTuple):
    svg: Markup
    pdf: str


def render(
    folder: Path,
    found: Results,
    runs: pd.DataFrame,
    summary: pd.DataFrame,
    odds: pd.DataFrame,
    boards: dict[str, pd.DataFrame],
    stamp: str,
) -> str:
    look = figures.looks(found.pairs)
    numbers = itertools.count(1)
    (folder / "figures").mkdir(exist_ok=True)

    def picture(name: str, figure: Figure) -> Picture:
        slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:80].strip("-")
        pdf = f"figures/ns-{next(numbers):03}-{slug}.pdf"
        write_atomically(folder / pdf, _saved(figure, "pdf", metadata={"CreationDate": None}), sync=False)
        svg = _saved(figure, "svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])).decode()
        return Picture(Markup(svg[svg.index("<svg") :]), pdf)  # Matplotlib has escaped the labels.

    with figures.style():
        drawn = {title: figures.leaderboard(board, look) for title, board in boards.items()}
        if drawn:
            write_atomically(folder / "leaderboard.png", _saved(next(iter(drawn.values())), "png", dpi=130))
        board_views = [
            (title, boards[title], tables.leaderboard_cells(boards[title]), picture("leaderboard", figure))
            for title, figure in drawn.items()
        ]
        tasks = []
        for label, rows in summary.groupby("env", sort=False):
            name, scored = catalogue.short(label), set(rows.dropna(subset="regret")["agent"])
            pairs = [pair for pair in found.pairs if pair.env["label"] == label]
            drawable = [pair for pair in pairs if pair.agent["label"] in scored]
            pictures = [
                picture(f"{name}-{draw.__name__}", draw(found, drawable, look))
                for draw in (figures.regret, figures.reward)
                if drawable
            ]
            cells = tables.summary_cells(rows).drop(columns="Task", errors="ignore")
            tasks.append(
                {"name": name, "env": pairs[0].env, "cells": cells, "rows": rows, "pictures": pictures}
            )
        sweeps = [picture(f"sweep-{name}", figure) for name, figure in figures.sweeps(found, summary, look)]

    loader = jinja2.PackageLoader("ns_bench", "output")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.globals.update(zip=zip, dumps=json.dumps)
    unscored = runs[(runs["status"] == "ok") & runs["relative_regret"].isna()]
    return environment.get_template("page.html").render(
        stamp=stamp,
        runs=runs,
        unfinished=runs[runs["status"] != "ok"].groupby(["agent", "status"], sort=False).size(),
        holes=found.holes(),
        commands=dict.fromkeys(command for pair in found.pairs for command in pair.commands),
        look=look,
        boards=board_views,
        unscored=unscored["env"].map(catalogue.short).unique(),
        ranked=next(iter(boards.values())).query("runs > 0") if boards else None,
        odds={(row.agent, row.rival): row for row in odds.itertuples()},
        tasks=tasks,
        sweeps=sweeps,
        agents={(pair.agent["label"], pair.agent["digest"]): pair for pair in found.pairs}.values(),
        versions=sorted(
            {item for row in found.rows.values() for item in json.loads(row["settings"])["versions"].items()}
        ),
        outside_note=tables.OUTSIDE_NOTE,
        recovery_level=stats.RECOVERY_LEVEL,
        reference_runs=measure.REFERENCE_RUNS,
    )


def _saved(figure: Figure, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, **options)
    return buffer.getvalue()
