"""Writes a folder's tables and report from its stored runs."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import matplotlib
import pandas as pd

from ns_bench.experiment.code import digest, package_digest
from ns_bench.output import tables
from ns_bench.results import manifest, stats
from ns_bench.results.runs import Results
from ns_bench.results.store import Store, write_atomically
from ns_envs.scoring import MEASURES

LATEX_COLUMNS = 5  # agents side by side on a page
_OUTPUTS = (
    *("report.html", "summary.csv", "improvement.csv", "results.tex", "tables.tex"),
    *("leaderboard.csv", "leaderboard.md", "leaderboard.tex", "leaderboard.png", "figures/ns-[0-9]*.pdf"),
    "leaderboard_groups.csv",
    *("tasks_by_agents.csv", "tasks_by_agents.tex", "sweep_exponents.csv", "sweep_exponents.tex"),
)
_DOCUMENT = r"""\documentclass{article}
\usepackage[landscape,margin=1.5cm]{geometry}
\usepackage{booktabs,longtable}
\begin{document}
\small
%s
\end{document}
"""


def load(folder: str | os.PathLike[str] = "results") -> pd.DataFrame:
    """Read the runs of a results folder, as in its `runs.csv`.

    Args:
        folder: The results folder, which was `out` of `run` or `--out` of `ns-bench run`.

    Returns:
        A row for each planned run, with a column for each measure and these others.

            - `env`, `agent`, `seed` and `horizon` say which run it is, and `key` is its name in the store.
            - `status` is `"ok"`, `"failed"`, or `"missing"` if the run has not been tried.
            - `seconds` is the run's wall time.
            - `told` and `kind` are what the agent is told and what kind of agent it is.
            - `outside` marks an agent that assumes gradual change, on a task that jumps.
            - `task` is the label in `env` without its swept values, and `group` is its group, if any.
            - `env.*` and `agent.*` hold the options that were given.
    """
    return _stored(Path(folder)).table


def curves(
    folder: str | os.PathLike[str] = "results", series: str | Iterable[str] | None = None
) -> pd.DataFrame:
    """Read the series that were stored along each run, and along the runs of its reference agents.

    Args:
        folder: The results folder, which was `out` of `run` or `--out` of `ns-bench run`.
        series: A name such as `"regret"`, or several. By default all are read.

    Returns:
        A row for each stored point, with the columns `env`, `agent`, `seed`, `series`, `step` and `value`.
    """
    return _stored(Path(folder)).curves(
        None if series is None else {series} if isinstance(series, str) else {*series}
    )


def report(folder: str | os.PathLike[str] = "results") -> Path:
    """Write a folder's tables, figures and report again from its stored runs.

    This is safe while a command is still running in the folder.

    Args:
        folder: The results folder, which was `out` of `run` or `--out` of `ns-bench run`.

    Returns:
        The path of `report.html`.
    """
    write_report(Path(folder), _stored(Path(folder)), force=True)
    return Path(folder, "report.html")


def check_folder(folder: Path) -> None:
    """Refuse to take over a folder in which a report would replace the user's own files."""
    theirs = [*folder.glob("runs.csv"), *_outputs(folder)]
    if theirs and not (folder / "experiment.json").exists():
        raise ValueError(
            f"{theirs[0]} is not from an earlier run, and would be replaced. Give another --out."
        )


def write_report(folder: Path, found: Results, *, figures: bool = True, force: bool = False) -> None:
    """Drawing takes most of the time, so a report that is up to date is left alone unless `force` is set."""
    runs = found.table
    write_atomically(folder / "runs.csv", tables.csv(runs))
    content = [
        (folder / "experiment.json").read_text("utf-8"),
        sorted(found.records),
        found.damage_notes(),
        [(measure.name, measure.versus, measure.limit) for measure in MEASURES.values()],
        str({name: value for name, value in dict.items(matplotlib.rcParams) if name != "backend"}),
        sorted(found.failures.items()),
    ]
    stamp = digest([content, package_digest("ns_bench")])
    page = folder / "report.html"
    if not force and page.exists() and stamp.encode() in page.read_bytes():
        return
    for path in _outputs(folder):  # What is out of date must not stand beside the new runs.csv.
        path.unlink(missing_ok=True)
    if figures:
        from ns_bench.output.page import (
            render,  # It is slow to load.
        )

        analysis = tables.Analysis.of(runs)
        _write_tables(folder, runs, analysis)
        write_atomically(page, render(folder, found, analysis, stamp))


