"""Summaries of runs. The aggregate measures are those of Agarwal et al. (2021), "Deep reinforcement
learning at the edge of the statistical precipice", with seeds resampled jointly across agents."""

from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy import special

from ns_agents.core.agent import Told
from ns_envs import checks
from ns_envs.scoring import MEASURES

TOLD = (*get_args(Told), "reference")
RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def half_width(deviation: np.ndarray, n: np.ndarray | int) -> np.ndarray:
    """Half of Student's 95% interval for a mean of n values. NaN for one value."""
    return special.stdtrit(np.subtract(n, 1), 0.975) * deviation / np.sqrt(np.maximum(n, 1))


def iqm(scores: np.ndarray) -> np.ndarray:
    """The mean of the middle half, along the last axis."""
    n = scores.shape[-1]
    return np.sort(scores, axis=-1)[..., n // 4 : n - n // 4].mean(axis=-1)


def told_order(told: str) -> tuple[int, str]:
    """Where agents that are told this stand. What wrappers reveal follows what it is added to."""
    first = told.partition(",")[0]
    return TOLD.index(first) if first in TOLD else 0, "" if told in TOLD else told


def scaled_measures(runs: pd.DataFrame) -> list[str]:
    """The names of those that a leaderboard can be of."""
    return [name for name, measure in MEASURES.items() if measure.scale and name in runs]


def board_measure(runs: pd.DataFrame) -> Any:
    """The first of them that any run has."""
    return MEASURES[runs[scaled_measures(runs)].notna().any().idxmax()]


def ranking(runs: pd.DataFrame) -> pd.Series:
    """For each task, the name of the measure that its agents are compared by."""
    known = runs.groupby("env", sort=False)[[*scaled_measures(runs), "mean_return"]].count() > 0
    return known.idxmax(axis="columns")


def chosen(runs: pd.DataFrame) -> pd.Series:
    """Each run's value of its task's measure."""
    names = runs["env"].map(ranking(runs))
    values = np.full(len(runs), np.nan)
    for name in names.unique():
        values[names == name] = runs[name][names == name]
    return pd.Series(values, runs.index)


def losses(runs: pd.DataFrame) -> pd.Series:
    """Those values, with the sign that makes less better."""
    signs = ranking(runs).map(lambda name: 1 if MEASURES[name].better == "lower" else -1)
    return chosen(runs) * runs["env"].map(signs)


def breaches(runs: pd.DataFrame) -> pd.Series:
    """How far each run is past the limits that measures declare: 0 if it keeps them, NaN if it has none."""
    excess = {
        name: ((runs[name] - measure.limit) * (1 if measure.better == "lower" else -1)).clip(lower=0)
        for name, measure in MEASURES.items()
        if measure.limit is not None and name in runs
    }
    return pd.DataFrame(excess, runs.index, dtype=float).sum(axis="columns", min_count=1)


def complete(runs: pd.DataFrame) -> pd.Series:
    """For each run, whether its agent finished all its runs on that task, and every seed that a rival did."""
    done = runs["seconds"].notna()
    contested = (done & (runs["told"] != "reference")).groupby([runs["env"], runs["seed"]]).transform("any")
    needed = runs["seed"].where(contested).groupby(runs["env"]).transform("nunique")
    cells = [runs["env"], runs["agent"]]
    return done.groupby(cells).transform("all") & (contested.groupby(cells).transform("sum") == needed)


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """Average each measure over the finished seeds of each task and agent.

    Args:
        runs: The table of runs that `run` or `load` returns.

    Returns:
        A row for each task and agent, with the mean of each measure and these other columns.

            - Each column that ends in `_ci` is half the width of Student's 95% interval for that mean.
            - `runs` and `planned` count the finished runs and all runs, and `seconds` is their median time.
            - `complete` says whether the agent finished all its runs, and every seed that a rival did. Only
              such means can be compared.
            - `over_limit` counts the runs that break a limit, such as a cost limit.
            - `law` appears where a run is a single episode. It says whether the distribution of returns is
              `"exact"` or `"sampled"`. `cvar_return` is then that of all seeds' returns together.
    """
    if "law" in runs:  # The parts of a pooled CVaR mean nothing without each other.
        whole = runs.groupby(["env", "agent"])["law"].transform("count") == runs["pooled_runs"]
        parts = runs["cvar_part"].where(whole)
        runs = runs.assign(cvar_return=parts.where(runs["law"].notna(), runs["cvar_return"]))
    flagged = runs.assign(over_limit=breaches(runs) > 0, complete=complete(runs))
    by_pair = flagged.groupby(["env", "agent", "told"], sort=False)
    table = pd.DataFrame({"runs": by_pair["seconds"].count(), "planned": by_pair.size()})
    for column in (name for name, measure in MEASURES.items() if measure.better and name in runs):
        table[column] = by_pair[column].mean()
        table[f"{column}_ci"] = half_width(
            by_pair[column].std().to_numpy(), by_pair[column].count().to_numpy()
        )
    if "law" in runs:
        table["law"] = by_pair["law"].agg(lambda laws: max(laws.dropna(), default=None))  # "sampled" wins
    table["outside"] = by_pair["outside"].any()
    table["seconds"] = by_pair["seconds"].median()
    table["over_limit"] = by_pair["over_limit"].sum()
    table["complete"] = by_pair["complete"].all()
    table = table.reset_index()
    order = table.assign(task=pd.factorize(table["env"])[0], group=table["told"].map(told_order))
    keys = ["task", "group", "over_limit", "regret", "mean_return"]
    order = order.sort_values(keys, ascending=[key != "mean_return" for key in keys])
    return table.loc[order.index].reset_index(drop=True)


def ablation(runs: pd.DataFrame, measure: str | None = None) -> pd.DataFrame:
    """Tabulate the mean of one measure over seeds, by task and agent.

    Args:
        runs: The table of runs that `run` or `load` returns.
        measure: The name of a measure. The default is relative regret. On a task that has none, it is regret
            a step or else the mean return. With the default, an agent that breaks a limit gets an empty cell.

    Returns:
        A row for each task and a column for each agent or variant. A cell is empty unless the agent finished
            all its runs on the task, and every seed that a rival did.
    """
    breaks = (breaches(runs) > 0).groupby([runs["env"], runs["agent"]]).transform("any")
    values = (
        chosen(runs).mask(breaks) if measure is None else runs[checks.choice("measure", measure, MEASURES)]
    )
    means = (
        runs.assign(value=values.where(complete(runs))).groupby(["env", "agent"])["value"].mean().unstack()
    )
    return means.loc[runs["env"].unique(), runs["agent"].unique()]


def leaderboard(runs: pd.DataFrame, shared: bool = False, measure: str | None = None) -> pd.DataFrame:
    """Rank agents by the interquartile mean of their relative regret over tasks and seeds.

    An agent is ranked only among those that are told the same. It has no rank if it lacks a task or a seed
    of the table, or if any of its runs breaks a limit.

    Args:
        runs: The table of runs that `run` or `load` returns.
        shared: Keep only the tasks and seeds that every agent with any result has.
        measure: Another measure that has a scale, such as `"regret_a_step"`. The default is the first such
            measure that any run has, starting with relative regret.

    Returns:
        A row for each agent, with its `rank`, what it is `told`, and these other columns.

            - `iqm` is the interquartile mean. `low` and `high` bound its 95% interval, which comes from
              resampling the seeds within each task.
            - `tasks` and `runs` count what was scored, and `complete` says whether that is the whole table.
            - `seconds` is the median time of a run on those tasks, and `over_limit` counts the runs that
              break a limit.
    """
    measure = checks.choice("measure", measure or board_measure(runs).name, scaled_measures(runs))
    scores = _scores(runs, runs[measure])
    broken = runs[breaches(runs) > 0]
    if shared:
        scores = scores.dropna(axis="columns", how="all").dropna()
        broken = broken[broken.set_index(["env", "seed"]).index.isin(scores.index)]
    scored = runs["env"].isin(runs["env"][runs[measure].notna()])
    told = runs.groupby("agent", sort=False)["told"].agg(_all_told)
    seconds = runs["seconds"].where(scored | ~scored.any()).groupby(runs["agent"]).median()
    rows = []
    for agent in scores.columns.intersection(runs["agent"][scored], sort=False) if scored.any() else scores:
        own = scores[agent].dropna()
        values, draws = own.to_numpy(), _draws(own.index)
        estimate = _estimate(iqm(values), iqm(values[draws]), own.index) if len(own) else [np.nan] * 3
        tasks = own.index.get_level_values("env").nunique()
        rows.append(
            [agent, told[agent], *estimate, tasks, len(own), len(own) == len(scores) > 0, seconds[agent]]
        )
    columns = ["agent", "told", "iqm", "low", "high", "tasks", "runs", "complete", "seconds"]
    board = pd.DataFrame(rows, columns=columns).astype({"complete": bool})
    board["over_limit"] = [(broken["agent"] == agent).sum() for agent in board["agent"]]
    ranked = board[board["complete"] & (board["over_limit"] == 0) & (board["told"] != "reference")]
    board.insert(0, "rank", ranked.groupby("told")["iqm"].rank(method="min").astype("Int64"))
    order = board.assign(group=board["told"].map(told_order), partial=~board["complete"])
    return board.loc[order.sort_values(["group", "over_limit", "partial", "iqm"]).index].reset_index(
        drop=True
    )


def group_scores(runs: pd.DataFrame) -> pd.DataFrame:
    """Make a leaderboard for each group of tasks. Tasks in no group are left out.

    Args:
        runs: The table of runs that `run` or `load` returns.

    Returns:
        A row for each group and agent, with the column `group` and those of `leaderboard`.
    """
    groups = runs.groupby("group", sort=False) if "group" in runs else ()
    boards = {group: leaderboard(own, measure=board_measure(runs).name) for group, own in groups} or {
        "": leaderboard(runs)[:0]
    }
    return pd.concat(boards, names=["group"]).query("runs > 0").reset_index("group").reset_index(drop=True)


def improvement(runs: pd.DataFrame) -> pd.DataFrame:
    """Estimate how often each agent beats each other agent on the same task and seed.

    An agent wins by less regret, or by a higher mean return on a task that has no regret. If either run
    breaks a limit, the one that breaks it less wins. A tie counts as half a win, and every task weighs the
    same. Only the tasks and seeds that both agents have are used, and tasks of one episode are left out.

    Args:
        runs: The table of runs that `run` or `load` returns.

    Returns:
        A row for each ordered pair, with the `probability` that `agent` beats `rival`, its 95% interval from
            `low` to `high`, and the number of `runs` that were compared.
    """
    scored = (
        runs[[*scaled_measures(runs), "reward"]].notna().any(axis="columns")
    )  # One-episode tasks have neither.
    scores = _scores(runs, losses(runs).where(scored))
    values = scores.to_numpy()
    excess = _scores(runs, breaches(runs).fillna(0)).reindex(scores.index).to_numpy()
    weights: dict[bytes, tuple[pd.Index, np.ndarray, np.ndarray]] = {}
    rows = []
    for i, agent in enumerate(scores):
        for j, rival in enumerate(scores):
            both = ~np.isnan(values[:, i] + values[:, j])
            if i == j or not both.any():
                continue
            if both.tobytes() not in weights:
                cells = scores.index[both]
                task = pd.factorize(cells.get_level_values("env"))[0]
                weight = 1 / (np.bincount(task)[task] * (task.max() + 1))
                counts = np.array([np.bincount(draw, minlength=len(cells)) for draw in _draws(cells)])
                weights[both.tobytes()] = cells, weight, counts * weight
            cells, weight, resampled = weights[both.tobytes()]
            lead = excess[both, j] - excess[both, i]
            wins = (1 + np.sign(np.where(lead, lead, values[both, j] - values[both, i]))) / 2
            rows.append([agent, rival, *_estimate(weight @ wins, resampled @ wins, cells), len(cells)])
    return pd.DataFrame(rows, columns=["agent", "rival", "probability", "low", "high", "runs"])


def _all_told(told: pd.Series) -> str:
    """Over all of an agent's tasks, whose wrappers may reveal different things."""
    parts = {part for text in told.unique() for part in text.split(", ")} - {"nothing"}
    return ", ".join(sorted(parts, key=lambda part: (part not in TOLD, part))) or "nothing"


def _scores(runs: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    """With a row for each task and seed that any agent has, and a column for each agent."""
    scores = runs.assign(score=values).pivot(index=["env", "seed"], columns="agent", values="score")
    return scores.dropna(how="all").reindex(columns=runs["agent"].unique())


def _draws(cells: pd.Index) -> np.ndarray:
    """Resampled positions in `cells`, each from its own task. Agents with equal cells get equal draws."""
    task = pd.factorize(cells.get_level_values("env"))[0]  # Sorted, so each task's cells are adjacent.
    first, size = np.searchsorted(task, task), np.bincount(task)[task]
    return first + np.random.default_rng(0).integers(size, size=(RESAMPLES, len(cells)))


def _estimate(value: np.ndarray, resampled: np.ndarray, cells: pd.Index) -> Estimate:
    if cells.get_level_values("env").is_unique:  # One seed a task: resampling would show no spread at all.
        return Estimate(float(value), np.nan, np.nan)
    return Estimate(float(value), *np.percentile(resampled, [2.5, 97.5]))
