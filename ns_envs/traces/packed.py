"""Times that pass for plain numbers, but may be packed. Those jump wherever a digit carries: 0959, 1000."""

import re
from typing import Any

import numpy as np

from ns_envs.traces.cells import Column

_YEAR, _TO_53 = r"(?:19|20)\d\d", r"(?:0?[1-9]|[1-4]\d|5[0-3])"
_DAY_OF_YEAR = r"(?:[0-2]\d\d|3[0-5]\d|36[0-6])"
_HOUR, _SIXTY = r"(?:[01]?\d|2[0-4])", r"[0-5]\d"
_SHAPES = {  # `whole` is what a carry adds to, and `part` what starts again
    "clock time": rf"(?P<whole>{_HOUR}?)\.?(?P<part>{_SIXTY}|^\d)",
    "clock time with seconds": rf"(?P<whole>{_HOUR}?{_SIXTY})(?P<part>{_SIXTY})",
    "year and quarter": r"(?P<whole>\d\d)(?P<part>[1-4])",
    "year and quarter, month or week": rf"(?P<whole>{_YEAR})\.?(?P<part>{_TO_53})",
    "quarter, month or week and year": rf"(?P<part>{_TO_53})\.?(?P<whole>{_YEAR})",
    "year and month or week": rf"(?P<whole>\d\d)(?P<part>(?=\d\d){_TO_53})",
    "year and day": rf"(?P<whole>{_YEAR}|\d\d)\.?(?P<part>{_DAY_OF_YEAR})",
    "week and day": rf"(?P<whole>(?:{_YEAR}|\d\d){_SIXTY})(?P<part>[1-7])",
    "day and hour": rf"(?P<whole>\d\d[01]\d[0-3]\d)(?P<part>[0-2]\d(?:{_SIXTY})*)",
}


def refuse_packed(dates: Column, numbers: np.ndarray, period: Any, only_order: bool) -> None:
    """Refuse numbers that all fit one shape and pass a carry, unless that could not matter."""
    spacings = np.diff(np.unique(numbers))
    if not len(spacings):
        return
    steps = period / spacings.min() if isinstance(period, int | float | np.number) else 1
    fits_period = np.isclose(steps, round(steps))
    if fits_period and len(spacings) > 1 and np.allclose(spacings, spacings[0]):
        return
    texts = [dates.texts[code].removesuffix(".0") for code in np.unique(dates.codes)]
    for name, shape in _SHAPES.items():
        if not all(re.fullmatch(shape, text) for text in texts):
            continue
        found: list[Any] = [re.fullmatch(shape, text) for text in texts]
        wholes, parts = ({int(x[group] or 0) for x in found} for group in ("whole", "part"))
        small = np.mean([not x["whole"] for x in found]) > 0.5  # any number under 60 is a clock time
        in_order = found[0].start("whole") == 0
        if (
            len(wholes) > 1
            and not small
            and not (in_order and (only_order or (fits_period and len(parts) == 1)))
        ):
            dates.refuse(
                True,
                f"which could be a plain number or a packed {name}. Give date_format='number' or a format "
                "such as '%H%M' or '%y%m', or write the times out, as in 2023 Q4 or 09:30",
            )
