import tomllib

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import ns_bench
from ns_bench.cli import main
from ns_bench.experiment.description import read
from ns_bench.output import tables

STUDY = """
horizon = 400
seeds = 3
agents = ["ns-nac", "q-learning"]
envs = [
    { id = "RiverSwim-Drift", group = "Fast & <b>", sweep = { budget = [4, 8] } },
    { id = "Queue-Drift", group = "Agent" },
    "RiverSwim-Piecewise",
]
"""


def runs_of(groups, **scores):
    """Each agent's scores are a (task, seed) array, with NaN for a run it lacks."""
    rows = [
        {"env": f"task {task}", "group": groups[task], "seed": seed, "agent": agent, "told": "nothing"}
        | {"relative_regret": value, "seconds": 1.0}
        for agent, array in scores.items()
        for (task, seed), value in np.ndenumerate(np.array(array, dtype=float))
    ]
    return pd.DataFrame(rows)


def test_a_groups_score_and_interval_come_from_its_tasks_alone():
    scores = np.random.default_rng(1).normal(np.arange(5)[:, None] / 10, 0.2, size=(5, 12))
    found = ns_bench.group_scores(runs_of(["z", "a", "z", None, "a"], one=scores))
    assert list(found["group"]) == ["z", "a"]

    def pooled(*tasks, axis=0):
        return scipy.stats.trim_mean(np.concatenate(tasks, axis=axis), 0.25, axis=axis)

    for row, own in zip(found.itertuples(), (scores[[0, 2]], scores[[1, 4]]), strict=True):
        interval = scipy.stats.bootstrap(list(own), pooled, method="percentile", rng=0).confidence_interval
        assert (row.iqm, row.tasks) == (pytest.approx(pooled(*own)), 2)
        assert (row.low, row.high) == pytest.approx(tuple(interval), abs=0.01)


def test_an_agent_is_ranked_only_in_the_groups_that_it_finished():
    runs = runs_of("xyz", a=[[0, 0], [0, np.nan], [np.nan] * 2], b=np.ones((3, 2)))
    cells, best = tables.group_cells(ns_bench.group_scores(runs), ns_bench.leaderboard(runs))
    assert list(cells.iloc[1]) == ["nothing", "a", "0.000 (0.000 to 0.000)", "0.000 partial", "-"]
    assert best.to_numpy().tolist() == [[False, True, True], [True, False, False]]


def test_groups_reach_every_output_and_can_be_changed_without_running_again(home, capsys):
    (home / "study.toml").write_text(STUDY)
    assert main(["run", "study.toml", "--workers", "1"]) == 0
    runs, folder = ns_bench.load(), home / "results"
    fast = runs.query("agent == 'ns-nac' and group == 'Fast & <b>'")["relative_regret"]
    score = f"{scipy.stats.trim_mean(fast, 0.25):.3f}"
    assert (len(fast), runs["group"].isna().sum()) == (6, 6)
    assert f"{score} (" in capsys.readouterr().out
    assert f"| {score} (" in (folder / "leaderboard.md").read_text()
    assert r"Fast \& \textless{}b" in (folder / "leaderboard.tex").read_text()
    page = (folder / "report.html").read_text()
    assert f">{score}<small>" in page
    assert "<b>" not in page
    assert len(pd.read_csv(folder / "leaderboard_groups.csv")) == 4

    (home / "study.toml").write_text(STUDY.replace('"Agent"', '"Queues"'))
    assert main(["run", "study.toml", "--envs", "Queues", "--agents", "ns-nac", "--no-report"]) == 0
    assert "3 already stored, 0 to do" in capsys.readouterr().err
    assert list(ns_bench.load().query("env == 'ns_envs/Queue-Drift-v0'")["group"]) == ["Queues"] * 6
    assert not (folder / "leaderboard_groups.csv").exists()


def test_runs_without_groups_have_no_group_scores():
    assert ns_bench.group_scores(runs_of([None], a=[[0, 1]]).drop(columns="group")).empty
    assert ns_bench.group_scores(runs_of(["no regret"], a=[[np.nan, np.nan]])).empty


def test_a_group_survives_tuning(home):
    ns_bench.tune("ns-nac", tomllib.loads(STUDY), seeds=1, trials=1, workers=1, out="tuned.toml")
    assert [env.group for env in read("tuned.toml").envs] == ["Fast & <b>", "Fast & <b>", "Agent", None]


@pytest.mark.parametrize("group", ["", 3, ["Fast"], "two\nlines"])
def test_a_group_is_one_line_of_text(group):
    with pytest.raises(ValueError, match=r"group=.* give one line of text"):
        read(envs={"id": "Queue-Drift", "group": group})
