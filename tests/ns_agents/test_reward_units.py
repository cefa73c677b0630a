import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ns_agents
from ns_envs import NonStationaryMDP

LEARNERS = [name for name in ns_agents.names() if ns_agents.agent_class(name).kind == "learner"]
RNG = np.random.default_rng(0)
P, R = RNG.dirichlet(np.full(4, 0.5), (3, 4, 3)), RNG.random((3, 4, 3))


def tabular(rewards, transitions=P, **options):
    mdp = NonStationaryMDP.from_snapshots(transitions, rewards, [0, 300, 600], 900, **options)
    return gym.make("ns_envs/Tabular-v0", mdp=mdp)


def actions(name, env, **params):
    return ns_agents.run(ns_agents.make(name, env, **params), env, regret=False).actions.tolist()


@pytest.mark.parametrize("options", [{"interpolate": True}, {"episode_length": 5}])
@settings(max_examples=8)
@given(scale=st.sampled_from([1e-9, 0.49, 0.51, 100, 1e7]), offset=st.sampled_from([0, 0.7, -1, -1000, 50]))
def test_units_and_offsets_do_not_matter(options, scale, offset):
    plain, other = tabular(R, **options), tabular(scale * (R + offset), **options)
    assert [name for name in LEARNERS if actions(name, other) != actions(name, plain)] == []


@pytest.mark.parametrize("rewards", [R - 0.5, -np.ones_like(R)])
def test_units_do_not_matter_on_a_task_that_terminates(rewards):
    plain, other = (tabular(scale * rewards, terminal=[3]) for scale in (1, 64))
    assert [name for name in LEARNERS if actions(name, other) != actions(name, plain)] == []


@pytest.mark.parametrize("name", LEARNERS)
def test_a_wrapper_that_rescales_rewards_needs_the_range_and_then_changes_nothing(name):
    env = gym.make("ns_envs/Queue-Drift-v0", horizon=2000)
    wrapped = gym.wrappers.TransformReward(env, lambda reward: 100 * reward - 20)
    bare, told = ns_agents.make(name, env), ns_agents.make(name, wrapped, reward_range=(-20, 80))
    assert ns_agents.run(told, wrapped).regret[-1] == ns_agents.run(bare, env).regret[-1]
    if name == "var-ucrl2":
        np.testing.assert_array_equal(told.local_variation, bare.local_variation)
    with pytest.raises(ValueError, match=r"outside the reward_range=\(0.0, 1.0\)"):
        actions(name, wrapped)


@pytest.mark.parametrize("bounds", [(0, 0.5), (0.5, 1)])
@pytest.mark.parametrize("name", LEARNERS)
def test_the_compiled_loop_refuses_a_reward_outside_the_range(name, bounds):
    with pytest.raises(ValueError, match="outside the reward_range"):
        actions(name, tabular(R), reward_range=bounds)


def test_rounding_passes_and_nan_does_not():
    agent = ns_agents.make("q-learning", tabular(R), reward_range=(0, 0.1), step_size=1, first_gain=0)
    agent.observe(0, 0, np.float32(0.1), 1)
    assert agent.q[0, 0] > 0.1
    with pytest.raises(ValueError, match="finite"):
        agent.observe(0, 0, np.nan, 1)


def test_the_preset_leaves_rewards_within_the_unit_interval_alone():
    assert ns_agents.make("ns-nac", tabular(R / 100), preset="paper").reward_range == (0, 1)


def test_a_penalty_that_would_hide_the_other_rewards_is_refused():
    barred = R.copy()
    barred[:, 1, 2] = -1e15
    for name in LEARNERS:
        with pytest.raises(ValueError, match="bar an action by"):
            ns_agents.make(name, tabular(barred))
    assert actions("random", tabular(barred)) == actions("random", tabular(R))
    two_values = np.where(R < 0.5, -1e15, 0)
    assert ns_agents.make("tracker", tabular(two_values)).reward_range == (-1e15, 0)
