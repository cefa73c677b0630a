import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from ns_bench.execution.measure import _return_statistics, _sampled
from ns_bench.output import tables
from ns_bench.results import stats
from ns_bench.results.sweeps import exponents
from ns_envs.scoring.measures import MEASURES, recoveries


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
    found = recoveries(steps, regret, 0 * steps, steps, np.array([200, 500, 800]))
    assert found.tolist() == [[130, 1], [0, 1], [200, 0]]


def test_a_segment_too_brief_for_the_curves_is_no_failure_to_recover():
    steps = np.arange(0.0, 1001, 10)
    found = recoveries(steps, 0 * steps, 0 * steps, steps, np.array([202, 205, 999]))
    assert found.tolist() == [[5, 1]]


def test_cvar_counts_part_of_the_boundary_episode():
    found = _return_statistics(_sampled(np.arange(30.0)[::-1]))
    assert found == pytest.approx({"mean_return": 14.5, "cvar_return": (0 + 0.5 * 1) / 1.5})


def swept(cases, law, seeds=4, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"task": "t", "env": f"t {case}", "agent": "a", "seed": i, "horizon": case[0], "env.budget": case[1]}
        | {"env.spacing": "even", "regret": law(*case) * np.exp(rng.normal(0, noise))}
        for case in cases
        for i in range(seeds)
    )


def test_a_grid_gives_each_options_own_exponent():
    grid = [(T, B) for T in (100, 1000, 4000) for B in (1, 8)]
    fits = exponents(swept(grid, lambda T, B: 3 * T**0.75 * B**0.25))
    assert list(fits["env"]) == [
        "t [budget=1]",
        "t [budget=8]",
        *(f"t [horizon={T}]" for T in (100, 1000, 4000)),
    ]
    assert list(fits["against"]) == ["horizon"] * 2 + ["budget"] * 3
    for column in ("exponent", "low", "high"):
        assert list(fits[column]) == pytest.approx([0.75] * 2 + [0.25] * 3)


def test_a_list_of_cases_gives_the_exponent_along_its_path():
    fits = exponents(swept([(T, T**0.5) for T in (100, 400, 1600)], lambda T, B: T**0.75 * B**0.25))
    assert fits.set_index("against")["exponent"].to_dict() == pytest.approx(
        {"horizon": 0.875, "budget": 1.75}
    )


def test_an_exponents_interval_covers_the_truth_as_often_as_it_says():
    fits = [
        exponents(swept([(100, 1), (1000, 1)], lambda T, B: T**0.5, 3, 0.2, i)).iloc[0] for i in range(200)
    ]
    assert 0.9 < np.mean([fit.low < 0.5 < fit.high for fit in fits]) < 0.99


def test_regret_that_is_not_positive_has_no_exponent():
    assert exponents(swept([(100, 1), (1000, 1)], lambda T, B: 500 - T))["exponent"].isna().all()


def test_the_best_is_bold_only_if_it_has_every_seed_and_a_rival():
    runs = runs_of(
        {"planner": "snapshot"},
        worse=[[0.5, 0.5]],
        best=[[0.2, 0.2]],
        few=[[0.1, np.nan]],
        planner=[[0.3, 0.3]],
    )
    summary = stats.summary(runs)
    lines = tables.latex(tables.summary_cells(summary), tables.best_cells(summary)).splitlines()
    assert [line.split(" & ")[1] for line in lines if "textbf" in line] == ["best"]


@pytest.mark.parametrize("measure", [None, "regret"])
def test_a_cell_that_lacks_a_seed_does_not_pass_for_a_mean(measure):
    scores = {"whole": [[1, 3], [1, 3]], "crashed": [[1, np.nan], [2, 4]], "fewer": [[1], [1]]}
    runs = runs_of({"oracle": "reference"}, **scores, oracle=np.zeros((2, 3)))
    for rows in (runs, runs.dropna(subset="seconds")):
        table = stats.ablation(rows, measure) / (100 if measure else 1)
        np.testing.assert_array_equal(table, [[2, np.nan, np.nan, 0], [2, 3, np.nan, 0]])
    cells, _ = tables.ablation_cells(runs, stats.summary(runs))
    assert cells.iloc[:, 2:].map(lambda x: "partial" in x).to_numpy().tolist() == [[0, 1, 1], [0, 0, 1]]
    assert stats.ablation(runs[runs["agent"] == "crashed"])["crashed"].isna().tolist() == [True, False]


@pytest.mark.parametrize("failed", [[5], [8, 9, 10, 11]])
def test_a_line_with_a_failed_run_has_no_exponent(failed):
    runs = swept([(100, 1), (400, 1), (1600, 1)], lambda T, B: T**0.5)
    runs.loc[failed, "regret"] = np.nan
    assert exponents(runs)["exponent"].isna().tolist() == [True]


def test_a_task_that_is_not_scored_does_not_count_in_the_leaderboards_time():
    runs = runs_of(a=[[0.1], [np.nan], [np.nan]]).assign(seconds=[1.0, 50.0, 60.0])
    assert stats.leaderboard(runs)["seconds"].tolist() == [1.0]
