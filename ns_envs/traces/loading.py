"""From a file, a pandas object or an array to checked values, one for each period."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ns_envs import checks
from ns_envs.traces import recent
from ns_envs.traces.cells import Column, is_number, numbers
from ns_envs.traces.packed import refuse_packed
from ns_envs.traces.table import File, filled_rows, from_memory, key, position, read_csv
from ns_envs.traces.times import binned, read_times, spaced

_GAPS = "give gaps='zero', 'interpolate' or 'skip'"


def read_trace(trace: Any, options: dict[str, Any]) -> tuple[np.ndarray, str]:
    """The values, and one line that says what was read. The options are those of `load_trace`."""
    if not isinstance(trace, str | os.PathLike):
        return _read(trace, options)
    file = File(Path(trace).expanduser())
    request = recent.request(file.getvalue(), file.path.name, options)
    values, note = recent.recall(request, partial(_read, file, options))
    return values.copy(), note


def _read(trace: Any, options: dict[str, Any]) -> tuple[np.ndarray, str]:
    column, time, period, where = map(options.get, ["column", "time", "period", "where"])
    decimal = checks.choice("decimal", options.get("decimal"), [None, ".", ","])
    gaps = checks.choice("gaps", options.get("gaps"), [None, "interpolate", "zero", "skip"])
    repeats = checks.choice("repeats", options.get("repeats"), [None, "refuse", "sum", "mean"])
    header = checks.choice("header", options.get("header"), [None, True, False])
    time = [] if time is None else [*time] if isinstance(time, list | tuple) else [time]
    if len(time) > 2 or (period is not None and not time):
        raise ValueError("time= must name a date column, or a date and an hour column. period= needs it.")
    if not isinstance(where := {} if where is None else where, dict):
        raise ValueError(f"where={where!r} is not allowed: give columns and values, as in {{'store': 3}}.")
    if isinstance(trace, File):
        source, encoding = trace.path.name, options.get("encoding") or "utf-8"
        table, separator = read_csv(trace, [column, *time, *where], header, encoding)
    else:
        source, table, separator = type(trace).__name__, from_memory(trace, [*time, *where]), ","

    # Without times, an empty row is a missing period, unless it may be layout in a file of several columns.
    layout = table.shape[1] > 1 and isinstance(trace, File)
    rows = filled_rows(table) if layout or time else np.ones(len(table), bool)
    kept = _kept(table, rows, where)
    keys = [position(table, name) for name in [*time, *map(str, where)]]
    others = [i for i in range(table.shape[1]) if i not in keys]
    clock = [Column(table.iloc[:, i], kept) for i in keys[: len(time)]]
    if period is not None and column is None and not (repeats or (others and isinstance(trace, pd.Series))):
        cells, values, verb = clock[0], np.ones(kept.sum()), "counted"
    else:
        place = _only_numbers(table, others) if column is None else position(table, column)
        cells, verb = Column(table.iloc[:, place], kept), f"of {table.columns[place]!r} used"
        values = numbers(cells, decimal, usual="," if separator == ";" else ".")
    repeats = (repeats or ("refuse" if period is None else "sum")) if clock else "refuse"

    bins, spacing = np.arange(len(values)), "in row order"
    if clock:
        times = read_times(options.get("date_format"), *clock)
        if not options.get("date_format") and not times.finest:
            refuse_packed(times.dates, times.local, period, only_order=gaps == "skip" and period is None)
        bins, spacing = spaced(times, gaps, repeats) if period is None else binned(times, period)
    series, filled = _merged(values, bins, cells, (clock or [cells])[0], gaps, repeats)
    used = f"{np.isfinite(values).sum():,} of {rows.sum():,} rows {verb}"
    return series, f"{source}: {used}, {len(series):,} periods {spacing}, {100 * filled:.3g}% filled"


def _merged(values: Any, bins: Any, cells: Column, dates: Column, gaps: str | None, repeats: str) -> tuple:
    """One value a period, and the share of them that were filled in."""
    summed = repeats == "sum"  # such rows are transactions: some are returns, and a period with none has 0
    cells.refuse(abs(values) > checks.LARGEST, "which is not finite, or too large to compute with")
    cells.refuse((values < 0) & (not summed), "which is negative. Correct it, or sum returns with period=")
    blank, again = np.isnan(values), pd.Index(bins).duplicated() & (repeats == "refuse")
    cells.refuse(blank.all(), "and every other value is blank too. Check column=")
    cells.refuse(blank & (not gaps), f"a blank. {blank.sum()} of {blank.size} values are missing: {_GAPS}")
    twin = dates.cells.index[np.argmax(bins == bins[again.argmax()])]
    remedy = f"Give time=[{dates.cells.name!r}, an hour column], where=, period= or repeats='sum' or 'mean'"
    dates.refuse(again, f"the same time as row {twin}. {remedy}")
    grouped = pd.Series(values).groupby(bins)
    merged = grouped.mean() if repeats == "mean" else grouped.sum(min_count=1)
    merged[merged.abs() < -1e-12 * grouped.min()] = 0  # sales and returns that cancel but for rounding
    cells.refuse((merged.loc[bins] < 0) & (values < 0), "so its period's sum is negative. Lengthen period=")
    merged = merged.dropna() if gaps == "skip" else merged.reindex(range(bins.max() + 1))
    if (missing := merged.isna()).any() and not (gaps or summed):
        count = f"{missing.sum():,} of {len(merged):,} periods are missing"
        dates.refuse(bins == missing.argmax() - 1, f"and a gap follows. {count}: {_GAPS}, or period=")
    merged = merged.interpolate(limit_direction="both") if gaps == "interpolate" else merged.fillna(0)
    return merged.to_numpy(float, copy=True), missing.mean()


def _kept(table: pd.DataFrame, rows: np.ndarray, where: dict) -> np.ndarray:
    """Those of `rows` that `where` asks for."""
    for name, wanted in where.items():
        column = Column(table.iloc[:, position(table, str(name))])
        values = wanted if pd.api.types.is_list_like(wanted) else [wanted]
        matches = [column.each(partial(_matches, value)) for value in values]
        if not matches or not np.any(matches, axis=1).all():
            examples = ", ".join(column.texts[:10])
            raise ValueError(f"where= needs {wanted!r} in column {name!r}, whose values start: {examples}.")
        rows = rows & np.any(matches, axis=0)
    if not rows.any():
        raise ValueError(f"The trace has no rows {'that fit where=' if where else 'below its header'}.")
    for _, ends in table.iloc[np.flatnonzero(rows)[[0, -1]]].items():
        total = Column(ends).each(lambda text: bool(re.fullmatch(r"(grand)?(totals?|sum):?", key(text))))
        Column(ends).refuse(total & ~total[0], "so it is a total, not a period. Delete it")
    return rows


def _matches(wanted: Any, text: str) -> bool:
    """Text matches in any case, and 3 matches 3.0. The number 7 matches 007, but the text "7" does not."""
    given, cell = (re.sub(r"\.0+$", "", key(value)) for value in (wanted, text))
    bare = cell if isinstance(wanted, str) else re.sub(r"^0+\B|(\.\d+?)0+$", r"\1", cell)
    return given in (cell, bare)


def _only_numbers(table: pd.DataFrame, others: list[int]) -> int:
    typed = len(others) == 1 and table.dtypes.iloc[others[0]].kind in "biuf"
    numeric = [i for i in others if typed or any(map(is_number, Column(table.iloc[:, i]).texts))]
    if len(numeric) != 1:
        remedy = "Say which column has the numbers with column=, or count the rows with time= and period="
        raise ValueError(f"{remedy}. The trace has: {', '.join(table.columns)}.")
    return numeric[0]
