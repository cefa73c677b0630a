"""The report's figures. An agent has one colour and dash pattern in all of them."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ns_bench.experiment import catalogue
from ns_bench.experiment.description import labelled
from ns_bench.results import stats
from ns_bench.results.manifest import Pair
from ns_bench.results.runs import Results, regret_curve

AGENTS_PER_PANEL = 8
_COLOURS = (
    *("#1f77b4", "#e8710a", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2"),
    *("#17a8b8", "#a8a400", "#1b3a7a", "#b0176b", "#0b6b4f", "#d9a441"),
)
_DASHES = ("-", "--", "-.", ":")
_REFERENCES = {"random": ("#8a8a8a", "--"), "oracle": ("#444444", ":")}
_PANEL_TITLES = {
    "nothing": "Told nothing",
    "budget": "Told the variation",
    "local variation": "Told the variation",
    "snapshot": "Planners and references",
    "future": "Planners and references",
    "reference": "Planners and references",
}


class Look(NamedTuple):
    number: int
    colour: str
    dash: str


def looks(pairs: list[Pair]) -> dict[str, Look]:
    """By order of first appearance, so that agents added to a folder later change no colour."""
    styles = itertools.cycle((colour, dash) for dash in _DASHES for colour in _COLOURS)
    labels = dict.fromkeys(pair.agent["label"] for pair in pairs)
    return {label: Look(i, *(_REFERENCES.get(label) or next(styles))) for i, label in enumerate(labels)}


@contextlib.contextmanager
def style() -> Iterator[None]:
    settings: Any = {
        "text.parse_math": False,
        "text.usetex": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "ns-bench",
        "pdf.fonttype": 42,
        "font.size": 8,
        "axes.titlesize": 9,
        "axes.titley": 1.0,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "lines.linewidth": 1.3,
        "legend.frameon": False,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A browser has its own fonts.
        yield


def leaderboard(board: pd.DataFrame, look: dict[str, Look]) -> Figure:
    board = board[board["runs"] > 0]
    group = pd.factorize(board["told"])[0]
    y = np.arange(len(board)) + 1.3 * group
    height = 0.9 + 0.2 * (y[-1] + 2)
    figure = Figure(figsize=(7, height), layout="constrained")
    axes = figure.subplots()
    for at, row in zip(y, board.itertuples(), strict=True):
        colour = look[row.agent].colour
        axes.plot([row.low, row.high], [at, at], color=colour, linewidth=2.5, alpha=0.5)
        axes.plot(row.iqm, at, "o", color=colour, markerfacecolor=colour if row.complete else "white")
    labels = [_fit(row.agent) + ("" if row.complete else f" ({row.runs} runs)") for row in board.itertuples()]
    heads = np.flatnonzero(np.diff(group, prepend=-1))
    titles = [
        f"Told {told}" if told == "nothing" else f"Told the {told}" for told in board["told"].iloc[heads]
    ]
    axes.set_yticks(
        [*y, *(y[heads] - 1)], labels + [t.replace("Told the reference", "References") for t in titles]
    )
    for text in axes.get_yticklabels()[len(y) :]:
        text.set_fontweight("bold")
    for x in (0, 1):
        axes.axvline(x, color="#bbbbbb", linewidth=0.8, zorder=0)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#eeeeee")
    hollow = (
        "" if board["complete"].all() else "\nHollow: fewer tasks or seeds, so not comparable with the rest"
    )
    axes.set_xlabel(f"Relative regret (0 = oracle, 1 = random): IQM and 95% interval{hollow}")
    axes.set_ylim(y[-1] + 0.8, -1.6)
    return figure


def regret(found: Results, pairs: list[Pair], look: dict[str, Look]) -> Figure:
    """Mean cumulative regret on one task, with 95% bands."""
    finished = {pair.labels: found.finished(pair) for pair in pairs}
    most = max(map(len, finished.values()))
    steps = np.linspace(0, pairs[0].env["horizon"], 101)
    _, references = min(
        ((seed, row) for runs in finished.values() for seed, (_, row) in runs.items()), key=_first
    )
    figure, panels = _panels(pairs, "Dynamic regret")
    for axes, members in panels:
        _mark_changes(axes, references["change_points"])
        for pair in members:
            runs = finished[pair.labels].values()
            curves = np.array([np.interp(steps, run["steps"], regret_curve(run, refs)) for run, refs in runs])
            mean, label = curves.mean(axis=0), pair.agent["label"]
            _line(
                axes,
                steps,
                mean,
                _fit(label) + (f" ({len(runs)} of {most} seeds)" * (len(runs) < most)),
                look[label],
            )
            if len(runs) > 1:
                half = stats.half_width(curves.std(axis=0, ddof=1), len(runs))
                band = axes.fill_between(
                    steps, mean - half, mean + half, color=look[label].colour, alpha=0.13, lw=0
                )
                band.set_gid(f"agent-{look[label].number}-band")
        _legend(axes)
    return figure


def reward(found: Results, pairs: list[Pair], look: dict[str, Look]) -> Figure:
    """Reward against the optimum on one seed. Seeds have different drift paths, so a mean would blur them."""
    finished = {pair.labels: found.finished(pair) for pair in pairs}
    seeds = [seed for runs in finished.values() for seed in runs]
    seed = max(sorted(set(seeds)), key=seeds.count)
    pairs = [pair for pair in pairs if seed in finished[pair.labels]]
    references = finished[pairs[0].labels][seed][1]
    edges = np.linspace(0, pairs[0].env["horizon"], 81)
    middles = (edges[1:] + edges[:-1]) / 2

    def rate(cumulative: np.ndarray) -> np.ndarray:
        return np.diff(np.interp(edges, references["steps"], cumulative)) / np.diff(edges)

    figure, panels = _panels(pairs, f"Mean reward a step, seed {seed}")
    for axes, members in panels:
        _mark_changes(axes, references["change_points"])
        axes.plot(middles, rate(references["optimal"]), color="black", linewidth=2, label="optimum J*")
        for pair in members:
            label = pair.agent["label"]
            _line(
                axes,
                middles,
                rate(finished[pair.labels][seed][0]["earned"]),
                _fit(label),
                look[label],
                lw=0.9,
            )
        _legend(axes)
    return figure


def sweeps(found: Results, summary: pd.DataFrame, look: dict[str, Look]) -> Iterator[tuple[str, Figure]]:
    """A figure for each swept parameter, on each task and at each value of the task's other swept options."""
    cells = summary.set_index(["env", "agent"])
    plots: dict[tuple[str, str], dict[str, list[tuple[Any, Pair]]]] = {}
    for pair in found.pairs:
        env, agent = pair.labels
        # The oracle's regret is about 0, which would squeeze everyone else's on a log axis.
        if np.isnan(cells.loc[pair.labels, "regret"]) or pair.agent["name"] == "oracle":
            continue
        for name, value in pair.env["swept"].items():
            plots.setdefault((_without(pair.env, name), name), {}).setdefault(agent, []).append((value, pair))
        for name, value in pair.agent["swept"].items():
            lines = plots.setdefault((env, f"agent's {name}"), {})
            lines.setdefault(_without(pair.agent, name), []).append((value, pair))
    for (task, name), lines in plots.items():
        values = [value for line in lines.values() for value, _ in line]
        numeric = all(isinstance(value, int | float) and math.isfinite(value) for value in values)
        places = {
            str(value): value if numeric else i for i, value in enumerate(dict.fromkeys(map(_keyed, values)))
        }
        names = {line[0][1].labels: label for label, line in lines.items()}
        figure, panels = _panels([line[0][1] for line in lines.values()], "Dynamic regret", name, task)
        means: list[float] = []
        for axes, members in panels:
            for first in members:
                label = names[first.labels]
                points = sorted(
                    ((places[str(_keyed(value))], pair.labels) for value, pair in lines[label]), key=_first
                )
                x, rows = [at for at, _ in points], cells.loc[[labels for _, labels in points]]
                own = look[first.agent["label"]]
                _line(axes, x, rows["regret"], _fit(label), own, marker="o", markersize=3)
                axes.errorbar(
                    x, rows["regret"], rows["regret_ci"], color=own.colour, linestyle="none", linewidth=0.7
                )
                means += list(rows["regret"])
            _legend(axes)
        for axes, _ in panels:
            _logarithmic(axes, "y", means)
            if numeric:
                _logarithmic(axes, "x", values)
            if not numeric or len(places) <= 7:
                texts = [_tick(at) if numeric else _fit(text, 14) for text, at in places.items()]
                axes.set_xticks(list(places.values()), texts)
        yield f"{catalogue.short(task)}: {name}", figure


