import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ns_agents
import ns_bench
import ns_envs
from ns_bench.__main__ import main
from ns_bench.experiment.description import read


def bandit(label, rewards):
    mdp = ns_envs.NonStationaryMDP.from_snapshots(np.ones((1, 1, 2, 1)), [[rewards]], [0], 500)
    return {"id": "Tabular", "label": label, "options": {"mdp": mdp}}


def test_each_task_gets_its_own_best(home):
    envs = [bandit("left", [1.0, 0.0]), bandit("right", [0.0, 1.0])]
    ranges = {"bias": (0.0, 1.0)}
    trials = ns_bench.tune(
        "mine:Coin", envs=envs, ranges=ranges, per_task=True, trials=20, seeds=1, workers=1
    )
    assert trials.attrs["best"]["left"]["bias"] < 0.1 < 0.9 < trials.attrs["best"]["right"]["bias"]
    left = trials[trials["env"] == "left"]
    assert list(left["relative_regret"]) == pytest.approx(list(2 * left["bias"]), abs=0.15)


def test_a_search_may_optimise_another_measure(home):
    options = {"envs": [bandit("left", [3.0, 0.0])], "ranges": {"bias": [0.0, 1.0]}, "seeds": 1, "workers": 1}
    trials = ns_bench.tune("mine:Coin", measure="regret", trials=4, **options)
    assert list(trials["regret"]) == pytest.approx(sorted(1500 * trials["bias"]))
    with pytest.raises(ValueError, match="Unknown measure"):
        ns_bench.tune("mine:Coin", measure="regrets", **options)


def test_the_search_is_seeded_and_starts_from_the_defaults_on_tuning_seeds(home):
    task = {"envs": "Queue-Drift", "horizon": 1000, "workers": 1}
    trials = ns_bench.tune("ns-nac", trials=4, seeds=2, **task)
    assert trials.equals(ns_bench.tune("ns-nac", trials=4, seeds=2, **task))
    defaults = ns_bench.run(agents="ns-nac", seeds=[1_000_000, 1_000_001], report=False, **task)
    first = trials.set_index("trial").loc[0]
    assert first["relative_regret"] == pytest.approx(defaults["relative_regret"].mean())
    assert all(
        first[name] == constant.default for name, constant in ns_agents.agent_class("ns-nac").tunable.items()
    )


def test_run_accepts_what_tune_writes_and_a_failed_trial_is_skipped(home, capsys):
    arguments = [
        "--envs",
        "Queue-Drift",
        "--horizon",
        "500",
        "--seeds",
        "1",
        "--trials",
        "8",
        "--workers",
        "1",
    ]
    assert main(["tune", "mine:Fixed", *arguments, "--per-task", "--ranges", "action=1,99"]) == 0
    assert "trials failed" in capsys.readouterr().err
    assert tomllib.loads((home / "tuned.toml").read_text())["agents"][0]["params"] == {"action": 1}
    assert read("tuned.toml").seeds == tuple(range(10))
    runs = ns_bench.run("tuned.toml", seeds=1, workers=1, report=False)
    assert runs[["agent", "agent.action", "status"]].to_numpy().tolist() == [
        ["mine:Fixed (tuned per task)", 1, "ok"]
    ]
    tuned = (home / "tuned.toml").read_text()
    assert main(["tune", "mine:Coin", *arguments, "--ranges", "bias=0.0:1"]) == 2
    assert "Give another --out" in capsys.readouterr().err
    assert (home / "tuned.toml").read_text() == tuned
    assert main(["tune", "mine:Fixed", *arguments, "--trials", "1", "--ranges", "action=0"]) == 0


def test_several_agents_are_tuned_and_their_trials_kept(home, monkeypatch):
    (home / "study.toml").write_text('horizon = 500\nenvs = ["Queue-Drift"]')
    command = [
        "tune",
        "mine:Coin",
        "q-learning",
        "study.toml",
        "--seeds",
        "1",
        "--trials",
        "3",
        "--workers",
        "1",
    ]
    assert main([*command, "--ranges", "bias=0.0:1"]) == 0
    trials = pd.read_csv("tuned-trials/trials.csv")
    assert trials.groupby("agent").size().to_dict() == {"mine:Coin": 3, "q-learning": 3}
    coin, learner = tomllib.loads(Path("tuned.toml").read_text())["agents"]
    assert coin["params"] == pytest.approx({"bias": trials[trials["agent"] == "mine:Coin"]["bias"].iloc[0]})
    assert learner["params"].keys() == ns_agents.QLearning.tunable.keys()
    monkeypatch.setattr("ns_bench.execution.worker.Worker.do", None)  # Every run is stored.
    assert main([*command, "--ranges", "bias=0.0:1"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("tuned-trials/trials.csv"), trials)


def test_a_task_with_no_model_is_tuned_for_its_return(home):
    task = {"id": "CartPole-v1", "wrappers": [{"name": "DriftParameters", "gravity": 12}]}
    options = {"horizon": 500, "seeds": 1, "trials": 6, "workers": 1, "out": "tuned.toml"}
    trials = ns_bench.tune("mine:Coin", envs=task, ranges={"bias": [0.0, 0.5]}, **options)
    assert trials.attrs["best"] == {"all": {"bias": 0.5}}
    assert trials["mean_return"][0] == trials["mean_return"].max() > trials["mean_return"].min()
    assert read("tuned.toml").envs[0].wrappers == tuple(task["wrappers"])


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ([], "nothing to tune"),
        (["bais=0:1"], "Did you mean 'bias'"),
        (["bias=0:1:log"], "low end"),
        (["bias=2:1"], "high end"),
    ],
)
def test_a_bad_range_is_refused(home, capsys, ranges, message):
    assert (
        main(
            [
                "tune",
                "mine:Coin",
                "--envs",
                "Queue-Drift",
                "--horizon",
                "500",
                *(ranges and ["--ranges", *ranges]),
            ]
        )
        == 2
    )
    assert message in capsys.readouterr().err
