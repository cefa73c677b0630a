"""Each family against a literal transcription of the model on its page, and against closed forms."""

import itertools
import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse import csgraph

import ns_envs

MAP = ["G.#S", "H...", ".#.G"]


def make(name, **options):
    return gym.make(f"ns_envs/{name}-v0", **options).unwrapped.mdp


def queue_outcomes(state, action, p, buffer, service_levels):
    (jobs,), effort = state, (action // 2 + 1) / service_levels
    finish = p["service_rate"] * effort if jobs else 0
    for arrives, leaves in itertools.product([0, 1], repeat=2):
        chance = (p["arrival_rate"] if arrives else 1 - p["arrival_rate"]) * (
            finish if leaves else 1 - finish
        )
        joins = arrives and action % 2 == 1 and jobs < buffer
        raw = p["job_reward"] * joins - p["holding_cost"] * jobs - p["energy_price"] * effort**2
        if chance:
            yield chance, (jobs + joins - leaves,), raw


def inventory_outcomes(state, action, p, capacity, max_order, lead_time):
    order = min(action, capacity - sum(state))
    on_sale, on_the_way = state[0], [*state[1:], order]
    if lead_time == 0:
        on_sale, on_the_way = on_sale + order, [0]
    for demand in range(60):
        sold = min(demand, on_sale)
        raw = p["price"] * sold - p["fixed_cost"] * (order > 0) - p["unit_cost"] * order
        raw -= p["holding_cost"] * (on_sale - sold)
        chance = math.exp(-p["demand_rate"]) * p["demand_rate"] ** demand / math.factorial(demand)
        yield chance, (on_sale - sold + on_the_way[0], *on_the_way[1:]), raw


def grid_outcomes(state, action, p, map, wind_direction):
    kinds = {(i, j): kind for i, row in enumerate(map) for j, kind in enumerate(row) if kind != "#"}
    if kinds[state] == "G":
        goal = [cell for cell in kinds if kinds[cell] == "G"].index(state)
        yield 1, next(cell for cell in kinds if kinds[cell] == "S"), p[f"goal_reward_{goal}"]
        return
    steps = {"left": (0, -1), "down": (1, 0), "right": (0, 1), "up": (-1, 0)}
    down, right = list(steps.values())[action]
    calm = 1 - p["wind"]
    for chance, (i, j) in [
        (p["wind"], steps[wind_direction]),
        (calm * (1 - p["slip"]), (down, right)),
        (calm * p["slip"] / 2, (right, down)),
        (calm * p["slip"] / 2, (-right, -down)),
    ]:
        target = (state[0] + i, state[1] + j)
        yield chance, target if target in kinds else state, -p["hazard_cost"] * (kinds[state] == "H")


def routing_outcomes(state, action, p, servers, buffer):
    total = p["arrival_rate"] + sum(p[f"speed_{i}"] for i in range(servers))
    cost, joins = p["holding_cost"] * sum(state), state[action] < buffer
    after = tuple(jobs + (i == action and joins) for i, jobs in enumerate(state))
    yield p["arrival_rate"] / total, after, p["job_reward"] * joins - cost
    for server in range(servers):
        after = tuple(max(jobs - (i == server), 0) for i, jobs in enumerate(state))
        yield p[f"speed_{server}"] / total, after, -cost


def river_outcomes(state, action, p, n_states):
    (place,) = state
    if action == 0:
        yield 1, (max(place - 1, 0),), p["downstream_reward"] * (place == 0)
        return
    raw = p["upstream_reward"] * (place == n_states - 1)
    yield p["current"], (max(place - 1, 0),), raw
    yield (1 - p["current"]) * p["strength"], (min(place + 1, n_states - 1),), raw
    yield (1 - p["current"]) * (1 - p["strength"]), (place,), raw


@pytest.mark.parametrize("regime", ["Stationary", "Piecewise", "Drift", "Lipschitz"])
@pytest.mark.parametrize(
    ("family", "outcomes", "options", "shape"),
    [
        ("Queue", queue_outcomes, {"buffer": 4, "service_levels": 3}, (5, 6)),
        ("Queue", queue_outcomes, {"buffer": 1, "service_levels": 1}, (2, 2)),
        ("Inventory", inventory_outcomes, {"capacity": 6, "max_order": 4, "lead_time": 0}, (7, 5)),
        ("Inventory", inventory_outcomes, {"capacity": 30, "max_order": 2, "lead_time": 0}, (31, 3)),
        ("Inventory", inventory_outcomes, {"capacity": 5, "max_order": 3, "lead_time": 1}, (6, 4)),
        ("Inventory", inventory_outcomes, {"capacity": 3, "max_order": 2, "lead_time": 3}, (18, 3)),
        ("GridWorld", grid_outcomes, {"map": MAP, "wind_direction": "up"}, (10, 4)),
        ("Routing", routing_outcomes, {"servers": 3, "buffer": 2}, (27, 3)),
        ("RiverSwim", river_outcomes, {"n_states": 4}, (4, 2)),
    ],
)
def test_a_family_is_its_documented_model(family, outcomes, options, shape, regime):
    mdp = make(f"{family}-{regime}", horizon=500, drift_seed=3, **options)
    assert (mdp.n_states, mdp.n_actions) == shape
    index = {tuple(state): i for i, state in enumerate(mdp.coordinates.astype(int).tolist())}
    for t in (0, 333):
        P, r = np.zeros((*shape, shape[0])), np.zeros(shape)
        for state, action in itertools.product(index, range(mdp.n_actions)):
            for chance, after, raw in outcomes(state, action, mdp.parameters(t), **options):
                P[index[state], action, index[after]] += chance
                r[index[state], action] += chance * raw
                assert mdp.raw_range[0] <= raw <= mdp.raw_range[1] or chance < 1e-12
        np.testing.assert_allclose(mdp.P(t), P, rtol=0, atol=1e-12)
        np.testing.assert_allclose(mdp.raw_reward(mdp.r(t)), r, rtol=0, atol=1e-11)


def test_the_queue_has_the_birth_death_gain():
    arrival, service, buffer = 0.3, 0.5, 6
    costs = {"job_reward": 1, "holding_cost": 0.001, "energy_price": 0.1}
    mdp = make(
        "Queue-Stationary",
        buffer=buffer,
        service_levels=1,
        arrival_rate=arrival,
        service_rate=service,
        **costs,
    )
    births = [arrival] + [arrival * (1 - service)] * (buffer - 1)
    deaths = [service * (1 - arrival)] * (buffer - 1) + [service]
    law = np.cumprod([1, *np.divide(births, deaths)])
    law /= law.sum()
    # Holding is so cheap that admitting every job is best.
    gain = arrival * (1 - law[-1]) - 0.001 * law @ np.arange(buffer + 1) - 0.1
    assert mdp.raw_reward(mdp.optimal_gains(0, 1)[0]) == pytest.approx(gain, abs=1e-7)


def test_the_purchase_cost_is_for_what_is_ordered():
    mdp = make("Inventory-Stationary", demand_rate=5, price=0, fixed_cost=0, unit_cost=1, holding_cost=0)
    assert mdp.raw_reward(mdp.r(0)[0, 2]) == pytest.approx(-2)


@pytest.mark.parametrize("regime", ["Piecewise", "Drift", "Lipschitz"])
@pytest.mark.parametrize("slip", [0, 0.3, 1])
@pytest.mark.parametrize("rows", ["S", "S.G", "S#.\n##G"])
def test_rows_of_cramped_grids_sum_to_one(rows, slip, regime):
    mdp = make(f"GridWorld-{regime}", map=rows, slip=slip, horizon=200)
    for t in range(0, 200, 33):
        np.testing.assert_allclose(mdp.P(t).sum(axis=2), 1, rtol=0, atol=1e-15)
    assert np.isfinite(mdp.optimal_gains()).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"map": ["S.", "..G"]}, "Row 1 .* 3 cells"),
        ({"map": "S.X"}, "'X'"),
        ({"map": "..G"}, "0 start"),
        ({"map": "S.S"}, "2 start"),
        ({"map": 5}, "rows of text"),
        ({"map": "SG", "size": 4}, "not both"),
        ({"map": "SG", "goal_reward_1": 1}, "Did you mean 'goal_reward_0'"),
    ],
)
def test_a_bad_map_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make("GridWorld-Drift", **options)


