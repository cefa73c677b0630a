import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from ns_envs import NonStationaryMDP, Ramp, Steps
from ns_envs.wrappers import (
    DriftParameters,
    ObserveChange,
    ObserveFeatures,
    ObserveParameters,
    ObserveStage,
    ObserveTime,
)


def switching(**options):
    """Two states that swap, and a change of snapshot at t=4."""
    P = np.array([[[0.0, 1]], [[1, 0]]])
    mdp = NonStationaryMDP.from_snapshots([P, P], [[[0], [0]], [[1], [1]]], [0, 4], 8, **options)
    return gym.make("ns_envs/Tabular-v0", mdp=mdp)


def pendulum(**options):
    return DriftParameters(gym.make("Pendulum-v1"), m=Steps([1, 3], times=[2]), horizon=5, **options)


def seen(env, steps, action=0):
    return np.array([env.reset(seed=0)[0], *(env.step(action)[0] for _ in range(steps))])


def test_drifting_cartpole_moves_like_one_built_with_those_values():
    env = DriftParameters(
        gym.make("CartPole-v1"), length=Steps([0.5, 2], times=[3]), masspole=Ramp(0.1, 1.1, 0, 10)
    )
    plain = gym.make("CartPole-v1").unwrapped
    env.reset(seed=0), plain.reset(seed=0)
    for t in range(6):
        plain.length, plain.masspole = 0.5 if t < 3 else 2, 0.1 + t / 10
        plain.total_mass, plain.polemass_length = 1 + plain.masspole, plain.masspole * plain.length
        np.testing.assert_allclose(env.step(t % 2)[0], plain.step(t % 2)[0], rtol=1e-6)


def test_drift_keeps_the_clock_of_every_other_task():
    env, torque = pendulum(), np.zeros(1, np.float32)
    seen(env, 3, torque)
    assert (env.reset()[1]["t"], env.unwrapped.m) == (3, 3)
    env = pickle.loads(pickle.dumps(env))
    assert [env.step(torque)[3] for _ in range(2)] == [False, True]
    assert (env.reset()[1]["t"], env.unwrapped.m) == (0, 1)
    assert env.reset(options={"t": 4, "x_init": 0.1})[1]["t"] == 4
    assert env.reset(seed=1)[1]["t"] == 0
    env = pendulum(always_rewinds=True)
    seen(env, 3, torque)
    assert env.reset()[1]["t"] == 0


def test_dotted_names_and_refresh():
    bare = gym.make("Pendulum-v1").unwrapped
    bare.wind = np.zeros(3)
    env = DriftParameters(bare, {"wind.2": 7}, refresh=lambda env: setattr(env, "g", 2 * env.wind.sum()))
    env.reset(seed=0)
    assert (bare.wind.tolist(), bare.g) == ([0, 0, 7], 14)


def test_time_and_parameters():
    np.testing.assert_array_equal(seen(ObserveTime(switching()), 2), [[1, 0, 0], [0, 1, 0.125], [1, 0, 0.25]])
    assert seen(ObserveParameters(switching()), 5)[:, -1].tolist() == [0, 0, 0, 0, 1, 1]
    assert seen(ObserveParameters(pendulum()), 3, np.zeros(1, np.float32))[:, -1].tolist() == [1, 1, 3, 3]


def test_the_stage_starts_again_with_each_episode():
    env = ObserveStage(switching(episode_length=4))
    assert seen(env, 4)[:-1, -1].tolist() == [0, 0.25, 0.5, 0.75]
    assert env.reset()[0][-1] == 0
    env = ObserveStage(switching(episode_length=4, terminal=[1]))
    seen(env, 1)
    assert env.reset()[0][-1] == 0


def test_a_change_is_noticed_before_its_first_step():
    env = ObserveChange(switching())
    for _ in range(2):
        assert seen(env, 6)[:, -1].tolist() == [0, 0, 0, 0, 1, 0, 0]
    sizes = seen(ObserveChange(pendulum(), sizes=True), 3, np.zeros(1, np.float32))[:, -2:]
    assert sizes.tolist() == [[0, 0], [0, 0], [1, 2], [0, 0]]


def test_a_change_between_episodes_is_noticed_at_the_reset():
    env = ObserveChange(switching(episode_length=2, terminal=[1]))
    notices = [env.reset(seed=0)[0][-1]]
    for _ in range(4):
        env.step(0)
        notices.append(env.reset()[0][-1])
    assert notices == [0, 0, 1, 0, 1]  # the last is the rewind at the horizon


def test_features_come_from_the_user_or_the_model_or_are_one_hot():
    assert seen(ObserveFeatures(switching(), [5, -2]), 1).tolist() == [[5], [-2]]
    assert seen(ObserveFeatures(switching(features=[[1, 2], [3, 4]])), 1).tolist() == [[1, 2], [3, 4]]
    assert seen(ObserveFeatures(switching()), 1).tolist() == [[1, 0], [0, 1]]


def queue():
    return gym.make("ns_envs/Queue-Piecewise-v0", horizon=500)


WRAPPED = {
    "time": lambda: ObserveTime(queue()),
    "change": lambda: ObserveChange(queue(), sizes=True),
    "parameters": lambda: ObserveParameters(queue()),
    "stage": lambda: ObserveStage(gym.make("ns_envs/Queue-Drift-v0", horizon=400, episode_length=200)),
    "features": lambda: ObserveFeatures(queue()),
    "stack": lambda: ObserveTime(ObserveChange(ObserveFeatures(queue()))),
    "drift": lambda: ObserveParameters(DriftParameters(gym.make("MountainCar-v0"), force=Ramp(0.001, 0.002))),
}


@pytest.mark.filterwarnings("ignore:.*is different from the unwrapped version")
@pytest.mark.parametrize("name", WRAPPED)
def test_checkers_and_sb3_accept_each_and_its_spec_rebuilds_it(name):
    from stable_baselines3 import A2C
    from stable_baselines3.common import env_checker

    env = WRAPPED[name]()
    check_env(env, skip_render_check=True, skip_close_check=True)
    env_checker.check_env(env)
    assert A2C("MlpPolicy", env, seed=0).learn(10).num_timesteps == 10
    observations = seen(env, 150)
    assert all(map(env.observation_space.contains, observations))
    np.testing.assert_array_equal(seen(gym.make(EnvSpec.from_json(env.spec.to_json())), 150), observations)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DriftParameters(gym.make("CartPole-v1"), gravty=1), "Did you mean 'gravity'"),
        (lambda: DriftParameters(gym.make("CartPole-v1"), length=Ramp(1, -1, 0, 10)), "length is 0 at t=5"),
        (lambda: DriftParameters(gym.make("CartPole-v1")), "at least one"),
        (lambda: DriftParameters(switching(), t=1), "Custom-v0"),
        (lambda: ObserveStage(switching()), "episode_length="),
        (lambda: ObserveTime(gym.make("CartPole-v1")), "DriftParameters"),
        (lambda: ObserveParameters(pendulum(), ["mass"]), "Choose from: m"),
        (lambda: ObserveFeatures(ObserveTime(switching())), "before the others"),
        (lambda: ObserveFeatures(switching(), [1, 2, 3]), "2 states"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_drift_says_that_it_has_no_oracles():
    with pytest.raises(AttributeError, match="no oracles"):
        _ = pendulum().mdp


def test_a_second_clock_is_refused():
    env = gym.wrappers.RecordEpisodeStatistics(DriftParameters(gym.make("CartPole-v1"), gravity=5))
    with pytest.raises(ValueError, match="two clocks"):
        DriftParameters(env, length=1)
