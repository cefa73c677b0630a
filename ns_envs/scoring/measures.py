"""The numbers that describe a run. The benchmark's tables and figures follow from these declarations."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

RECOVERY_LEVEL = 0.25
MIN_SEGMENT_POINTS = 5
PEAK_LIMIT = 0.02  # of the horizon: the peak violation up to which a run keeps its cost limit
# As shares of random play's gap: how far each reference's regret may be from its gap. Luck moves them less.
GAP_SLACK = {"oracle": 0.01, "random": 0.1}

Scores = Mapping[str, Any]
"""By name: a run's series and those of its task's references, each a running sum after `steps` steps,
and the facts stored with them."""


class Scale(NamedTuple):
    """How a leaderboard speaks of its measure, of which less is better."""

    phrase: str
    definition: str
    marks: dict[float, str]  # what some values stand for


RELATIVE = Scale(
    "relative regret", "(agent − oracle) / (random − oracle) on the same MDP", {0: "oracle", 1: "random"}
)
A_STEP = Scale("regret a step", "regret over the number of steps", {0: "no regret"})


class Measure(NamedTuple):
    """One number for each run. `declare` adds it to the benchmark's tables.

    Attributes:
        name: Its column in `runs.csv`.
        title: Its heading in a report.
        better: Which way is better. None marks a yardstick, which summaries leave out.
        compute: Gives the number from the run's series, such as `run["regret"]`, and those of the references,
            such as `run["random_regret"]`. A run has no value if this gives NaN or reads a name that the run
            lacks.
        style: A format specification.
        versus: The report draws the measure of that name against this one, on each task.
        limit: A run that is worse is over the limit, and the column `over_limit` counts such runs. An agent
            with any has no rank and no bold entry, is listed after the others, and is marked in figures. In
            the probability of improvement and in tuning, being less far over comes before regret.
        scale: Says that tasks share its units. A leaderboard ranks by the first measure with a scale that any
            run has.
    """

    name: str
    title: str
    better: Literal["lower", "higher"] | None
    compute: Callable[[Scores], float]
    style: str = ",.3f"
    versus: str | None = None
    limit: float | None = None
    scale: Scale | None = None


MEASURES: dict[str, Measure] = {}


def declare(measure: Measure) -> None:
    """Add a column to every table of runs. Call it before a folder is read, which is when it is computed."""
    MEASURES[measure.name] = measure


def final(name: str) -> Callable[[Scores], float]:
    """The last value of a series, or a fact."""
    return lambda scores: np.ravel(scores[name])[-1]


def _gap_tracks_regret(scores: Scores) -> bool:
    """Where the cost to go changes fast, the gap does not: it would count looking ahead as a loss."""
    return "random_gap" in scores and all(
        abs(scores[f"{name}_regret"][-1] - scores[f"{name}_gap"][-1]) <= slack * scores["random_gap"][-1]
        for name, slack in GAP_SLACK.items()
    )


def _random_gap(scores: Scores) -> float:
    """Only where it is the unit of relative regret."""
    return scores["random_gap"][-1] if _gap_tracks_regret(scores) else np.nan


def losses(scores: Scores) -> list[np.ndarray]:
    """What the run, the oracle and random play lose: regret, or else a gap that tracks it with less noise."""
    name = "gap" if _gap_tracks_regret(scores) else "regret"
    return [scores[name], scores[f"oracle_{name}"], scores[f"random_{name}"]]


def relative_regret(scores: Scores) -> float:
    """0 for the oracle, or for the clairvoyant optimum where that is stated; 1 for random play."""
    own, zero, one = (curve[-1] for curve in losses(scores))
    zero = final("clairvoyant_regret")(scores) if "clairvoyant_regret" in scores else zero
    return _on_scale(scores, own, zero, one)


def _on_scale(scores: Scores, own: float, zero: float, one: float) -> float:
    """NaN if the two ends differ only by rounding."""
    rounding = 1e-9 * np.abs(scores["optimal"]).max()
    return (own - zero) / (one - zero) if one - zero > rounding else np.nan


def recoveries(
    steps: np.ndarray, regret: np.ndarray, oracle: np.ndarray, random: np.ndarray, switches: np.ndarray
) -> np.ndarray:
    """For each switch, the steps taken to recover and whether the agent did.

    It has recovered at the first moment such that, from there to any time up to the next switch, it loses to
    the oracle at most RECOVERY_LEVEL of what random play loses. That is where the running sum below peaks, so
    no smoothing window is needed. A peak in a segment's last tenth is no recovery: the whole segment counts.
    A switch is left out if the next follows too soon for the curves to show what happened between them.
    """
    excess = regret - oracle - RECOVERY_LEVEL * (random - oracle)
    edges = np.append(switches, steps[-1])
    marks = np.searchsorted(steps, edges)
    found = []
    for i, (start, stop) in enumerate(zip(marks[:-1], marks[1:], strict=True)):
        if stop - start < MIN_SEGMENT_POINTS:
            continue
        length = edges[i + 1] - edges[i]
        taken = steps[start + excess[start : stop + 1].argmax()] - edges[i]
        found.append((taken, True) if taken <= 0.9 * length else (length, False))
    return np.array(found, dtype=float)


def _mean_recovery(column: int) -> Callable[[Scores], float]:
    def compute(scores: Scores) -> float:
        if not len(scores["change_points"]) or np.isnan(relative_regret(scores)):
            return np.nan
        own, oracle, random = losses(scores)
        found = recoveries(scores["steps"], own, oracle, random, scores["change_points"])
        return found[:, column].mean() if len(found) else np.nan

    return compute


def _late_relative(scores: Scores) -> float:
    """Relative regret over the last fifth, where there are two regrets: it shows where play has led."""
    if "snapshot_regret" not in scores:
        return np.nan
    steps = scores["steps"]
    own, zero, one = (curve[-1] - np.interp(0.8 * steps[-1], steps, curve) for curve in losses(scores))
    return _on_scale(scores, own, zero, one)


def _regret_a_step(scores: Scores) -> float:
    """Only where random play sets no scale."""
    return np.nan if "random_regret" in scores else scores["regret"][-1] / scores["steps"][-1]


def _reward_a_step(scores: Scores) -> float:
    return np.nan if "regret" in scores else scores["earned"][-1] / scores["steps"][-1]


def _peak_share(scores: Scores) -> float:
    return scores["peak_violation"][-1] / scores["steps"][-1]


for _measure in (
    Measure("regret", "Regret", "lower", final("regret"), ",.1f"),
    Measure("oracle_regret", "The oracle's regret", None, final("oracle_regret")),
    Measure("random_regret", "Random play's regret", None, final("random_regret")),
    Measure("clairvoyant_regret", "The clairvoyant optimum's regret", None, final("clairvoyant_regret")),
    Measure("gap", "Gap", "lower", final("gap"), ",.1f"),
    Measure("random_gap", "Random play's gap", None, _random_gap),
    Measure("relative_regret", "Relative", "lower", relative_regret, scale=RELATIVE),
    Measure("regret_a_step", "Regret a step", "lower", _regret_a_step, ".4f", scale=A_STEP),
    Measure("violation", "Violation", "lower", final("violation"), ",.0f", versus="regret"),
    Measure("peak_violation", "Peak violation", "lower", final("peak_violation"), ",.0f"),
    Measure("peak_share", "Peak violation a step", "lower", _peak_share, ".2%", "regret", PEAK_LIMIT),
    Measure("late_relative", "Relative, last fifth", "lower", _late_relative),
    Measure("snapshot_regret", "Snapshot regret", "lower", final("snapshot_regret"), ",.0f", "late_relative"),
    Measure("recovery", "Recovery", "lower", _mean_recovery(0), ",.0f"),
    Measure("recovered", "Recovered", "higher", _mean_recovery(1), ".0%"),
    Measure("reward", "Reward a step", "higher", _reward_a_step),
    Measure("mean_return", "Return", "higher", final("mean_return")),
    Measure("cvar_return", "CVaR 5%", "higher", final("cvar_return")),
):
    declare(_measure)
