"""`solve_average_reward` and `optimal_gains`, against linear programs, closed forms and enumeration."""

import itertools
import pickle
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from ns_envs import NonStationaryMDP, gains, solve_average_reward
from ns_envs.model import memos
from ns_envs.solvers import driver

SEEDS = st.integers(0, 10**6)
EXACT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def gains_by_linprog(P, r):
    """Puterman's multichain program: the least g with g >= P g and g + h >= r + P h."""
    S, A = r.shape
    own = np.repeat(np.eye(S), A, axis=0)
    drift = P.reshape(-1, S) - own
    rows, limits = np.block([[drift, 0 * own], [-own, drift]]), np.append(np.zeros(S * A), -r)
    return linprog(np.repeat([1, 0], S), rows, limits, bounds=(None, None), options=EXACT).x[:S]


def sparse_model(rng, S, A, branching):
    """Often periodic or multichain, with many ties."""
    P = np.zeros((S, A, S))
    for s, a in np.ndindex(S, A):
        np.add.at(P[s, a], rng.integers(S, size=rng.integers(1, branching + 1)), 1)
    return P / P.sum(axis=2, keepdims=True), rng.integers(4, size=(S, A)) / 3


def frozen(P, r, **options):
    return NonStationaryMDP.from_snapshots([P], [r], [0], 3, **options)


def family(name, **options):
    return gym.make(f"ns_envs/{name}-v0", **options).unwrapped.mdp


def assert_certified(mdp, times, plans):
    for t, gain, policy, h in zip(times, *plans, strict=True):
        advantage = mdp.r(t) + (mdp.P(t, sparse=True) @ h).reshape(mdp.n_states, -1) - h[:, None] - gain
        assert advantage.max() < 1e-8
        assert advantage[np.arange(mdp.n_states), policy].min() > -1e-8


@given(SEEDS, st.integers(1, 12), st.integers(1, 3), st.integers(1, 3))
def test_any_model_equals_a_linear_program(seed, S, A, branching):
    P, r = sparse_model(np.random.default_rng(seed), S, A, branching)
    gain, bias, policy = solve_average_reward(P, r)
    np.testing.assert_allclose(gain, gains_by_linprog(P, r), atol=1e-9)

    P_pi, r_pi = P[np.arange(S), policy], r[np.arange(S), policy]
    limit = np.linalg.matrix_power((np.eye(S) + P_pi) / 2, 2**16)
    np.testing.assert_allclose([limit @ r_pi, limit @ bias], [gain, 0 * gain], atol=1e-8)
    keeps_gain = P @ gain > gain[:, None] - 1e-9
    np.testing.assert_allclose(
        np.where(keeps_gain, r + P @ bias, -np.inf).max(axis=1), gain + bias, atol=1e-9
    )

    everywhere = frozen(P, r, start=np.full(S, 1 / S))
    if np.ptp(gain) < 1e-9:
        np.testing.assert_allclose(everywhere.optimal_gains(), gain[0], atol=1e-8)
    else:
        with pytest.raises(ValueError, match="At t=0 the optimal gain depends on the state"):
            everywhere.optimal_gains()


def test_two_states_that_swap_have_one_answer_through_every_solver():
    P, r = np.array([[[0.0, 1]], [[1, 0]]]), np.array([[0.0], [1]])
    for given_P in (P, sparse.csr_array(P[:, 0])):
        solution = solve_average_reward(given_P, r)
        assert (solution.gain.tolist(), solution.bias.tolist()) == ([0.5, 0.5], [-0.25, 0.25])
    plans = gains.optimal_plans(frozen(P, r), [0], bias=True)
    np.testing.assert_allclose([*plans.gain, *plans.bias[0]], [0.5, 0, 0.5])


def test_absorbing_states_keep_their_own_gains():
    P, r = np.eye(2)[:, None], np.array([[0.0], [1]])
    assert solve_average_reward(P, r).gain.tolist() == [0, 1]
    assert frozen(P, r, start=1).optimal_gains().tolist() == [1, 1, 1]
    mixing = np.full((2, 1, 2), 0.5)
    with pytest.raises(ValueError, match="At t=4 .* 0 from state 0 and 1 from state 1"):
        NonStationaryMDP.from_snapshots([mixing, P], [r, r], [0, 4], 9).optimal_gains()
    with pytest.raises(ValueError, match="terminal"):
        frozen(mixing, r, terminal=[1]).optimal_gains()


