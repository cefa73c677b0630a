"""How regret grows with what a sweep varies."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ns_bench.experiment.description import labelled
from ns_bench.results.stats import Estimate, half_width


def held_fixed(points: Sequence[Mapping[str, Any]], name: str) -> list[str]:
    """The options that a line along `name` keeps fixed: those whose value does not follow from its value."""
    others = dict.fromkeys(key for point in points for key in point if key != name)
    along = {str(point.get(name)) for point in points}
    return [key for key in others if len({(str(p.get(name)), str(p.get(key))) for p in points}) > len(along)]


def exponents(runs: pd.DataFrame) -> pd.DataFrame:
    """Fit how regret grows with each numeric option that a sweep varies.

    The exponent is the slope of the logarithm of mean regret against the logarithm of the option. Options
    that move together, such as a horizon and a budget in a list of cases, each get the slope along that
    whole path. A sweep with an unfinished run has no exponent, because the runs that fail may be the worst.

    Args:
        runs: The table of runs that `run` or `load` returns.

    Returns:
        A row for each `env`, `agent` and option, which is named in `against`. It holds the `exponent` and its
            95% interval from `low` to `high`, which is the jackknife's over seeds.
    """
    rows = []
    names = {column: column.removeprefix("env.") for column in runs if column.startswith("env.")}
    scored = runs[runs.groupby("task")["regret"].transform("count") > 0]
    for task, own in scored.reset_index(drop=True).groupby("task", sort=False):
        options = own[["horizon", *names]].rename(columns=names)
        options = options.loc[:, options.map(str).nunique() > 1]
        points = options[~options.map(str).duplicated()].to_dict("records")
        for name in options:
            values = pd.to_numeric(options[name].map(str), errors="coerce")
            held = options[held_fixed(points, name)].to_dict("index")
            lines = own.assign(x=values, env=[labelled(task, held.get(i, {})) for i in own.index])
            for (env, agent), line in lines[values > 0].groupby(["env", "agent"], sort=False):
                regret = line.pivot_table("regret", "seed", "x").dropna()  # The seeds that every value has.
                if line["regret"].isna().any() and line["x"].nunique() > 1:
                    rows.append([env, agent, name, np.nan, np.nan, np.nan])
                elif len(regret) and regret.shape[1] > 1:
                    rows.append([env, agent, name, *slope(regret)])
    return pd.DataFrame(rows, columns=["env", "agent", "against", "exponent", "low", "high"])


def slope(regret: pd.DataFrame) -> Estimate:
    """From a table with a row for each seed and a column for each value. The interval is the jackknife's."""
    x, y = np.log(regret.columns.to_numpy(float)), regret.to_numpy()
    weights = (x - x.mean()) / np.sum((x - x.mean()) ** 2)
    with np.errstate(invalid="ignore", divide="ignore"):  # A mean that is not positive has no logarithm.
        fitted = np.log(np.where(y.sum(axis=0) > 0, y.sum(axis=0), np.nan)) @ weights
        left_out = np.log(y.sum(axis=0) - y) @ weights
        half = half_width(np.sqrt(len(y) * (len(y) - 1)) * left_out.std(), len(y))
    return Estimate(float(fitted), float(fitted - half), float(fitted + half))
