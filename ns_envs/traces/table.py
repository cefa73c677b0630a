"""A CSV file, a pandas object or an array as a table, and a table's columns by name."""

import csv
import io
import re
import unicodedata
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ns_envs import checks
from ns_envs.traces.cells import blanks, is_number
from ns_envs.traces.times import MONTH_WORDS

MAX_FILE_BYTES = 200 * 2**20
_SEPARATORS = "\t;|,"  # on a tie the earlier wins, since commas may be decimal marks
_AS_TEXT = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
_DATE = re.compile(rf"(?i)\d+[-/.:]\d|\d{{4}}\W?[qwm]\d|(\d\w*\W+)?(q\d|{'|'.join(MONTH_WORDS)})\W+\d")


def key(name: Any) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", str(name))).casefold()


def position(table: pd.DataFrame, name: Any) -> int:
    """Where a column is, given its name in any case and spacing, or its position from 0."""
    found = [i for i, title in enumerate(table.columns) if key(title) == key(name)]
    found = [i for i in found if table.columns[i] == name] or found
    if len(found) > 1:
        raise ValueError(f"The trace has several columns named {name!r}. Give a position: one of {found}.")
    if not found and not (isinstance(name, int) and 0 <= name < table.shape[1]):
        raise ValueError(f"The trace has no column {name!r}.{checks.suggestion(name, table.columns)}")
    return found[0] if found else name


def filled_rows(table: pd.DataFrame) -> np.ndarray:
    empty = np.ones(len(table), bool)
    for _, cells in table.items():
        empty[empty] = blanks(cells[empty])
    return ~empty


def from_memory(trace: Any, names: list) -> pd.DataFrame:
    """A pandas object or a flat array as a table. An index that is among `names` becomes a column."""
    if not isinstance(trace, pd.DataFrame):
        if np.ndim(trace) != 1:
            raise ValueError(f"trace must be a path, a DataFrame or flat, but has shape {np.shape(trace)}.")
        if not hasattr(trace, "to_frame"):
            trace = pd.Series((array := np.asanyarray(trace)).astype(array.dtype.newbyteorder("=")))
        trace = trace.to_frame(name="values" if trace.name is None else trace.name)
    table = trace.apply(lambda cells: cells.map(str, na_action="ignore") if cells.dtype == object else cells)
    table = table.set_axis([str(title) for title in trace.columns], axis=1)
    for level, title in [(0, "index"), *enumerate(trace.index.names)]:
        if key(title) in {*map(key, names)} - {*map(key, table.columns)}:
            table = table.assign(**{str(title): trace.index.get_level_values(level)})
    return table


class File(io.BytesIO):
    """A file's bytes, read once. Closing it frees them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"{path} is past the limit of {MAX_FILE_BYTES >> 20} MB. Pass a DataFrame.")
            super().__init__(path.read_bytes())
        except OSError as error:
            raise ValueError(f"Cannot read the trace {path}: {error.strerror}.") from error


def read_csv(file: File, names: list, header: bool | None, encoding: str) -> tuple[pd.DataFrame, str]:
    """The text below the header, labelled by row, and the separator. `names` help to find the header."""
    try:
        with io.TextIOWrapper(file, encoding) as decoded:
            text = decoded.read().removeprefix("\ufeff").rstrip(f" \n{_SEPARATORS}")
        if not re.search(r"\w", text):
            raise ValueError(f"The trace {file.path} is empty.")
        heads = {separator: _head(text, separator) for separator in _SEPARATORS}
        separator = max(heads, key=lambda candidate: sum(len(row) > 1 for row in heads[candidate]))
        rows, width = heads[separator], max(map(len, heads[separator]))
        start = -1 if header is False else _header_row(rows, names, header)
        titles = rows[start] if start >= 0 else [str(i) for i in range(width)]
        separator = "\t" if len(titles) == 1 and separator == "," else separator  # commas inside numbers
        # pandas would end a cell at a NUL. Version 2 overflows as it pads short rows, unless it skips spaces.
        indent = b" " * (width + 1)
        content = indent + text.encode().replace(b"\0", b"?").replace(b"\n", b"\n" + indent)
        del text  # it may take 200 MB
        table = pd.read_csv(io.BytesIO(content), sep=separator, names=range(width + 1), **_AS_TEXT)
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"Cannot decode {file.path}: {error}. Try encoding='cp1252' or 'utf-16'.") from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(f"The trace has a quote that is never closed, or too many cells: {error}") from error
    table = table.set_axis(table.index + 1).iloc[start + 1 :]
    for row in table.index[filled_rows(table.iloc[:, len(titles) :])]:
        raise ValueError(f"Row {row} has {len(titles) + 1} cells or more, past the header. Quote values.")
    while not titles[-1] and not filled_rows(table[[len(titles) - 1]]).any():
        titles.pop()
    return table.iloc[:, : len(titles)].set_axis(titles, axis=1), separator


def _head(text: str, separator: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text[: 2**20]), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in islice(reader, 100)]


def _header_row(rows: list[list[str]], names: list, header: bool | None) -> int:
    """The fullest row that has the names, or else that is above the values: titles are shorter. Or -1."""
    kinds = [["number" if is_number(x) else "date" if _DATE.match(x) else "" for x in row] for row in rows]
    first = [*map(any, kinds), True].index(True)  # the first row with a value
    wanted = {key(name) for name in names if isinstance(name, str)}
    named = [wanted & {key(x) for x in row if i <= first or not is_number(x)} for i, row in enumerate(rows)]
    sizes = [sum(map(bool, row)) for row in rows] + [0]
    # A cell alone in a wider table is a title. So is a row with a date or number above a fuller row of words.
    above = [i for i, row in enumerate(rows[:first]) if any(row[1:] if row[1:] and sizes[first] > 1 else row)]
    found = above or [i for i in range(1, len(rows)) if sizes[i] > max(sizes[:i]) and not any(kinds[i])]
    found += [i for i in range(len(rows)) if named[i]]
    columns = list(zip(*filter(any, kinds[first:]), strict=False))
    if not header and any(set(column) == {"date"} for column in columns):
        found = [i for i in found if i != first] or [-1]
    elif any(header or (below and all(below) and top not in below) for top, *below in columns):
        found.append(first)  # names may be numbers, as in the ",0" that pandas writes
    if not found:
        raise ValueError(f"It is ambiguous whether {rows[first]} is a header. Give header=True or False.")
    set_apart = [i < first and not any(rows[i - 1]) for i in range(len(rows))]  # from a title as wide as it
    return max(found, key=lambda i: (len(named[i]), sizes[i], set_apart[i]))
