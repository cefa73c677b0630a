"""How a trace of arrivals or demand becomes a rate."""

from typing import Any

import numpy as np

from ns_envs import checks, traces
from ns_envs.families.kit.parameters import TIME_STREAM, generator
from ns_envs.schedules import Array

TRACE_OPTIONS = ["trace", *traces.OPTIONS, "peak_rate"]
FLOOR = 0.01  # of the peak; with no demand at all, stock could never fall and J* would not exist


def traced_rate(
    options: dict[str, Any], drift_seed: int, default_peak: float, limit: float
) -> tuple[Array, str]:
    """The `Trace` regime: Queue's `arrival_rate` or Inventory's `demand_rate` follows your data.

    The trace is stretched over the horizon as equal periods, and no rate is below 1% of the peak. `gym.make`
    takes the keywords below, and those with which `load_trace` reads a file. This function returns the rate,
    and a note of what was read.

    Keyword Args:
        trace (Any): A CSV path, a pandas object or a flat array. The default is a synthetic week of hours.
        peak_rate (float): The rate that the trace's largest value becomes. The default is 0.95 for Queue,
            and `max_order` for Inventory.
    """
    given = {name: options[name] for name in TRACE_OPTIONS if options.get(name) is not None}
    peak = checks.number("peak_rate", given.pop("peak_rate", default_peak), 0, limit, above=True)
    if not given:
        week = _synthetic_week(drift_seed)
        return Array(peak * (week / week.max())), ""
    if "trace" not in given:
        raise ValueError(f"{next(iter(given))}= says how to read a trace, but none is given. Add trace=.")
    from ns_envs.traces.loading import read_trace  # pandas is slow to import

    values, note = read_trace(given["trace"], given)
    if not values.any():
        raise ValueError("Every value in the trace is 0, so it cannot be scaled. Check column=.")
    shares = values / values.max()
    note += f", {100 * np.mean(shares < FLOOR):.3g}% floored."
    traces.log.warning("%s", note)
    return Array(peak * np.maximum(shares, FLOOR)), note


def _synthetic_week(drift_seed: int) -> np.ndarray:
    """Hourly load, with a daily wave, a quiet weekend and some noise."""
    hours = np.arange(7 * 24)
    daily = 1 - 0.7 * np.cos(2 * np.pi * (hours - 3) / 24)
    noise = generator(drift_seed, TIME_STREAM).uniform(0.9, 1.1, len(hours))
    return daily * np.where(hours < 5 * 24, 1.0, 0.6) * noise
