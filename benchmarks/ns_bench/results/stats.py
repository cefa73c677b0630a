"""Summaries of runs. The aggregate measures are those of Agarwal et al. (2021), "Deep reinforcement
learning at the edge of the statistical precipice", with seeds resampled jointly across agents."""

from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy import special

from ns_agents.core.agent import Told

GROUPS = (*get_args(Told), "reference")
RESAMPLES = 2000
RECOVERY_LEVEL = 0.25
MIN_SEGMENT_POINTS = 5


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


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each task and agent: means over finished seeds, with 95% half-widths in the `_ci` columns."""
    by_pair = runs.groupby(["env", "agent", "told"], sort=False)
    table = pd.DataFrame({"runs": by_pair["seconds"].count(), "planned": by_pair.size()})
    for column in ("regret", "relative_regret", "recovery", "recovered", "mean_return", "cvar_return"):
        table[column] = by_pair[column].mean()
        table[f"{column}_ci"] = half_width(
            by_pair[column].std().to_numpy(), by_pair[column].count().to_numpy()
        )
    table["outside"] = by_pair["outside"].any()
    table["seconds"] = by_pair["seconds"].median()
    table = table.reset_index()
    order = table.assign(task=pd.factorize(table["env"])[0], group=table["told"].map(GROUPS.index))
    order = order.sort_values(["task", "group", "regret", "mean_return"], ascending=[True, True, True, False])
    return table.loc[order.index].reset_index(drop=True)


def leaderboard(runs: pd.DataFrame, shared: bool = False) -> pd.DataFrame:
    """A row for each agent: the interquartile mean of its relative regret over tasks and seeds.

    Agents are ranked among those told the same, and only if they have every task and seed of the table.
    `shared` keeps just the tasks and seeds that all agents with any result have.
    """
    scores = _scores(runs)
    if shared:
        scores = scores.dropna(axis="columns", how="all").dropna()
    by_agent = runs.groupby("agent", sort=False)
    told, seconds = by_agent["told"].first(), by_agent["seconds"].median()
    rows = []
    for agent in scores:
        own = scores[agent].dropna()
        values, draws = own.to_numpy(), _draws(own.index)
        estimate = _estimate(iqm(values), iqm(values[draws]), own.index) if len(own) else [np.nan] * 3
        tasks = own.index.get_level_values("env").nunique()
        rows.append(
            [agent, told[agent], *estimate, tasks, len(own), len(own) == len(scores) > 0, seconds[agent]]
        )
    columns = ["agent", "told", "iqm", "low", "high", "tasks", "runs", "complete", "seconds"]
    board = pd.DataFrame(rows, columns=columns).astype({"complete": bool})
    ranked = board[board["complete"] & (board["told"] != "reference")]
    board.insert(0, "rank", ranked.groupby("told")["iqm"].rank(method="min").astype("Int64"))
    order = board.assign(group=board["told"].map(GROUPS.index), partial=~board["complete"])
    return board.loc[order.sort_values(["group", "partial", "iqm"]).index].reset_index(drop=True)


def improvement(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each ordered pair of agents: how often `agent` has less regret than `rival` on the same MDP.

    Ties count a half, every task weighs the same, and only the tasks and seeds that both have are used.
    """
    scores = _scores(runs)
    values = scores.to_numpy()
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
            wins = (1 + np.sign(values[both, j] - values[both, i])) / 2
            rows.append([agent, rival, *_estimate(weight @ wins, resampled @ wins, cells), len(cells)])
    return pd.DataFrame(rows, columns=["agent", "rival", "probability", "low", "high", "runs"])


def _scores(runs: pd.DataFrame) -> pd.DataFrame:
    """Relative regret, with a row for each task and seed that any agent has and a column for each agent."""
    scores = runs.pivot(index=["env", "seed"], columns="agent", values="relative_regret")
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
