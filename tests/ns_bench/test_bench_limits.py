"""Measures that set a limit, or are drawn against another."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import ns_bench
from ns_bench.output import tables
from ns_envs import NonStationaryMDP
from ns_envs.scoring import MEASURES, GainScorer, Measure


@pytest.fixture(autouse=True)
def effort(monkeypatch):
    measure = Measure("effort", "Effort", "lower", lambda run: run["strokes"][-1] / 400, ".0%", "regret", 0.5)
    monkeypatch.setitem(MEASURES, "effort", measure)


def runs_of(regret, effort):
    """From (agent, task, seed) arrays."""
    rows = [
        {"env": f"task {task}", "group": "all", "seed": seed, "agent": f"a{agent}", "told": "nothing"}
        | dict.fromkeys(MEASURES, np.nan)
        | {"regret": value, "relative_regret": value, "effort": effort[agent][task][seed]}
        | {"seconds": 1.0, "outside": False}
        for (agent, task, seed), value in np.ndenumerate(regret)
    ]
    return pd.DataFrame(rows)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(arrays(bool, (4, 2, 2), fill=st.just(False)), st.integers(0, 99))
def test_no_table_puts_an_agent_that_breaks_a_limit_above_one_that_keeps_it(breaks, seed):
    runs = runs_of(np.random.default_rng(seed).random(breaks.shape) - 9 * breaks, 0.5 + 0.01 * breaks)
    counts = {f"a{agent}": own.sum() for agent, own in enumerate(breaks)}
    for board in (ns_bench.leaderboard(runs), ns_bench.leaderboard(runs, True), ns_bench.group_scores(runs)):
        assert list(board["over_limit"]) == [counts[agent] for agent in board["agent"]]
        assert board["over_limit"].is_monotonic_increasing
        assert list(board["rank"].isna()) == list(board["over_limit"] > 0)
    cells, best = tables.group_cells(ns_bench.group_scores(runs), board)
    assert list(cells["all"].str.endswith("over limit")) == list(board["over_limit"] > 0)
    assert list(best["all"]) == list(board["rank"].fillna(0) == 1)

    summary, on_task = ns_bench.summary(runs), breaks.any(axis=2).T
    assert summary.groupby("env")["over_limit"].is_monotonic_increasing.all()
    assert not tables.best_cells(summary)[summary["over_limit"] > 0].to_numpy().any()
    cells, best = tables.ablation_cells(runs, summary)
    assert np.array_equal(cells.iloc[:, 2:].map(lambda cell: "over limit" in cell), on_task)
    assert list(best.sum(axis="columns")) == list(~on_task.all(axis=1))
    assert np.array_equal(ns_bench.ablation(runs).isna(), on_task)


def test_being_less_far_over_comes_before_regret_in_the_probability_of_improvement():
    runs = runs_of([[[0, 0, 0, 0]], [[1, 1, 1, -1]]], [[[0.6, 0.7, 0.5, 0.1]], [[0.5, 0.6, 0.1, 0.9]]])
    assert list(ns_bench.improvement(runs)["probability"]) == [0.5, 0.5]
    assert list(ns_bench.improvement(runs[runs["seed"] < 2])["probability"]) == [0, 1]


class Strokes(GainScorer):
    def series(self, chunk, regret=True):
        return super().series(chunk, regret) | {"strokes": chunk.action == 1}


def paid_by_the_stroke(horizon, drift_seed):
    mdp = NonStationaryMDP.from_snapshots([np.ones((1, 2, 1))], [[[0, 1]]], [0], horizon)
    mdp.scorer = Strokes
    return gym.make("ns_envs/Tabular-v0", mdp=mdp).unwrapped


def test_the_report_and_the_search_follow_the_declaration(home):
    gym.register("lab/Strokes-v0", paid_by_the_stroke)
    common = {"envs": "lab/Strokes-v0", "horizon": 400, "seeds": 2, "workers": 1}
    ns_bench.run(agents={"name": "mine:Coin", "sweep": {"bias": [0.9, 0.3]}}, **common)
    assert len(list(home.glob("results/figures/*regret-against-effort.pdf"))) == 1
    page = (home / "results/report.html").read_text()
    assert "its Effort is worse than 50%" in page
    assert page.count("over limit)</text>") == page.count("<svg")  # each figure marks the one that is
    assert list(pd.read_csv("results/leaderboard.csv")["over_limit"]) == [0, 2]

    trials = ns_bench.tune("mine:Coin", ranges={"bias": [0.1, 0.3, 0.7, 0.9]}, trials=10, **common)
    assert list(trials["bias"].unique()) == [0.3, 0.1, 0.7, 0.9]
    assert trials.attrs["best"] == {"all": {"bias": 0.3}}
