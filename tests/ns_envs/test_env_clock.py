import copy
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ns_envs import NonStationaryMDP, Steps
from ns_envs.wrappers import RecordRegret

STAY = np.eye(2)[:, None, :]
SWAP = STAY[::-1]


def make(mdp, **options):
    return gym.make("ns_envs/Tabular-v0", mdp=mdp, **options)


def switching(at, horizon, **options):
    """Stays put and pays 0 until `at`; then swaps states and pays 1."""
    rewards = [np.zeros((2, 1)), np.ones((2, 1))]
    return NonStationaryMDP.from_snapshots([STAY, SWAP], rewards, [0, at], horizon, **options)


def noisy(horizon=100, **options):
    rng = np.random.default_rng(0)
    P, r = rng.dirichlet(np.ones(4), (2, 4, 2)), rng.random((2, 4, 2))
    return NonStationaryMDP.from_snapshots(P, r, [0, 5], horizon, **options)


def play(env, steps):
    return [env.step(i % env.action_space.n) for i in range(steps)]


def test_a_seeded_reset_replays_the_run():
    env = make(noisy(reward_noise="bernoulli"))
    runs = [(env.reset(seed=0), play(env, 6), env.unwrapped.mdp.P(1).tolist()) for _ in range(2)]
    assert runs[0] == runs[1]
    env.reset(seed=np.int64(1))
    assert play(env, 6) != runs[0][1]


def test_a_switch_reaches_the_step_and_the_model_at_once():
    env = make(switching(3, 6))
    assert env.reset(seed=0) == (0, {"t": 0})
    steps = play(env, 6)
    assert [step[0] for step in steps] == [0, 0, 0, 1, 0, 1]
    assert [step[3] for step in steps] == [False] * 5 + [True]
    assert [step[4] for step in steps] == [{"t": t + 1, "expected_reward": t >= 3} for t in range(6)]


def test_short_episodes_do_not_erase_the_drift():
    env = make(switching(500, 2000), max_episode_steps=100)
    rewards = []
    for _ in range(20):
        env.reset()
        rewards += [step[1] for step in play(env, 100)]
    assert rewards == [0] * 500 + [1] * 1500
    assert env.reset()[1] == {"t": 0}
    assert env.reset(options={"t": 700})[1] == {"t": 700}


def test_an_early_end_skips_the_clock_to_the_next_episode():
    env = make(switching(4, 12, terminal=[1], episode_length=4))
    env.reset(seed=0)
    assert play(env, 4)[-1][2:4] == (False, True)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset()
    assert env.step(0) == (1, 1.0, True, False, {"t": 8, "expected_reward": 1.0})
    with pytest.raises(ValueError, match="multiple of 4"):
        env.reset(options={"t": 5})


@pytest.mark.parametrize("action", [-1, 2, 1.5, 1.0, "0", None, np.array([1]), 2**70])
def test_a_bad_action_leaves_the_clock_and_the_noise(action):
    env, twin = make(noisy()), make(noisy())
    env.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(ValueError, match="from 0 to 1"):
        env.step(action)
    assert env.step(np.array(1)) == twin.step(np.uint8(1))


@pytest.mark.parametrize(
    "arguments", [{"options": {"time": 3}}, {"options": {"t": -1}, "seed": 1}, {"seed": -1}]
)
def test_a_bad_reset_leaves_the_clock(arguments):
    env = make(noisy())
    env.reset(seed=0), env.step(0)
    with pytest.raises(ValueError, match="time|-1"):
        env.reset(**arguments)
    assert env.step(0)[4]["t"] == 2


def test_stepping_needs_a_reset_first():
    with pytest.raises(gym.error.ResetNeeded):
        make(noisy()).step(0)


def test_copies_go_on_alike_until_reseeded():
    env = make(noisy())
    env.reset(seed=0), play(env, 7)
    deep, pickled, reseeded = copy.deepcopy(env), pickle.loads(pickle.dumps(env)), copy.deepcopy(env)
    reseeded.np_random = np.random.default_rng(5)
    assert play(env, 50) == play(deep, 50) == play(pickled, 50) != play(reseeded, 50)


def test_draws_follow_the_mixture_and_the_start_law():
    rng = np.random.default_rng(3)
    P, r = rng.dirichlet(np.ones(5), (3, 5, 1)), rng.random((3, 5, 1))
    weights, start, n = np.array([0.2, 0.0, 0.8]), np.array([0.5, 0, 0.2, 0.3, 0]), 20_000
    env = make(NonStationaryMDP.mixture(P, r, [weights], start=start))
    env.reset(seed=0)
    counts = np.zeros((3, 5, 5))
    for _ in range(n):
        state = env.reset()[0]
        next_state, reward, *_ = env.step(0)
        counts[r[:, state, 0].tolist().index(reward), state, next_state] += 1
    expected = n * weights[:, None, None] * start[:, None] * P[:, :, 0]
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-3


def two_arms(**options):
    """One state; the arms pay (1, 0.25), and (0, 0.5) from t = 4."""
    P = np.ones((2, 1, 2, 1))
    return NonStationaryMDP.from_snapshots(P, [[[1, 0.25]], [[0, 0.5]]], [0, 4], 8, **options)


def test_recorded_regret_sums_the_gaps_and_restarts_with_the_clock():
    env = RecordRegret(make(two_arms()))
    for _ in range(2):
        assert env.reset()[1]["regret"] == 0
        regrets = [step[4]["regret"] for step in play(env, 4)]
        env.reset()
        regrets += [step[4]["regret"] for step in play(env, 4)]
        assert regrets == pytest.approx([0, 0.75, 0.75, 1.5, 2, 2, 2.5, 2.5], abs=1e-7)


def test_episodic_regret_moves_when_an_episode_ends():
    env = RecordRegret(make(two_arms(episode_length=4)))
    regrets = []
    for _ in range(2):
        env.reset()
        regrets += [step[4]["regret"] for step in play(env, 4)]
    assert regrets == [0, 0, 0, 1.5, 1.5, 1.5, 1.5, 2.5]


def test_regret_is_refused_where_it_is_unknown():
    class Twice(gym.Wrapper):
        def step(self, action):
            self.env.step(action)
            return self.env.step(action)

    env = RecordRegret(Twice(make(two_arms())))
    env.reset()
    with pytest.raises(ValueError, match="repeats actions"):
        env.step(0)
    with pytest.raises(ValueError, match="no model"):
        RecordRegret(gym.make("FrozenLake-v1"))
    with pytest.raises(ValueError, match="terminal states"):
        RecordRegret(make(switching(1, 5, terminal=[1])))


def test_a_jump_undone_within_an_episode_is_not_a_change():
    burst = Steps([0.2, 0.9, 0.2, 0.5], times=[12, 15, 25])
    env = gym.make("ns_envs/Queue-Custom-v0", arrival_rate=burst, horizon=50, episode_length=10)
    assert env.unwrapped.mdp.change_points().tolist() == [30]


def test_a_series_survives_the_specs_json():
    env = gym.make("ns_envs/Queue-Trace-v0", trace=pd.Series([1, 5, 2]), horizon=30)
    again = gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json()))
    np.testing.assert_array_equal(again.unwrapped.mdp.P(15), env.unwrapped.mdp.P(15))
