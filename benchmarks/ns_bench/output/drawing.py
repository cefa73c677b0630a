"""What the report's figures share. An agent has one colour and dash pattern in all of them."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ns_bench.experiment import catalogue
from ns_bench.results import stats
from ns_bench.results.manifest import Pair

AGENTS_PER_PANEL = 8
_COLOURS = (
    *("#1f77b4", "#e8710a", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2"),
    *("#17a8b8", "#a8a400", "#1b3a7a", "#b0176b", "#0b6b4f", "#d9a441"),
)
_STYLE: dict[str, Any] = {
    "pdf.fonttype": 42,
    "font.size": 8,
    "axes.titlesize": "medium",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
}
# Labels are the user's text, so they are never read as TeX. And panels are placed by hand.
_REQUIRED: dict[Any, Any] = {
    **dict.fromkeys(["text.parse_math", "text.usetex", "axes.formatter.use_mathtext"], False),
    **dict.fromkeys(["figure.autolayout", "figure.constrained_layout.use"], False),
    "svg.fonttype": "none",
    "svg.hashsalt": "ns-bench",
}
_DASHES = ("-", "--", "-.", ":")
_REFERENCES = {"random": ("#8a8a8a", "--"), "oracle": ("#666666", ":")}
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
    theirs = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", _COLOURS)
    colours = _COLOURS if _is_default("axes.prop_cycle") else list(map(to_hex, theirs))
    styles = itertools.cycle((colour, dash) for dash in _DASHES for colour in colours)
    labels = dict.fromkeys(pair.agent["label"] for pair in pairs)
    return {label: Look(i, *(_REFERENCES.get(label) or next(styles))) for i, label in enumerate(labels)}


@contextlib.contextmanager
def style() -> Iterator[None]:
    """The user's Matplotlib settings, and ours where they have kept the default."""
    ours: dict[Any, Any] = {name: value for name, value in _STYLE.items() if _is_default(name)}
    with matplotlib.rc_context(ours | _REQUIRED), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A browser has its own fonts.
        yield


def text_scale() -> float:
    """How much more room than usual the text needs."""
    sizes = (matplotlib.rcParams[name] for name in ("font.size", "legend.fontsize", "axes.labelsize"))
    return max(FontProperties(size=size).get_size_in_points() for size in sizes) / _STYLE["font.size"]


def _is_default(name: Any) -> bool:
    return matplotlib.rcParams[name] == matplotlib.rcParamsDefault[name]


def make_panels(
    pairs: list[Pair], y_label: str, x_label: str = "Step", task: str = ""
) -> tuple[Figure, list[tuple[Axes, list[Pair]]]]:
    """Panels on one scale, each with few enough agents to tell apart and room below for its legend."""
    pairs = sorted(
        pairs, key=lambda pair: (stats.told_order(pair.agent["told"]), pair.agent["kind"] == "deep")
    )
    groups = [("", pairs)]
    if len(pairs) > AGENTS_PER_PANEL:
        groups = []
        for title, group in itertools.groupby(pairs, lambda pair: _panel_title(pair.agent["told"])):
            members = list(group)
            size = math.ceil(len(members) / math.ceil(len(members) / AGENTS_PER_PANEL))
            groups += [(title, members[i : i + size]) for i in range(0, len(members), size)]
    columns = min(len(groups), 4)
    rows = math.ceil(len(groups) / columns)
    # Sizes in inches, set by hand since automatic layout draws every figure twice.
    wide, tall = (4.6, 2.6) if columns == 1 else (2.7, 2.2)
    below = 0.6 + 0.17 * (max(len(members) for _, members in groups) + 1)
    width, height = 0.75 + columns * (wide + 0.25), 0.2 + rows * (tall + below + 0.25)
    figure = Figure(figsize=(width * text_scale(), height * text_scale()))
    title = fit(catalogue.short(task or pairs[0].env["label"]), 64)
    figure.text(0.75 / width, 1 - 0.2 / height, title, size="x-large")
    panels: list[tuple[Axes, list[Pair]]] = []
    for i, (title, members) in enumerate(groups):
        row, column = divmod(i, columns)
        left, bottom = 0.75 + column * (wide + 0.25), (rows - 1 - row) * (tall + below + 0.25) + below
        box = (left / width, bottom / height, wide / width, tall / height)
        axes = figure.add_axes(box, sharey=panels[0][0] if panels else None)
        axes.set(title=title, xlabel=fit(x_label), ylabel="" if column else y_label)
        axes.tick_params(labelleft=not column)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(FuncFormatter(tick))
        panels.append((axes, members))
    return figure, panels


def _panel_title(told: str) -> str:
    return _PANEL_TITLES.get(told, f"Told the {told}")


def draw_line(axes: Axes, x: Any, y: Any, label: str, look: Look, **extra: Any) -> None:
    axes.plot(
        x, y, label=label, color=look.colour, linestyle=look.dash, gid=f"agent-{look.number}-line", **extra
    )


def add_legend(axes: Axes) -> None:
    # Listed by hand, or a label that starts with an underscore would be hidden.
    lines = [line for line in axes.lines if line.get_gid() or line.get_label() == "optimum"]
    labels = [str(line.get_label()) for line in lines]
    legend = axes.legend(
        lines, labels, loc="upper left", bbox_to_anchor=(0, -0.2), borderaxespad=0, borderpad=0
    )
    for line, text in zip(lines, legend.get_texts(), strict=True):
        text.set_gid(line.get_gid() and f"{line.get_gid()}-label")


def mark_changes(axes: Axes, points: np.ndarray) -> None:
    if 0 < len(points) <= 60:  # More would paint the panel grey.
        axes.vlines(
            points,
            0,
            1,
            transform=axes.get_xaxis_transform(),
            color="grey",
            alpha=0.35,
            linewidth=0.7,
            zorder=0,
        )


def tick(value: float, _: Any = None) -> str:
    size, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e3 else (1, "")
    return f"{value / size:z.6g}{suffix}"


def fit(label: str, width: int = 38) -> str:
    """Cut in the middle, since the labels of a sweep differ at their ends."""
    return label if len(label) <= width else f"{label[: width // 3]}…{label[width // 3 + 1 - width :]}"