@pytest.mark.parametrize("goal_reward", [0, 1])
def test_a_symmetric_grid_with_duplicate_actions_and_walls_to_walk_into(goal_reward):
    cells = np.array(list(np.ndindex(5, 5)))
    moves = np.array([(-1, 0), (-1, 0), (0, -1), (1, 0), (0, 1)])
    P = np.eye(25)[np.clip(cells[:, None] + moves, 0, 4) @ [5, 1]]
    P[24], r = np.eye(25)[0], np.full((25, 5), 0.3)
    r[24] += goal_reward
    expected = 0.3 + goal_reward / 9  # eight moves to the far corner and one back
    np.testing.assert_allclose(solve_average_reward(P, r).gain, expected, atol=1e-14)
    np.testing.assert_allclose(frozen(P, r).optimal_gains(), expected, atol=1e-8)


@pytest.mark.parametrize("rare", [1e-4, 1e-8, 1e-11])
def test_two_clusters_that_rarely_meet(rare):
    P = np.kron(np.eye(2), np.full((2, 2), 0.5))
    P[:2] += [-rare, 0, rare, 0]
    P[2:] += [3 * rare, 0, -3 * rare, 0]
    r = np.array([[0.0], [0], [1], [1]])
    np.testing.assert_allclose(solve_average_reward(P[:, None], r).gain, 0.25, atol=1e-14)
    np.testing.assert_allclose(frozen(P[:, None], r).optimal_gains(), 0.25, atol=1e-8)


