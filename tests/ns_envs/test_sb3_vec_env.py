import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from ns_envs.sb3 import SB3VecEnv

GRID = {"id": "ns_envs/GridWorld-Drift-v0", "horizon": 700, "episode_length": 7}


def assert_steps_alike(ours, theirs):
    ours.seed(1), theirs.seed(1)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    steps = [
        (ours.step(actions), theirs.step(actions))
        for actions in np.random.default_rng(0).integers(2, size=(60, 3))
    ]
    assert ours.reset_infos == theirs.reset_infos
    for mine, reference in steps:  # compared afterwards, in case a later step overwrites one
        for info, other in zip(mine[3], reference[3], strict=True):
            episode, expected = info.pop("episode", {}), other.pop("episode", {})
            assert episode | {"t": 0} == pytest.approx(expected | {"t": 0}, abs=1e-5)
        np.testing.assert_equal(mine, reference)
    assert any(mine[2].any() for mine, _ in steps)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_compiled_batch_equals_sb3s_own_vec_env(mode):
    ours = SB3VecEnv(gym.make_vec(num_envs=3, autoreset_mode=mode, **GRID))
    assert_steps_alike(ours, DummyVecEnv([lambda: Monitor(gym.make(**GRID))] * 3))
    assert ours.get_attr("mdp", 0) == [ours.envs.mdp]
    with pytest.raises(AttributeError, match="slip"):
        ours.set_attr("slip", 0.5)


def as_dict(env):
    space = gym.spaces.Dict(state=env.observation_space)
    return gym.wrappers.TransformObservation(env, lambda state: {"state": state}, space)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("wrap", [gym.Wrapper, as_dict])
def test_a_sync_batch_equals_sb3s_own_vec_env(mode, wrap):
    envs = gym.make_vec("CartPole-v1", 3, "sync", {"autoreset_mode": mode, "copy": False}, [wrap])
    assert_steps_alike(SB3VecEnv(envs), DummyVecEnv([lambda: Monitor(wrap(gym.make("CartPole-v1")))] * 3))


# A fork could deadlock once another test has started JAX's threads.
@pytest.mark.parametrize(("mode", "options"), [("sync", {}), ("async", {"context": "spawn"})])
def test_attributes_and_methods_are_those_of_each_copy(mode, options):
    envs = SB3VecEnv(gym.make_vec("Pendulum-v1", 2, mode, options))
    envs.set_attr("g", 3)
    envs.set_attr("m", 5, indices=1)
    assert [(copy.g, copy.m) for copy in envs.envs.call("unwrapped")] == [(3, 1), (3, 5)]
    assert envs.get_attr("m") == envs.env_method("get_wrapper_attr", "m") == [1, 5]
    assert not envs.has_attr("mass")
    envs.close()


def test_gymnasiums_compiled_cartpole_resets_only_the_copies_that_ended():
    envs, single = SB3VecEnv(gym.make_vec("CartPole-v1", 2)), gym.make("CartPole-v1").unwrapped
    envs.seed(0)
    states, lengths, episodes = envs.reset(), np.zeros(2), 0
    for actions in np.random.default_rng(0).integers(2, size=(200, 2)):
        before, (states, rewards, dones, infos) = states, envs.step(actions)
        lengths += 1
        for i, info in enumerate(infos):
            single.reset()
            single.state = before[i]
            expected, reward, ended, *_ = single.step(actions[i])
            np.testing.assert_allclose(info.get("terminal_observation", states[i]), expected, atol=1e-5)
            assert (rewards[i], dones[i]) == (reward, ended)
            if ended:
                assert abs(states[i]).max() <= 0.05 and info["episode"]["r"] == lengths[i]
                lengths[i], episodes = 0, episodes + 1
    assert episodes > 10


def test_a_batch_that_would_reset_every_copy_is_refused():
    with pytest.raises(ValueError, match="sync"):
        SB3VecEnv(gym.wrappers.vector.ClipReward(gym.make_vec("CartPole-v1", 2), 0, 1))


def test_training_logs_the_episodes():
    model = PPO(
        "MlpPolicy", SB3VecEnv(gym.make_vec(num_envs=2, **GRID)), n_steps=14, batch_size=28, n_epochs=1
    )
    assert [episode["l"] for episode in model.learn(28).ep_info_buffer] == [7] * 4
