"""Results as tables of text, and that text made safe for CSV, Markdown and LaTeX."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from ns_bench.experiment import catalogue
from ns_bench.results import stats

BLANK = "-"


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
            "partial" if not row.complete else "" if pd.isna(row.rank) else str(row.rank),
            row.agent,
            _number(row.iqm, 3),
            _interval(row.low, row.high, 3),
            str(row.tasks),
            str(row.runs),
            _seconds(row.seconds),
        )
        for row in board.itertuples()
    ]
    return pd.DataFrame(
        rows, columns=["Told", "Rank", "Agent", "IQM", "95% interval", "Tasks", "Runs", "s/run"]
    )


def summary_cells(summary: pd.DataFrame) -> pd.DataFrame:
    """`stats.summary` as text, without the columns that no row has a value for."""

    def mean(column: str, digits: int) -> list[str]:
        return [
            _number(value, digits) + ("" if np.isnan(ci) else f" ± {_number(ci, digits)}")
            for value, ci in zip(summary[column], summary[f"{column}_ci"], strict=True)
        ]

    cells = pd.DataFrame(
        {
            "Task": summary["env"].map(catalogue.short),
            "Agent": summary["agent"] + np.where(summary["outside"], " *", ""),
            "Told": summary["told"],
            "Runs": [
                f"{n}" if n == of else f"{n} of {of}" for n, of in summary[["runs", "planned"]].to_numpy()
            ],
            "Regret": mean("regret", 1),
            "Relative": mean("relative_regret", 3),
            "Recovery": mean("recovery", 0),
            "Recovered": [BLANK if np.isnan(share) else f"{share:.0%}" for share in summary["recovered"]],
            "Return": mean("mean_return", 3),
            "CVaR 5%": mean("cvar_return", 3),
            "s/run": summary["seconds"].map(_seconds),
        }
    )
    return cells.loc[:, (cells != BLANK).any()]


OUTSIDE_NOTE = "* Outside its assumption: RATS assumes gradual change, and tasks with switches jump."


def csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def guard(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].map(guard)
    return safe.to_csv(index=False, lineterminator="\n")


def markdown(cells: pd.DataFrame) -> str:
    lines = [
        "| " + " | ".join(re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", cell) for cell in row) + " |"
        for row in [list(cells), *cells.to_numpy()]
    ]
    return "\n".join([lines[0], "|---" * cells.shape[1] + "|", *lines[1:]]) + "\n"


def latex(cells: pd.DataFrame, environment: str = "tabular") -> str:
    """A booktabs table with a rule wherever the first column changes."""
    words = {name: "l" if cells[name].str.len().max() <= 30 else "p{5cm}" for name in cells}
    align = "".join(words[name] if name in ("Task", "Agent", "Told") else "r" for name in cells)
    lines = [rf"\begin{{{environment}}}{{{align}}}", r"\toprule", _latex_row(list(cells)), r"\midrule"]
    if environment == "longtable":
        lines.append(r"\endhead")
    previous = None
    for first, *rest in cells.to_numpy():
        if previous not in (None, first):
            lines.append(r"\midrule")
        lines.append(_latex_row(["" if first == previous else first, *rest]))
        previous = first
    return "\n".join([*lines, r"\bottomrule", rf"\end{{{environment}}}", ""])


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


def _latex_row(row: list[str]) -> str:
    return " & ".join(map(latex_text, row)) + r" \\"


def _number(value: float, digits: int) -> str:
    return BLANK if np.isnan(value) else f"{value:z,.{digits}f}"


def _interval(low: float, high: float, digits: int) -> str:
    return BLANK if np.isnan(low) else f"{_number(low, digits)} to {_number(high, digits)}"


def _seconds(value: float) -> str:
    return _number(value, 3 if value < 1 else 1)
