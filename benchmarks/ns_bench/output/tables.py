"""Results as tables of text, and that text made safe for CSV, Markdown and LaTeX."""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ns_bench.experiment import catalogue
from ns_bench.results import stats, sweeps
from ns_envs.scoring import MEASURES, Measure

BLANK = "-"
WORDS = ("Task", "Agent", "Told", "Measure", "Against", "Law")  # the columns that hold no numbers
BOLD_NOTE = "Bold: the best mean of a task, and the best among several agents that are told the same."
GROUPS_TITLE = "By group: IQM of {}, with its 95% interval"
RETURNS_TITLE = "Mean return / CVaR 5%, pooled over seeds. ~ marks a sampled law; the others are exact"
POOLED_NOTE = (
    "Where a run is one episode, the CVaR is that of all seeds' returns together. An exact law has no "
    "sampling error, so its interval is from the choice of seeds alone."
)
GAP_NOTE = (
    "The gap is what the actions lose to the oracle's. Where it tracks regret, relative regret and recovery "
    "are computed from it, since it has less noise."
)
OUTSIDE_NOTE = "* Outside its assumption: it assumes gradual change, and tasks with switches jump."
OVER_LIMIT = "over limit"


class Analysis(NamedTuple):
    """The statistics that a report shows."""

    summary: pd.DataFrame
    odds: pd.DataFrame
    boards: dict[str, pd.DataFrame]
    fits: pd.DataFrame
    groups: pd.DataFrame

    @classmethod
    def of(cls, runs: pd.DataFrame) -> "Analysis":
        fits, groups = sweeps.exponents(runs), stats.group_scores(runs)
        return cls(stats.summary(runs), stats.improvement(runs), boards(runs), fits, groups)


