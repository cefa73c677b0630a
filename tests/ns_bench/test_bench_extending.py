"""Wrappers, tasks with no model, diagnostics, folders, and a setting of the user's own."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import ns_agents
import ns_bench
import ns_envs
from ns_envs.scoring import MEASURES
from ns_envs.wrappers import DriftParameters

SMALL = {"horizon": 600, "workers": 1, "report": False}
EXTRAS = """
import gymnasium as gym
from mine import Coin
from ns_envs.wrappers import ObserveFeatures, ObserveTime


class Scaled(gym.RewardWrapper):
    def reward(self, reward):
        return 100 * reward


class Noting(Coin):
    def __init__(self, env, seed, folder):
        super().__init__(env, seed)
        self.steps = 0
        with open(f"{folder}/log.txt", "a") as log:
            log.write(str(seed))

    def observe(self, *step):
        self.steps += 1

    def diagnostics(self):
        return {"doubled": 2 * self.steps}


def seen(horizon, drift_seed):
    env = gym.make("ns_envs/Queue-Drift-v0", horizon=horizon, drift_seed=drift_seed)
    return ObserveTime(ObserveFeatures(env))


gym.register("lab/Seen-v0", seen)
gym.register("lab/Scaled-v0", lambda horizon, drift_seed: Scaled(seen(horizon, drift_seed)))


def timed(env):
    return ObserveTime(ObserveFeatures(env))


class LateFee(gym.RewardWrapper):
    def reward(self, reward):
        return reward - (self.unwrapped.t > 500)


class Boasting(Coin):
    def diagnostics(self):
        names = "mean_return cvar_return clairvoyant_regret random_regret regret steps seconds earned"
        return dict.fromkeys(names.split(), -1000)
