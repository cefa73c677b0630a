import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.stats import poisson

import ns_agents
from ns_agents.tracker import memory as tracker_memory
from ns_agents.tracker.agent import PARTS
from ns_agents.tracker.rewards import kalman_step, level_now
from ns_envs import NonStationaryMDP


def tabular(P, r, times, horizon, **options):
    return gym.make(
        "ns_envs/Tabular-v0", mdp=NonStationaryMDP.from_snapshots(P, r, times, horizon, **options)
    )


def tracked(env, **params):
    agent = ns_agents.make("tracker", env, **params)
    return agent, ns_agents.run(agent, env, seed=0)


def row_sums(memory):
    sums = [memory.probability[pair["first"] :][: pair["n_outcomes"]].sum() for pair in memory.pairs.flat]
    return np.reshape(sums, memory.pairs.shape)


def test_the_reward_filter_takes_the_textbook_kalman_step():
    env = gym.make("ns_envs/Queue-Drift-v0", horizon=500)
    memory = tracked(env)[0].memory
    state, action = np.unravel_index(memory.pairs["visits"].argmax(), memory.pairs.shape)
    S, A = memory.pairs.shape
    slot = memory.pairs["first"][state, action]
    move = int(memory.successor[slot]) - state
    rewards, k = memory.rewards, 0
    level = rewards.levels[state, action, k]
    features = np.r_[np.arange(A) == action, 1, 2 * state / S - 1, 4 * action / A, 2 * move / S, 1, 1]
    mean, level_variance = level_now(memory, rewards.filters[k], level)
    before = np.r_[rewards.weights[k], mean, rewards.offsets[k, slot]]
    covariance = block_diag(rewards.covariance[k], level_variance, 0.002)
    variance = features @ covariance @ features + 0.01
    gain, expected_error = covariance @ features / variance, 0.9 - before @ features

    error, surprise, _ = kalman_step(memory, k, state, action, slot, 0.9, 0.002, 0.01)
    assert (error, surprise) == pytest.approx((expected_error, expected_error**2 / variance))
    after = np.r_[rewards.weights[k], level["mean"], rewards.offsets[k, slot]]
    np.testing.assert_allclose(after, before + gain * expected_error)
    posterior = covariance - np.outer(gain, features @ covariance)
    np.testing.assert_allclose(rewards.covariance[k], posterior[:-2, :-2], atol=1e-15)
    assert level["variance"] == pytest.approx(posterior[-2, -2])


def test_it_keeps_up_on_a_long_run():
    env = gym.make("ns_envs/RandomMDP-Drift-v0", horizon=320_000, budget=113.1)
    rival = ns_agents.run(ns_agents.make("discounted-ucrl2", env), env, seed=0)
    regret = tracked(env)[1].regret[-1]
    assert regret < 0.6 * rival.regret[-1]
    assert regret < 0.5 * tracked(env, without="pace")[1].regret[-1]


def test_it_finds_the_regimes_that_come_back():
    env = gym.make("ns_envs/RandomMDP-Piecewise-v0", switches=98, recurring=3)
    agent, run = tracked(env)
    # Each of the three models lasts a third of the run.
    np.testing.assert_allclose(np.sort(agent.memory.regimes.steps)[-3:], 100_000 / 3, rtol=0.1)
    assert run.regret[-1] < 0.5 * tracked(env, without="regimes")[1].regret[-1]


def test_its_lean_follows_a_poisson_rate():
    """From one state, the next is Poisson. Doubling the rate multiplies the odds of each step up by 2."""
    rows = [poisson.pmf(np.arange(20), rate) / poisson.cdf(19, rate) for rate in (3, 6)]
    P = [np.tile(row, (20, 1, 1)) for row in rows]
    slopes = []
    for last in (0, 1):
        env = tabular([P[0], P[1], P[last]], [np.eye(20)[:, :1]] * 3, [0, 10_000, 20_000], 24_000)
        memory = tracked(env, without=["regimes", "tilts"])[0].memory
        slopes.append(memory.transitions.slopes["value"][memory.now["tilt_scale"][0]])
    assert slopes[0] < 0 < slopes[1]
    assert slopes[1] - slopes[0] == pytest.approx(np.log(2), rel=0.3)


def test_it_learns_to_end_episodes_on_the_cliff():
    mdp = NonStationaryMDP.from_gymnasium([gym.make("CliffWalking-v1")], horizon=50_000)
    assert (
        np.median(tracked(gym.make("ns_envs/Tabular-v0", mdp=mdp))[1].returns[-100:]) > -25
    )  # the best is -13


