import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import ns_envs
from ns_envs import MarkovGame, solve_average_reward
from ns_envs.wrappers import RecordRegret, VectorRecordRegret

IDS = [env_id for env_id in ns_envs.env_ids("games") if env_id != "ns_envs/Game-v0"]


def lopsided(horizon=400):
    """Three states, two actions against four, and a switch."""
    rng = np.random.default_rng(0)
    P, r = rng.dirichlet(np.ones(3), (2, 3, 2, 4)), rng.random((2, 3, 2, 4))
    return MarkovGame.from_snapshots(P, r, [0, 155], horizon)


def play(env, steps, first=0):
    return [env.step(i * i // 7 % env.action_space.n) for i in range(first, first + steps)]


@pytest.mark.parametrize("env_id", IDS)
def test_both_checkers_pass(env_id):
    from stable_baselines3.common.env_checker import check_env as sb3_check_env

    check_env(gym.make(env_id, horizon=100).unwrapped)
    sb3_check_env(gym.make(env_id, horizon=100))


@pytest.mark.filterwarnings("ignore:The old environment creation API")  # PettingZoo's tests use it themselves
@pytest.mark.parametrize("env_id", IDS)
def test_pettingzoo_s_tests_pass(env_id):
    from pettingzoo.test import parallel_api_test, parallel_seed_test

    parallel_api_test(ns_envs.parallel_env(env_id, horizon=50), num_cycles=100)
    parallel_seed_test(lambda: ns_envs.parallel_env(env_id, horizon=50))


@pytest.mark.parametrize("opponent", ["best-response", "q-learning", "wolf-phc"])
@pytest.mark.parametrize("env_id", IDS)
def test_a_pickle_goes_on_alike_and_a_seed_restarts_the_opponent(env_id, opponent):
    env = gym.make(env_id, horizon=400, opponent=opponent, period=20)
    env.reset(seed=1)
    first = play(env, 130)
    twin = pickle.loads(pickle.dumps(env))
    assert play(twin, 270, 130) == play(env, 270, 130)
    env.reset(seed=1)
    assert play(env, 130) == first


def test_an_unseeded_reset_keeps_what_the_opponent_has_learnt():
    env = gym.make("ns_envs/RockPaperScissors-Stationary-v0", horizon=100)
    env.reset(seed=0)
    assert [env.step(2)[3] for _ in range(100)] == [False] * 99 + [True]
    assert env.reset()[1] == {"t": 0}
    env.step(2)
    assert env.unwrapped.opponent_policy.argmax() == 0
    env.reset(seed=0)
    env.step(2)
    assert env.unwrapped.opponent_policy.argmax() == 1  # paper is the best reply to uniform play


@pytest.mark.parametrize("opponent", ["best-response", "q-learning"])
def test_the_opponents_follow_their_rules_written_out(opponent):
    env, rng = (
        gym.make("ns_envs/Game-v0", mdp=lopsided(), opponent=opponent, period=10),
        np.random.default_rng(0),
    )
    (state, _), frequencies, q = env.reset(seed=0), np.full((3, 2), 0.5), np.zeros((3, 4))
    for t in range(400):
        P, r = env.unwrapped.game.arrays(t)
        if t % 10 == 0:
            faced = np.einsum("sa,sabn->sbn", frequencies, P), 1 - np.einsum("sa,sab->sb", frequencies, r)
            values = q if opponent == "q-learning" else np.eye(4)[solve_average_reward(*faced).policy]
            best = values == values.max(axis=1, keepdims=True)
            policy = 0.95 * best / best.sum(axis=1, keepdims=True) + 0.05 / 4
        action = int(rng.random() < np.sin(t / 40) ** 2)
        after, reward, _, _, info = env.step(action)
        reply = info["opponent_action"]
        assert np.allclose(env.unwrapped.opponent_policy, policy) and reward == r[state, action, reply]
        assert info["expected_reward"] == pytest.approx(policy[state] @ r[state, action])
        frequencies[state] += 0.05 * (np.eye(2)[action] - frequencies[state])
        q[state, reply] += 0.1 * (1 - 2 * reward + 0.9 * q[after].max() - q[state, reply])
        state = after


def test_steps_follow_the_game_and_a_fixed_policy():
    policy, game = np.tile([0.1, 0.0, 0.6, 0.3], (3, 1)), lopsided(30_000)
    env, counts = gym.make("ns_envs/Game-v0", mdp=game, opponent=policy), np.zeros((3, 4, 3))
    state, _ = env.reset(seed=0, options={"t": 200})
    for _ in range(29_000):
        after, *_, info = env.step(1)
        counts[state, info["opponent_action"], after] += 1
        state = after
    expected = counts.sum(axis=(1, 2), keepdims=True) * policy[..., None] * game.arrays(200)[0][:, 1]
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected)).all()


def test_each_seat_gets_its_own_side_of_a_step():
    env, r = ns_envs.parallel_env("ns_envs/Game-v0", mdp=lopsided(2)), lopsided().arrays()[1]
    assert env.action_space("opponent").n == env.seat("opponent").action_space.n == 4
    env.reset(seed=0)
    _, rewards, _, _, infos = env.step({"agent": 1, "opponent": 3})
    assert rewards == {"agent": r[0, 1, 3], "opponent": 1 - r[0, 1, 3]}
    assert infos["opponent"] == {"t": 1, "expected_reward": rewards["opponent"], "opponent_action": 1}
    with pytest.raises(ValueError, match=r'actions\["agent"\]=2'):
        env.step({"agent": 2, "opponent": 0})
    twin, actions = pickle.loads(pickle.dumps(env)), {"agent": 0, "opponent": 1}
    assert twin.step(actions) == env.step(actions) and env.agents == []
    with pytest.raises(gym.error.ResetNeeded):
        env.step(actions)
    with pytest.raises(ValueError, match="drop opponent="):
        ns_envs.parallel_env("ns_envs/Soccer-v0", opponent="random")
    with pytest.raises(ValueError, match="not a game"):
        ns_envs.parallel_env("ns_envs/Queue-Stationary-v0")


def test_a_game_needs_neither_the_agents_nor_pettingzoo():
    code = (
        "import sys, gymnasium, ns_envs; gymnasium.make('ns_envs/Soccer-v0');"
        "assert not {'ns_agents', 'pettingzoo'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_batch_of_games_takes_the_regret_wrapper_around_each_copy():
    with pytest.raises(ValueError, match=r"For a game.*wrappers=\[RecordRegret\]"):
        VectorRecordRegret(gym.make_vec("ns_envs/Game-v0", 2, mdp=lopsided()))
    envs, earned = gym.make_vec("ns_envs/Game-v0", 2, mdp=lopsided(), wrappers=[RecordRegret]), 0
    envs.reset(seed=0)
    for _ in range(200):
        info = envs.step([0, 1])[-1]
        earned += info["expected_reward"]
    assert info["regret"] == pytest.approx(lopsided().values(0, 200).sum() - earned)