def _keyed(value: Any) -> Any:
    return str(value) if isinstance(value, list | dict) else value


def _first(items: tuple) -> Any:
    return items[0]


def _without(record: dict[str, Any], name: str) -> str:
    return labelled(record["series"], {key: value for key, value in record["swept"].items() if key != name})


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
    axis.set_major_formatter(FuncFormatter(_tick))
    axis.set_minor_locator(NullLocator())


def _panels(
    pairs: list[Pair], y_label: str, x_label: str = "Step", task: str = ""
) -> tuple[Figure, list[tuple[Axes, list[Pair]]]]:
    """Panels on one scale, each with few enough agents to tell apart and room below for its legend."""
    pairs = sorted(
        pairs, key=lambda pair: (stats.GROUPS.index(pair.agent["told"]), pair.agent["kind"] == "deep")
    )
    groups = [("", pairs)]
    if len(pairs) > AGENTS_PER_PANEL:
        groups = []
        for title, group in itertools.groupby(pairs, lambda pair: _PANEL_TITLES[pair.agent["told"]]):
            members = list(group)
            size = math.ceil(len(members) / math.ceil(len(members) / AGENTS_PER_PANEL))
            groups += [(title, members[i : i + size]) for i in range(0, len(members), size)]
    columns = min(len(groups), 4)
    rows = math.ceil(len(groups) / columns)
    # Sizes in inches, set by hand since automatic layout draws every figure twice.
    wide, tall = (4.6, 2.6) if columns == 1 else (2.7, 2.2)
    below = 0.6 + 0.17 * (max(len(members) for _, members in groups) + 1)
    width, height = 0.75 + columns * (wide + 0.25), 0.2 + rows * (tall + below + 0.25)
    figure = Figure(figsize=(width, height))
    title = _fit(catalogue.short(task or pairs[0].env["label"]), 64)
    figure.text(0.75 / width, 1 - 0.2 / height, title, size=11)
    panels: list[tuple[Axes, list[Pair]]] = []
    for i, (title, members) in enumerate(groups):
        row, column = divmod(i, columns)
        left, bottom = 0.75 + column * (wide + 0.25), (rows - 1 - row) * (tall + below + 0.25) + below
        box = (left / width, bottom / height, wide / width, tall / height)
        axes = figure.add_axes(box, sharey=panels[0][0] if panels else None)
        axes.set(title=title, xlabel=_fit(x_label), ylabel="" if column else y_label)
        axes.tick_params(labelleft=not column)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(FuncFormatter(_tick))
        panels.append((axes, members))
    return figure, panels


