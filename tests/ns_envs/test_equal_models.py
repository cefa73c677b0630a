"""One model gives the same answers however it is written down, and however long its horizon."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ns_envs import NonStationaryMDP, Sinusoid, Steps, episodic, gains, solve_average_reward, variation
from ns_envs.model import sourced


def parts(seed, K=3, S=4, A=3):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.ones(S), (K, S, A)), rng.normal(size=(K, S, A))


def family(name, **options):
    return gym.make(f"ns_envs/{name}-v0", **options).unwrapped.mdp


@given(st.lists(st.integers(0, 2), min_size=1, max_size=8), st.sampled_from([None, 2, 3]))
def test_only_real_changes_are_listed_by_every_constructor(order, episode_length):
    P, r = parts(0)
    P[2], n = P[0], len(order)  # snapshot 2 differs from snapshot 0 only in its rewards
    at, options = np.repeat(order, 6), {"episode_length": episode_length}
    split = np.random.default_rng(0).random((6 * n, 1))  # between two copies of each component
    models = [
        NonStationaryMDP.from_snapshots(P[order], r[order], 6 * np.arange(n), 6 * n, **options),
        NonStationaryMDP.mixture(P[order], r[order], np.repeat(np.eye(n), 6, axis=0), **options),
        NonStationaryMDP.mixture(
            [*P, *P], [*r, *r], np.c_[split * np.eye(3)[at], (1 - split) * np.eye(3)[at]], **options
        ),
        NonStationaryMDP.from_functions(lambda t: P[at[t]], lambda t: r[at[t]], 6 * n, **options),
    ]
    for mdp in models:
        assert mdp.change_points().tolist() == (np.flatnonzero(np.diff(at)) + 1).tolist()


def test_repeated_lakes_are_no_change():
    lakes = [gym.make("FrozenLake-v1", is_slippery=slippery) for slippery in (0, 0, 1, 1)]
    mdp = NonStationaryMDP.from_gymnasium(lakes, horizon=400, episode_length=20)
    assert mdp.change_points().tolist() == [200]


@pytest.mark.parametrize("slip", [0.1, Sinusoid(0.2, 0.1, 70)])
def test_a_parameter_that_does_nothing_makes_no_change_point(slip):
    options = {"slip": slip, "hazard_cost": Steps([0.1, 0.3], every=10), "wind": Steps([0, 0.1], times=[35])}
    assert family("GridWorld-Custom", map=["S.G"], horizon=50, **options).change_points().tolist() == [35]
    with_hazard = family("GridWorld-Custom", map=["SHG"], horizon=50, **options)
    assert with_hazard.change_points().tolist() == [10, 20, 30, 35, 40]


@pytest.mark.parametrize("A", [2, 4])
@pytest.mark.parametrize("listed", [list, tuple, lambda matrices: np.array(matrices, object)])
def test_a_sparse_matrix_for_each_action_is_read(A, listed):
    (P, paid), (r, _) = parts(1, 2, 4, A)

    def by_action(array):
        return listed([sparse.csr_matrix(array[:, action]) for action in range(A)])

    mdp = NonStationaryMDP.from_snapshots([by_action(P)], [by_action(paid)], [0], 2)
    np.testing.assert_allclose(mdp.P(0), P)
    np.testing.assert_allclose(mdp.r(0), (P * paid).sum(axis=2))
    np.testing.assert_allclose(
        NonStationaryMDP.from_functions(lambda t: by_action(P), lambda t: r, 2).P(1), P
    )
    np.testing.assert_allclose(solve_average_reward(by_action(P), r), solve_average_reward(P, r))


def test_other_layouts_and_infinite_rewards_are_refused_with_the_remedy():
    (P,), (r,) = parts(2, 1)
    square = [sparse.csr_array(np.eye(2))] * 2
    for given_P, given_r, remedy in [
        (P.transpose(1, 0, 2), r, r"np.transpose\(P, \(1, 0, 2\)\)"),
        (P, P.transpose(1, 0, 2), r"np.transpose\(r, \(1, 0, 2\)\)"),
        (P, r.T, r"r\.T"),
        (P, r[:, 0], "np.tile"),
        (P, np.where(r > 0, r, -np.inf), "To bar an action"),
        (P * (r > 0)[..., None], r, "To bar an action"),
        (square, np.ones((2, 2, 2)), "could be by action or by state"),
        ([square[0], sparse.csr_array(np.eye(3))], r, "one .S, S. for each action"),
    ]:
        with pytest.raises(ValueError, match=remedy):
            solve_average_reward(given_P, given_r)


LONG = {
    "Queue-Drift": lambda: family("Queue-Drift", horizon=150_000),
    "Inventory-Lipschitz": lambda: family("Inventory-Lipschitz", horizon=140_000),
    "RiverSwim-Drift, many sweeps": lambda: family("RiverSwim-Drift", horizon=400_000, budget=200),
    "RandomMDP-Lipschitz": lambda: family("RandomMDP-Lipschitz", horizon=140_000),
    "Queue-Trace": lambda: family("Queue-Trace", horizon=140_000),
    "episodes": lambda: family("RiverSwim-Piecewise", horizon=420_000, episode_length=3),
    "held": lambda: NonStationaryMDP.from_snapshots(*parts(3), [0, 70_000.2, 70_000.7], 140_000),
    "blended": lambda: NonStationaryMDP.from_snapshots(
        *parts(4), [0, 10.5, 1e6], 280_000, interpolate=True, episode_length=2
    ),
}


@pytest.mark.parametrize("name", LONG)
def test_an_outline_measures_what_every_step_does(name, monkeypatch):
    monkeypatch.setattr("ns_envs.families.kit.paths.EXACT_STEPS", 0)
    mdp = LONG[name]()
    times = np.arange(0, mdp.horizon, mdp.tick)
    assert sum(map(len, mdp.outline())) < len(times) / 2
    assert mdp.variation_budget() == pytest.approx(np.sum(variation.changes(mdp, times), axis=1), rel=1e-5)
    largest = np.max(variation.changes(mdp, times, wasserstein=True), axis=1)
    assert mdp.lipschitz_constants() == pytest.approx(largest, rel=1e-5)
    moves = mdp.moves
    monkeypatch.setattr(sourced, "OUTLINED_TICKS", np.inf)
    assert (LONG[name]().moves != moves).nnz == 0


def test_a_curved_path_is_measured_exactly_at_ordinary_horizons():
    mdp = LONG["Queue-Drift"]()
    every_step = np.sum(variation.changes(mdp, np.arange(mdp.horizon)), axis=1)
    assert mdp.variation_budget() == pytest.approx(every_step, rel=1e-12)


@pytest.mark.parametrize("regime", ["Stationary", "Piecewise", "Drift", "Lipschitz", "Trace"])
def test_the_longest_horizon_is_measured_at_few_steps(regime):
    mdp, short = family(f"Queue-{regime}", horizon=10**10), family(f"Queue-{regime}", horizon=20_000)
    assert sum(map(len, mdp.outline())) < 10**5
    assert mdp.variation_budget() == pytest.approx(short.variation_budget(), rel=1e-3)


@pytest.mark.parametrize("episode_length", [None, 1])
def test_short_blocks_keep_a_whole_horizon_of_answers(episode_length, monkeypatch):
    (P,), (r,) = parts(5, 1)
    mdp = NonStationaryMDP.from_snapshots([P], [r], [0], 4200, episode_length=episode_length)
    mdp.source.block_steps = 1 if episode_length else 7
    times = np.arange(4200)

    def ask():
        return episodic.optimal_values(mdp, times, 0 * times) if episode_length else mdp.optimal_gains()

    first = ask()
    monkeypatch.delattr(episodic if episode_length else gains, "_solve")
    np.testing.assert_array_equal(ask(), first)
