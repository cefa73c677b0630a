"""Real arrival or demand data as an array of equal periods."""

import logging
from typing import Any

import numpy as np

from ns_envs import checks

OPTIONS = ["column", "time", "period", "where", "gaps", "repeats"]
OPTIONS += ["header", "encoding", "decimal", "date_format"]
log = logging.getLogger(__name__)


def load_trace(trace: Any, column: str | int | None = None, time: Any = None, **options: Any) -> np.ndarray:
    """Read a trace as an array of non-negative values, one for each equal period.

    The `Trace` tasks take the same options. Each call logs one line on what it read, as a warning of the
    logger `ns_envs.traces`. A file that was read lately, with the same content and options, is not parsed
    again.

    **Files.** The separator may be a comma, a tab, a semicolon or a bar. A byte-order mark, a title above
    the header and wholly empty rows are ignored, as are the case, spaces and underscores of a column's name.
    Without `time`, though, an empty row in a lone column or in a DataFrame is a blank value.

    **Numbers** may have thousands marks and a currency sign, and a negative one may be in brackets. A
    column's decimal mark is the one that fits all its cells. A cell such as `1.234` or `1,234` fits both.
    Its mark is then taken as decimal if it is a comma in a file with semicolons, or a point in any other
    file. Otherwise `decimal` is needed.

    **Times** must keep to one spelling throughout their column. These are understood:

    - ISO dates, and others such as `31/01/2024 1:05 PM`, `Jan 31, 2024`, `Jan-24`, `2022 Q3` or `1991 W13`.
      A time may end in `UTC` or an offset. If no row shows which part is the day, `date_format` is needed.
    - Packed dates such as `2024013113` and `202401`. The latter are months, or ISO weeks if any passes 12.
    - Times of day within a single day.
    - Plain numbers. If they are unevenly spaced and could all be packed dates or clock times, as `20234` and
      `20241` or `0950` and `1005` could, `date_format` is needed.

    **Without `period`**, the period is found from the spacings between successive times. It is the mean of
    the spacings that are under 1.5 times the shortest. Days and months count as equal, whatever their
    lengths. Each spacing is then rounded to a whole number of periods. Three cases are refused, since they
    usually come from a mistyped date:

    - Fewer than a tenth of the spacings are one period long.
    - Filling the gaps would make the series over ten times as long, and over 1,000 periods.
    - With `repeats="sum"` and no `gaps`, a spacing is not a whole number of periods.

    **With `period`**, the periods follow the calendar, and weeks start on Monday. A row's day is its date as
    written, in its own time zone. Shorter periods follow elapsed time if the rows have UTC offsets. A gap is
    refused if it is over 1,000 periods long and over ten times as long as the rest of the series.

    Args:
        trace: The path of a CSV file of up to 200 MB, a pandas Series or DataFrame, or a flat array.
        column: The column of values, by name or by position from 0. It is not needed if only one column
            holds numbers. With `period`, leave out both this and `repeats` to count the rows of a table.
        time: The column of times, by which the rows are sorted. It may be a date column and an hour column,
            as in `["dteday", "hr"]`. `"index"` is the index of a pandas object.

    Keyword Args:
        period (str | float): The length of a period, as a whole number of `s`, `min`, `h`, `D`, `W`, `M`, `Q`
            or `Y`, such as `"15min"`. If the times are plain numbers, it is a number too.
        where (dict): The rows to keep, as a value or a list for each column, as in
            `{"store": [3, 4], "kind": "sale"}`. Case and spaces are ignored, and `3`, `"3"` and `3.0` are
            alike.
        gaps (str): What a missing period gets: `"zero"`, or `"interpolate"` for a straight line that is level
            at the ends of the series. `"skip"` leaves the period out. By default a period with no row is 0
            if rows are summed or counted, and any other gap or blank value is refused.
        repeats (str): What to do with rows of the same period: `"refuse"`, `"sum"` or `"mean"`. The default
            is `"sum"` with `period`, and `"refuse"` without. Only rows that are summed may be negative.
        header (bool): Whether a file has a header, if its first row could be either names or values.
        encoding (str): It is `"utf-8"` by default. Excel also writes `"cp1252"` and `"utf-16"`.
        decimal (str): The decimal mark, `"."` or `","`.
        date_format (str): A `strptime` format, or `"number"` for plain numbers that look like dates.

    Returns:
        The value of each period, in order.

    Raises:
        ValueError: For any fault in the input, such as a cell that is not a number (`NA` is not), a row with
            too many cells, or a closing "Total" row. The message names a row by its number in a spreadsheet,
            or by its label in a pandas object.
    """
    from ns_envs.traces.loading import read_trace  # pandas is slow to import

    checks.known_names("trace option", options, OPTIONS)
    values, note = read_trace(trace, {"column": column, "time": time, **options})
    log.warning("%s.", note)  # the lowest level that Python shows by default
    return values
