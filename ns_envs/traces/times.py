"""Which period each row falls in. pandas is told each format of date in turn, so it never guesses one."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ns_envs import checks
from ns_envs.traces.cells import Column, number

DAY = 86_400
_MONTHS = "january february march april may june july august september october november december"
MONTH_WORDS = {name[:n]: f"m {i + 1}" for i, name in enumerate(_MONTHS.split()) for n in (3, 4, 9)}
_FORMATS = [  # of a day as `_words` writes it
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%Y %m", "%m %Y", "%Y q %m"),
    *("%d m %m %Y", "m %m %d %Y", "%d m %m %y", "m %m %Y", "%Y m %m", "m %m %y", "q %m %Y", "%G w %V %u"),
]
_PACKED = re.compile(  # numbers that look like dates: as counts, they would jump wherever a digit carries
    r"(19|20)\d\d([0-5]\d|\.0[1-9]|\.1[0-2]|[01]\d[0-3]\d(\d\d){0,3})(\.0)?"
    r"|\d\d(0[1-9]|1[0-2])[0-3]\d|[0-3]?\d[0-3]\d(19|20)\d\d"
)
_CLOCK = re.compile(  # where it may start; hours, minutes and seconds; AM or PM; the zone
    r"(?i)(?:(?<=\d)T|(?<!\d)(?=\d\d?:\d\d)|(?<=^\d{4}-\d\d-\d\d) |(?<=^\d{8}))"
    r"(2[0-4]|[01]?\d)(?::?([0-5]\d))?(?::?([0-5]\d(?:[.,]\d+)?))? *(?:([ap])\.?m\b\.?)?"
    r" *((?:z|utc|gmt)? *(?:([-+])(\d\d):?(\d\d)?)?)"
)
_DAY_IN_DIGITS = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
_PARTS = np.dtype([("day", object), ("seconds", float), ("offset", float)])
_UNITS = {
    "s": "s",
    "min": "min",
    "h": "h",
    "H": "h",
    "d": "D",
    "D": "D",
    "w": "W",
    "W": "W",
}  # shortest first
_UNITS |= {unit + end: unit for unit in "MQY" for end in ("", "S", "E")}


class Times(NamedTuple):
    dates: Column
    local: np.ndarray  # seconds since 1970 on each row's own clock, or plain numbers
    offset: Any  # of that clock from UTC
    finest: str  # the shortest unit that the spelling tells apart; "" for plain numbers


def read_times(date_format: str | None, dates: Column, hours: Column | None = None) -> Times:
    counted = not date_format and np.isfinite(number(dates.texts[dates.codes[0]]))
    if date_format == "number" or (counted and dates.each(lambda x: not _PACKED.fullmatch(x)).mean() >= 0.5):
        dates.refuse(~np.isfinite(counts := dates.each(number)), "which is not a number, as the first is")
        dates.refuse(hours, "which is not a date, so it can have no hour. Join the two columns")
        return Times(dates, counts, 0, "")
    parts = _split_all(dates.texts)
    days, seconds, offset = parts["day"], parts["seconds"], parts["offset"]
    if date_format:
        dates.refuse(re.search(r"(%\w).*\1", date_format), "but date_format= has a part twice. Correct it")
        offset = np.where("%z" in date_format, offset, np.nan)
        way = date_format.replace("%Z", "GMT" if "GMT" in dates.texts[0] else "UTC")  # others are ambiguous
        texts = dates.texts
        if re.fullmatch("(%[ymdHMS])+", way):  # kept as a number, 0130 loses a zero and would read as 13:00
            texts = [text.removesuffix(".0").zfill(len(way)) if text else "" for text in texts]
        readings = {way: _parse(texts, way) + np.nan_to_num(offset)}
    else:
        codes, days = pd.factorize(days)
        weekly = any(re.fullmatch(r"\d{4}(1[3-9]|[2-5]\d)", day) for day in days)
        words = [_words(day, weekly) for day in days]
        fits = {way: x for way in _FORMATS if np.isfinite(x := _parse(words, way)).any()}
        readings = {way: x[codes] + seconds for way, x in (fits or {"": _parse(words, "no day")}).items()}
    (way, local), *others = dates.best(readings).items()
    remedy = "give date_format=, such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'"
    dates.refuse(np.isnan(local), f"which is not a date in the column's spelling. Correct it, or {remedy}")
    for _, other in others:
        dates.refuse(other != local, f"and no row shows which part is the day: {remedy}")
    if way == "m %m %y" and len(months := _stamps(pd.unique(local)).month) > 1:  # Jan-24, Jan-25 may be days
        dates.refuse(np.mean(np.diff(months) == 0) >= 0.5, f"which may end in a day or a year: {remedy}")
    dates.refuse("%y" in way and local - local.min() > 60 * 365 * DAY, "whose century is unclear. Write it")
    dates.refuse(not way and np.diff(local, prepend=local[0]) < -DAY / 2, "on a new day. Add a date to time=")
    zoned = np.isfinite(offset := offset[dates.codes])
    dates.refuse(zoned != zoned[0], "but only some rows have a time zone. Give one to all or to none")
    ranged = np.ptp(offset) > 0 and np.ptp((local + offset) % DAY) == 0  # 08:00-09:00, 09:00-10:00
    dates.refuse(ranged, "which looks like a range of times. Keep only its start")
    if hours:
        clock = hours.each(_hour)
        hours.refuse(~((clock >= 0) & (clock <= DAY)), "which is not an hour from 0 to 24 or a time of day")
        local = local + clock - (clock.max() == DAY and clock.min() > 0)  # hours 1 to 24 end within their day
    finest = "D" if re.search("%[djcx]", way) else "W" if "%V" in way else "Q" if "q" in way else "M"
    timed = hours or not way or (local % DAY).any()  # a column of midnights has only days
    return Times(dates, local, np.nan_to_num(offset), "s" if timed else finest)


def _split(text: str) -> tuple[str, float, float]:
    """All but the time of day; that time in seconds; and its offset from UTC, or NaN."""
    if not (found := _CLOCK.search(text := text.removesuffix(".0"))):
        return text, 0.0, np.nan
    hours, minutes, seconds, half, zone, sign, zone_hours, zone_minutes = found.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half in "pP")
    offset = int(f"{sign}60") * (60 * int(zone_hours) + int(zone_minutes)) if zone else np.nan
    day = f"{text[: found.start()]} {text[found.end() :]}".strip() or "no day"
    return day, 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", ".")), offset


def _split_all(texts: list[str]) -> np.ndarray:
    """`_split` of each text, as an array of `_PARTS`.

    A log has millions of timestamps, but far fewer days and times of day. So where a text is just a day in
    digits and then a time of day, that time is split alone, once for all days.
    """
    mark = "T" if re.match(r"[\d-]+T", texts[0]) else " "
    if not _DAY_IN_DIGITS.fullmatch(texts[0].partition(mark)[0]):
        return np.fromiter(map(_split, texts), _PARTS)
    day_of, days = _numbered(text.partition(mark)[0] for text in texts)
    clock_of, clocks = _numbered(text.partition(mark)[2] for text in texts)
    only_day = np.array([bool(_DAY_IN_DIGITS.fullmatch(day)) for day in days])
    of_clocks = np.fromiter(map(_split, clocks), _PARTS)
    only_clock = (of_clocks["day"] == "no day") & [clock[:1].isdecimal() for clock in clocks]
    parts = of_clocks[clock_of]
    parts["day"] = np.array(days, object)[day_of]
    others = ~(only_day[day_of] & only_clock[clock_of])
    parts[others] = np.fromiter(map(_split, itertools.compress(texts, others.tolist())), _PARTS)
    return parts


def _numbered(texts: Iterable[str]) -> tuple[np.ndarray, list[str]]:
    """As `pd.factorize`, without holding all the texts at once."""
    codes: dict[str, int] = defaultdict(itertools.count().__next__)
    return np.fromiter(map(codes.__getitem__, texts), np.int32), list(codes)


def _hour(text: str) -> float:
    day, seconds, offset = _split(text)
    return seconds if day == "no day" and np.isnan(offset) else 3600 * number(text)


def _words(day: str, weekly: bool) -> str:
    """A day's numbers and words with single spaces. Jan becomes "m 1", Q3 "q 9", and W13 its Monday."""
    day = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)?$", r"\1 w\2\3" if weekly else r"\1 \2 \3", day.lower())
    day = re.sub(r"q\W*(\d+)", lambda found: f"q {3 * int(found[1])}", day)
    day = re.sub(r"w(\d\d?)-?(\d?)", lambda found: f"w {found[1]} {found[2] or 1}", day)
    day = re.sub(r"(?<=\d)(st|nd|rd|th)\b|(?<=-\d\d)/\d{4}-\d\d-\d\d$", "", day)  # and a range's last day
    words = re.findall(r"\d+|[^-/.,'_\s\d]+", day)
    return " ".join(MONTH_WORDS.get(word, word) for word in words)