def _line(axes: Axes, x: Any, y: Any, label: str, look: Look, **extra: Any) -> None:
    axes.plot(
        x, y, label=label, color=look.colour, linestyle=look.dash, gid=f"agent-{look.number}-line", **extra
    )


def _legend(axes: Axes) -> None:
    # Listed by hand, or a label that starts with an underscore would be hidden.
    lines = [line for line in axes.lines if line.get_gid() or line.get_label() == "optimum J*"]
    labels = [str(line.get_label()) for line in lines]
    legend = axes.legend(
        lines, labels, loc="upper left", bbox_to_anchor=(0, -0.2), borderaxespad=0, borderpad=0
    )
    for line, text in zip(lines, legend.get_texts(), strict=True):
        text.set_gid(line.get_gid() and f"{line.get_gid()}-label")


def _mark_changes(axes: Axes, points: np.ndarray) -> None:
    if 0 < len(points) <= 60:  # More would paint the panel grey.
        axes.vlines(
            points, 0, 1, transform=axes.get_xaxis_transform(), color="#d4d4d4", linewidth=0.7, zorder=0
        )


def _tick(value: float, _: Any = None) -> str:
    size, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e3 else (1, "")
    return f"{value / size:z.6g}{suffix}"


def _fit(label: str, width: int = 38) -> str:
    """Cut in the middle, since the labels of a sweep differ at their ends."""
    return label if len(label) <= width else f"{label[: width // 3]}…{label[width // 3 + 1 - width :]}"
