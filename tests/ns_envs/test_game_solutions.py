"""Values, equilibria and best replies, against linear programs, closed forms and the rules written out."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from ns_envs import MarkovGame, analysis
from ns_envs.games.matrix import matrix_game, solve_matrix
from ns_envs.games.solving import best_reply

SEEDS, SIZES = st.integers(0, 2**32), st.integers(1, 5)


def game_of(name, **options):
    return gym.make(f"ns_envs/{name}-v0", **options).unwrapped.game


def random_game(rng, S, A, B):
    P = rng.random((S, A, B, S)) ** 4 * (rng.random((S, A, B, S)) < 0.5)
    P[..., 0] += 0.05
    return P / P.sum(axis=-1, keepdims=True), rng.random((S, A, B))


def matrix_value(payoff):
    A, B = payoff.shape
    limits, bounds = np.c_[-payoff.T, np.ones(B)], [(0, None)] * A + [(None, None)]
    return -linprog([0] * A + [-1], limits, np.zeros(B), [[1] * A + [0]], [1], bounds).fun


def best_gain(P, r):
    """The linear program over long-run shares of (s, a)."""
    S, A = r.shape
    flow = np.vstack([np.repeat(np.eye(S), A, axis=1) - P.reshape(S * A, S).T, np.ones(S * A)])
    return -linprog(-r.ravel(), A_eq=flow, b_eq=np.eye(S + 1)[-1]).fun


def surely_earns(P, r, policy):
    return -best_gain(np.einsum("sa,sabn->sbn", policy, P), -np.einsum("sa,sab->sb", policy, r))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(SEEDS, SIZES, SIZES, st.sampled_from([0, 1e-13, 1e-10, 1e-7, 1]))
def test_a_matrix_game_is_solved_even_with_ties_and_near_ties(seed, A, B, blur):
    rng, game = np.random.default_rng(seed), matrix_game(A, B)
    game.payoff[:] = rng.integers(3, size=(A, B)) + blur * rng.random((A, B))
    solve_matrix(game)
    low, high = (game.row_strategy @ game.payoff).min(), (game.payoff @ game.column_strategy).max()
    assert high - low < 5e-10 and low == pytest.approx(matrix_value(game.payoff), abs=1e-6)
    for strategy in (game.row_strategy, game.column_strategy):
        assert strategy.min() >= 0 and strategy.sum() == pytest.approx(1)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(SEEDS, SIZES, SIZES, SIZES)
def test_linear_programs_agree_on_random_games(seed, S, A, B):
    rng = np.random.default_rng(seed)
    P, r = random_game(rng, S, A, B)
    game = MarkovGame.from_snapshots([P], [r], [0], 3)
    (value, *_), (own, other) = game.values(), game.equilibrium()
    sides = {
        "agent": (P, r, own, value),
        "opponent": (P.swapaxes(1, 2), 1 - r.swapaxes(1, 2), other, 1 - value),
    }
    for player, (moves, pay, best, worth) in sides.items():
        assert surely_earns(moves, pay, best) == pytest.approx(worth, abs=1e-8)
        assert all(map(np.allclose, game.seen_by(player).arrays(), (moves, pay)))
        policy = rng.dirichlet(np.ones(best.shape[1]), S)
        gain = surely_earns(moves, pay, policy)
        assert analysis.exploitability(game, policy, player=player) == pytest.approx(worth - gain, abs=1e-8)
        seat = game.seat(0, of_opponent=player == "agent")
        assert best_reply(seat, policy, np.zeros(S), np.zeros(S, int), 0) == pytest.approx(1 - gain, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "options", "value", "of_uniform_play"),
    [
        ("RockPaperScissors-Stationary", {}, 0.5, 1 / 12),
        ("JammedRouting-Stationary", {}, 0.24739916, 0.027784),
        ("Soccer", {}, 0.5, 0.065416),
        ("Soccer", {"rows": 4, "columns": 5}, 0.5, 0.050337),
    ],
)
def test_known_values(name, options, value, of_uniform_play):
    game = game_of(name, **options)
    assert game.values(5, 7) == pytest.approx([value] * 2, abs=1e-8)
    uniform = np.full((game.n_states, game.n_actions), 1 / game.n_actions)
    assert analysis.exploitability(game, uniform) == pytest.approx(of_uniform_play, abs=1e-6)
    for player, policy in game.equilibrium()._asdict().items():
        assert analysis.exploitability(game, policy, player=player) < 1e-9


def test_each_hand_is_played_in_proportion_to_the_stake_of_the_one_that_it_beats():
    assert game_of("RockPaperScissors-Stationary").equilibrium().agent[0] == pytest.approx(
        np.array([2, 1, 4]) / 7
    )
    game = game_of("RockPaperScissors-Piecewise", horizon=80, drift_seed=3)
    assert game.change_points().tolist() == list(range(10, 80, 10))
    for t in range(0, 80, 5):
        rock, paper, scissors = game.parameters(t).values()
        assert sorted([rock, paper, scissors]) == [0.25, 0.5, 1]
        assert game.equilibrium(t).opponent[0] == pytest.approx(np.array([scissors, rock, paper]) / 1.75)


def test_the_fastest_server_changes_at_each_switch_in_an_order_that_the_seed_draws():
    def fastest(seed):
        named = game_of("JammedRouting-Piecewise", horizon=8, drift_seed=seed).parameters(np.arange(8))
        return np.argmax([named[f"speed_{i}"] for i in range(3)], axis=0)

    assert np.diff(fastest(0)).all() and np.diff(fastest(1)).all() and (fastest(0) != fastest(1)).any()


def test_soccer_follows_its_rules_written_out():
    game = game_of("Soccer", rows=4, columns=3)
    places = [(divmod(a, 3), divmod(b, 3), ball) for a, b, ball in game.joint.layout["places"]]
    number, steps = {place: i for i, place in enumerate(places)}, [(-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)]
    kick_off = np.array([place[:2] == ((2, 1), (1, 1)) for place in places]) / 2

    def played(place, moves, order):
        *at, ball = place
        for who in order:
            row, column = np.add(at[who], steps[moves[who]]).tolist()
            if ball == who and row in (1, 2) and column == (3, -1)[who]:
                return kick_off, 1 - who
            if (row, column) == at[1 - who]:
                ball = 1 - who
            elif 0 <= row < 4 and 0 <= column < 3:
                at[who] = row, column
        return np.arange(len(places)) == number[*at, ball], 0.5

    P, r = game.arrays()
    for (s, place), a, b in itertools.product(enumerate(places), range(5), range(5)):
        (first, pay), (second, other_pay) = (played(place, (a, b), order) for order in [(0, 1), (1, 0)])
        assert abs(P[s, a, b] - (0.45 * first + 0.45 * second + 0.1 * kick_off)).max() < 1e-12
        assert abs(r[s, a, b] - (0.45 * pay + 0.45 * other_pay + 0.05)) < 1e-9
    assert (game.start == kick_off).all()


def test_a_periodic_game_has_a_value():
    P, r = np.zeros((2, 2, 2, 2)), np.array([np.eye(2), np.zeros((2, 2))])
    P[0, ..., 1] = P[1, ..., 0] = 1
    assert MarkovGame.from_snapshots([P], [r], [0], 1).values() == pytest.approx([0.25], abs=1e-9)


def test_a_policy_that_cuts_the_states_apart_still_gets_its_exact_reply():
    P = np.broadcast_to(np.eye(2)[:, None], (2, 2, 2, 2))  # the agent's action is the next state
    r = np.broadcast_to([[[0.2, 0.4]], [[0.9, 0.7]]], (2, 2, 2))
    game = MarkovGame.from_snapshots([P], [r], [0], 1)
    assert analysis.exploitability(game, [0, 1]) == pytest.approx(0.7 - 0.2)
    choice = np.zeros(2, int)
    gains = [best_reply(game.seat(0, True), np.eye(2), np.zeros(2), choice, state) for state in (0, 1)]
    assert gains == pytest.approx([0.8, 0.3]) and choice.tolist() == [0, 1]


def test_the_big_match_is_refused_because_its_value_depends_on_the_state():
    P, r = np.zeros((3, 2, 2, 3)), np.array([np.eye(2), np.ones((2, 2)), np.zeros((2, 2))])
    P[0, 0, :, 0] = P[0, 1, 1, 1] = P[0, 1, 0, 2] = P[1, ..., 1] = P[2, ..., 2] = 1
    fine = random_game(np.random.default_rng(0), 3, 2, 2)
    with pytest.raises(
        ValueError, match="t=5 does not converge.* between 0 and 1. It depends on the start state"
    ):
        MarkovGame.from_snapshots([fine[0], P], [fine[1], r], [0, 5], 10)


def test_bad_arrays_and_options_are_named():
    P, r = random_game(np.random.default_rng(0), 2, 2, 3)
    short = P.copy()
    short[1, 0, 2] /= 2
    for moves, pay, message in [
        (P, r, r"\[P0\]"),
        ([P], [r[:, :, :2]], "has shape"),
        ([P], [r - 1], r"r\[0, 0, 0, 0\].*from 0 to 1"),
        ([short], [r], r"P\[0, 1, 0, 2\] sums to 0.5"),
    ]:
        with pytest.raises(ValueError, match=message):
            MarkovGame.from_snapshots(moves, pay, [0], 10)
    for options, message in [
        ({"rows": 3}, "odd"),
        ({"rows": 100, "columns": 100}, "GB"),
        ({"episode_length": 10}, "long-run value"),
        ({"opponent": "best-reply"}, "Did you mean 'best-response'"),
        ({"opponent": np.ones((2, 5))}, r"\(112, 5\)"),
        ({"opponent_params": {"epsilon": 0}}, "take none"),
        ({"period": 0}, "period=0"),
    ]:
        with pytest.raises(ValueError, match=message):
            game_of("Soccer", **options)
