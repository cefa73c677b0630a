import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from ns_envs import NonStationaryMDP
from ns_envs.solvers import transport
from ns_envs.variation import changes


def random_rows(rng, shape, density=0.6):
    rows = rng.random(shape) * (rng.random(shape) < density)
    rows[..., 0] += rows.sum(-1) == 0
    return rows / rows.sum(-1, keepdims=True)


def w1_by_linprog(p, q, metric):
    n = len(p)
    margins = np.vstack([np.kron(np.eye(n), np.ones(n)), np.kron(np.ones(n), np.eye(n))])
    return linprog(metric.ravel(), A_eq=margins[:-1], b_eq=np.concatenate([p, q])[:-1]).fun


def brute_force(mdp, times):
    P, r = np.array([mdp.P(t) for t in times]), np.array([mdp.r(t) for t in times])
    return np.abs(np.diff(r, axis=0)).max((1, 2)), np.abs(np.diff(P, axis=0)).sum(3).max((1, 2))


def geometry(kind, rng, n):
    points = rng.random((n, 2))
    return {
        "discrete": {},
        "line": {"coordinates": points[:, 0]},
        "manhattan": {"coordinates": points},
        "matrix": {"metric": np.linalg.norm(points[:, None] - points, axis=2)},
    }[kind]


def walk(n, weights, **options):
    """Left, stay or right on a line: most rows are translates, and rewards are linear in the state."""
    states = np.arange(n)
    P = [np.eye(n)[np.clip(states[:, None] + move * np.array([1, 2]), 0, n - 1)] for move in (-1, 0, 1)]
    r = [np.outer(states / n, [1, k]) + (states == 3)[:, None] * k / 3 for k in (0, 1, -2)]
    return NonStationaryMDP.mixture(P, r, weights, **options)


