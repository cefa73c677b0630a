import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

import ns_agents
import ns_envs  # noqa: F401

NAMES = ["jax-ppo", "jax-dqn"]


def queue(horizon=600, **options):
    return gym.make("ns_envs/Queue-Stationary-v0", horizon=horizon, **options)


@pytest.mark.parametrize("name", NAMES)
def test_a_run_depends_only_on_its_seeds_and_copies_go_on_alike(name):
    env = queue()
    agent, twin, other = (ns_agents.make(name, env, seed=seed) for seed in (1, 1, 2))
    first, second, third = (ns_agents.run(each, env).actions.tolist() for each in (agent, twin, other))
    assert first == second != third
    copies = [copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    expected = ns_agents.run(agent, env).actions.tolist()
    assert [ns_agents.run(each, env).actions.tolist() for each in copies] == [expected] * 2


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_loss_that_is_not_finite_fails_the_run(name):
    env = queue()
    with pytest.raises(FloatingPointError, match="loss became NaN or infinite"):
        ns_agents.run(ns_agents.make(name, env, learning_rate=1e30), env)


@pytest.mark.parametrize(("centre", "value"), [(False, 10), (True, 0)])
def test_a_constant_reward_is_worth_its_discounted_sum_or_nothing_once_centred(centre, value):
    settings = {"gamma": 0.9, "target_update_interval": 32, "learning_rate": 0.003}
    agent = ns_agents.make("jax-dqn", queue(), centre=centre, **settings)
    for _ in range(4000):
        agent.observe(0, agent.act(0), 1.0, 0)
    np.testing.assert_allclose(agent.q(0, 0).max(), value, atol=0.2)
