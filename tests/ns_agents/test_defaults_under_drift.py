import gymnasium as gym
import numpy as np
import pytest

import ns_agents


@pytest.mark.parametrize("name", ["ns-nac", "sw-ucrl2-cw"])
@pytest.mark.parametrize("task", ["Queue-Drift", "Inventory-Piecewise", "RandomMDP-Lipschitz"])
def test_the_defaults_have_clearly_less_regret_than_random_play(name, task):
    regrets = np.zeros((3, 2))
    for seed in range(3):
        env = gym.make(f"ns_envs/{task}-v0", drift_seed=seed)
        agents = (ns_agents.make(each, env, seed) for each in (name, "random"))
        regrets[seed] = [ns_agents.run(agent, env, seed).regret[-1] for agent in agents]
    assert np.all(regrets[:, 0] < 0.8 * regrets[:, 1])
