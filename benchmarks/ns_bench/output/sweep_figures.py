"""Figures of the final score against what a sweep varies."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ns_bench.experiment import catalogue
from ns_bench.experiment.description import labelled
from ns_bench.output.drawing import (
    Look,
    add_legend,
    draw_line,
    fit,
    make_panels,
    tick,
)
from ns_bench.output.tables import OVER_LIMIT
from ns_bench.results.manifest import Pair
from ns_bench.results.sweeps import held_fixed

Lines = dict[str, list[tuple[Any, Pair]]]  # by label, the pair at each value


def sweep_figures(
    pairs: list[Pair], summary: pd.DataFrame, fits: pd.DataFrame, look: dict[str, Look]
) -> Iterator[tuple[str, Figure]]:
    """A figure for each swept parameter, on each task and at each value of the task's other swept options."""
    cells = summary.set_index(["env", "agent"])
    points: dict[str, dict[str, Any]] = {}
    for record in (record for pair in pairs for record in (pair.env, pair.agent)):
        points.setdefault(record["series"], {})[record["label"]] = record["swept"]

    def along(record: dict[str, Any], name: str) -> str:
        held = held_fixed(list(points[record["series"]].values()), name)
        return labelled(record["series"], {key: x for key, x in record["swept"].items() if key in held})

    plots: dict[tuple[str, str, str], Lines] = {}
    for pair in pairs:
        (env, agent), known = pair.labels, cells.loc[pair.labels, ["regret", "mean_return"]].dropna().index
        # The reference whose regret is about 0 would squeeze everyone else's on a log axis.
        if known.empty or (pair.agent["told"] == "reference" and cells["relative_regret"][pair.labels] < 0.5):
            continue
        for name, value in pair.env["swept"].items():
            plots.setdefault((along(pair.env, name), name, known[0]), {}).setdefault(agent, []).append(
                (value, pair)
            )
        for name, value in pair.agent["swept"].items():
            lines = plots.setdefault((env, f"agent's {name}", known[0]), {})
            lines.setdefault(along(pair.agent, name), []).append((value, pair))
    slopes = fits.dropna(subset="exponent").set_index(["env", "against", "agent"])["exponent"].to_dict()
    for (task, name, measure), lines in plots.items():
        for label in list(lines):
            slope = slopes.get((task, name, label))
            lines[label if slope is None else f"{label}, slope {slope:.2f}"] = lines.pop(label)
        yield f"{catalogue.short(task)}: {name}", _draw(task, name, measure, lines, cells, look)


def _draw(
    task: str, name: str, measure: str, lines: Lines, cells: pd.DataFrame, look: dict[str, Look]
) -> Figure:
    values = [value for line in lines.values() for value, _ in line]
    numeric = all(isinstance(value, int | float) and math.isfinite(value) for value in values)
    places = {
        text: value if numeric else i for i, (text, value) in enumerate({str(x): x for x in values}.items())
    }
    labels = {line[0][1].labels: label for label, line in lines.items()}
    title = "Dynamic regret" if measure == "regret" else "Mean return"
    figure, panels = make_panels([line[0][1] for line in lines.values()], title, name, task)
    means: list[float] = []
    for axes, members in panels:
        for first in members:
            label, own = labels[first.labels], look[first.agent["label"]]
            points = sorted((places[str(value)], pair.labels) for value, pair in lines[label])
            x, rows = [at for at, _ in points], cells.loc[[pair for _, pair in points]]
            shown = fit(label) + ("" if rows["complete"].all() else " (partial)")
            if len(over := rows.assign(x=x).query("over_limit > 0")):
                axes.plot(over["x"], over[measure], "x", color=own.colour, markersize=9)
                shown += f" (crosses: {OVER_LIMIT})"
            draw_line(axes, x, rows[measure], shown, own, marker="o", markersize=3)
            axes.errorbar(x, rows[measure], rows[f"{measure}_ci"], color=own.colour, ls="none", linewidth=0.7)
            means += list(rows[measure])
        add_legend(axes)
    for axes, _ in panels:
        if measure == "regret":
            _logarithmic(axes, "y", means)
        if numeric:
            _logarithmic(axes, "x", values)
        if not numeric or len(places) <= 7:
            texts = [tick(at) if numeric else fit(text, 14) for text, at in places.items()]
            axes.set_xticks(list(places.values()), texts)
    return figure


def _logarithmic(axes: Axes, which: str, values: list[float]) -> None:
    """A log axis, which turns linear near 0 if a value is not positive."""
    axis, set_scale = (axes.xaxis, axes.set_xscale) if which == "x" else (axes.yaxis, axes.set_yscale)
    sizes = [abs(value) for value in values if value] or [1]
    if min(values) > 0:
        set_scale("log")
        subs = (
            None if max(values) < 2 * min(values) else (1, 2, 5) if max(values) < 100 * min(values) else (1,)
        )
        axis.set_major_locator(LogLocator(subs=subs) if subs else MaxNLocator(5))
    else:
        set_scale("symlog", linthresh=10 ** math.ceil(math.log10(max(min(sizes), max(sizes) / 1e3))))
    axis.set_major_formatter(FuncFormatter(tick))
    axis.set_minor_locator(NullLocator())
