"""J*_t and its price under a cost limit, against a linear program and closed forms."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from ns_envs import NonStationaryMDP, Ramp, Steps, solve_average_reward

FAMILIES = ["Queue", "Inventory", "GridWorld"]
ONE_STATE = np.ones((1, 2, 1))


def model(name, **options):
    return gym.make(f"ns_envs/Constrained{name}-v0", **options).unwrapped.mdp


def program(P, r, c, limit):
    """By HiGHS: the best reward over occupancies, and the limit's multiplier."""
    n_states, n_actions = r.shape
    flow = np.repeat(np.eye(n_states), n_actions, axis=1) - P.reshape(-1, n_states).T
    balance, sums = np.vstack([flow, np.ones(r.size)]), np.append(np.zeros(n_states), 1)
    exact = dict.fromkeys(["primal_feasibility_tolerance", "dual_feasibility_tolerance"], 1e-10)
    found = optimize.linprog(-r.ravel(), [c.ravel()], [limit], balance, sums, options=exact)
    return -found.fun, -found.ineqlin.marginals[0]


def snapshot(mdp, t):
    return mdp.P(t), mdp.r(t), mdp.c(t), mdp.cost_limit(t)


@pytest.mark.parametrize(
    ("family", "gain", "price"),
    [
        ("Queue", 0.61777260, 0.154351),
        ("Inventory", 0.41261731, 0.033761),
        ("GridWorld", 0.18442403, 0.502748),
    ],
)
def test_known_values(family, gain, price):
    mdp = model(f"{family}-Stationary", horizon=5)
    assert mdp.optimal_gains(0, 7) == pytest.approx([gain] * 7, abs=1e-8)
    assert mdp.cost_prices() == pytest.approx([price] * 5, abs=1e-6)


