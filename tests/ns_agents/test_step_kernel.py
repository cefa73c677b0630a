"""An environment that supplies its own step kernel is played on the compiled loop."""

import gymnasium as gym
import numpy as np

import ns_agents
from ns_envs import NonStationaryMDP
from ns_envs.env import ModelEnv, NonStationaryEnv
from ns_envs.kernels import hot
from ns_envs.model.task import TaskModel

HORIZON = 50


@hot
def pull(rules, pulls, frame, cursor, action):
    pulls[action] += 1
    cursor.t, cursor.action = cursor.t + 1, action
    return 1 / pulls[action], 1 / pulls[action], False, cursor.t >= rules.horizon


class Tiring(TaskModel):
    """A lever pays 1 / n on its n-th pull."""

    environment = f"{__name__}:TiringEnv"
    reward_range = (0, 1)
    rules = NonStationaryMDP.from_snapshots([np.ones((1, 2, 1))], [np.zeros((1, 2))], [0], HORIZON).rules

    def content(self):
        return []


class TiringEnv(ModelEnv):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    step_kernel = staticmethod(pull)

    def reset(self, *, seed=None, options=None):
        self.pulls = np.zeros(2)
        self.cursors[["t", "live"]] = 0, True
        return 0, {"t": 0}

    def world_around(self, t):
        return t, t + 7, self.pulls


def test_the_loop_plays_a_world_that_reacts():
    env = TiringEnv(Tiring(HORIZON))  # it has no `step`, so only the compiled loop can play it
    run = ns_agents.run(ns_agents.make("random", env), env)
    pulls_so_far = np.cumsum(np.eye(2)[run.actions], axis=0)[np.arange(HORIZON), run.actions]
    np.testing.assert_array_equal(run.rewards, 1 / pulls_so_far)


def test_an_edited_step_kernel_is_not_replaced_by_the_cached_one():
    def first_reward(paid):
        @hot
        def pay(rules, world, frame, cursor, action):
            return paid, paid, False, False

        class Paying(NonStationaryEnv):
            step_kernel = staticmethod(pay)

        env = Paying(NonStationaryMDP.from_snapshots([np.ones((1, 2, 1))], [np.zeros((1, 2))], [0], HORIZON))
        env.reset(seed=0)
        return env.step(0)[1]

    assert [first_reward(1.0), first_reward(2.0)] == [1.0, 2.0]
