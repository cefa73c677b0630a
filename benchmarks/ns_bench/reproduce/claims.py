"""How every reproduction shows its findings: claims beside our figures, and a plot."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ns_bench.output import drawing, terminal
from ns_bench.results.stats import Estimate, half_width

VERDICTS = {True: "reproduced", False: "NOT reproduced", None: "inconclusive"}


class Claim(NamedTuple):
    what: str
    paper: str  # what the paper says
    ours: Estimate | float  # a float is exact
    holds: bool | None  # None if our figure cannot tell


def mean_of(values: ArrayLike) -> Estimate:
    """The mean over seeds, with Student's 95% interval."""
    sample = np.asarray(values, float)
    mean, half = float(sample.mean()), float(half_width(sample.std(ddof=1), len(sample)))
    return Estimate(mean, mean - half, mean + half)


def below(estimate: Estimate, limit: float) -> bool | None:
    """None if the interval holds the limit."""
    return True if estimate.high < limit else False if estimate.low > limit else None


def show_claims(title: str, claims: Iterable[Claim], interval: str = "95% interval") -> None:
    rows = [(claim.what, claim.paper, *_cells(claim.ours), _verdict(claim.holds)) for claim in claims]
    terminal.show(pd.DataFrame(rows, columns=["Claim", "Paper", "Ours", interval, "Verdict"]), title)


@contextlib.contextmanager
def plot(path: Path, rows: int = 1, columns: int = 1, **options: Any) -> Iterator[Any]:
    """Gives the axes of `Figure.subplots` in the report's style, and saves the figure afterwards."""
    with drawing.style():
        figure = Figure(figsize=(3.4 * columns, 2.7 * rows), layout="constrained")
        yield figure.subplots(rows, columns, **options)
        figure.savefig(path, dpi=120)
    terminal.say(f"Wrote {path}.")


def _cells(ours: Estimate | float) -> tuple[str, str]:
    if isinstance(ours, Estimate):
        return _digits(ours.value), f"[{_digits(ours.low)}, {_digits(ours.high)}]"
    return _digits(ours), "exact"


def _digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _verdict(holds: bool | None) -> str:
    return VERDICTS[None if holds is None else bool(holds)]