def _outputs(folder: Path) -> list[Path]:
    return [path for pattern in _OUTPUTS for path in folder.glob(pattern)]


def _write_tables(folder: Path, runs: pd.DataFrame, analysis: tables.Analysis) -> None:
    summary, odds, boards, fits, groups = analysis
    notes = "".join(f"\n{tables.latex_text(note)}\n" for note in [tables.BOLD_NOTE, *tables.notes(runs)])
    files = {"summary.csv": tables.csv(summary), "improvement.csv": tables.csv(odds)}
    if boards:
        cells = {title: tables.leaderboard_cells(board) for title, board in boards.items()}
        heads = {title: f"{title}:\n\n" * (len(cells) > 1) for title in cells}
        files["leaderboard.csv"] = tables.csv(next(iter(boards.values())))
        files["leaderboard.md"] = "\n".join(heads[title] + tables.markdown(x) for title, x in cells.items())
        files["leaderboard.tex"] = "\n".join(
            _titled(heads[title].strip(), tables.latex(x, pd.DataFrame({"IQM": x["Rank"] == "1"})))
            for title, x in cells.items()
        )
    if len(groups):
        by_group, best = tables.group_cells(groups, next(iter(boards.values())))
        heading = tables.GROUPS_TITLE.format(stats.board_measure(runs).scale.phrase)
        files["leaderboard_groups.csv"] = tables.csv(groups)
        files["leaderboard.md"] += f"\n{heading}:\n\n{tables.markdown(by_group)}"
        files["leaderboard.tex"] += "".join(
            "\n" + _titled(f"{heading}:", tables.latex(part, best))
            for part in tables.slices(by_group, LATEX_COLUMNS - 1)
        )
    if len(returns := tables.return_cells(summary)):
        texts = [files.get("leaderboard.md"), f"{tables.RETURNS_TITLE}:\n", tables.markdown(returns)]
        files["leaderboard.md"] = "\n".join(filter(None, texts))
    # Tasks with regret and tasks without have too many columns between them for one page.
    parts = summary.groupby(summary.groupby("env")["regret"].transform("count") == 0)
    latex = (tables.latex(tables.summary_cells(x), tables.best_cells(x), longtable=True) for _, x in parts)
    files["results.tex"] = "\n".join(latex) + notes
    grid, best = tables.ablation_cells(runs, summary)
    if best.shape[1] > 1:
        files["tasks_by_agents.csv"] = tables.csv(stats.ablation(runs).reset_index(allow_duplicates=True))
        files["tasks_by_agents.tex"] = "\n".join(
            tables.latex(part, best, True) for part in tables.slices(grid, LATEX_COLUMNS)
        )
    if fits["exponent"].notna().any():
        files["sweep_exponents.csv"] = tables.csv(fits)
        files["sweep_exponents.tex"] = tables.latex(tables.exponent_cells(fits), longtable=True)
    files["tables.tex"] = _DOCUMENT % "\n".join(
        f"\\input{{{name}}}" for name in files if name.endswith(".tex")
    )
    for name, text in files.items():
        write_atomically(folder / name, text)


def _titled(title: str, table: str) -> str:
    return f"\\bigskip\\noindent {tables.latex_text(title)}\\par\\nopagebreak\\noindent\n{table}"


def _stored(folder: Path) -> Results:
    pairs = manifest.read(folder)
    if not pairs:
        raise ValueError(f"{folder} holds no results: give the folder that was `--out` of `ns-bench run`.")
    found = Results.of(folder, pairs, Store(folder / "store"))
    if found.damaged and (found.table["status"] == "missing").any():
        warnings.warn(" ".join(found.damage_notes()), stacklevel=3)
    return found