def test_it_lists_the_switches_and_nothing_else():
    env = gym.make("ns_envs/RandomMDP-Piecewise-v0", horizon=40_000, switches=3)
    delays = np.array(tracked(env)[0].changes) - env.unwrapped.mdp.change_points()
    assert ((delays >= 0) & (delays < 50)).all()
    assert tracked(gym.make("ns_envs/Inventory-Stationary-v0", horizon=40_000))[0].changes == []


def test_it_notices_a_change_in_the_transitions_alone():
    first_is_good = np.tile([[0.1, 0.9], [0.9, 0.1]], (2, 1, 1))
    rewards = [[0, 0], [1, 1]]
    _, run = tracked(tabular([first_is_good, first_is_good[:, ::-1]], [rewards] * 2, [0, 5000], 10_000))
    assert run.actions[4000:5000].mean() < 0.05
    assert run.actions[5200:].mean() > 0.95


def test_it_finds_a_change_that_its_policy_cannot_see():
    _, run = tracked(tabular(np.ones((2, 1, 2, 1)), [[[0.5, 0.1]], [[0.5, 0.9]]], [0, 10_000], 40_000))
    assert run.actions[:10_000].mean() < 0.01
    assert run.actions[20_000:].mean() > 0.99


def test_it_swims_up_a_long_river():
    _, run = tracked(gym.make("ns_envs/RiverSwim-Stationary-v0", n_states=20, horizon=20_000))
    assert run.actions[-5000:].mean() > 0.98


@pytest.mark.parametrize("family", ["Queue", "Inventory", "GridWorld", "Routing"])
def test_it_beats_the_best_default_among_the_published_agents(family):
    env = gym.make(f"ns_envs/{family}-Drift-v0")
    rival = ns_agents.run(ns_agents.make("discounted-ucrl2", env), env, seed=0)
    assert tracked(env)[1].regret[-1] < 0.75 * rival.regret[-1]


@pytest.mark.parametrize(("reward_for_staying", "share_ended"), [(-0.5, 1), (0.5, 0)])
def test_it_ends_an_episode_only_if_that_pays(reward_for_staying, share_ended):
    stay_or_end = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    _, run = tracked(tabular([stay_or_end], [[[reward_for_staying, -1], [0, 0]]], [0], 5000, terminal=[1]))
    assert run.actions[-1000:].mean() == pytest.approx(share_ended, abs=0.05)


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(1, 3), st.sampled_from([0, 1e-6, 1, 1e6]))
def test_its_estimates_stay_finite_distributions(seed, S, A, scale):
    rng = np.random.default_rng(seed)
    env = tabular(rng.dirichlet(np.ones(S), (2, S, A)), scale * rng.normal(size=(2, S, A)), [0, 150], 300)
    agent = ns_agents.make("tracker", env)
    ns_agents.run(agent, env, seed=seed, regret=False)
    memory = agent.memory
    np.testing.assert_allclose(row_sums(memory), memory.pairs["visits"] > 0)
    assert np.isfinite(memory.pairs["hope"]).all()
    assert np.isfinite(memory.values).all()


def test_a_pair_with_too_many_outcomes_keeps_a_distribution(monkeypatch):
    monkeypatch.setattr(tracker_memory, "OUTCOME_CELLS", 0)
    agent, _ = tracked(gym.make("ns_envs/RandomMDP-Stationary-v0", n_states=60, n_actions=1, horizon=20_000))
    assert agent.memory.pairs["n_outcomes"].max() == tracker_memory.FEWEST_SLOTS
    np.testing.assert_allclose(row_sums(agent.memory), 1)


def test_moving_to_a_larger_block_of_slots_changes_nothing(monkeypatch):
    env = gym.make("ns_envs/RandomMDP-Piecewise-v0", n_states=40, n_actions=2, horizon=20_000)
    moving, run = tracked(env)
    assert moving.memory.pairs["n_outcomes"].max() > tracker_memory.SMALL_BLOCK
    monkeypatch.setattr(tracker_memory, "FEWEST_SLOTS", 41)  # so that every block is full from the start
    staying, same_run = tracked(env)
    np.testing.assert_array_equal(run.actions, same_run.actions)
    np.testing.assert_array_equal(moving.memory.pairs["hope"], staying.memory.pairs["hope"])


@pytest.mark.parametrize("part", PARTS)
def test_switching_a_part_off_changes_what_it_plays(part):
    env = gym.make("ns_envs/Routing-Piecewise-v0", horizon=30_000)
    whole = tracked(env)[1].actions
    assert np.array_equal(tracked(env, without=[])[1].actions, whole)
    assert np.mean(tracked(env, without=part)[1].actions != whole) > 0.01


def test_an_unknown_part_is_refused():
    env = gym.make("ns_envs/Queue-Piecewise-v0", horizon=2000)
    with pytest.raises(ValueError, match="Did you mean 'shared'"):
        ns_agents.make("tracker", env, without=["share"])
