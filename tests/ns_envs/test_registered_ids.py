"""What holds for every ID that builds its own model."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from scipy import stats
from scipy.sparse import csgraph
from stable_baselines3.common import env_checker
from stable_baselines3.common.monitor import Monitor

import ns_envs
from ns_envs.registration import FAMILIES

IDS = [name for name in ns_envs.env_ids() if "Tabular" not in name]
CHECKED_IDS = IDS + ns_envs.env_ids("constrained")
REACTING_IDS = ns_envs.env_ids("performative")[:-1]
FAMILY_IDS = [name for name in IDS if "Bridge" not in name and "Crossing" not in name]

# A change to one of these is a change to a published task: register it under a new version instead.
FINGERPRINTS = {
    "ns_envs/Queue-Stationary-v0": -26.5742849,
    "ns_envs/Queue-Piecewise-v0": -36.985997,
    "ns_envs/Queue-Drift-v0": -29.6739302,
    "ns_envs/Queue-Lipschitz-v0": -28.9406522,
    "ns_envs/Queue-Custom-v0": -26.5742849,
    "ns_envs/Queue-Trace-v0": -20.7211358,
    "ns_envs/Inventory-Stationary-v0": -4.4609662,
    "ns_envs/Inventory-Piecewise-v0": -10.2397284,
    "ns_envs/Inventory-Drift-v0": -5.7062453,
    "ns_envs/Inventory-Lipschitz-v0": -7.2676213,
    "ns_envs/Inventory-Custom-v0": -4.4609662,
    "ns_envs/Inventory-Trace-v0": -9.7492368,
    "ns_envs/GridWorld-Stationary-v0": 9.1849326,
    "ns_envs/GridWorld-Piecewise-v0": 0.7782179,
    "ns_envs/GridWorld-Drift-v0": 4.6252203,
    "ns_envs/GridWorld-Lipschitz-v0": 6.156348,
    "ns_envs/GridWorld-Custom-v0": 9.1849326,
    "ns_envs/RandomMDP-Stationary-v0": -38.8596779,
    "ns_envs/RandomMDP-Piecewise-v0": -33.0867871,
    "ns_envs/RandomMDP-Drift-v0": -30.2663741,
    "ns_envs/RandomMDP-Lipschitz-v0": -29.8990974,
    "ns_envs/RandomMDP-Custom-v0": -38.8596779,
    "ns_envs/Routing-Stationary-v0": 3.6726251,
    "ns_envs/Routing-Piecewise-v0": 34.2387217,
    "ns_envs/Routing-Drift-v0": 3.0529016,
    "ns_envs/Routing-Lipschitz-v0": 8.7974022,
    "ns_envs/Routing-Custom-v0": 3.6726251,
    "ns_envs/RiverSwim-Stationary-v0": -1.5666773,
    "ns_envs/RiverSwim-Piecewise-v0": -3.5657973,
    "ns_envs/RiverSwim-Drift-v0": -1.7814346,
    "ns_envs/RiverSwim-Lipschitz-v0": -3.1124458,
    "ns_envs/RiverSwim-Custom-v0": -1.5666773,
    "ns_envs/TwoState-v0": 11.9561204,
    "ns_envs/CombinationLock-v0": -10.7297187,
}


def fingerprint(mdp):
    """A fixed irregular projection of P and r at times spread over the horizon."""
    times = np.arange(1, 20) * mdp.horizon // 20 + 3
    numbers = np.concatenate([part.ravel() for t in times for part in (mdp.P(t), mdp.r(t))])
    return numbers @ np.sin(np.arange(len(numbers)) ** 1.5)


def play(env, steps):
    outcomes = []
    for step in range(steps):
        outcomes.append(env.step(step * 7 // 3 % int(env.action_space.n)))
        if outcomes[-1][2] or outcomes[-1][3]:
            env.reset()
    return outcomes


@pytest.mark.parametrize("name", CHECKED_IDS + REACTING_IDS)
def test_both_checkers_pass(name):
    check_env(gym.make(name).unwrapped)
    env_checker.check_env(gym.make(name))


@pytest.mark.parametrize("name", CHECKED_IDS + REACTING_IDS)
def test_copies_made_mid_run_continue_alike(name):
    env = gym.make(name)
    env.reset(seed=0)
    play(env, 7)
    pickled, copied = pickle.loads(pickle.dumps(env)), copy.deepcopy(env)
    assert play(env, 50) == play(pickled, 50) == play(copied, 50)


@pytest.mark.parametrize("name", CHECKED_IDS)
def test_the_model_is_found_behind_wrappers_and_rebuilt_from_json(name):
    env = Monitor(gym.make(name))
    rebuilt = gym.make(EnvSpec.from_json(env.unwrapped.spec.to_json()))
    assert np.array_equal(env.unwrapped.mdp.P(3), rebuilt.unwrapped.mdp.P(3))


@pytest.mark.parametrize("name", FAMILY_IDS)
def test_the_default_dynamics_never_change(name):
    assert fingerprint(gym.make(name).unwrapped.mdp) == pytest.approx(FINGERPRINTS[name], abs=1e-6)


@pytest.mark.parametrize("name", [name for name in FAMILY_IDS if "Lock" not in name])
def test_tasks_communicate_and_pay_within_the_unit_interval(name):
    env = gym.make(name, horizon=300)
    mdp = env.unwrapped.mdp
    for t in range(0, 300, 60):
        assert csgraph.connected_components(mdp.P(t).sum(axis=1) > 0, connection="strong")[0] == 1
    env.reset(seed=1)
    assert all(0 <= outcome[1] <= 1 for outcome in play(env, 300))
    assert mdp.reward_range == (0, 1)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "RandomMDP"])
@pytest.mark.parametrize("seed", range(3))
def test_pinned_rewards_do_not_round_out_of_the_unit_interval(family, seed):
    pins = gym.make(f"ns_envs/{family}-Stationary-v0", drift_seed=seed).unwrapped.mdp.parameters(0)
    env = gym.make(f"ns_envs/{family}-Stationary-v0", **pins)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=2000)
    rewards = np.append(env.unwrapped.mdp.r(0), [env.step(action)[1] for action in actions])
    assert 0 <= rewards.min() < rewards.max() <= 1


@pytest.mark.parametrize("family", FAMILIES)
def test_samples_fit_the_model_on_both_sides_of_a_switch(family):
    steps = 20_000
    env = gym.make(f"ns_envs/{family}-Piecewise-v0", horizon=2 * steps, switches=1)
    mdp = env.unwrapped.mdp
    state, _ = env.reset(seed=0)
    for side, actions in enumerate(
        np.random.default_rng(0).integers(mdp.n_actions, size=(2, steps)).tolist()
    ):
        P, r = mdp.P(side * steps), mdp.r(side * steps)
        counts, surprises = np.zeros(P.shape), []
        for action in actions:
            after, reward, _, _, info = env.step(action)
            assert info["expected_reward"] == r[state, action]
            counts[state, action, after] += 1
            surprises.append(reward - r[state, action])
            state = after
        assert abs(np.mean(surprises)) <= 4 * np.std(surprises) / steps**0.5 + 1e-12
        assert not counts[P == 0].any()
        assert fit(counts, P) > 1e-4 > fit(counts, mdp.P((1 - side) * steps))


def fit(counts, P):
    """The smallest two-sided binomial tail of any count, times the number of counts."""
    law = stats.binom(counts.sum(axis=2, keepdims=True), P.clip(max=1))
    return 2 * np.minimum(law.cdf(counts), law.sf(counts - 1)).min() * np.count_nonzero(P)