def test_random_mdps_have_dirichlet_rows_and_beta_rewards():
    mdp = make("RandomMDP-Piecewise", n_states=8, n_actions=100, concentration=0.3, reward_beta=(0.2, 0.9))
    for t in (0, 99_999):
        assert stats.kstest(mdp.P(t)[:, :, 2].ravel(), stats.beta(0.3, 7 * 0.3).cdf).pvalue > 1e-3
        assert stats.kstest(mdp.r(t).ravel(), stats.beta(0.2, 0.9).cdf).pvalue > 1e-3


@given(st.integers(1, 30), st.integers(1, 3), st.integers(1, 4), st.integers(0, 10**6))
def test_sparse_random_mdps_communicate(n_states, n_actions, branching, seed):
    branching = min(branching, n_states)
    mdp = make(
        "RandomMDP-Piecewise", n_states=n_states, n_actions=n_actions, branching=branching, drift_seed=seed
    )
    P = mdp.P(50_000)
    assert (np.count_nonzero(P, axis=2) == branching).all()
    assert csgraph.connected_components(P.sum(axis=1) > 0, connection="strong")[0] == 1


def test_blend_mixes_the_first_two_random_mdps():
    ends = make("RandomMDP-Piecewise", switches=1, horizon=2)
    mdp = make("RandomMDP-Custom", blend=[0, 0.25], horizon=2)
    np.testing.assert_allclose(mdp.P(1), 0.75 * ends.P(0) + 0.25 * ends.P(1))
    np.testing.assert_allclose(mdp.r(1), 0.75 * ends.r(0) + 0.25 * ends.r(1))