@given(st.integers(0, 10**6), st.sampled_from(["mixture", "switch", "blend", "functions", "walk"]))
def test_budget_equals_brute_force(seed, kind):
    rng = np.random.default_rng(seed)
    K, S, A = rng.integers(1, 6), rng.integers(1, 6), rng.integers(1, 4)
    P, r, weights = random_rows(rng, (K, S, A, S)), rng.normal(size=(K, S, A)), random_rows(rng, (24, K), 0.4)
    if kind == "mixture":
        mdp = NonStationaryMDP.mixture(P, r, weights)
    elif kind == "walk":
        mdp = walk(9, random_rows(rng, (24, 3), 0.9))
    elif kind == "functions":
        mdp = NonStationaryMDP.from_functions(lambda t: P[t // 2 % K], lambda t: r[t % K], 24)
    else:
        mdp = NonStationaryMDP.from_snapshots(P, r, 4.5 * np.arange(K), 24, interpolate=kind == "blend")
    mdp.source.block_steps = 7
    reward, transition = brute_force(mdp, range(24))
    np.testing.assert_allclose(changes(mdp, range(24)), [reward, transition], atol=1e-13)
    budget = mdp.variation_budget()
    assert (*budget, budget.total) == pytest.approx((reward.sum(), transition.sum(), sum(budget)), abs=1e-12)
    assert mdp.lipschitz_constants() == pytest.approx((reward.max(), transition.max() / 2), abs=1e-13)


@pytest.mark.parametrize("kind", ["discrete", "line", "manhattan", "matrix"])
@given(seed=st.integers(0, 10**6))
def test_w1_equals_a_linear_program(kind, seed):
    rng = np.random.default_rng(seed)
    S = rng.integers(2, 14)
    P = np.broadcast_to(random_rows(rng, (3, 1, 2, S), 0.8), (3, S, 2, S))
    weights = random_rows(rng, (2, 3), 0.9)
    mdp = NonStationaryMDP.mixture(P, np.zeros((3, S, 2)), weights, **geometry(kind, rng, S))
    expected = max(w1_by_linprog(p, q, mdp.metric) for p, q in zip(mdp.P(0)[0], mdp.P(1)[0], strict=True))
    assert mdp.lipschitz_constants().transition == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    "coordinates", [np.arange(9), np.arange(9) ** 2, np.transpose(np.divmod(range(9), 3))]
)
def test_w1_merges_only_rows_that_are_translates(coordinates):
    mdp = walk(9, random_rows(np.random.default_rng(1), (4, 3), 1), coordinates=coordinates)
    rows = [mdp.P(t).reshape(-1, 9) for t in range(4)]
    expected = [
        max(w1_by_linprog(p, q, mdp.metric) for p, q in zip(rows[t], rows[t + 1], strict=True))
        for t in range(3)
    ]
    np.testing.assert_allclose(changes(mdp, range(4), wasserstein=True).transition, expected, atol=1e-8)


def test_a_slightly_curved_path_is_not_taken_for_a_straight_one():
    x = np.linspace(0.2, 0.3, 300)
    mdp = walk(6, np.column_stack([x, 0.3 + 1e-6 * x**2, 0.7 - x - 1e-6 * x**2]))
    np.testing.assert_allclose(changes(mdp, range(300)), brute_force(mdp, range(300)), rtol=0, atol=1e-14)


def test_a_model_that_never_changes_has_no_budget():
    for horizon in (1, 50):
        mdp = walk(5, np.tile([0.2, 0.3, 0.5], (horizon, 1)))
        assert mdp.variation_budget() == (0, 0) == mdp.lipschitz_constants()


def test_episodes_change_only_at_their_ends():
    mdp = walk(5, random_rows(np.random.default_rng(0), (20, 3), 1), episode_length=5)
    assert mdp.variation_budget() == pytest.approx(np.sum(brute_force(mdp, range(20)), axis=1))


def test_times_may_come_in_any_order_but_must_be_times():
    mdp = walk(5, random_rows(np.random.default_rng(0), (20, 3), 1))
    times = [7, 2, 2, 500, 0]
    np.testing.assert_allclose(changes(mdp, times), brute_force(mdp, times), atol=1e-14)
    for bad in ([0, -1], [0.5, 1], 3):
        with pytest.raises(ValueError, match="imes"):
            changes(mdp, bad)


@pytest.mark.parametrize("name", ["Queue", "Inventory", "GridWorld", "RandomMDP", "Routing", "RiverSwim"])
def test_families_equal_brute_force_however_the_work_is_cut(name, monkeypatch):
    mdp, times = gym.make(f"ns_envs/{name}-Drift-v0").unwrapped.mdp, np.arange(0, 100_000, 9000)
    monkeypatch.setattr(transport, "WORK_PER_CALL", 50)
    np.testing.assert_allclose(changes(mdp, times), brute_force(mdp, times), atol=1e-13)
    old, new = (mdp.P(t).reshape(-1, mdp.n_states) for t in times[3:5])
    distances = []
    for p, q in np.unique(np.stack([old, new], axis=1), axis=0):
        used = p + q > 0
        distances.append(w1_by_linprog(p[used], q[used], mdp.metric[used][:, used]))
    assert changes(mdp, times, wasserstein=True).transition[3] == pytest.approx(max(distances), abs=1e-6)


@pytest.mark.parametrize("kind", ["discrete", "line"])
@pytest.mark.parametrize("seed", range(4))
def test_a_row_that_overtakes_the_leader_on_a_long_curved_path_is_seen(kind, seed):
    rng, times = np.random.default_rng(seed), np.arange(1500)
    P, r = random_rows(rng, (5, 6, 3, 6)), rng.normal(size=(5, 6, 3))
    weights = np.maximum(0.8 + np.sin(times[:, None] * rng.uniform(0.001, 0.01, 5) + np.arange(5)), 0)
    weights[400:450] = weights[400]
    weights /= weights.sum(axis=1, keepdims=True)
    options = geometry(kind, rng, 6)
    mdp = NonStationaryMDP.mixture(P, r, weights, **options)

    steps = np.diff(weights, axis=0)
    moved = np.tensordot(steps, P, 1)
    if kind == "line":
        order = np.argsort(options["coordinates"])
        distances = np.abs(moved[..., order].cumsum(3)[..., :-1]) @ np.diff(options["coordinates"][order])
    else:
        distances = np.abs(moved).sum(3) / 2
    assert len(set(distances.reshape(len(steps), -1).argmax(axis=1))) > 2
    expected = np.abs(np.tensordot(steps, r, 1)).max((1, 2)), distances.max((1, 2))
    np.testing.assert_allclose(changes(mdp, times, wasserstein=True), expected, rtol=0, atol=1e-14)
