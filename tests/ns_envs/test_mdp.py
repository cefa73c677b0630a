import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ns_envs import NonStationaryMDP
from ns_envs.model.tables import make_tables

STAY = np.eye(2)[:, None, :]
SWAP = STAY[::-1]
NO_REWARD = np.zeros((2, 1))


def random_parts(seed, K=3, S=4, A=2):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.ones(S), (K, S, A)) * (rng.random((K, S, A, S)) < 0.6)
    P[..., 0] += 1 - P.sum(-1)
    return rng, P, rng.normal(size=(K, S, A))


def one_row(row):
    S = len(row)
    return NonStationaryMDP.from_snapshots([np.tile(row, (S, 1, 1))], [np.zeros((S, 1))], [0], 5)


@given(st.integers(0, 1000), st.integers(0, 12), st.booleans())
def test_a_mixture_is_the_weighted_sum_held_past_the_horizon(seed, t, as_function):
    rng, P, r = random_parts(seed, K=5)
    weights = rng.dirichlet(np.ones(5), 10) * (rng.random((10, 5)) < 0.4)
    weights[:, 0] += 1 - weights.sum(1)
    given_weights = (lambda start, stop: weights[start:stop]) if as_function else weights
    mdp = NonStationaryMDP.mixture(P, r, given_weights, horizon=10)
    w = weights[min(t, 9)]
    np.testing.assert_allclose(mdp.P(t), np.tensordot(w, P, 1), atol=1e-14)
    np.testing.assert_allclose(mdp.r(t), np.tensordot(w, r, 1), atol=1e-14)
    np.testing.assert_array_equal(mdp.P(t, sparse=True).toarray(), mdp.P(t).reshape(8, 4))


@given(st.integers(0, 1000), st.integers(0, 25), st.booleans())
def test_snapshots_hold_or_blend(seed, t, as_sparse):
    _, P, r = random_parts(seed)
    given_P = [sparse.coo_matrix(part.reshape(8, 4)) for part in P] if as_sparse else P
    held = NonStationaryMDP.from_snapshots(given_P, r, [0, 4, 12], 20)
    blended = NonStationaryMDP.from_snapshots(given_P, r, [0, 4, 12], 20, interpolate=True)
    k = (t >= 4) + (t >= 12)
    w = np.array([np.interp(t, [0, 4, 12], unit) for unit in np.eye(3)])
    np.testing.assert_allclose(held.P(t), P[k], atol=1e-14)
    np.testing.assert_array_equal(held.r(t), r[k])
    np.testing.assert_allclose(blended.P(t), np.tensordot(w, P, 1), atol=1e-14)
    np.testing.assert_allclose(blended.r(t), np.tensordot(w, r, 1), atol=1e-14)
    assert held.change_points().tolist() == [4, 12]
    assert blended.change_points().tolist() == []


def test_functions_may_refill_one_array():
    buffer = np.zeros((2, 1))

    def r(t):
        buffer[:] = t
        return buffer

    mdp = NonStationaryMDP.from_functions(lambda t: SWAP if t >= 3 else STAY, r, 600)
    assert mdp.block([7, 2, 7]).tables.terms[:, 0, 0].tolist() == [2, 7]
    assert mdp.reward_range == (0, 599)
    np.testing.assert_array_equal(mdp.P(3), SWAP)
    assert mdp.moves.toarray().all()


def test_jumps_are_told_from_drift():
    share = np.linspace(0, 0.2, 100) + 0.5 * (np.arange(100) >= 40)
    mixture = NonStationaryMDP.mixture([STAY, SWAP], [NO_REWARD] * 2, np.c_[1 - share, share])
    functions = NonStationaryMDP.from_functions(mixture.P, mixture.r, 100)
    assert mixture.change_points().tolist() == functions.change_points().tolist() == [40]


def test_rewards_may_depend_on_the_next_state():
    rng, P, _ = random_parts(0)
    r = rng.normal(size=P.shape)
    mdp = NonStationaryMDP.from_snapshots(P, r, [0, 1, 2], 3)
    np.testing.assert_allclose(mdp.r(1), (P[1] * r[1]).sum(-1), atol=1e-14)
    assert mdp.reward_range == (r[P > 0].min(), r[P > 0].max())


def test_the_model_changes_only_between_episodes():
    mdp = NonStationaryMDP.from_snapshots([STAY, SWAP], [NO_REWARD] * 2, [0, 6], 12, episode_length=4)
    assert [mdp.P(t)[0, 0, 1] for t in range(12)] == [0] * 8 + [1] * 4
    assert mdp.change_points().tolist() == [8]


def test_the_callers_arrays_are_copied_and_results_are_fresh():
    _, P, r = random_parts(1)
    weights = np.full((4, 3), 1 / 3)
    mdp = NonStationaryMDP.mixture(P, r, weights)
    before = mdp.P(0).copy(), mdp.r(0).copy()
    for array in (P, r, weights, mdp.P(0), mdp.r(0)):
        array[...] = 0
    for model in (mdp, pickle.loads(pickle.dumps(mdp))):
        np.testing.assert_array_equal(model.P(0), before[0])
        np.testing.assert_array_equal(model.r(0), before[1])


