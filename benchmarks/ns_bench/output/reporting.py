"""Writes a folder's tables and report from its stored runs."""

import os
from pathlib import Path

import pandas as pd

from ns_bench.experiment.fingerprints import Code, digest
from ns_bench.output import tables
from ns_bench.results import manifest, stats
from ns_bench.results import runs as results
from ns_bench.results.store import write_atomically

_OUTPUTS = (
    *("report.html", "summary.csv", "improvement.csv", "results.tex", "tables.tex"),
    *("leaderboard.csv", "leaderboard.md", "leaderboard.tex", "leaderboard.png", "figures/ns-[0-9]*.pdf"),
)
_DOCUMENT = r"""\documentclass{article}
\usepackage[landscape,margin=1.5cm]{geometry}
\usepackage{booktabs,longtable}
\begin{document}
\small
%s\input{results}
\end{document}
"""


def load(folder: str | os.PathLike[str] = "results") -> pd.DataFrame:
    """A row for each run in a results folder, as in its runs.csv."""
    return _stored(Path(folder)).table


def report(folder: str | os.PathLike[str] = "results") -> Path:
    """Rebuild a folder's report from what is stored, even while a command runs there, and return its path."""
    write_report(Path(folder), _stored(Path(folder)), force=True)
    return Path(folder, "report.html")


def check_folder(folder: Path) -> None:
    """Refuse to take over a folder in which a report would replace the user's own files."""
    theirs = [*folder.glob("runs.csv"), *_outputs(folder)]
    if theirs and not (folder / "experiment.json").exists():
        raise ValueError(
            f"{theirs[0]} is not from an earlier run, and would be replaced. Give another --out."
        )


def write_report(folder: Path, found: results.Results, *, figures: bool = True, force: bool = False) -> None:
    """Drawing takes most of the time, so a report that is up to date is left alone unless `force` is set."""
    runs = found.table
    write_atomically(folder / "runs.csv", tables.csv(runs))
    content = [
        (folder / "experiment.json").read_text("utf-8"),
        sorted(found.rows),
        sorted(found.failures.items()),
    ]
    stamp = digest([content, Code().package("ns_bench")])
    page = folder / "report.html"
    if not force and page.exists() and stamp.encode() in page.read_bytes():
        return
    for path in _outputs(folder):  # What is out of date must not stand beside the new runs.csv.
        path.unlink(missing_ok=True)
    if figures:
        from ns_bench.output.page import (
            render,  # Loads matplotlib, which a command with nothing to draw can skip.
        )

        summary, odds, boards = stats.summary(runs), stats.improvement(runs), tables.boards(runs)
        _write_tables(folder, summary, odds, boards)
        write_atomically(page, render(folder, found, runs, summary, odds, boards, stamp))


def _outputs(folder: Path) -> list[Path]:
    return [path for pattern in _OUTPUTS for path in folder.glob(pattern)]


def _write_tables(
    folder: Path, summary: pd.DataFrame, odds: pd.DataFrame, boards: dict[str, pd.DataFrame]
) -> None:
    note = f"\n{tables.latex_text(tables.OUTSIDE_NOTE)}\n" if summary["outside"].any() else ""
    files = {
        "summary.csv": tables.csv(summary),
        "improvement.csv": tables.csv(odds),
        "results.tex": tables.latex(tables.summary_cells(summary), "longtable") + note,
        "tables.tex": _DOCUMENT % ("\\input{leaderboard}\n" if boards else ""),
    }
    if boards:
        cells = {title: tables.leaderboard_cells(board) for title, board in boards.items()}
        files["leaderboard.csv"] = tables.csv(next(iter(boards.values())))
        for end, convert, heading in (
            ("md", tables.markdown, "%s:\n\n"),
            ("tex", tables.latex, "\\bigskip\\noindent %s:\\par\\nopagebreak\\noindent\n"),
        ):
            parts = [(heading % title) * (len(cells) > 1) + convert(table) for title, table in cells.items()]
            files[f"leaderboard.{end}"] = "\n".join(parts)
    for name, text in files.items():
        write_atomically(folder / name, text)


def _stored(folder: Path) -> results.Results:
    pairs = manifest.read(folder)
    if not pairs:
        raise ValueError(f"{folder} holds no results: give the folder that was `--out` of `ns-bench run`.")
    return results.load(folder, pairs)