@pytest.mark.parametrize("rare", [1e-9, 1e-15, 1e-40])
def test_a_rare_way_to_a_better_state_is_worth_waiting_for(rare):
    P = np.array([[[1, 0], [1 - rare, rare]], [[0, 1], [0, 1]]])
    r = np.array([[0.9, 0], [1, 1]])
    solution = solve_average_reward(P, r)
    assert (solution.gain.tolist(), solution.policy[0]) == ([1, 1], 1)
    assert frozen(P, r).optimal_gains(0, 1) == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_rewards_does_not_matter(scale):
    rng = np.random.default_rng(0)
    P, r = rng.dirichlet(np.ones(6), (6, 3)), rng.random((6, 3))
    expected = scale * gains_by_linprog(P, r)[0]
    np.testing.assert_allclose(solve_average_reward(P, scale * r).gain, expected, rtol=1e-9)
    np.testing.assert_allclose(frozen(P, scale * r).optimal_gains(), expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("seed", [40, 78, 137, 144, 182])
@pytest.mark.parametrize("origin", [-1, 1000])
def test_a_closed_class_may_have_a_gain_of_zero(seed, origin):
    rng = np.random.default_rng(seed)
    P, r = sparse_model(rng, rng.integers(1, 12), rng.integers(2, 4), rng.integers(1, 4))
    np.testing.assert_allclose(
        solve_average_reward(P, origin + r).gain - origin, gains_by_linprog(P, r), atol=1e-9
    )


def test_bad_arrays_are_refused():
    with pytest.raises(ValueError, match="sums to 0.99"):
        solve_average_reward(np.full((1, 1, 1), 0.99), np.zeros((1, 1)))
    with pytest.raises(ValueError, match="has shape"):
        solve_average_reward(np.ones((1, 1, 1)), np.zeros(3))


@given(SEEDS, st.sampled_from(["smooth", "kinked", "rough", "spiked", "blend", "functions"]))
def test_every_step_of_a_path_is_certified(seed, kind):
    rng = np.random.default_rng(seed)
    S, A, T = rng.integers(2, 9), rng.integers(1, 4), 60 if kind == "functions" else 1500
    P, r = rng.dirichlet(np.full(S, 0.3), (3, S, A)), rng.random((3, S, A))
    phase = np.arange(T)[:, None] / rng.uniform(100, 3000, 3) + rng.random(3)
    weights = 1.1 + {"kinked": np.abs(phase % 1 - 0.5), "rough": rng.random((T, 3))}.get(kind, np.sin(phase))
    weights[rng.integers(T, size=5), 0] += 1e-4 * (kind == "spiked")
    weights /= weights.sum(axis=1, keepdims=True)
    P_t, r_t = np.tensordot(weights, P, 1), np.tensordot(weights, r, 1)
    mdp = NonStationaryMDP.mixture(P, r, weights)
    if kind == "functions":
        mdp = NonStationaryMDP.from_functions(P_t.__getitem__, r_t.__getitem__, T)
    elif kind == "blend":
        mdp = NonStationaryMDP.from_snapshots(P, r, [0, 333.3, 1200], T, interpolate=True)
        hats = np.transpose([np.interp(range(T), [0, 333.3, 1200], row) for row in np.eye(3)])
        P_t, r_t = np.tensordot(hats, P, 1), np.tensordot(hats, r, 1)

    gain, policy, h = gains.optimal_plans(mdp, range(T), bias=True)
    advantage = r_t + np.einsum("tsan,tn->tsa", P_t, h) - h[..., None] - gain[:, None, None]
    assert advantage.max() < 1e-8
    assert np.take_along_axis(advantage, policy[..., None], 2).min() > -1e-8
    assert mdp.optimal_gains().tolist() == gain.tolist()
    assert gain[T // 3] == pytest.approx(gains_by_linprog(P_t[T // 3], r_t[T // 3])[0], abs=1e-8)


@pytest.mark.parametrize("name", ["Queue", "Inventory", "GridWorld", "RandomMDP", "Routing", "RiverSwim"])
@pytest.mark.parametrize("regime", ["Piecewise", "Drift"])
def test_families_equal_a_linear_program(name, regime):
    mdp = family(f"{name}-{regime}", horizon=10_000)
    for t, gain in list(enumerate(mdp.optimal_gains()))[::1777]:
        assert gain == pytest.approx(gains_by_linprog(mdp.P(t), mdp.r(t))[0], abs=1e-8)


@pytest.mark.parametrize(
    "name, options",
    [
        ("Queue", {"buffer": 999}),
        ("RiverSwim", {"n_states": 1000}),
        ("GridWorld", {"size": 20}),
        ("Routing", {"buffer": 6}),
        ("RandomMDP", {"n_states": 400, "branching": 4}),
    ],
)
def test_large_models_are_certified(name, options):
    mdp = family(f"{name}-Drift", **options)
    times = np.arange(30_000, 30_300)
    plans = gains.optimal_plans(mdp, times, bias=True)
    assert_certified(mdp, times[::37], [part[::37] for part in plans])
    solution = solve_average_reward(mdp.P(30_000, sparse=True), mdp.r(30_000))
    np.testing.assert_allclose(solution.gain, plans.gain[0], atol=1e-8)


def test_the_queue_equals_the_best_birth_death_chain():
    """Detailed balance gives each policy's stationary law, from the queue's definition alone."""
    mdp = family("Queue-Drift", buffer=3, service_levels=2, horizon=1000)
    for t in range(0, 1000, 170):
        p, best = mdp.parameters(t), -np.inf
        for policy in itertools.product(itertools.product([0.5, 1], [0, 1]), repeat=4):
            effort, admit = np.transpose(policy)
            joins = p["arrival_rate"] * admit * [1, 1, 1, 0]
            leaves = p["service_rate"] * effort * [0, 1, 1, 1]
            law = np.cumprod([1, *((joins * (1 - leaves))[:-1] / (leaves * (1 - joins))[1:])])
            reward = (
                p["job_reward"] * joins - p["holding_cost"] * np.arange(4) - p["energy_price"] * effort**2
            )
            best = max(best, law @ reward / law.sum())
        assert mdp.raw_reward(mdp.optimal_gains()[t]) == pytest.approx(best, abs=1e-7)


def test_answers_do_not_depend_on_earlier_questions_and_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(memos, "CACHED_NUMBERS", 10_000)
    mdp = family("Queue-Drift", horizon=30_000)
    fresh = pickle.loads(pickle.dumps(mdp))
    whole = mdp.optimal_gains()
    mdp.optimal_gains(8192, 16384)[:] = 0
    assert mdp.optimal_gains(8192, 16384).tolist() == whole[8192:16384].tolist()
    assert mdp.optimal_gains(5000, 9000).tolist() == fresh.optimal_gains(5000, 9000).tolist()
    np.testing.assert_allclose(mdp.optimal_gains(5000, 9000), whole[5000:9000], atol=1e-8)
    assert 0 < sum(piece.size for piece in mdp.cache["gains"].arrays.values()) <= 10_000


def test_gains_hold_past_the_horizon():
    mdp = family("Queue-Drift", horizon=500)
    np.testing.assert_allclose(mdp.optimal_gains(499, 505), mdp.optimal_gains()[-1], atol=1e-8)
    np.testing.assert_allclose(mdp.optimal_gains(900, 902), mdp.optimal_gains()[-1], atol=1e-8)
    assert len(mdp.optimal_gains(7, 7)) == len(mdp.optimal_gains(600)) == 0
    with pytest.raises(ValueError, match="GB"):
        mdp.optimal_gains(0, 10**10)


def test_the_general_solver_takes_over_where_the_kernel_gives_up(monkeypatch):
    mdp = family("Inventory-Piecewise", horizon=400)
    expected = mdp.optimal_gains()
    monkeypatch.setattr(driver, "advance", lambda *arguments: False)
    plans = gains.optimal_plans(mdp, range(400), bias=True)
    np.testing.assert_allclose(plans.gain, expected, atol=1e-8)
    assert_certified(mdp, range(0, 400, 50), [part[::50] for part in plans])


@pytest.mark.parametrize("rewards", [(0, 1), (1, 0), (1 / 3, 1), (0.5, 0.5 + 1e-6)])
def test_a_huge_bias_cannot_round_a_difference_in_gain_away(rewards):
    with pytest.raises(ValueError, match="depends on the state"):
        frozen(np.eye(2)[:, None], np.transpose([rewards]), start=[0.5, 0.5]).optimal_gains()


@pytest.mark.parametrize("seed", range(8))
def test_wells_that_take_aeons_to_leave_equal_exact_arithmetic(seed):
    """Every action drifts away from the middle of a line. Rational numbers check the optimality equation."""
    rng, S = np.random.default_rng(seed), 80
    outwards, inwards = rng.uniform(0.4, 0.6, (S, 2)), rng.uniform(0.05, 0.15, (S, 2))
    upper = np.arange(S)[:, None] >= S // 2
    up, down = np.where(upper, outwards, inwards), np.where(upper, inwards, outwards)
    up[-1] = down[0] = 0
    P = sum(p[..., None] * np.eye(S, k=k)[:, None] for p, k in ((up, 1), (down, -1), (1 - up - down, 0)))
    r = rng.random((S, 2))
    gain, bias, policy = solve_average_reward(P, r)
    assert np.ptp(bias) > 1e16
    assert frozen(P, r).optimal_gains(0, 1) == pytest.approx(gain[0], abs=1e-8)

    up, down, r = (np.vectorize(Fraction)(part) for part in (up, down, r))
    own = np.arange(S), policy
    law = np.cumprod([1, *(up[own][:-1] / down[own][1:])])
    exact = law @ r[own] / law.sum()
    rise = np.cumsum(law * (exact - r[own]))[:-1] / (law * up[own])[:-1]  # h(s + 1) - h(s)
    assert (r + up * np.append(rise, 0)[:, None] - down * np.append(0, rise)[:, None]).max() == exact
    assert gain[0] == pytest.approx(float(exact), abs=1e-12)


def test_a_long_river_numbered_from_its_top_needs_no_general_solver(monkeypatch):
    river = gym.make("ns_envs/RiverSwim-Drift-v0", horizon=4000, n_states=1000).unwrapped.mdp
    times, solved = [0, 500, 1000, 1500], []
    monkeypatch.delattr(gains, "policy_iteration")
    for order in np.arange(1000), np.arange(1000)[::-1]:
        P = [river.P(t, sparse=True)[(2 * order[:, None] + [0, 1]).ravel()][:, order] for t in times]
        r, start = [river.r(t)[order] for t in times], river.start[order]
        mdp = NonStationaryMDP.from_snapshots(P, r, times, 1500, interpolate=True, start=start)
        solved.append(mdp.optimal_gains())
    assert solved[1] == pytest.approx(solved[0], abs=1e-8)
