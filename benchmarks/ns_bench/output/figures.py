"""The report's figures of leaderboards and of series along a run, and of one measure against another."""

from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from ns_bench.output.drawing import (
    Look,
    add_legend,
    draw_line,
    fit,
    make_panels,
    mark_changes,
    text_scale,
    tick,
)
from ns_bench.output.tables import OVER_LIMIT, n_runs
from ns_bench.results import stats
from ns_bench.results.manifest import Pair
from ns_bench.results.runs import Results
from ns_envs.scoring import MEASURES, Measure, Scale, Scores

TITLES = {"regret": "Dynamic regret", "return": "Return of an episode"}
MARKERS = "os^vD<>p"  # agents that play alike show through each other


def leaderboard(board: pd.DataFrame, look: dict[str, Look], scale: Scale) -> Figure:
    board = board[board["runs"] > 0]
    group = pd.factorize(board["told"])[0]
    y = np.arange(len(board)) + 1.3 * group
    height = 0.9 + 0.2 * (y[-1] + 2)
    figure = Figure(figsize=(7 * text_scale(), height * text_scale()), layout="constrained")
    axes = figure.subplots()
    for at, row in zip(y, board.itertuples(), strict=True):
        colour = look[row.agent].colour
        axes.plot([row.low, row.high], [at, at], color=colour, linewidth=2.5, alpha=0.5)
        axes.plot(row.iqm, at, _marker(row), color=colour, markerfacecolor=colour if row.complete else "none")
    labels = [_name(row) + f" ({n_runs(row.runs)})" * (not row.complete) for row in board.itertuples()]
    heads = np.flatnonzero(np.diff(group, prepend=-1))
    titles = [
        f"Told {told}" if told == "nothing" else f"Told the {told}" for told in board["told"].iloc[heads]
    ]
    axes.set_yticks(
        [*y, *(y[heads] - 1)], labels + [t.replace("Told the reference", "References") for t in titles]
    )
    for text in axes.get_yticklabels()[len(y) :]:
        text.set_fontweight("bold")
    for x in scale.marks:
        axes.axvline(x, color="grey", alpha=0.5, linewidth=0.8, zorder=0)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="grey", alpha=0.15)
    hollow = (
        "" if board["complete"].all() else "\nHollow: fewer tasks or seeds, so not comparable with the rest"
    )
    marks = ", ".join(f"{x} = {meaning}" for x, meaning in scale.marks.items())
    axes.set_xlabel(f"{scale.phrase.capitalize()} ({marks}): IQM and 95% interval{hollow}")
    axes.set_ylim(y[-1] + 0.8, -1.6)
    return figure


def series(found: Results, rows: pd.DataFrame, pairs: list[Pair], look: dict[str, Look], name: str) -> Figure:
    """One series on one task, for the agents that have it: the mean over seeds, with 95% bands."""
    finished = {p.labels: [run for run in found.finished(p).values() if name in run.curves] for p in pairs}
    pairs = [pair for pair in pairs if finished[pair.labels]]
    most = max(map(len, finished.values()))
    steps = np.linspace(0, pairs[0].env["horizon"], 101)
    title = TITLES.get(name, MEASURES[name].title if name in MEASURES else name)
    (figure, panels), names = make_panels(pairs, fit(title)), _names(rows)
    for axes, members in panels:
        mark_changes(axes, finished[pairs[0].labels][0].scores.get("change_points", ()))
        for pair in members:
            runs, label = finished[pair.labels], pair.agent["label"]
            curves = np.array([_at(steps, run.scores["steps"], run.curves[name]) for run in runs])
            mean, some = curves.mean(axis=0), f" ({len(runs)} of {most} seeds)" * (len(runs) < most)
            draw_line(axes, steps, mean, names[label] + some, look[label])
            if len(runs) > 1:
                half = stats.half_width(curves.std(axis=0, ddof=1), len(runs))
                band = axes.fill_between(
                    steps, mean - half, mean + half, color=look[label].colour, alpha=0.13
                )
                band.set(gid=f"agent-{look[label].number}-band", linewidth=0)
        add_legend(axes)
    return figure


