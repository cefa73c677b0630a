import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import ns_agents
from ns_envs.wrappers import ObserveFeatures


class Anything(gym.Env):
    def __init__(self, space):
        self.observation_space = self.action_space = space


def test_it_plays_alike_whatever_it_sees():
    env = gym.make("ns_envs/Queue-Drift-v0", horizon=300)
    runs = [ns_agents.run(ns_agents.make("random", seen, 3), seen) for seen in (env, ObserveFeatures(env))]
    np.testing.assert_array_equal(runs[0].actions, runs[1].actions)


def test_it_is_uniform_on_a_box():
    env = gym.make("Pendulum-v1")
    agent = ns_agents.make("random", env)
    quartiles = np.quantile(ns_agents.run(agent, env, horizon=2000).actions, [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quartiles, [-2, -1, 0, 1, 2], atol=0.15)
    with pytest.raises(ValueError, match="Discrete"):
        agent.policy()


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5, start=-2),
        spaces.MultiDiscrete([3, 4]),
        spaces.Dict(a=spaces.Box(-np.inf, np.inf), b=spaces.Tuple([spaces.MultiBinary(2)])),
    ],
)
def test_its_seed_alone_decides_its_actions(space):
    agents = [ns_agents.make("random", Anything(space), seed) for seed in (0, 0, 1)]
    played = [[agent.act(space.sample()) for _ in range(20)] for agent in agents]
    assert all(map(space.contains, played[0]))
    assert str(played[0]) == str(played[1]) != str(played[2])
