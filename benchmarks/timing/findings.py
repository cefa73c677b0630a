"""What a section finds, as tables and targets, and their place in a page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

FIRST_HEADING, NEXT_HEADING = "\n## Results\n", "\n## Misses\n"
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


Section = Iterator[Table | Target]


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


def with_results(page: str, results: str) -> str:
    """`page` with `results` in place of what stands between its two headings."""
    before, first, rest = page.partition(FIRST_HEADING)
    _, following, after = rest.partition(NEXT_HEADING)
    if not following:
        raise ValueError(f"The page needs the line {FIRST_HEADING.strip()!r}, then {NEXT_HEADING.strip()!r}.")
    return f"{before}{first}\n{results}{following}{after}"


def _scaled(value: float, units: dict[str, float]) -> str:
    value = float(f"{value:.3g}")
    unit = next((unit for unit, size in units.items() if value >= size), list(units)[-1])
    return figure(value / units[unit]) + unit