@pytest.mark.parametrize("regime", ["Piecewise", "Drift"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_tasks_agree_with_a_linear_program(family, regime):
    mdp = model(f"{family}-{regime}", horizon=9000, drift_seed=1)
    gains, prices = mdp.optimal_gains(), mdp.cost_prices()
    assert np.mean(prices > 0) >= 0.25
    for t in range(7, 9000, 551):
        gain, price = program(*snapshot(mdp, t))
        assert gains[t] == pytest.approx(gain, abs=1e-9)
        assert prices[t] == pytest.approx(price, abs=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_limit_of_one_gives_the_parents_optimum(family):
    mdp = model(f"{family}-Drift", horizon=500, cost_limit=1)
    pins = {"map": mdp.layout["map"], "hazard_cost": 0} if family == "GridWorld" else {}
    parent = gym.make(f"ns_envs/{family}-Drift-v0", horizon=500, **pins).unwrapped.mdp
    assert mdp.optimal_gains() == pytest.approx(parent.optimal_gains(), abs=1e-8)
    assert not mdp.cost_prices().any()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cost_follows_a_shuffle(family):
    plain = model(f"{family}-Piecewise", horizon=16)
    mixed = model(f"{family}-Piecewise", horizon=16, shuffle=True, reward_noise="bernoulli")
    assert not np.array_equal(mixed.c(0), plain.c(0))
    assert np.array_equal(mixed.c(0), plain.c(0)[np.ix_(*mixed.numbering)])
    assert mixed.optimal_gains() == pytest.approx(plain.optimal_gains(), abs=1e-9)


def test_one_state_earns_its_limit_as_that_moves():
    mdp = NonStationaryMDP.from_snapshots(
        [ONE_STATE], [[[0, 1]]], [0], 11, cost=[[0, 1]], cost_limit=Ramp(0, 1)
    )
    assert mdp.optimal_gains() == pytest.approx([mdp.cost_limit(t) for t in range(11)], abs=1e-15)
    assert mdp.cost_prices(0, 10) == pytest.approx(np.ones(10))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    n_states=st.integers(1, 7),
    moves=st.integers(1, 3),
    coarse=st.booleans(),
    margin=st.sampled_from([0, 1e-6, 0.05, 0.3]),
    scale=st.sampled_from([1, 1e-6, 1e6]),
)
def test_models_with_ties_cycles_and_several_classes(seed, n_states, moves, coarse, margin, scale):
    rng, states = np.random.default_rng(seed), np.arange(n_states)
    P = np.eye(n_states)[rng.integers(n_states, size=(moves, 2, n_states, 3))].mean(axis=0)
    P[:, :, 0] = np.eye(n_states)[np.roll(states, 1)]  # so that the states communicate
    r, c = (rng.integers(3, size=(2, 2, n_states, 3)) / 2) if coarse else rng.random((2, 2, n_states, 3))
    options = {"interpolate": True, "cost": c}
    free = NonStationaryMDP.from_snapshots(P, r, [0, 3], 4, cost_limit=1, **options)
    limits = [np.clip(margin - solve_average_reward(free.P(t), -free.c(t)).gain[0], 0, 1) for t in range(4)]
    mdp = NonStationaryMDP.from_snapshots(P, scale * (r - 3), [0, 3], 4, cost_limit=limits, **options)
    for t, (gain, price) in enumerate(
        zip(mdp.optimal_gains() / scale + 3, mdp.cost_prices() / scale, strict=True)
    ):
        assert gain == pytest.approx(program(*snapshot(free, t)[:3], limits[t])[0], abs=1e-8)
        priced = solve_average_reward(free.P(t), free.r(t) - price * (free.c(t) - limits[t]))
        assert price >= 0
        assert priced.gain[0] == pytest.approx(gain, abs=1e-8)


def test_a_model_that_mixes_too_slowly_for_the_kernel():
    leave = np.array([[1e-12, 3e-12], [1e-12, 1e-12]])
    P = np.stack([np.column_stack([1 - leave[0], leave[0]]), np.column_stack([leave[1], 1 - leave[1]])])
    paid = [[0, 0], [1, 1]]  # state 1 has from a half to three quarters of the time
    mdp = NonStationaryMDP.from_snapshots([P], [paid], [0], 1, cost=paid, cost_limit=0.6)
    assert (mdp.optimal_gains()[0], mdp.cost_prices()[0]) == pytest.approx((0.6, 1), abs=1e-9)


def test_each_constructor_mixes_costs_as_it_mixes_rewards():
    P, c = [ONE_STATE] * 2, np.array([[[0, 1]], [[0.2, 0.6]]])
    weights, limit = [[1, 0], [0.5, 0.5], [0, 1]], {"cost_limit": 0.3}
    at = np.tensordot(weights, c, 1).__getitem__
    for mdp in (
        NonStationaryMDP.mixture(P, c, weights, cost=c, **limit),
        NonStationaryMDP.from_snapshots(P, c, [0, 2], 3, interpolate=True, cost=c, **limit),
        NonStationaryMDP.from_functions(lambda t: ONE_STATE, at, 3, cost=at, **limit),
    ):
        assert mdp.c(1) == pytest.approx(np.array([[0.1, 0.8]]))
        assert mdp.optimal_gains() == pytest.approx([0.3] * 3)


def test_a_jump_in_the_cost_or_the_limit_is_a_change_point():
    costs, limit = [[[0, 1]], [[0, 0.5]]], Steps([0.3, 0.2], times=[70])
    mdp = NonStationaryMDP.from_snapshots(
        [ONE_STATE] * 2, [[[0, 1]]] * 2, [0, 40], 99, cost=costs, cost_limit=limit
    )
    assert list(mdp.change_points()) == [40, 70]


def test_an_infeasible_step_is_named():
    mdp = model("Queue-Drift", horizon=100, cost_limit=Steps([0.3, 0.1], times=[61]))
    with pytest.raises(ValueError, match=r"At t=61 .*cost_limit=0.1: the least long-run cost is 0.111111"):
        mdp.optimal_gains()


@pytest.mark.parametrize(("limit", "message"), [(1, "depends on the state"), (0.5, "no run can")])
def test_an_optimum_that_a_trap_can_end_is_refused(limit, message):
    P, paid = np.eye(2)[[[0, 1], [1, 1]]], [[1, 1], [0, 0]]
    with pytest.raises(ValueError, match=message):
        NonStationaryMDP.from_snapshots([P], [paid], [0], 1, cost=paid, cost_limit=limit).optimal_gains()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost_limit": None}, "give both"),
        ({"cost": [[0, 2]]}, r"cost\[0, 1\] holds 2"),
        ({"cost": [[0, np.nan]]}, "holds nan"),
        ({"cost": [0, 1]}, r"needs \(1, 2\)"),
        ({"cost": lambda t: [[0, 1]]}, "only in from_functions"),
        ({"cost_limit": 1.5}, "cost_limit is 1.5"),
        ({"episode_length": 2}, "drop episode_length"),
    ],
)
def test_bad_costs_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        NonStationaryMDP.from_snapshots(
            [ONE_STATE], [[[0, 1]]], [0], 4, **{"cost": [[0, 1]], "cost_limit": 0.3} | options
        )
