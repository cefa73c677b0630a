"""The linear-quadratic tasks in the benchmark."""

import numpy as np
import pytest

import ns_bench
import ns_envs
from ns_bench.experiment.description import read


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