def reward(found: Results, rows: pd.DataFrame, pairs: list[Pair], look: dict[str, Look]) -> Figure:
    """Reward against the optimum on one seed. Seeds have different drift paths, so a mean would blur them."""
    finished = {pair.labels: found.finished(pair) for pair in pairs}
    seeds = [seed for runs in finished.values() for seed in runs]
    seed = max(sorted(set(seeds)), key=seeds.count)
    pairs = [pair for pair in pairs if seed in finished[pair.labels]]
    edges = np.linspace(0, pairs[0].env["horizon"], 81)
    middles, first = (edges[1:] + edges[:-1]) / 2, finished[pairs[0].labels][seed].scores

    def rate(scores: Scores, name: str) -> np.ndarray:
        return np.diff(np.interp(edges, scores["steps"], scores[name])) / np.diff(edges)

    (figure, panels), names = make_panels(pairs, f"Mean reward a step, seed {seed}"), _names(rows)
    for axes, members in panels:
        mark_changes(axes, first.get("change_points", ()))
        if "optimal" in first:
            ink = matplotlib.rcParams["text.color"]
            axes.plot(middles, rate(first, "optimal"), color=ink, linewidth=2, label="optimum")
        for pair in members:
            label, earned = pair.agent["label"], rate(finished[pair.labels][seed].scores, "earned")
            draw_line(axes, middles, earned, names[label], look[label], lw=0.9)
        add_legend(axes)
    return figure


def versus(rows: pd.DataFrame, pairs: list[Pair], look: dict[str, Look], x: Measure) -> Figure:
    """From one task's rows of the summary: each agent's mean of one measure against its mean of another."""
    y = MEASURES[str(x.versus)]
    points = {row.agent: row for row in rows.dropna(subset=[x.name, y.name]).itertuples()}
    figure, panels = make_panels([p for p in pairs if p.agent["label"] in points], fit(y.title), x.title)
    for axes, members in panels:
        for row in (points[pair.agent["label"]] for pair in members):
            own = look[row.agent]._replace(dash="")
            across, up, *spread = rows.loc[row.Index, [x.name, y.name, f"{y.name}_ci", f"{x.name}_ci"]]
            sampled = getattr(row, "law", None) == "sampled"
            marker = {"marker": _marker(row, own.number), "fillstyle": "none" if sampled else "full"}
            draw_line(axes, across, up, _name(row) + " (sampled)" * sampled, own, alpha=0.8, **marker)
            axes.errorbar(across, up, *spread, color=own.colour, linewidth=0.7)
        if x.limit is not None:
            axes.axvline(x.limit, color="grey", linestyle="--", linewidth=0.8, zorder=0)
        if x.limit and rows[x.name].abs().max() > 10 * abs(x.limit):  # or those near it would be one blot
            axes.set_xscale("symlog", linthresh=abs(x.limit))
            axes.set_xticks(x.limit * np.array([0, 0.5, 1, 3, 10]))
            axes.xaxis.set_major_formatter(FuncFormatter(tick))
        if x.style.endswith("%"):
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:z.6g}%"))
        if axes is not panels[0][0]:
            axes.sharex(panels[0][0])
        add_legend(axes)
    return figure


def _marker(row: Any, number: int = 0) -> str:
    return "x" if row.over_limit else MARKERS[number % len(MARKERS)]


def _name(row: Any) -> str:
    return fit(row.agent) + f" ({OVER_LIMIT})" * bool(row.over_limit)


def _names(rows: pd.DataFrame) -> dict[str, str]:
    return {row.agent: _name(row) for row in rows.itertuples()}


def _at(steps: np.ndarray, stored: np.ndarray, values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    return np.interp(steps, stored[known], values[known], left=np.nan) if known.any() else steps * np.nan
