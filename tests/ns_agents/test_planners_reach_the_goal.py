"""Far goals, tied actions, long horizons and rewards of any size, on tasks that end."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ns_agents
from ns_agents.planning import leaves
from ns_envs import NonStationaryMDP

NAMES = ["oracle", "dp-snapshot", "rats", "dp-nsmdp"]
SCALES = [1e-9, 1.0, 1e7]
WAIT, BACK, FORWARD = range(3)


def tabular(P, r, horizon, **options):
    mdp = NonStationaryMDP.from_snapshots([P], [r], [0], horizon, **options)
    return gym.make("ns_envs/Tabular-v0", mdp=mdp)


def corridor(length, success=1.0):
    """P and r(s, a, s'). Entering the last of `length` + 1 cells pays 1."""
    cells, eye = np.arange(length + 1), np.eye(length + 1)
    ahead = success * eye[np.minimum(cells + 1, length)] + (1 - success) * eye
    P = np.stack([eye, eye[np.maximum(cells - 1, 0)], ahead], axis=1)
    return P, np.broadcast_to(eye[length], P.shape).copy()


def law_of(name, env, **params):
    return ns_agents.return_distribution(ns_agents.make(name, env, **params), env)


def best_values(P, r, terminal, discount, steps):
    values = np.zeros(len(P))
    for _ in range(steps):
        values = (r + discount * P @ values).max(axis=1) * ~terminal
    return values


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(("length", "discount"), [(7, 0.95), (7, 1.0), (60, 0.5)])
def test_a_far_goal_is_reached_without_delay(name, scale, length, discount):
    P, r = corridor(length)
    env = tabular(P, scale * r, 200, terminal=[length], discount=discount, always_rewinds=True)
    run = ns_agents.run(ns_agents.make(name, env), env)
    assert run.actions.tolist() == [FORWARD] * length
    assert law_of(name, env).mean == pytest.approx(scale * discount ** (length - 1), rel=1e-12, abs=0)


@pytest.mark.parametrize("name", NAMES)
def test_a_slippery_goal_is_reached_at_full_speed_over_a_long_horizon(name):
    env = tabular(*corridor(6, success=0.3), 10**7, terminal=[6])
    agent = ns_agents.make(name, env)
    for t in (0, 10**7 // 2, 10**7 - 20):
        assert agent.actions(range(6), t).tolist() == [FORWARD] * 6
    assert ns_agents.return_distribution(agent, env).mean == pytest.approx(1)


@pytest.mark.parametrize("discount", [0.9, 1.0])
def test_rats_sets_out_though_the_adversary_could_undo_any_progress(discount):
    env = tabular(*corridor(9), 100, terminal=[9], discount=discount, always_rewinds=True)
    assert law_of("rats", env, lipschitz_p=1).mean == pytest.approx(discount**8)


def test_the_preset_keeps_the_leaf_of_zero():
    env = tabular(*corridor(7), 50, terminal=[7], discount=0.95)
    assert law_of("rats", env, preset="paper").mean == 0


@pytest.mark.parametrize("name", NAMES)
@given(
    st.integers(0, 999),
    st.sampled_from(SCALES),
    st.sampled_from([0.8, 1.0]),
    st.integers(1, 7),
    st.booleans(),
)
def test_the_return_is_optimal_in_any_units(name, seed, scale, discount, horizon, barred):
    rng = np.random.default_rng(seed)
    P, r = rng.dirichlet(np.full(4, 0.3), (4, 3)), scale * rng.normal(size=(4, 3))
    r[0, 0] = -1e15 if barred else r[0, 0]
    env = tabular(P, r, horizon, terminal=[3], discount=discount)
    best = best_values(P, r, env.unwrapped.mdp.terminal, discount, horizon)[0]
    assert law_of(name, env).mean == pytest.approx(best, rel=0, abs=1e-10 * scale)


@given(st.integers(0, 999), st.sampled_from([0.9, 0.999, 1.0]))
def test_skipped_sweeps_change_no_value(seed, discount):
    # Action 0 never ends the episode, and action 1 does so for a prize that is worth many steps.
    rng = np.random.default_rng(seed)
    P, r = np.zeros((5, 2, 5)), np.column_stack([rng.random(5), rng.uniform(0, 600, 5)])
    P[:, 1, 4] = P[4, 0, 4] = 1
    P[:2, 0, :2], P[2:4, 0, :4] = rng.dirichlet(np.ones(2), 2), rng.dirichlet(np.ones(4), 2)
    mdp = tabular(P, r, 3000, terminal=[4], discount=discount).unwrapped.mdp
    found = leaves.best_values(mdp, np.array([0, 1]), np.array([1500, 700]))
    expected = [best_values(P, r, mdp.terminal, discount, steps) for steps in (1500, 700)]
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_an_income_beats_a_prize_only_while_enough_time_is_left(name):
    # Staying pays 1 a step and forgoes for good a prize of a million.
    P, r = np.eye(3)[[[1, 2], [1, 1], [2, 2]]], np.array([[1, 1e6 + 0.5], [1, 1], [0, 0]])
    agent = ns_agents.make(name, tabular(P, r, 10**7, terminal=[2]))
    assert [agent.act(0, 10**7 - left) for left in (10**7, 10**6 + 1, 10**6, 5)] == [0, 0, 1, 1]


@pytest.mark.parametrize("scale", SCALES)
def test_returns_that_differ_by_rounding_alone_are_one_atom(scale):
    # Three equally likely paths pay 0.1 + 0.2 - 0.3, nothing, and 1.
    P, r = np.zeros((6, 1, 6)), np.zeros((6, 1, 6))
    P[0, 0, [1, 3, 4]] = 1 / 3
    P[[1, 2, 3, 4, 5], 0, [2, 5, 5, 5, 5]] = 1
    r[[0, 1, 2, 4], 0, [1, 2, 5, 5]] = scale * np.array([0.1, 0.2, -0.3, 1])
    law = law_of("oracle", tabular(P, r, 5, terminal=[5]))
    np.testing.assert_allclose([law.values / scale, law.probabilities], [[0, 1], [2 / 3, 1 / 3]], atol=1e-12)


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize("scale", [1e-15, 1e-9, 1e7])
def test_the_law_on_the_bridge_scales_with_its_rewards(preset, scale):
    bridge = gym.make("ns_envs/Bridge-v0", epsilon=1.0)
    mdp = bridge.unwrapped.mdp
    paid = np.zeros((3, 40, 4, 40))
    paid[..., mdp.terminal], paid[..., [16, 23]] = -scale, scale
    same = {
        name: getattr(mdp, name) for name in ("start", "metric", "discount", "successors", "always_rewinds")
    }
    scaled = NonStationaryMDP.from_snapshots(
        [mdp.P(t) for t in range(3)], paid, range(3), 9, terminal=np.flatnonzero(mdp.terminal), **same
    )
    law = law_of("rats", gym.make("ns_envs/Tabular-v0", mdp=scaled), preset=preset)
    expected = law_of("rats", bridge, preset=preset)
    np.testing.assert_allclose(
        [law.values / scale, law.probabilities], [expected.values, expected.probabilities]
    )