def _parse(texts: list[str], way: str) -> np.ndarray:
    # Without the mark, pandas would read "today" in any format, and guess under the format "mixed".
    parsed = pd.to_datetime([f"@{text}" for text in texts], format=f"@{way}", errors="coerce", utc=True)
    if way.startswith("%G"):  # pandas carries a week that does not exist into another year
        parsed = parsed.where(parsed.strftime("%G") == [text[:4] for text in texts])
    return np.where(parsed.isna(), np.nan, parsed.as_unit("us").asi8 / 1e6)


def _stamps(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.floor(seconds).astype("datetime64[s]"))


def binned(times: Times, period: Any) -> tuple[np.ndarray, str]:
    """The number of each row's period, counted from the first; and a few words on the period."""
    dates, local, offset, finest = times
    if not finest:
        length = checks.number("With plain numbers as times, period", period, 0, above=True)
        bins = np.floor(np.round(local / length, 9))
    elif (found := re.fullmatch(r"([1-9]\d{0,8})? ?(\w+)", str(period))) and (unit := _UNITS.get(found[2])):
        coarse = [*_UNITS].index(unit) < [*_UNITS].index(finest)
        dates.refuse(coarse, f"and no row shows which {period} it is in. Lengthen period=, or add to time=")
        if unit.islower():  # hours pass evenly when the clocks change, while days follow the calendar
            local = local - offset + offset[local.argmin()]
        ordinals = _stamps(local).to_period(unit).asi8
        bins = (ordinals - (ordinals.min() if unit in "DWY" else 0)) // int(found[1] or 1)
    else:
        raise ValueError(f"period={period!r} is not allowed: give one like '15min', '1h', '1D' or '1M'.")
    occupied = np.unique(bins := bins - bins.min())
    steps = np.diff(occupied, prepend=0)
    far = np.isin(bins, occupied[steps > np.maximum(1000, 10 * (occupied[-1] - steps))])
    dates.refuse(far, "which would leave mostly gaps. Correct it, or give a longer period=")
    checks.fits_in_memory(f"{bins.max():,.0f} periods", 64.0 * bins.max(), "Give a longer period=.")
    return bins.astype(np.int64), f"of {period}"


