"""Real arrival or demand data as an array of equal periods."""

import logging
from typing import Any

import numpy as np

from ns_envs import checks

OPTIONS = ["column", "time", "period", "where", "gaps", "repeats"]
OPTIONS += ["header", "encoding", "decimal", "date_format"]
log = logging.getLogger(__name__)


def load_trace(trace: Any, column: str | int | None = None, time: Any = None, **options: Any) -> np.ndarray:
    """The non-negative values of a CSV path, a pandas object or a flat array, one for each equal period.

    `column` holds the values and `time` the dates. The other options, which docs/traces.md describes, are
    period, where, gaps, repeats, header, encoding, decimal and date_format. Every fault is a ValueError.
    """
    from ns_envs.traces.loading import read_trace  # pandas is slow to import

    checks.known_names("trace option", options, OPTIONS)
    values, note = read_trace(trace, {"column": column, "time": time, **options})
    log.warning("%s.", note)  # the lowest level that Python shows by default
    return values
