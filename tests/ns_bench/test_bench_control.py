"""The linear-quadratic tasks in the benchmark."""

import numpy as np
import pytest

import ns_bench
import ns_envs
from ns_bench.experiment.description import read
from ns_bench.output import tables


def test_relative_regret_is_a_share_of_random_plays_gap(tmp_path):
    def own(gain):
        mdp = ns_envs.LinearQuadraticMDP.from_functions(0.9, lambda t: gain, 1, 1, 500, noise=0.1, box=1)
        return {"id": "LinearQuadratic", "label": f"gain {gain}", "options": {"mdp": mdp}}

    options = {"horizon": 500, "seeds": 1, "workers": 1, "report": False, "out": tmp_path}
    runs = ns_bench.run(envs=["Puck-Piecewise", own(1), own(-1)], agents=["oracle", "idle"], **options)
    assert runs["key"].is_unique and np.abs(runs["relative_regret"][::2]).max() < 1e-12
    sums = (
        ns_bench.curves(tmp_path)
        .query("step == 500 and agent == 'idle'")
        .set_index(["series", "env"])["value"]
    )
    shares = (sums["gap"] / sums["random_gap"])[runs["env"][1::2]]
    assert list(runs["relative_regret"][1::2]) == pytest.approx(list(shares))


def test_wildcards_reach_control_only_when_nothing_else_fits():
    usual = read(envs="*", agents="*")
    assert {env.target for env in usual.envs}.isdisjoint(ns_envs.env_ids("control"))
    assert {agent.label for agent in usual.agents}.isdisjoint(["rls", "idle", "sac"])
    assert len(read(envs="Puck-*", agents="rls").envs) == 5


def test_a_fast_plant_is_scored_by_regret_since_its_gap_misleads(tmp_path):
    # The motor works only while the state is cheap, so the oracle, which sees no further, hardly uses it.
    mdp = ns_envs.LinearQuadraticMDP.from_functions(
        0.95, lambda t: 0.5 * (t % 10 < 2), lambda t: 0.1 if t % 10 < 2 else 3, 1, 500, noise=0.1, box=2
    )
    envs = ["Puck-Piecewise", {"id": "LinearQuadratic", "label": "fast", "options": {"mdp": mdp}}]
    runs = ns_bench.run(envs=envs, agents="idle", horizon=500, seeds=1, workers=1, report=False, out=tmp_path)
    slow, fast = runs.itertuples()
    assert slow.relative_regret == pytest.approx(slow.gap / slow.random_gap)
    share = (fast.regret - fast.oracle_regret) / (fast.random_regret - fast.oracle_regret)
    assert fast.relative_regret == pytest.approx(share) and fast.gap > 0 and np.isnan(fast.random_gap)
    assert tables.notes(runs)[0] == tables.GAP_NOTE and tables.notes(runs)[1].endswith(": fast.")
    assert "Gap" in tables.summary_cells(ns_bench.summary(runs))