def boards(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The leaderboard by title and, if agents cover different tasks or seeds, another on what they share."""
    found = {"All runs": stats.leaderboard(runs)}
    partial = found["All runs"].query("runs > 0 and not complete")
    if len(partial):
        found["Only the tasks and seeds that all agents share"] = stats.leaderboard(runs, shared=True)
    return {title: board for title, board in found.items() if board["runs"].any()}


def leaderboard_cells(board: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (
            row.told,
            _standing(row) or ("" if pd.isna(row.rank) else str(row.rank)),
            row.agent,
            _number(row.iqm, 3),
            _interval(row.low, row.high, 3),
            str(row.tasks),
            str(row.runs),
            _seconds(row.seconds),
        )
        for row in board.itertuples()
    ]
    cells = pd.DataFrame(
        rows, columns=["Told", "Rank", "Agent", "IQM", "95% interval", "Tasks", "Runs", "s/run"]
    )
    if board["over_limit"].any():
        cells.insert(cells.shape[1] - 1, "Over limit", list(map(str, board["over_limit"])))
    return cells


def _standing(row: Any) -> str:
    """Why a row of a leaderboard or a summary cannot be ranked."""
    return OVER_LIMIT if row.over_limit else "" if row.complete else "partial"


def group_cells(groups: pd.DataFrame, board: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`stats.group_scores` with a column for each group, in the board's order, and which cells are best."""
    board = board[board["agent"].isin(groups["agent"])]

    def by_agent(values: Any, blank: Any) -> pd.DataFrame:
        lookup = dict(zip(zip(groups["agent"], groups["group"], strict=True), values, strict=True))
        names = groups["group"].unique()
        return pd.DataFrame([[lookup.get((a, g), blank) for g in names] for a in board["agent"]], None, names)

    scores = [
        _number(row.iqm, 3)
        + ("" if np.isnan(row.low) else f" ({_interval(row.low, row.high, 3)})")
        + f" {_standing(row)}".rstrip()
        for row in groups.itertuples()
    ]
    cells = by_agent(scores, BLANK)
    for name in ("Agent", "Told"):
        cells.insert(0, name, list(board[name.lower()]), allow_duplicates=True)
    best = best_cells(groups.rename(columns={"group": "env", "iqm": "relative_regret"}))
    return cells, by_agent(best.iloc[:, 0] & groups["complete"], False)


def slices(cells: pd.DataFrame, width: int) -> list[pd.DataFrame]:
    """A wide table in parts, each with the first two columns and up to `width` of the others."""
    others = range(2, cells.shape[1])
    return [cells.iloc[:, [0, 1, *others[first : first + width]]] for first in range(0, len(others), width)]


def summary_cells(summary: pd.DataFrame) -> pd.DataFrame:
    """`stats.summary` as text, without the columns that no row has a value for."""
    cells = pd.DataFrame(
        {
            "Task": summary["env"].map(catalogue.short),
            "Agent": summary["agent"] + np.where(summary["outside"], " *", ""),
            "Told": summary["told"],
            "Runs": [
                f"{n}" if n == of else f"{n} of {of}" for n, of in summary[["runs", "planned"]].to_numpy()
            ],
            "Over limit": [str(count or BLANK) for count in summary["over_limit"]],
            **{measure.title: _means(summary, measure) for measure in _compared(summary)},
            "Law": summary["law"].fillna(BLANK) if "law" in summary else BLANK,
            "s/run": summary["seconds"].map(_seconds),
        }
    )
    return cells.loc[:, (cells != BLANK).any()]


def best_cells(summary: pd.DataFrame) -> pd.DataFrame:
    """Which of `summary_cells` are best in their task, among agents told the same that have every seed.

    An agent that is alone in its group has beaten nobody, so it must be the best of all. One that breaks a
    limit is never best.
    """
    eligible = summary[summary["complete"] & (summary["told"] != "reference")]
    has_rivals, best = eligible.groupby(["env", "told"])["agent"].transform("size") > 1, {}
    eligible = eligible[eligible["over_limit"] == 0]
    tasks, groups = eligible.groupby("env"), eligible.groupby(["env", "told"])
    for name, title, better, *_ in _compared(summary):
        of_task, of_group = (
            x[name].transform("min" if better == "lower" else "max") for x in (tasks, groups)
        )
        best[title] = eligible[name] == of_group.where(has_rivals, of_task)
    return pd.DataFrame(best).reindex(summary.index, fill_value=False)


def ablation_cells(runs: pd.DataFrame, summary: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`stats.ablation` as text with intervals, without the references, and which of its cells are best."""
    titles = summary["env"].map(stats.ranking(runs)).map(lambda name: MEASURES[name].title)
    agents = runs["agent"][runs["told"] != "reference"].unique()

    def by_task(table: pd.DataFrame, blank: Any) -> pd.DataFrame:
        picked = [table[title][i] if title in table else blank for i, title in titles.items()]
        lookup = dict(zip(zip(summary["env"], summary["agent"], strict=True), picked, strict=True))
        rows = [[lookup.get((env, agent), blank) for agent in agents] for env in summary["env"].unique()]
        return pd.DataFrame(rows, columns=agents)

    marks = [f" {_standing(row)}".rstrip() if row.runs else "" for row in summary.itertuples()]
    marked = summary_cells(summary).add(marks, axis="index")
    cells, first = by_task(marked, BLANK), ~summary["env"].duplicated()
    cells.insert(0, "Measure", list(titles[first]), allow_duplicates=True)
    cells.insert(0, "Task", list(summary["env"][first].map(catalogue.short)), allow_duplicates=True)
    return cells, by_task(best_cells(summary), False)


def return_cells(summary: pd.DataFrame) -> pd.DataFrame:
    """The pooled laws, with a row for each agent and a column for each task; empty if there are none."""
    if "law" not in summary:
        return pd.DataFrame()
    rows = summary.dropna(subset="law").sort_values(
        "told", key=lambda x: x.map(stats.told_order), kind="stable"
    )
    text = [
        f"{'~' * (row.law != 'exact')}{_number(row.mean_return, 3)} / {_number(row.cvar_return, 2)}"
        for row in rows.itertuples()
    ]
    cells = rows.assign(text=text).pivot(index=["told", "agent"], columns="env", values="text")
    order = pd.MultiIndex.from_frame(rows[["told", "agent"]].drop_duplicates())
    cells = cells.reindex(order, columns=summary.dropna(subset="law")["env"].unique()).fillna(BLANK)
    return cells.rename(columns=catalogue.short).reset_index(names=["Told", "Agent"], allow_duplicates=True)


def exponent_cells(fits: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (catalogue.short(r.env), r.agent, r.against, _number(r.exponent, 2), _interval(r.low, r.high, 2))
        for r in fits.dropna(subset="exponent").itertuples()
    ]
    return pd.DataFrame(rows, columns=["Task", "Agent", "Against", "Exponent", "95% interval"])


def n_runs(count: int) -> str:
    return f"{count:,} run" if count == 1 else f"{count:,} runs"


def notes(runs: pd.DataFrame) -> list[str]:
    """What a reader of these runs' tables must be told."""
    found = [OUTSIDE_NOTE] * bool(runs["outside"].any())
    found += [POOLED_NOTE] * bool("law" in runs and runs["law"].notna().any())
    found += [GAP_NOTE] * bool(runs["random_gap"].notna().any())
    if len(apart := runs["env"][runs["gap"].notna() & runs["random_gap"].isna()].unique()):
        found.append(
            "Relative regret and recovery are computed from regret, not from the gap, on the seeds where the "
            f"two differ for the oracle or for random play: {', '.join(map(catalogue.short, apart))}."
        )
    if len(fast := runs["env"][runs["clairvoyant_regret"].notna()].unique()):
        found.append(
            "Relative regret counts from the clairvoyant optimum, not from the oracle, on the seeds where "
            f"the oracle's regret is over a tenth of random play's: {', '.join(map(catalogue.short, fast))}."
        )
    return found + [
        f"A run is over the limit if its {measure.title} is worse than {measure.limit:{measure.style}}. "
        "An agent with any such run has no rank and no bold entry."
        for name, measure in MEASURES.items()
        if measure.limit is not None and name in runs and runs[name].notna().any()
    ]


def _compared(summary: pd.DataFrame) -> list[Measure]:
    return [measure for name, measure in MEASURES.items() if measure.better and name in summary]


def _means(summary: pd.DataFrame, measure: Measure) -> list[str]:
    values, style = summary[measure.name], f"z{measure.style}"
    if 0 < values.abs().max() < 1e-3:  # Rewards in small units would all print as 0.
        style = ".2e"
    return [
        BLANK if np.isnan(value) else format(value, style) + ("" if np.isnan(ci) else f" ± {ci:{style}}")
        for value, ci in zip(values, summary[f"{measure.name}_ci"], strict=True)
    ]


def csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def guard(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    safe = table.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(guard))
    return safe.rename(columns=guard).to_csv(index=False, lineterminator="\n")


def markdown(cells: pd.DataFrame) -> str:
    lines = [
        "| " + " | ".join(re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", cell) for cell in row) + " |"
        for row in [list(cells), *cells.to_numpy()]
    ]
    return "\n".join([lines[0], "|---" * cells.shape[1] + "|", *lines[1:]]) + "\n"


def latex(cells: pd.DataFrame, bold: pd.DataFrame | None = None, longtable: bool = False) -> str:
    """A booktabs table. A first column that repeats is shown once for each group, below a rule."""
    text = cells.map(latex_text)
    for name in () if bold is None else bold.columns.intersection(cells.columns.drop_duplicates(keep=False)):
        text[name] = text[name].mask(bold[name], r"\textbf{\boldmath " + text[name] + "}")  # type: ignore[index]
    first = text.iloc[:, 0]
    if (again := first == first.shift()).any():
        text.iloc[:, 0] = first.mask(again, "").mask(
            ~again & (np.arange(len(first)) > 0), r"\midrule " + first
        )
    align = "".join(
        "r" if name not in WORDS else "l" if column.str.len().max() <= 30 else "p{5cm}"
        for name, column in cells.items()
    )
    text.columns = [
        latex_text(name) if len(name) <= 18 else rf"\parbox[b]{{2.8cm}}{{\raggedleft {latex_text(name)}}}"
        for name in cells
    ]
    return text.to_latex(index=False, column_format=align, longtable=longtable)


_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "[": "{[}",  # After a line break, these two would be read as its arguments.
    "*": "{*}",
    "±": r"$\pm$",
}


def latex_text(text: str) -> str:
    return "".join(map(_latex_character, text)).replace("--", "-{}-")


def _latex_character(char: str) -> str:
    """pdfLaTeX stops at a character that it has no glyph for, so rarer ones are spelt out."""
    if char.isascii() or char in _LATEX or (0xC0 <= ord(char) <= 0xFF and char not in "ÐðÞþ"):
        return _LATEX.get(char, char)
    if greek := re.fullmatch(r"GREEK SMALL LETTER (?!OMICRON)(\w+)", unicodedata.name(char, "")):
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    return f"(U+{ord(char):04X})"


def _number(value: float, digits: int) -> str:
    return BLANK if np.isnan(value) else f"{value:z,.{digits}f}"


def _interval(low: float, high: float, digits: int) -> str:
    return BLANK if np.isnan(low) else f"{_number(low, digits)} to {_number(high, digits)}"


def _seconds(value: float) -> str:
    return _number(value, 3 if value < 1 else 1)