def spaced(times: Times, gaps: str | None, repeats: str) -> tuple[np.ndarray, str]:
    """As `binned`, for the period that the rows are spaced by."""
    dates, local, offset, finest = times
    moments, unit = local - offset, finest and "s"
    if unit and np.ptp(local % DAY) == 0:  # days and months are equal periods, whatever their lengths
        unit = "M" if (stamps := _stamps(local)).day.nunique() == 1 or stamps.is_month_end.all() else "D"
        moments = stamps.to_period(unit).asi8
    distinct, group = np.unique(moments, return_inverse=True)
    if gaps == "skip" or len(distinct) == 1:
        return group, "in time order"
    spacings = np.diff(distinct)
    single = spacings < 1.5 * spacings.min()
    steps = np.rint(spacings / (period := spacings[single].mean()))
    remedy = "Correct it, give period= to bin the rows, or give gaps='skip' to take them as equal periods"
    crowded, sparse = single.mean() < 0.1, steps.sum() > max(1000, 10 * len(steps))
    dates.refuse(crowded & (group == spacings.argmin() + 1), f"much closer to another than most. {remedy}")
    dates.refuse(sparse & (group == spacings.argmax() + 1), f"which would leave mostly gaps. {remedy}")
    uneven = np.append(False, abs(spacings / period - steps) > 0.01)[group] & (repeats == "sum") & (not gaps)
    dates.refuse(uneven, f"which is not a whole number of periods after the time before it. {remedy}")
    if unit == "s" and period >= 60:
        period, unit = (period / 3600, "h") if period >= 3600 else (period / 60, "min")
    return np.append(0, steps.cumsum()).astype(np.int64)[group], f"of {period:.4g}{unit}"
