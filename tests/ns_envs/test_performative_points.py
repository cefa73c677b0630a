"""The performative optimum and the stable point, against closed forms and linear programs."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from ns_envs import PerformativeMDP, analysis
from ns_envs.solvers import constrained

# The optimum's gain and exposure, the stable point's, and the optimal exposure at a fifth of the sensitivity.
KNOWN = {
    "Recommender": (0.46041222, 0.162, 0.234495, 1, 1),
    "PerformativeInventory": (0.54506359, 0.367, 0.521880, 0.670, 0.76),
    "PerformativeQueue": (0.62325909, 0.421, 0.528625, 0.978, 0.91),
}


def model(name, regime="Stationary", **options):
    return gym.make(f"ns_envs/{name}-{regime}-v0", **options).unwrapped.mdp


def from_arrays(P, r, impact, **options):
    return PerformativeMDP.from_snapshots([tuple(P)], [tuple(r)], [0], 100, impact=impact, **options)


def pigou(impact=((0, 1),)):
    return from_arrays(np.ones((2, 1, 2, 1)), np.array([[[0, 1]], [[0, 0]]]), impact)


def program(P, r, impact=None, x=None):
    """The best gain, among the occupancies whose mean impact is x if one is given."""
    n_states, n_actions = r.shape
    flow = np.repeat(np.eye(n_states), n_actions, axis=1) - P.reshape(-1, n_states).T
    rows, sums = [*flow, np.ones(r.size)], [*np.zeros(n_states), 1]
    if x is not None:
        rows, sums = [*rows, impact.ravel()], [*sums, x]
    result = optimize.linprog(
        -r.ravel(), A_eq=rows, b_eq=sums, options={"primal_feasibility_tolerance": 1e-10}
    )
    return -result.fun if result.success else -np.inf


def sustained(mdp, x):
    snapshot = mdp.snapshot(x)
    return program(snapshot.P(0), snapshot.r(0), mdp.impact, x)


def assert_rests(mdp, point):
    snapshot = mdp.snapshot(point.exposure)
    occupancy = analysis.evaluate_policy(snapshot, point.policy).stationary[:, None] * point.policy
    assert np.vdot(occupancy, mdp.impact) == pytest.approx(point.exposure, abs=1e-9)
    assert np.vdot(occupancy, snapshot.r(0)) == pytest.approx(point.gain, abs=1e-9)


def test_pigous_example():
    mdp = pigou()
    best, stable = mdp.performative_optimum(), mdp.stable_point()
    assert (best.gain, best.exposure, best.toll) == pytest.approx((1 / 4, 1 / 2, 1 / 2))
    assert best.policy[0] == pytest.approx([1 / 2, 1 / 2])
    assert (stable.gain, stable.exposure) == pytest.approx((0, 1), abs=1e-9)
    assert analysis.settle(mdp, [[0.7, 0.3]]) == pytest.approx((0.3, 0.3 * 0.7))
    assert analysis.stability_gap(mdp, [[0.7, 0.3]]) == pytest.approx(0.7 - 0.3 * 0.7)


def test_an_impact_that_no_policy_changes_fixes_the_exposure():
    best = pigou(impact=[[0.3, 0.3]]).performative_optimum()
    assert (best.gain, best.exposure) == pytest.approx((0.7, 0.3))


@pytest.mark.parametrize("name", KNOWN)
def test_the_tasks_have_their_known_points(name):
    mdp, (gain, x, stable_gain, stable_x, calm_x) = model(name, "Piecewise"), KNOWN[name]
    best, stable, calm = mdp.performative_optimum(), mdp.stable_point(), mdp.performative_optimum(12_500)
    assert best.gain == pytest.approx(gain, abs=1.5e-8)
    assert stable.gain == pytest.approx(stable_gain, abs=1e-6)
    assert (best.exposure, stable.exposure) == pytest.approx((x, stable_x), abs=1e-3)
    assert calm.exposure == pytest.approx(calm_x, abs=5e-3)
    assert 0 <= calm.gain - mdp.stable_point(12_500).gain + 1e-8 < 1e-3
    assert mdp.performative_optimum(25_000) is best
    for start in (0, 1):
        assert analysis.settle(mdp, best.policy, start) == pytest.approx((best.exposure, best.gain), abs=1e-9)
    assert analysis.stability_gap(mdp, stable.policy) == pytest.approx(0, abs=1e-8)
    assert analysis.stability_gap(mdp, best.policy) > 0.01


@pytest.mark.parametrize("name", KNOWN)
def test_a_refined_grid_of_linear_programs_finds_the_same_optimum(name):
    mdp, low, high = model(name), 0, 1
    for _ in range(9):
        grid = np.linspace(low, high, 11)
        gains = [sustained(mdp, x) for x in grid]
        low, high = grid[np.clip(np.argmax(gains) + np.array([-1, 1]), 0, 10)]
    assert mdp.performative_optimum().gain == pytest.approx(max(gains), abs=2e-8)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(2, 3), st.sampled_from([1e-3, 1, 1e4]))
def test_random_models_agree_with_linear_programs(seed, n_states, n_actions, scale):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(n_states, 0.5), (2, n_states, n_actions))
    r, impact = scale * rng.normal(size=(2, n_states, n_actions)), rng.random((n_states, n_actions))
    mdp, tolerance = from_arrays(P, r, impact), 2e-8 * np.ptp(r)

    def blend(x):
        return (1 - x) * P[0] + x * P[1], ((1 - x) * r[0] + x * r[1]) / scale

    best, stable = mdp.performative_optimum(), mdp.stable_point()
    assert max(program(*blend(x), impact, x) for x in np.linspace(0, 1, 15)) * scale <= best.gain + tolerance
    assert stable.gain == pytest.approx(program(*blend(stable.exposure)) * scale, abs=tolerance)
    assert stable.gain <= best.gain + tolerance
    assert_rests(mdp, best)
    assert_rests(mdp, stable)


@pytest.mark.parametrize("name", KNOWN)
def test_without_sensitivity_both_points_are_the_ordinary_optimum(name):
    mdp = model(name, sensitivity=0)
    gain = mdp.snapshot(0.4).optimal_gains(0, 1)[0]
    assert (mdp.performative_optimum().gain, mdp.stable_point().gain) == pytest.approx((gain, gain), abs=1e-8)


def test_a_policy_settles_where_its_impact_falls_steeply():
    """The exposure empties the state that has all the impact, so a fixed step would overshoot for ever."""
    P = np.array([[[[0.99, 0.01]], [[0, 1]]], [[[1, 0]], [[1, 0]]]])
    mdp = from_arrays(P, np.zeros((2, 2, 1)), [[0], [1]])
    x, _ = analysis.settle(mdp, [0, 0])
    assert x == pytest.approx(0.01 * (1 - x) / (0.01 * (1 - x) + x))


def test_analysis_refuses_the_wrong_kind_of_model():
    with pytest.raises(ValueError, match=r"P\(t\).*PerformativeMDP"):
        analysis.evaluate_policy(pigou(), [0])
    with pytest.raises(ValueError, match="needs a PerformativeMDP"):
        analysis.settle(pigou().snapshot(0), [0])


def test_a_model_that_pays_by_the_move_does_not_compile_the_solver_again():
    model("Recommender").performative_optimum()
    for tables, *_ in constrained.advance.signatures:
        assert tables[tables.fields.index("terms")].layout == "C"
