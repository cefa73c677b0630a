import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.env_checker import check_env as check_for_sb3

import ns_agents
from ns_envs.wrappers import RecordRegret, VectorRecordRegret

RIVER = "ns_envs/RiverSwim-Stationary-v0"


class Impatient(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, _, info = self.env.step(action)
        return observation, reward, terminated, info["t"] % 7 == 0, info


def swim(env):
    env.reset(seed=0)
    for _ in range(200):
        *_, terminated, truncated, info = env.step(1)
        if terminated or truncated:
            env.reset()
    return info["regret"]


@pytest.mark.parametrize("options", [{}, {"episode_length": 50}])
@pytest.mark.parametrize(
    "stack",
    [
        lambda env: RecordRegret(TimeLimit(env, 20)),
        lambda env: RecordRegret(gym.Wrapper(TimeLimit(env, 20))),
        lambda env: TimeLimit(RecordRegret(env), 20),
        lambda env: gym.wrappers.Autoreset(TimeLimit(RecordRegret(env), 20)),
        lambda env: RecordRegret(Impatient(env)),
        lambda env: Impatient(RecordRegret(env)),
    ],
)
def test_a_time_limit_is_refused_wherever_it_sits(stack, options):
    with pytest.raises(ValueError, match="Restarts change the MDP"):
        swim(stack(gym.make(RIVER, horizon=1000, **options)))


def test_a_limit_outside_is_refused_at_its_first_restart():
    with pytest.raises(ValueError, match="TimeLimit"):
        swim(TimeLimit(RecordRegret(gym.make(RIVER, horizon=1000)), 150))


def test_a_batch_refuses_a_limit_and_resets_that_act_as_one():
    with pytest.raises(ValueError, match="TimeLimit"):
        VectorRecordRegret(gym.make_vec(RIVER, 2, max_episode_steps=20))
    envs = VectorRecordRegret(gym.make_vec(RIVER, 2, horizon=1000))
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="cuts play short"):
        for _ in range(10):
            envs.step(np.ones(2, int))
            envs.reset(options={"reset_mask": np.array([False, True])})


def test_the_tasks_own_endings_are_no_restarts():
    env = gym.make(RIVER, horizon=200, episode_length=5)

    class Swimmer:
        def act(self, state):
            return 1

        def observe(self, *step):
            pass

    assert swim(RecordRegret(env)) == pytest.approx(ns_agents.run(Swimmer(), env).regret[-1])


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped version")
@pytest.mark.parametrize("check", [check_env, check_for_sb3])
def test_the_checkers_pass(check):
    env = RecordRegret(gym.make(RIVER, horizon=1000))
    check(env, skip_render_check=True)
    assert env.reset(seed=0)[1]["regret"] == 0
