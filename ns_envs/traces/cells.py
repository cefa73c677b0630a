"""A column's cells, and the numbers in them. A column keeps to one spelling, and none is guessed."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

_CURRENCY = re.compile(r"(?<![\w.,\s])(?:[A-Z]{0,2}\$|[£¥₠-₿])\s*|\s*[$£¥₠-₿](?=\)?$)")
_GROUPED = r"[1-9]\d{0,2}((,\d\d)*,\d{3}|([,'’\s]\d{3})+)(\.\d*)?"
_NUMBER = re.compile(rf"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|{_GROUPED})")
_AS_POINT = {".": str.maketrans("−", "-"), ",": str.maketrans("−.,", "-,.")}


class Column:
    """The kept rows of a column. Each distinct cell is read once: `codes` leads from rows to `texts`."""

    def __init__(self, cells: pd.Series, kept: Any = slice(None)) -> None:
        codes, self.distinct = _factorized(cells)
        self.cells, self.codes = cells.iloc[kept], codes[kept]

    @cached_property
    def texts(self) -> list[str]:
        return _texts(self.distinct)

    def each(self, read: Any) -> np.ndarray:
        return np.array([read(text) for text in self.texts])[self.codes]

    def refuse(self, wrong: Any, problem: str) -> None:
        """Raise an error that names the first wrong row, if there is one."""
        if np.any(wrong):
            row, text = self.cells.index[np.argmax(wrong)], self.texts[self.codes[np.argmax(wrong)]]
            raise ValueError(f"Row {row} of the trace has {text!r} in column {self.cells.name!r}, {problem}.")

    def best(self, readings: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """By row, those readings of `texts` that leave fewest NaN. Rows that are not kept break a tie."""
        misfits = {way: (np.isnan(x[self.codes]).sum(), np.isnan(x).sum()) for way, x in readings.items()}
        return {way: x[self.codes] for way, x in readings.items() if misfits[way] == min(misfits.values())}


def _factorized(cells: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """A log's times are mostly in order. Equal ones are then neighbours, which saves hashing millions."""
    if cells.dtype != object or not (index := pd.Index(cells, dtype=object)).is_monotonic_increasing:
        return pd.factorize(cells, use_na_sentinel=False)
    is_new = np.ones(len(cells), bool)
    is_new[1:] = index.to_numpy()[1:] != index.to_numpy()[:-1]
    return is_new.cumsum() - 1, index[is_new]


def _texts(cells: pd.Index | pd.Series) -> list[str]:
    written = cells if pd.api.types.infer_dtype(cells) == "string" else cells.astype(str)  # which is slow
    return [text.strip() for text in written.where(cells.notna(), "").tolist()]


def blanks(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind in "biufmM":  # writing numbers and dates out is slow
        return cells.isna().to_numpy()
    return np.array([not text for text in _texts(cells)], bool)


def number(text: str, decimal: str = ".") -> float:
    """The number in a cell, or NaN. Accountants put a negative one in brackets."""
    if text.replace(decimal, "", 1).isdecimal():  # most cells have nothing to take off
        return float(text.replace(decimal, "."))
    text = _CURRENCY.sub("", text, count=1).translate(_AS_POINT[decimal])
    text = f"-{text[1:-1]}" if text[:1] + text[-1:] == "()" else text
    return float(re.sub(r"[,'’\s]", "", text)) if _NUMBER.fullmatch(text) else np.nan


def is_number(text: str) -> bool:
    return any(np.isfinite(number(text, decimal)) for decimal in ".,")


def numbers(column: Column, decimal: str | None, usual: str) -> np.ndarray:
    """The column's numbers, with NaN for blanks. If both decimal marks fit, only the `usual` one is taken."""
    if column.cells.dtype.kind in "biuf":
        return column.cells.to_numpy(float, na_value=np.nan)
    fits = column.best({mark: np.array([number(x, mark) for x in column.texts]) for mark in decimal or ".,"})
    values = fits.get(usual, next(iter(fits.values())))
    column.refuse(np.isnan(values) & column.each(bool), "which is not a number. Correct or empty the cell")
    doubtful = (values != [*fits.values()]).any(axis=0) & column.each(lambda x: x != "" and usual not in x)
    both = " or ".join(f"{x[doubtful.argmax()]:g}" for x in fits.values())
    column.refuse(doubtful, f"which could be {both}. Give decimal='.' or decimal=','")
    signs = column.each(lambda text: (sign := _CURRENCY.search(text)) and sign[0].strip())
    column.refuse(pd.factorize(signs)[0] > 0, "which is in another currency than the rows above. Convert it")
    return values
