"""What the command prints. Tables go to standard output, everything else to standard error."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from ns_bench.execution.jobs import Job
from ns_bench.output.tables import n_runs
from ns_bench.results.manifest import Pair
from ns_bench.results.runs import Results

PATIENCE = 10  # seconds; a run is named after that, and after three times the longest so far

T = TypeVar("T")


def say(message: str) -> None:
    Console(stderr=True, soft_wrap=True).print(Text(message))


def progress(
    items: Iterable[T], total: int, what: str, running: Callable[[], list[Job]] = list
) -> Iterator[T]:
    """Count `items` as they come, and name each of the `running` jobs that takes unusually long."""
    console, done = Console(stderr=True), threading.Event()
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    shown = total > 0 and (console.is_terminal or console.is_jupyter)
    threading.Thread(target=_watch, args=(running, done), daemon=True).start()
    try:
        with Progress(*columns, console=console, refresh_per_second=2, disable=not shown) as bar:
            task = bar.add_task(what, total=total)
            for count, item in enumerate(items, 1):
                yield item
                bar.advance(task)
                if not shown and total >= 100 and count % (total // 10) == 0:  # A log file gets ten lines.
                    say(f"{what}: {count:,} of {total:,}")
    finally:
        done.set()


def _watch(running: Callable[[], list[Job]], done: threading.Event) -> None:
    ages: dict[str, int] = {}  # in seconds
    named: set[str] = set()
    patience = PATIENCE
    while not done.wait(1):
        now = {job.title: ages.get(job.title, 0) + 1 for job in running() if job.agent is not None}
        patience = max([patience, *(3 * age for title, age in ages.items() if title not in now)])
        ages = now
        for title in (title for title, age in ages.items() if age >= patience and title not in named):
            say(f"Still running after {ages[title]} s: {title}. --timeout sets a limit.")
            named.add(title)


def announce(
    found: Results, pairs: list[Pair], jobs: list[Job], left_out: int, doubts: dict[str, str]
) -> None:
    planned, in_folder = (sum(len(pair.keys) for pair in some) for some in (pairs, found.pairs))
    keys = {job.key for job in jobs}
    new = sum(run in keys for pair in pairs for run, _ in pair.keys.values())
    say(f"{n_runs(planned)}: {planned - new:,} already stored, {new:,} to do.")
    if in_folder > planned:
        say(f"The report keeps {n_runs(in_folder - planned)} of earlier commands; --replace leaves them out.")
    if left_out:
        say(f"{left_out:,} earlier runs leave the report: their labels had other settings, data or code.")
    for note in found.damage_notes():
        say(note)
    for name, reason in doubts.items():
        say(f"Runs that use {name} are never reused, since a change in it could not be seen ({reason}).")
    for label, note in {pair.env["label"]: pair.env["note"] for pair in pairs if pair.env["note"]}.items():
        say(f"{label}: {note}")


def show(cells: pd.DataFrame, title: str = "") -> None:
    """Print a table of text. Its first column is shown only where it changes."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    for name in cells:
        table.add_column(Text(str(name)), overflow="fold")
    previous = None
    for first, *rest in cells.itertuples(index=False):
        table.add_row(*(Text(str(cell)) for cell in ["" if first == previous else first, *rest]))
        previous = first
    console = Console()
    if not console.is_terminal:
        console.width = 240
    console.print(Text(title, style="bold"), table, sep="\n")