"""


@pytest.fixture(autouse=True)
def extras(home):
    (home / "extras.py").write_text(EXTRAS)
    sys.path.insert(0, str(home))


def test_wrappers_change_what_is_told_and_never_the_references():
    envs = ["Queue-Drift", "extras:lab/Seen-v0", {"id": "Queue-Drift", "wrappers": ["ObserveParameters"]}]
    agents = ["mine:Coin", {"name": "mine:Coin", "wrappers": [{"name": "ObserveChange", "sizes": True}]}]
    runs = ns_bench.run(envs=envs, agents=agents, seeds=1, **SMALL)
    assert list(runs["told"]) == [
        "nothing",
        "changes",
        "time",
        "changes, time",
        "parameters",
        "changes, parameters",
    ]
    assert runs["agent"][1] == "mine:Coin + ObserveChange [sizes=True]"
    assert runs[["regret", "relative_regret"]].nunique().tolist() == [1, 1]
    assert set(ns_bench.leaderboard(runs)["told"]) == {"parameters, time", "changes, parameters, time"}


def test_what_a_wrapper_reveals_is_read_from_the_wrappers_that_it_builds():
    agent = {"name": "mine:Coin", "wrappers": ["extras:timed"]}
    assert list(ns_bench.run(envs="Queue-Drift", agents=agent, seeds=1, **SMALL)["told"]) == ["time"]


def test_a_tasks_wrapper_may_not_change_the_models_rewards():
    for task in ({"id": "Queue-Drift", "wrappers": ["extras:Scaled"]}, "extras:lab/Scaled-v0"):
        with pytest.raises(ValueError, match="among the agent's wrappers"):
            ns_bench.run(envs=task, agents="random", seeds=1, **SMALL)
    task = {"id": "Queue-Drift", "wrappers": ["extras:LateFee"]}
    with pytest.warns(UserWarning, match="1 of 1 runs failed"):
        ns_bench.run(envs=task, agents="mine:Coin", seeds=1, **SMALL)
    assert "where the model paid" in next(Path("results/failures").iterdir()).read_text()


def test_a_time_limit_belongs_to_the_task_and_not_to_an_agent():
    limit = [{"name": "TimeLimit", "max_episode_steps": 5}]
    with pytest.raises(ValueError, match="TimeLimit among its wrappers"):
        ns_bench.run(envs="CartPole-v1", agents={"name": "mine:Coin", "wrappers": limit}, **SMALL)
    runs = ns_bench.run(envs={"id": "CartPole-v1", "wrappers": limit}, agents="mine:Coin", seeds=1, **SMALL)
    assert list(runs["mean_return"]) == pytest.approx([5])


def test_no_diagnostic_is_taken_for_a_score():
    agents = ["mine:Coin", "extras:Boasting"]
    runs = ns_bench.run(envs=["CartPole-v1", "Queue-Drift"], agents=agents, seeds=1, **SMALL)
    plain, boasting = (runs[runs["agent"] == agent][list(MEASURES)] for agent in agents)
    np.testing.assert_array_equal(plain, boasting)
    assert (runs["seconds"] > 0).all()
    curves = ns_bench.curves()
    logged = set(curves["series"][curves["value"] == -1000])
    assert logged >= {"mean_return", "diagnostics/regret"} and logged.isdisjoint({"regret", "earned"})


def test_a_task_with_no_model_is_scored_by_its_own_reward(capsys):
    Path("study.toml").write_text("""
        seeds = 2
        agents = ["mine:Coin", "mine:Fixed", { name = "mine:Coin", wrappers = ["extras:Scaled"] }]
        [[envs]]
        id = "CartPole-v1"
        wrappers = [{ name = "DriftParameters", length = { kind = "Uniform", low = 0.3, high = 2 } }]
    """)
    runs = ns_bench.run("study.toml", **SMALL | {"report": True})
    for seed in range(2):
        length = ns_envs.Uniform(0.3, 2)
        env = DriftParameters(gym.make("CartPole-v1"), length=length, horizon=600, drift_seed=seed)
        expected = ns_agents.run(ns_agents.make("mine:Coin", env, seed), env, seed).returns[:-1].mean()
        assert list(runs["mean_return"][[seed, 4 + seed]]) == pytest.approx([expected, expected])
    assert runs["regret"].isna().all() and (runs["reward"] == 1).all()
    odds = ns_bench.improvement(runs).set_index(["agent", "rival"])["probability"]
    assert odds["mine:Coin", "mine:Fixed"] == 1
    assert "Return of an episode" in Path("results/report.html").read_text()
    ns_bench.run("study.toml", **SMALL)
    assert "6 already stored" in capsys.readouterr().err


def test_diagnostics_become_series_and_each_run_has_a_folder():
    runs = ns_bench.run(
        envs="Queue-Drift", agents="extras:Noting", seeds=3, **SMALL | {"horizon": 1003, "report": True}
    )
    assert [Path("results", folder, "log.txt").read_text() for folder in runs["folder"]] == ["0", "1", "2"]
    curves = ns_bench.curves("results")
    assert list(curves) == ["env", "agent", "seed", "series", "step", "value"]
    doubled = curves[curves["series"] == "doubled"]
    assert (doubled["value"] == 2 * doubled["step"]).all() and doubled["step"].nunique() == 502
    last = curves[curves["step"] == 1003].pivot(index="seed", columns="series", values="value")
    assert list(last["regret"]) == list(runs["regret"]) == list(last["optimal"] - last["earned"])
    assert ">doubled</text>" in Path("results/report.html").read_text()


def test_a_list_of_cases_is_run_plotted_and_fitted():
    cases = [{"horizon": 400, "budget": 2}, {"horizon": 1600, "budget": 4}]
    runs = ns_bench.run(envs={"id": "Queue-Drift", "sweep": cases}, agents="random", seeds=2, workers=1)
    assert runs[["horizon", "env.budget"]].drop_duplicates().to_numpy().tolist() == [[400, 2], [1600, 4]]
    fits, means = ns_bench.exponents(runs), runs.groupby("horizon")["regret"].mean()
    assert list(fits["exponent"]) == pytest.approx(np.log(means[1600] / means[400]) / np.log([4, 2]))
    pd.testing.assert_frame_equal(pd.read_csv("results/sweep_exponents.csv"), fits)
    assert len(list(Path("results/figures").glob("*sweep*"))) == 2


SETTING = """
import gymnasium as gym
import ns_envs
from ns_envs.scoring import GainScorer, Measure, declare, final


class Costly(GainScorer):
    def series(self, chunk, regret=True):
        return super().series(chunk, regret) | {"cost": 2.0 * (chunk.action == 1)}


def costly(horizon, drift_seed):
    env = gym.make("ns_envs/RiverSwim-Drift-v0", horizon=horizon, drift_seed=drift_seed).unwrapped
    env.mdp.scorer = Costly
    return env


gym.register("lab/Costly-v0", costly)
declare(Measure("cost", "Total cost", "lower", final("cost")))
"""


def test_a_new_series_and_measure_need_no_change_to_the_benchmark():
    Path("setting.py").write_text(SETTING)
    agents = {"name": "mine:Fixed", "sweep": {"action": [0, 1]}}
    try:
        runs = ns_bench.run(envs="setting:lab/Costly-v0", agents=agents, seeds=1, **SMALL | {"report": True})
    finally:
        MEASURES.pop("cost", None)
    assert list(runs["cost"]) == [0, 1200]
    assert ns_bench.curves(series="random_cost")["value"].max() == pytest.approx(600, rel=0.1)
    assert "Total cost" in Path("results/results.tex").read_text()
    assert ">Total cost</text>" in Path("results/report.html").read_text()