def test_a_component_that_is_never_mixed_in_makes_no_moves():
    mdp = NonStationaryMDP.mixture([STAY, SWAP], [NO_REWARD] * 2, [[1, 0]] * 3)
    np.testing.assert_array_equal(mdp.successors.toarray(), np.eye(2))


@given(st.lists(st.sampled_from([0, 0, 1e-9, 0.1, 1, 3, 50]), min_size=1, max_size=12).filter(any))
def test_alias_tables_hold_the_row_they_were_built_from(masses):
    row = np.array(masses) / sum(masses)
    tables = make_tables(np.zeros((1, 1)), np.zeros((1, 1, len(row))), row)
    keep = np.clip(tables.keep, 0, 1)
    law = (keep + np.bincount(tables.alias, 1 - keep, len(row))) / len(row)
    np.testing.assert_allclose(law, row, atol=1e-14)
    assert not law[row == 0].any()


@pytest.mark.parametrize("row", [[0.1] * 10, np.full(3, 1 / 3, np.float32)])
def test_rows_that_miss_one_by_rounding_are_renormalised(row):
    np.testing.assert_allclose(one_row(row).P(0).sum(-1), 1, rtol=0, atol=1e-15)


@pytest.mark.parametrize(
    ("row", "message"),
    [([0.5, 0.49], "sums to 0.99"), ([np.nan, 1], "holds nan"), ([1.1, -0.1], "holds -0.1")],
)
def test_bad_rows_are_named(row, message):
    P = np.stack([STAY, STAY])
    P[1, 1, 0] = row
    with pytest.raises(ValueError, match=rf"P\[1\]\[state 1, action 0\] {message}"):
        NonStationaryMDP.from_snapshots(P, [NO_REWARD] * 2, [0, 1], 5)
    with pytest.raises(ValueError, match=rf"P\(3\)\[state 1, action 0\] {message}"):
        NonStationaryMDP.from_functions(lambda t: P[t // 3], lambda t: NO_REWARD, 5).P(3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"P": STAY}, "P has 2 components but r has 1"),
        ({"P": [np.ones((2, 1, 3)) / 3]}, r"shape \(2, 1, 3\)"),
        ({"r": [np.zeros((1, 2))]}, r"shape \(1, 2\)"),
        ({"r": [NO_REWARD + np.inf]}, "holds inf"),
        ({"r": [NO_REWARD + 2], "reward_noise": "bernoulli"}, "holds 2"),
        ({"reward_noise": "bernouli"}, "Did you mean 'bernoulli'"),
        ({"times": [1]}, "starting at 0"),
        ({"horizon": 0}, "horizon=0"),
        ({"horizon": 2.5}, "horizon=2.5"),
        ({"start": 2}, "start=2"),
        ({"start": [0.5, 0.4]}, "start sums to 0.9"),
        ({"terminal": [0]}, "start state 0 is terminal"),
        ({"terminal": [-1]}, r"terminal=\[-1\]"),
        ({"metric": [[0, 1], [2, 0]]}, "symmetric"),
        ({"discount": 0}, "discount=0"),
        ({"episode_length": 4}, "Try horizon=4"),
        ({"successors": [[0]]}, "successors has shape"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        NonStationaryMDP.from_snapshots(
            **{"P": [STAY], "r": [NO_REWARD], "times": [0], "horizon": 5, **change}
        )


@pytest.mark.parametrize("t", [-1, 1.5, "3"])
def test_bad_times_are_refused(t):
    with pytest.raises(ValueError, match="t="):
        one_row([1.0]).P(t)


def test_a_time_does_not_wrap_round_to_a_negative_one():
    with pytest.raises(ValueError, match="Times must be"):
        one_row([1.0]).P(2**63)


def test_a_dense_matrix_that_would_not_fit_is_refused_with_its_size():
    S = 50_000
    mdp = NonStationaryMDP.from_snapshots([sparse.eye_array(S)], [np.zeros((S, 1))], [0], 5)
    with pytest.raises(ValueError, match=r"18\.6 GB.*sparse=True"):
        mdp.P(0)
    assert mdp.P(0, sparse=True).nnz == S


def test_a_squared_distance_is_not_a_metric():
    squared = np.subtract.outer(range(3), range(3)) ** 2
    with pytest.raises(ValueError, match="through state 1"):
        NonStationaryMDP.from_snapshots([np.eye(3)[:, None]], np.zeros((1, 3, 1)), [0], 5, metric=squared)


def test_complex_numbers_are_refused():
    with pytest.raises(ValueError, match="complex"):
        NonStationaryMDP.from_snapshots([np.ones((1, 1, 1))], [np.array([[1j]])], [0], 10)
