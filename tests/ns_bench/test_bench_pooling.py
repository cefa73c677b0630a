import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ns_agents
import ns_bench
from ns_bench.experiment.description import read
from ns_bench.results.pooling import pooled_columns


@given(st.lists(st.lists(st.integers(-5, 5), min_size=20, max_size=20), min_size=1, max_size=6))
def test_the_parts_average_to_the_mean_of_the_worst_twentieth_of_all_episodes(samples):
    runs = {
        seed: {"law_values": np.sort(sample), "law_chances": np.full(20, 1 / 20), "law_is_exact": [0]}
        for seed, sample in enumerate(samples)
    }
    parts = [columns["cvar_part"] for columns in pooled_columns(runs).values()]
    assert np.mean(parts) == pytest.approx(np.sort(np.ravel(samples))[: len(samples)].mean())


def test_a_report_pools_over_drift_seeds_and_says_which_laws_are_sampled(home):
    agents = ["dp-snapshot", {"name": "mcts", "params": {"simulations": 4}}]
    task = {"id": "Crossing", "options": {"map": "S111G 1HHH1"}}
    runs = ns_bench.run(envs=task, agents=agents, seeds=3, workers=1)
    envs = [gym.make("ns_envs/Crossing-v0", drift_seed=seed, **task["options"]) for seed in range(3)]
    laws = [ns_agents.return_distribution(ns_agents.make("dp-snapshot", env), env) for env in envs]
    assert list(runs["cvar_return"][:3]) == [law.cvar() for law in laws]
    values = np.concatenate([law.values for law in laws])
    chances = np.concatenate([law.probabilities for law in laws]) / 3
    expected = max(q - chances @ np.maximum(q - values, 0) / 0.05 for q in values)

    exact, sampled = ns_bench.summary(ns_bench.load("results")).itertuples()
    assert (exact.law, sampled.law) == ("exact", "sampled")
    assert exact.cvar_return == pytest.approx(expected)
    assert expected < runs["cvar_return"][:3].mean() - 1e-3
    assert ns_bench.summary(runs[runs["seed"] < 2])["cvar_return"].isna().all()

    page = (home / "results" / "report.html").read_text("utf-8")
    assert "mcts [simulations=4] (sampled)" in page and "dp-snapshot (sampled)" not in page
    assert f"| {exact.mean_return:.3f} / {expected:.2f} |" in (home / "results/leaderboard.md").read_text()
    assert f"~{sampled.mean_return:.3f}" in page


def test_the_planning_suite_tells_rats_a_third_and_three_times_each_true_constant():
    suite, checked = read("planning"), 0
    for task in suite.envs:
        mdp = gym.make(task.target, **task.options).unwrapped.mdp
        params = {agent.label: agent.options for agent in suite.agents if agent.runs_on(task)}
        if mdp.setting == "one episode":
            true, checked = mdp.lipschitz_constants().transition, checked + 1
            told = [params[f"rats, told {size}"]["lipschitz_p"] for size in ("L/3", "3L")]
            assert told == pytest.approx([true / 3, 3 * true], rel=1e-3)
            assert params["clairvoyant"]["depth"] >= mdp.horizon
    assert checked == 12
