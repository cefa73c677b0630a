"""What a section finds: tables, comparisons with other libraries, and targets."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

NO_PEER = "no peers"


class Table(NamedTuple):
    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        import pandas as pd  # not before `speed.py` has pinned the process

        from ns_bench.output.tables import markdown

        return f"### {self.title}\n\n{self.note}\n\n{markdown(pd.DataFrame(self.rows, columns=self.columns))}"


class Target(NamedTuple):
    work: str
    measured: float | None  # None if it needs a peer that was not run
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def row(self) -> list[str]:
        word, bound = ("at least", self.at_least) if self.at_most is None else ("at most", self.at_most)
        wanted = f"{word} {bound:g}{self.unit}"
        if self.measured is None:
            return [self.work, wanted, NO_PEER, "not measured"]
        met = self.measured >= (self.at_least or 0) if self.at_most is None else self.measured <= self.at_most
        return [self.work, wanted, figure(self.measured) + self.unit, "yes" if met else "NO"]


class Comparison(NamedTuple):
    """How often a second we do some work, and how often a rival does."""

    work: str
    ours: float
    rival: str
    theirs: float | None  # None if the peers were not run
    at_least: float = 2  # the ratio that we aim for

    def target(self) -> Target:
        measured = ratio(self.ours, self.theirs)
        return Target(f"{self.work}, against {self.rival}", measured, "×", at_least=self.at_least)

    def row(self) -> list[str]:
        times = figure(self.ours / self.theirs) if self.theirs else ""
        return [self.work, rate(self.ours), self.rival, rate(self.theirs), times]


Section = Iterator[Table | Target | Comparison]


def comparison_table(comparisons: Sequence[Comparison]) -> Table:
    note = "Each figure counts steps, decisions or solved models in a second."
    columns = ["Work", "Ours", "Alternative", "Theirs", "Ratio"]
    return Table("Beside other libraries", note, columns, [item.row() for item in comparisons])


def target_table(targets: Sequence[Target]) -> Table:
    note = "Where a target covers several families or agents, the figure is that of the worst."
    return Table("Targets", note, ["Work", "Target", "Measured", "Met"], [item.row() for item in targets])


def figure(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 1000 else f"{rounded:g}"


def rate(per_second: float | None) -> str:
    if per_second is None:
        return NO_PEER
    return _scaled(per_second, {"M": 1e6, "k": 1e3, "": 1})


def duration(seconds: float) -> str:
    return _scaled(seconds, {" s": 1, " ms": 1e-3, " µs": 1e-6, " ns": 1e-9})


def ratio(ours: float, peer: float | None) -> float | None:
    return None if peer is None else ours / peer


def _scaled(value: float, units: dict[str, float]) -> str:
    value = float(f"{value:.3g}")
    unit = next((unit for unit, size in units.items() if value >= size), list(units)[-1])
    return figure(value / units[unit]) + unit
