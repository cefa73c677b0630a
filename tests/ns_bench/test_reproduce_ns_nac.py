import itertools

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import ns_agents
from ns_bench.reproduce import ns_nac
from ns_bench.reproduce.ns_nac import PAPER, RANDOM, Measured, PaperTask, Sweep


def test_the_model_takes_turns_at_even_intervals():
    mdp = ns_nac.switching_mdp(PaperTask(horizon=40, switches=3, n_states=3, n_actions=2), seed=0)
    first = [np.array_equal(mdp.P(t), mdp.P(0)) and np.array_equal(mdp.r(t), mdp.r(0)) for t in range(40)]
    assert first == ([True] * 10 + [False] * 10) * 2


@pytest.mark.parametrize(
    ("power", "random_over_ours", "holds"), [(0.4, 2, True), (0.6, 2, False), (0.4, 1, None), (0.6, 1, False)]
)
def test_a_slope_under_the_bound_counts_only_if_the_agent_learns(power, random_over_ours, holds):
    x = np.tile([10.0, 100, 1000], (3, 1))
    regret = 7 * x ** (power + np.array([[-0.01], [0], [0.01]]))
    measured = Measured(x, {PAPER: regret, RANDOM: random_over_ours * regret})
    claim = ns_nac.exponent_claim(Sweep("S", [], (1, 2), (1, 3)), measured, PAPER)
    assert claim.ours.value == pytest.approx(power)
    assert claim.holds == holds


def test_a_small_version_reports_the_regrets_of_separate_runs(monkeypatch, tmp_path):
    tasks, tables = [PaperTask(horizon, 1, 3, 2) for horizon in (2000, 20_000)], []
    monkeypatch.setattr(ns_nac, "SWEEPS", [("horizon", Sweep("T", tasks, (5, 6), (2, 3)))])
    monkeypatch.setattr(ns_nac, "RIVALS", ["sw-ucrl2-cw"])
    monkeypatch.setattr(ns_nac, "show_claims", lambda title, claims: tables.append(list(claims)))
    ns_nac.reproduce(tmp_path)

    def regrets(name, task, **params):
        envs = [gym.make("ns_envs/Tabular-v0", mdp=ns_nac.switching_mdp(task, seed)) for seed in range(5)]
        runs = [ns_agents.run(ns_agents.make(name, env, i, **params), env, i) for i, env in enumerate(envs)]
        return np.array([run.regret[-1] for run in runs])

    short, long = (regrets("ns-nac", task, preset="paper") for task in tasks)
    expected = [
        (np.log10(long / short), 0.95),
        (short / regrets("random", tasks[0]), 0.8),
        (short / regrets("sw-ucrl2-cw", tasks[0], preset="paper"), 1.25),
        (np.log10(long / short), 5 / 6),
        (np.log10(regrets("ns-nac", tasks[1]) / regrets("ns-nac", tasks[0])), 5 / 6),
    ]
    for claim, (sample, limit) in zip(itertools.chain(*tables), expected, strict=True):
        low, high = stats.ttest_1samp(sample, 0).confidence_interval()
        assert claim.ours == pytest.approx((sample.mean(), low, high))
        assert claim.holds == (True if high < limit else False if low > limit else None)
    assert (tmp_path / "ns-nac.png").read_bytes().startswith(b"\x89PNG")
