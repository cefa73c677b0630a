import gymnasium as gym
import pytest

import ns_agents
from ns_agents.planning.returns import pooled


@pytest.mark.parametrize("seeds", [[0], range(10)], ids=["default", "pooled"])
def test_caution_buys_the_tail_and_foresight_the_mean(seeds):
    envs = [gym.make("ns_envs/Crossing-v0", drift_seed=seed) for seed in seeds]
    snapshot, rats, future = (
        pooled([ns_agents.return_distribution(ns_agents.make(name, env), env) for env in envs])
        for name in ("dp-snapshot", "rats", "dp-nsmdp")
    )
    assert rats.cvar() >= snapshot.cvar() + 0.3
    assert future.mean > max(snapshot.mean, rats.mean)
