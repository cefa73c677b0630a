"""No oracle depends on the rewards' scale or origin, or on how much a barred action costs."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ns_envs import NonStationaryMDP, analysis, episodic, gains, solve_average_reward
from ns_envs.schedules import as_schedule

SEEDS = st.integers(0, 10**6)
T = 200
BARRED = -1e15
UNITS = [(1e7, 0), (1e-9, 0), (1e40, 0), (1e-40, 0), (1, 1000), (1e-6, 1000), (1e3, -1e9)]
constructors = pytest.mark.parametrize("kind", ["snapshots", "mixture", "functions"])
units = pytest.mark.parametrize(("scale", "origin"), UNITS)


def parts(seed, S=4, A=2):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.ones(S), (2, S, A)), rng.random((2, S, A))


def blend(kind, P, r, share=None, **options):
    if kind == "snapshots":
        return NonStationaryMDP.from_snapshots(P, r, [0, T - 1], T, interpolate=True, **options)
    w = np.linspace(0, 1, T) if share is None else share
    if kind == "mixture":
        return NonStationaryMDP.mixture(P, r, np.c_[1 - w, w], **options)
    return NonStationaryMDP.from_functions(
        lambda t: (1 - w[t]) * P[0] + w[t] * P[1], lambda t: (1 - w[t]) * r[0] + w[t] * r[1], T, **options
    )


def policy_gains(P, r):
    """The gain of every deterministic policy of an ergodic MDP, from its stationary distribution."""
    S, A = r.shape
    found = {}
    for policy in itertools.product(range(A), repeat=S):
        equations = np.vstack([(P[range(S), policy].T - np.eye(S))[1:], np.ones(S)])
        found[policy] = np.linalg.solve(equations, np.eye(S)[-1]) @ r[range(S), policy]
    return found


def exact_values(P, r, steps):
    P, r = (np.vectorize(Fraction)(array) for array in (P, r))
    values = 0 * r[:, 0]
    for _ in range(steps):
        values = (r + P / P.sum(axis=2, keepdims=True) @ values).max(axis=1)
    return values.astype(float)


def assert_optimal(mdp, plain, scale=1, origin=0):
    times, slack = [0, 61, 140, T - 1], 1e-8 + 1e-15 * abs(origin) / scale
    found, plans = mdp.optimal_gains(), gains.optimal_plans(mdp, range(T))
    for t in times:
        each = policy_gains(plain.P(t), plain.r(t))
        alone = solve_average_reward(mdp.P(t), mdp.r(t))
        results = (np.array([found[t], plans.gain[t], *alone.gain]) - origin) / scale
        earned = [each[tuple(policy)] for policy in (plans.policy[t], alone.policy)]
        np.testing.assert_allclose([*results, *earned], max(each.values()), rtol=0, atol=slack)


@constructors
@units
@settings(max_examples=3)
@given(seed=SEEDS)
def test_oracles_follow_the_units(kind, scale, origin, seed):
    P, r = parts(seed)
    mdp, plain = blend(kind, P, origin + scale * r), blend("snapshots", P, r)
    assert_optimal(mdp, plain, scale, origin)
    moved, rounding = np.abs(r[1] - r[0]).max(), 1e-9 + 1e-15 * T * abs(origin) / scale
    assert mdp.variation_budget().reward / scale == pytest.approx(moved, rel=rounding)
    assert mdp.lipschitz_constants().reward / scale == pytest.approx(moved / (T - 1), rel=10 * rounding)
    total = (analysis.clairvoyant_optimum(mdp) - T * origin) / scale
    assert total == pytest.approx(analysis.clairvoyant_optimum(plain), rel=rounding)
    assert mdp.change_points().tolist() == []


@constructors
@pytest.mark.parametrize("scale", [1, 1e-9])
@settings(max_examples=6)
@given(seed=SEEDS)
def test_a_barred_pair_hides_nothing(kind, scale, seed):
    P, r = parts(seed)
    barred, action = scale * r, seed % 2
    barred[:, 1, action] = BARRED
    P[:, 1, action], r[:, 1, action] = P[:, 1, 1 - action], r[:, 1, 1 - action] - 1
    mdp, plain = blend(kind, P, barred), blend("snapshots", P, r)
    assert_optimal(mdp, plain, scale)
    moved = scale * np.abs(r[1] - r[0]).max()
    assert mdp.variation_budget().reward == pytest.approx(moved, rel=1e-9, abs=0)
    assert mdp.lipschitz_constants().reward == pytest.approx(moved / (T - 1), rel=1e-9, abs=0)
    assert analysis.clairvoyant_optimum(mdp) / scale == pytest.approx(analysis.clairvoyant_optimum(plain))
    assert mdp.change_points().tolist() == []


@pytest.mark.parametrize("by_next_state", [False, True])
@settings(max_examples=8)
@given(seed=SEEDS)
def test_a_pit_that_can_be_avoided_hides_nothing(by_next_state, seed):
    inner_P, inner_r = parts(seed)
    P, r = np.zeros((2, 5, 3, 5)), np.full((2, 5, 3), BARRED)
    P[:, 1:, 1:, 1:], r[:, 1:, 1:] = inner_P, inner_r
    P[:, 1:, 0, 0], r[:, 1:, 0] = 1, 2.0  # action 0 pays well and leads to state 0, the pit
    P[:, 0, :, 1] = 1
    r = np.repeat(r[..., None], 5, axis=3) if by_next_state else r
    mdp, plain = blend("snapshots", P, r, start=1), blend("snapshots", inner_P, inner_r)
    for t, gain in zip([0, 77], gains.optimal_plans(mdp, [0, 77]).gain, strict=True):
        assert gain == pytest.approx(max(policy_gains(plain.P(t), plain.r(t)).values()), abs=1e-8)
    episodes = blend("snapshots", P, r, start=1, episode_length=5)
    values = episodic.optimal_values(episodes, [100] * 5, range(5))
    np.testing.assert_allclose(values, exact_values(episodes.P(100), episodes.r(100), 5), rtol=1e-12)


@units
def test_episodic_values_equal_exact_fractions(scale, origin):
    P, r = parts(0)
    r = origin + scale * r
    r[:, 2, 0] = BARRED * scale + origin
    mdp = blend("snapshots", P, r, episode_length=5)
    values = episodic.optimal_values(mdp, [100] * 4, range(4))
    np.testing.assert_allclose(values, exact_values(mdp.P(100), mdp.r(100), 5), rtol=1e-14)


def test_each_snapshot_has_its_own_scale():
    P, r = parts(3)
    scales = np.array([1e7, 1e-9])
    mdp = NonStationaryMDP.from_snapshots(P, r * scales[:, None, None], [0, 1], 2)
    expected = [max(policy_gains(P[k], r[k]).values()) for k in (0, 1)]
    np.testing.assert_allclose(mdp.optimal_gains() / scales, expected, atol=1e-8)


@units
def test_unequal_gains_are_refused_in_any_units(scale, origin):
    r = origin + scale * np.array([[0.5, BARRED], [0.6, 0.6]])
    mdp = NonStationaryMDP.from_snapshots([np.eye(2)[[[0, 0], [1, 1]]]], [r], [0], 3, start=[0.5, 0.5])
    with pytest.raises(ValueError, match="depends on the state"):
        mdp.optimal_gains()


@units
def test_jumps_are_found_in_any_units(scale, origin):
    P, r = parts(1)
    r = origin + scale * r
    r[:, 0, 0] = BARRED
    share = np.linspace(0, 0.2, T) + 0.5 * (np.arange(T) >= 40)
    for kind in ("mixture", "functions"):
        assert blend(kind, P[[0, 0]], r, share).change_points().tolist() == [40]
    drifting = blend("snapshots", P, r)
    moves_jump = NonStationaryMDP.from_functions(lambda t: P[t // 150], drifting.r, T)
    rewards_jump = NonStationaryMDP.from_functions(drifting.P, lambda t: r[t // 150], T)
    assert moves_jump.change_points().tolist() == rewards_jump.change_points().tolist() == [150]
    assert as_schedule(origin + scale * share).bind(T).change_points().tolist() == [40]
