"""The estimator and extended value iteration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from ns_agents.ucrl import counts as estimator
from ns_agents.ucrl.evi import MAX_SWEEPS, best_expectation, iterate, new_value_iteration
from ns_envs.kernels.rng import uniform


def counts_of(table):
    """The estimator after seeing the (pairs, outcomes) counts in `table`."""
    counts = estimator.new_counts(*table.shape)
    for pair, outcome in np.argwhere(table):
        for _ in range(table[pair, outcome]):
            estimator.count_step(counts, pair, 0.0, outcome)
    return counts


def dense(counts):
    table, rows = np.zeros((len(counts.room), counts.n_outcomes)), counts.rows
    for pair, (first, width) in enumerate(zip(rows.first, rows.width, strict=True)):
        np.add.at(table[pair], rows.successor[first : first + width], rows.mass[first : first + width])
    return table


def solved(table, rewards, episode_length=None, ended_reward=0.0, seed=0):
    rewards = np.array(rewards)
    evi = new_value_iteration(*rewards.shape, episode_length or 1, ended_reward, np.random.default_rng(seed))
    evi.reward[:] = rewards.ravel()
    rows = counts_of(np.array(table)).rows
    return evi, iterate(evi, rows, 1e-9, episode_length or MAX_SWEEPS, bool(episode_length))


@given(st.integers(0, 999), st.integers(1, 12), st.floats(0, 2.5))
def test_the_inner_step_equals_a_linear_program(seed, n, radius):
    rng = np.random.default_rng(seed)
    seen = rng.multinomial(rng.integers(1, 30), rng.dirichlet(np.ones(n)))
    values, p, eye = rng.normal(size=n).round(1), seen / seen.sum(), np.eye(n)
    program = linprog(  # over q and e, with |q - p| <= e
        np.r_[-values, np.zeros(n)],
        A_ub=np.block([[eye, -eye], [-eye, -eye], [np.zeros(n), np.ones(n)]]),
        b_ub=np.r_[p, -p, radius],
        A_eq=[np.r_[np.ones(n), np.zeros(n)]],
        b_eq=[1],
    )
    counts = counts_of(seen[None])
    for earlier in (rng.normal(size=n), values):  # each call leaves the row in its own order
        best_expectation(counts.rows, 0, radius, earlier, earlier.max())
        found = best_expectation(counts.rows, 0, radius, values, values.max())
        assert found == pytest.approx(-program.fun, abs=1e-6)
    assert (dense(counts) == seen).all()


@pytest.mark.parametrize("period", [2, 3, 6])
def test_it_settles_on_a_cycle(period):
    table = np.eye(period + 1, dtype=int)[(np.arange(period) + 1) % period]
    evi, sweeps = solved(table, np.eye(period)[:, :1])
    assert sweeps < MAX_SWEEPS
    assert evi.now["gain"][0] == pytest.approx(1 / period)


def test_it_stops_on_two_absorbing_states():
    evi, sweeps = solved([[1, 0, 0], [0, 1, 0]], [[0.0], [1.0]])
    assert sweeps == MAX_SWEEPS
    assert np.isfinite(evi.values).all()


def test_equal_actions_are_chosen_evenly():
    chosen = [solved([[1, 0]] * 3, [[0.5] * 3], seed=seed)[0].actions[0, 0] for seed in range(300)]
    assert np.bincount(chosen) == pytest.approx([100] * 3, abs=30)


def test_each_plan_breaks_ties_by_the_next_draws_of_its_stream():
    evi = new_value_iteration(2, 19, 1, 0.0, np.random.default_rng(0))
    rows, twin = estimator.new_counts(38, 3).rows, evi.now.copy()
    for _ in range(3):
        iterate(evi, rows, 1e-9, MAX_SWEEPS, False)
        draws = np.reshape([uniform(twin[0]) for _ in range(38)], (2, 19))
        assert evi.actions[0].tolist() == draws.argmax(axis=1).tolist()


def test_an_episodic_plan_depends_on_the_steps_to_go():
    # Waiting pays 0.1 a step; cashing in pays 1 and terminates, so it is for the last step.
    evi, _ = solved([[1, 0], [0, 1]], [[0.1, 1.0]], episode_length=3)
    assert evi.actions[:, 0].tolist() == [1, 0, 0]
    assert evi.values[0] == pytest.approx(1.2)


@given(st.integers(0, 999), st.sampled_from([(0, np.inf), (1, np.inf), (37, np.inf), (0, 1.0), (0, 40.0)]))
def test_counts_equal_weighted_sums_over_the_history(seed, forgetting):
    (window, memory), rng, n = forgetting, np.random.default_rng(seed), 300
    pairs, outcomes, rewards = rng.integers(3, size=n), rng.integers(11, size=n), rng.random(n)
    counts = estimator.new_counts(3, 11, window)
    estimator.clear(counts, window, memory)
    for step in zip(pairs, rewards, outcomes, strict=True):
        estimator.count_step(counts, *step)
    estimator.apply_discount(counts)
    age = np.arange(n)[::-1]
    weights, table = np.exp(-age / memory) * (age < (window or n)), np.zeros((3, 11))
    np.add.at(table, (pairs, outcomes), weights)
    assert dense(counts) == pytest.approx(table, abs=1e-7)
    assert counts.rows.total == pytest.approx(table.sum(axis=1), abs=1e-7)
    assert counts.reward_sum == pytest.approx(np.bincount(pairs, weights * rewards, 3), abs=1e-7)


def test_a_window_past_the_memory_limit_is_refused():
    with pytest.raises(ValueError, match="shorter window"):
        estimator.new_counts(2, 2, 10**10)
