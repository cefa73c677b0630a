import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from ns_bench.execution.measure import _return_statistics, _sampled
from ns_bench.output import tables
from ns_bench.results import stats
from ns_bench.results.runs import MEASURES


def runs_of(told=None, **scores):
    """Each agent's scores are a (task, seed) array, with NaN for a run it lacks."""
    rows = [
        dict.fromkeys(MEASURES, np.nan)
        | {"env": f"task {task}", "seed": seed, "agent": agent, "told": (told or {}).get(agent, "nothing")}
        | {"relative_regret": value, "regret": 100 * value, "seconds": value * 0 + 1, "outside": False}
        for agent, array in scores.items()
        for (task, seed), value in np.ndenumerate(np.array(array, dtype=float))
    ]
    return pd.DataFrame(rows)


@given(st.lists(st.floats(-10, 10), min_size=1, max_size=40))
def test_iqm_is_the_trimmed_mean(values):
    assert stats.iqm(np.array(values)) == pytest.approx(scipy.stats.trim_mean(values, 0.25), abs=1e-12)


def test_summary_gives_students_interval():
    row = stats.summary(runs_of(a=[[0.1, 0.4, 0.2, np.nan]])).iloc[0]
    interval = scipy.stats.ttest_1samp([10, 40, 20], 0).confidence_interval()
    assert (row.regret - row.regret_ci, row.regret + row.regret_ci) == pytest.approx(tuple(interval))
    assert (row.runs, row.planned) == (3, 4)


def test_interval_agrees_with_scipys_stratified_bootstrap():
    scores = np.random.default_rng(1).normal(np.arange(4)[:, None] / 10, 0.2, size=(4, 12))
    row = stats.leaderboard(runs_of(a=scores)).iloc[0]

    def pooled(*tasks, axis):
        return scipy.stats.trim_mean(np.concatenate(tasks, axis=axis), 0.25, axis=axis)

    expected = scipy.stats.bootstrap(list(scores), pooled, method="percentile", rng=0).confidence_interval
    assert (row.low, row.high) == pytest.approx(tuple(expected), abs=0.006)


def test_differences_between_tasks_do_not_widen_the_interval():
    row = stats.leaderboard(runs_of(a=[[0, 0, 0], [1, 1, 1], [5, 5, 5]])).iloc[0]
    assert row.low == row.iqm == row.high


def test_seeds_are_resampled_jointly():
    scores = np.random.default_rng(0).random((3, 8))
    runs = runs_of(a=scores, b=scores + 0.001)
    a, b = stats.leaderboard(runs).itertuples()
    assert (b.low - a.low, b.high - a.high) == pytest.approx((0.001, 0.001))
    odds = stats.improvement(runs).set_index("agent")
    assert list(odds.loc["a", ["probability", "low", "high"]]) == pytest.approx([1, 1, 1])


def test_improvement_weighs_tasks_alike_and_halves_ties():
    runs = runs_of(a=[[0, 0, 1, 2], [2, np.nan, np.nan, np.nan]], b=np.ones((2, 4)))
    odds = stats.improvement(runs).set_index("agent")
    assert odds.loc["a", "probability"] == pytest.approx((2.5 / 4 + 0) / 2)
    assert odds["probability"].sum() == pytest.approx(1)
    assert list(odds["runs"]) == [5, 5]


def test_one_seed_gives_no_interval():
    assert stats.leaderboard(runs_of(a=[[0.2], [0.4]]))[["low", "high"]].isna().all(axis=None)


def test_only_agents_told_the_same_and_run_on_everything_are_ranked():
    full = np.array([[0.2, 0.2], [0.8, 0.8]])
    easy_task_only = [[0.3, 0.3], [np.nan, np.nan]]
    runs = runs_of(
        {"planner": "snapshot"}, worse=full + 0.2, better=full, few=easy_task_only, planner=full / 2
    )
    everything, shared = tables.boards(runs).values()
    assert everything.set_index("agent")["rank"].dropna().to_dict() == {"better": 1, "worse": 2, "planner": 1}
    assert list(shared["agent"]) == ["better", "few", "worse", "planner"]
    assert set(shared["runs"]) == {2}


def test_recovery_is_when_the_losses_stop():
    steps = np.arange(0.0, 1001, 10)
    t = np.arange(1000)
    loss = np.where(((t >= 200) & (t < 330)) | (t >= 800), 1.0, 0.1)  # Never recovers from the last switch.
    regret = np.append(0, loss.cumsum())[::10]
    found = stats.recoveries(steps, regret, 0 * steps, steps, np.array([200, 500, 800]))
    assert found.tolist() == [[130, 1], [0, 1], [200, 0]]


def test_a_segment_too_brief_for_the_curves_is_no_failure_to_recover():
    steps = np.arange(0.0, 1001, 10)
    found = stats.recoveries(steps, 0 * steps, 0 * steps, steps, np.array([202, 205, 999]))
    assert found.tolist() == [[5, 1]]


def test_cvar_counts_part_of_the_boundary_episode():
    found = _return_statistics(_sampled(np.arange(30.0)[::-1]))
    assert found == pytest.approx({"mean_return": 14.5, "cvar_return": (0 + 0.5 * 1) / 1.5})