@pytest.mark.parametrize("variations", [{}, {"reward_variation": 5000**0.5, "transition_variation": 3}])
def test_two_state_follows_its_formulas(variations):
    mdp = make("TwoState", **variations)
    for t in (0, 17, 4999):
        c = math.cos(5 * math.pi * variations.get("reward_variation", 5000**0.2) * t / 5000)
        b = 0.5 + 0.3 * math.sin(5 * math.pi * variations.get("transition_variation", 5000**0.2) * t / 5000)
        raw = np.array([[0.2 + 3 * c, 0.2 + c], [0.2 - c, 0.2 - 3 * c]])
        np.testing.assert_allclose(mdp.r(t), (raw + 2.8) / 6, atol=1e-10)
        np.testing.assert_allclose(mdp.P(t), [[[1, 0], [1 - b, b]], [[0, 1], [b, 1 - b]]], atol=1e-10)


@pytest.mark.parametrize(("t", "best_path"), [(4999, 0), (5000, 1), (10_000, 0)])
def test_the_combination_lock_has_its_closed_form_value(t, best_path):
    mdp = make("CombinationLock", drift_seed=4)
    assert (mdp.n_states, mdp.n_actions, mdp.episode_length) == (10, 2, 5)
    value = np.zeros(10)
    for _ in range(5):
        q = mdp.r(t) + mdp.P(t) @ value
        value = q.max(axis=1)
    # Three locks, then the end reward; a failure at lock k leaves 4 - k steps in the sink.
    sink = sum(0.98 ** (k - 1) * 0.02 * (4 - k) / 40 for k in (1, 2, 3))
    assert q[0, best_path] == pytest.approx(0.98**3 * (0.98 + 0.02 * 0.25) + sink)
    assert q[0, 1 - best_path] == pytest.approx(0.98**3 * (0.98 * 0.25 + 0.02) + sink)
    assert q[1].min() == pytest.approx(5 / 40)


@pytest.mark.parametrize(
    ("family", "rate", "peak"), [("Queue", "arrival_rate", 0.95), ("Inventory", "demand_rate", 5)]
)
def test_a_trace_is_scaled_to_its_peak(family, rate, peak, tmp_path):
    path = tmp_path / "load.csv"
    path.write_text("day;load\n2024-01-02;40\n2024-01-01;10,0\n2024-01-04;0\n", encoding="utf-16")
    options = {"column": "load", "time": "day", "gaps": "interpolate", "encoding": "utf-16"}
    mdp = make(f"{family}-Trace", trace=path, horizon=8, **options)
    np.testing.assert_allclose(mdp.parameters(np.arange(8))[rate], peak * np.repeat([0.25, 1, 0.5, 0.01], 2))
    assert mdp.change_points().tolist() == [2, 4, 6]
    assert np.isfinite(mdp.optimal_gains()).all()
    assert make(f"{family}-Trace", trace=[1, 2], peak_rate=0.5).parameters(0)[rate] == 0.25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trace": [0, 0]}, "Every value"),
        ({"column": "load"}, "Add trace="),
        ({"arrival_rate": 0.5}, "peak_rate"),
        ({"peak_rate": 1.5}, "peak_rate=1.5"),
        ({"colum": "load"}, "Did you mean 'column'"),
    ],
)
def test_bad_trace_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make("Queue-Trace", **options)


def test_a_schedule_is_the_same_as_pinning_its_value():
    mdp = make("Inventory-Custom", demand_rate=ns_envs.Sinusoid(3, 2, period=100), price=[1, 4], horizon=200)
    for t in (25, 175):
        pinned = make("Inventory-Stationary", **mdp.parameters(t))
        np.testing.assert_allclose(mdp.P(t), pinned.P(0))
        np.testing.assert_allclose(mdp.raw_reward(mdp.r(t)), pinned.raw_reward(pinned.r(0)), atol=1e-12)
    assert (mdp.parameters(25)["demand_rate"], mdp.parameters(175)["price"]) == (5, 4)
    assert mdp.change_points().tolist() == [100]


@pytest.mark.parametrize(
    ("family", "option"),
    [
        ("Queue", "buffer"),
        ("Inventory", "capacity"),
        ("GridWorld", "size"),
        ("RandomMDP", "n_states"),
        ("RiverSwim", "n_states"),
    ],
)
def test_an_astronomical_size_is_refused(family, option):
    for size, message in ((10**100, "GB of memory"), (10**400, f"{option} is too large")):
        with pytest.raises(ValueError, match=message):
            gym.make(f"ns_envs/{family}-Drift-v0", **{option: size})


@pytest.mark.parametrize("option", ["holding_cost", "budget"])
@pytest.mark.parametrize("value", [1e308, 10**400], ids=["float", "int"])
def test_a_number_that_would_overflow_is_refused_by_name(option, value):
    with pytest.raises(ValueError, match=option):
        gym.make("ns_envs/Queue-Drift-v0", **{option: value})


def test_numpy_scalars_are_options_like_any_other():
    env = gym.make("ns_envs/Queue-Drift-v0", horizon=np.float32(300), buffer=np.int8(127))
    assert (env.unwrapped.mdp.horizon, env.unwrapped.mdp.n_states) == (300, 128)
