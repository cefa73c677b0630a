"""How a trace of arrivals or demand becomes a rate."""

import inspect
from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.families.kit.parameters import TIME_STREAM, generator
from ns_envs.schedules import Array
from ns_envs.traces import load_trace

READER_OPTIONS = list(inspect.signature(load_trace).parameters)
TRACE_OPTIONS = [*READER_OPTIONS, "peak_rate"]
FLOOR = 0.01  # of the peak; with no demand at all, stock could never fall and J* would not exist


def traced_rate(
    options: dict[str, Any], drift_seed: int, default_peak: float, limit: float
) -> tuple[Array, str]:
    """The trace, scaled so that its largest value is `peak_rate`, as equal periods over the horizon."""
    given = {name: options[name] for name in TRACE_OPTIONS if options.get(name) is not None}
    peak = checks.number("peak_rate", given.pop("peak_rate", default_peak), 0, limit, above=True)
    if given and "trace" not in given:
        raise ValueError(f"{next(iter(given))}= says how to read a trace, but none is given. Add trace=.")
    values = load_trace(**given) if given else _synthetic_week(drift_seed)
    if not values.any():
        raise ValueError("Every value in the trace is 0, so it cannot be scaled. Check column=.")
    return Array(peak * np.maximum(values / values.max(), FLOOR)), ""


def _synthetic_week(drift_seed: int) -> np.ndarray:
    """Hourly load, with a daily wave, a quiet weekend and some noise."""
    hours = np.arange(7 * 24)
    daily = 1 - 0.7 * np.cos(2 * np.pi * (hours - 3) / 24)
    noise = generator(drift_seed, TIME_STREAM).uniform(0.9, 1.1, len(hours))
    return daily * np.where(hours < 5 * 24, 1.0, 0.6) * noise
