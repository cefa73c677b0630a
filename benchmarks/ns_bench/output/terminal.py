"""What the command prints. Tables go to standard output, everything else to standard error."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from ns_bench.execution.jobs import Job
from ns_bench.results.manifest import Pair

T = TypeVar("T")


def say(message: str) -> None:
    Console(stderr=True, soft_wrap=True).print(Text(message))


def progress(items: Iterable[T], total: int, what: str) -> Iterator[T]:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    shown = total > 0 and (console.is_terminal or console.is_jupyter)
    with Progress(*columns, console=console, refresh_per_second=2, disable=not shown) as bar:
        task = bar.add_task(what, total=total)
        for count, item in enumerate(items, 1):
            yield item
            bar.advance(task)
            if not shown and total >= 100 and count % (total // 10) == 0:  # A log file gets ten lines.
                say(f"{what}: {count:,} of {total:,}")


def announce(pairs: list[Pair], everything: list[Pair], jobs: list[Job], left_out: int) -> None:
    planned, in_folder = (sum(len(pair.seeds) for pair in some) for some in (pairs, everything))
    keys = {job.key for job in jobs}
    new = sum(pair.key(seed) in keys for pair in pairs for seed in pair.seeds)
    say(f"{planned:,} runs: {planned - new:,} already stored, {new:,} to do.")
    if in_folder > planned:
        say(f"The report keeps {in_folder - planned:,} runs of earlier commands; --replace leaves them out.")
    if left_out:
        say(f"{left_out:,} earlier runs leave the report: their labels had other settings or code.")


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
