"""`reward_noise=`, `shuffle=` and `changes=`, on our families and on a user's."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ns_agents
import ns_envs
from ns_envs.registration import FAMILIES
from ns_envs.wrappers import ObserveFeatures, ObservePixels

HORIZON = 600
TIMES = [0, 77, 310, HORIZON - 1]


def stall(parameters):
    busy = parameters.add("busy", (0.2, 0.9))  # moves both kinds
    delivery = parameters.add("delivery", (0.3, 0.9))  # only transitions
    price = parameters.add("price", (1.0, 3.0))  # only rewards
    tips = parameters.add("tips", (0.1, 0.6))  # a chance that moves only rewards

    def step(stock, action, event):
        customer, delivered, tip = event
        sold = min(stock, customer)
        return min(stock - sold + action * delivered, 3), (price + tip) * sold - 0.4 * action

    busy, delivery, tips = ([1 - chance, chance] for chance in (busy, delivery, tips))
    events = {(c, d, t): busy[c] * delivery[d] * tips[t] for c, d, t in np.ndindex(2, 2, 2)}
    return ns_envs.Logic(range(4), [0, 1, 2], events, step, start=2)


def product(parameters):
    first, second = (parameters.add(name, (0.0, 1.0), usual=0) for name in ("first", "second"))
    events = {0: (first + second) / 2, 1: 1 - (first + second) / 2}
    return ns_envs.Logic([0, 1], [0], events, lambda state, action, event: (event, first * second * state))


ns_envs.register_family("options/Stall", stall)
ns_envs.register_family("options/Product", product)
NAMES = [*FAMILIES, "options/Stall"]
TASKS = [f"{name}-Drift" for name in NAMES] + ["RandomMDP-Piecewise", "Inventory-Trace"]
TASKS += ["TwoState", "CombinationLock"]
MOVING = {  # from the families' formulas
    "Queue": ({"job_reward", "holding_cost", "energy_price"}, {"service_rate"}),
    "Inventory": ({"price", "fixed_cost", "unit_cost", "holding_cost"}, None),
    "GridWorld": ({"hazard_cost", *(f"goal_reward_{goal}" for goal in range(4))}, {"slip", "wind"}),
    "RandomMDP": ({"snapshot"}, {"snapshot"}),
    "Routing": ({"job_reward", "holding_cost"}, None),
    "RiverSwim": ({"downstream_reward", "upstream_reward"}, {"current", "strength"}),
    "options/Stall": ({"price", "tips"}, {"delivery"}),
}


def full(name):
    return f"{name}-v0" if "/" in name else f"ns_envs/{name}-v0"


def make(name, **options):
    return gym.make(full(name), **{"horizon": HORIZON, **options})


def model(name, **options):
    return make(name, **options).unwrapped.mdp


def moving(mdp):
    return {name for name, values in mdp.parameters(np.arange(HORIZON)).items() if np.ptp(values)}


@pytest.mark.parametrize("name", TASKS)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6))
def test_a_shuffled_model_is_the_permuted_model(name, seed):
    plain = model(name, drift_seed=seed)
    mixed = pickle.loads(pickle.dumps(model(name, drift_seed=seed, shuffle=True)))
    states, actions = mixed.numbering
    assert sorted(states) == list(range(plain.n_states))
    assert sorted(actions) == list(range(plain.n_actions))
    for t in TIMES:
        np.testing.assert_allclose(mixed.P(t), plain.P(t)[np.ix_(states, actions, states)], atol=1e-15)
        np.testing.assert_array_equal(mixed.r(t), plain.r(t)[np.ix_(states, actions)])
        assert mixed.parameters(t) == plain.parameters(t)
    np.testing.assert_array_equal(mixed.start, plain.start[states])
    np.testing.assert_array_equal(mixed.metric, plain.metric[np.ix_(states, states)])
    np.testing.assert_array_equal(mixed.change_points(), plain.change_points())
    np.testing.assert_allclose(mixed.variation_budget(), plain.variation_budget(), rtol=1e-9)
    np.testing.assert_allclose(mixed.lipschitz_constants(), plain.lipschitz_constants(), rtol=1e-9)
    if not plain.episode_length:
        np.testing.assert_allclose(mixed.optimal_gains(), plain.optimal_gains(), atol=1e-6)


def test_a_shuffled_river_is_solved_from_its_foot():
    mdp = model("RiverSwim-Drift", n_states=100, shuffle=True, drift_seed=1)
    mdp.optimal_gains()
    assert mdp.numbering.states[mdp.cache["ordering"].order].tolist() == list(range(100))


def test_the_numbering_follows_the_drift_seed_alone():
    orders = [
        [order.tolist() for order in model(name, shuffle=True, drift_seed=seed).numbering]
        for name, seed in [("Queue-Drift", 0), ("Queue-Stationary", 0), ("Queue-Drift", 1)]
    ]
    assert orders[0] == orders[1]
    for first, second in zip(orders[0], orders[2], strict=True):
        assert sorted(first) != first != second


@pytest.mark.parametrize("name", ["Queue", "Inventory", "GridWorld", "Routing", "RiverSwim"])
def test_a_shuffled_task_plays_and_looks_the_same(name):
    plain, mixed = (
        make(f"{name}-Drift", episode_length=10, render_mode="ansi", shuffle=shuffle)
        for shuffle in (False, True)
    )
    states, actions = mixed.unwrapped.mdp.numbering
    assert plain.reset(seed=3)[0] == states[mixed.reset(seed=3)[0]]
    for action in np.random.default_rng(0).integers(len(actions), size=40):
        state, *rest = mixed.step(action)
        assert plain.step(actions[action]) == (states[state], *rest)
        assert mixed.render().replace(f"state {state}", f"state {states[state]}") == plain.render()
        if rest[2]:
            assert plain.reset()[0] == states[mixed.reset()[0]]
    for wrapper in (ObserveFeatures, ObservePixels):
        seen = []
        for env, order in ((wrapper(plain), actions), (wrapper(mixed), range(len(actions)))):
            env.reset(seed=0)
            seen.append([env.step(order[step % len(order)])[0] for step in range(9)])
        np.testing.assert_array_equal(*seen)


@pytest.mark.parametrize("name", TASKS)
def test_coins_have_the_mean_reward_and_leave_the_model_alone(name):
    plain, noisy = model(name), model(name, reward_noise="bernoulli")
    for t in TIMES:
        assert (noisy.P(t) == plain.P(t)).all() and (noisy.r(t) == plain.r(t)).all()
    assert noisy.variation_budget() == plain.variation_budget()
    if not plain.episode_length:
        assert (noisy.optimal_gains() == plain.optimal_gains()).all()

    envs = gym.make_vec(full(name), 20_000, horizon=HORIZON, reward_noise="bernoulli")
    state, _ = envs.reset(seed=0, options={"t": 310})
    rng = np.random.default_rng(0)
    for t in range(310, 314):
        action = rng.integers(plain.n_actions, size=len(state))
        mean = plain.r(t)[state, action]
        state, reward, _, _, info = envs.step(action)
        assert set(reward) <= {0, 1}
        np.testing.assert_allclose(info["expected_reward"], mean, atol=1e-15)
        for part in (mean <= np.median(mean), mean > np.median(mean)):
            assert abs(np.sum((reward - mean)[part])) <= 4.5 * np.sqrt(np.sum((mean * (1 - mean))[part]))


@pytest.mark.parametrize("options", [{}, {"episode_length": 20}])
def test_the_compiled_loop_follows_all_three(options):
    env = make("GridWorld-Piecewise", shuffle=True, reward_noise="bernoulli", changes="rewards", **options)
    run = ns_agents.run(ns_agents.make("random", env, seed=0), env, seed=1)
    state, _ = env.reset(seed=1)
    for seen, action, paid in zip(run.states, run.actions, run.rewards, strict=True):
        assert seen == state
        state, reward, _, truncated, _ = env.step(action)
        assert reward == paid and reward in (0, 1)
        state = env.reset()[0] if truncated else state


@pytest.mark.parametrize("regime", ["Piecewise", "Drift", "Lipschitz"])
@pytest.mark.parametrize("kind", [0, 1], ids=["rewards", "transitions"])
@pytest.mark.parametrize("name", NAMES)
def test_only_one_kind_changes(name, kind, regime):
    changes = ["rewards", "transitions"][kind]
    if MOVING[name][kind] is None:
        with pytest.raises(ValueError, match=r"change the rewards too: \w+_rate"):
            make(f"{name}-{regime}", changes=changes)
        return
    amount = {"Piecewise": {"switches": 5}, "Drift": {"budget": 2}, "Lipschitz": {"lipschitz": 0.002}}[regime]
    mdp = model(f"{name}-{regime}", changes=changes, drift_seed=4, **amount)
    assert moving(mdp) == MOVING[name][kind]
    budget, constants = mdp.variation_budget(), mdp.lipschitz_constants()
    assert budget[1 - kind] == constants[1 - kind] == 0 < budget[kind]
    still = [mdp.P, mdp.r][kind]
    assert np.ptp([still(t) for t in TIMES], axis=0).max() < 1e-14
    assert mdp.raw_range == model(f"{name}-Stationary").raw_range
    if regime == "Piecewise":
        assert len(mdp.change_points()) == 5
    elif regime == "Drift":
        assert budget.total == pytest.approx(2, rel=0.01)
    else:
        assert 0.0018 <= max(constants) <= 0.002


def test_held_parameters_keep_their_stationary_values():
    held = model("Queue-Drift", changes="rewards", drift_seed=2).parameters(300)
    usual = model("Queue-Stationary", changes="rewards", drift_seed=2).parameters(300)
    assert [held[name] == usual[name] for name in ("arrival_rate", "service_rate")] == [True, True]


def test_a_parameters_kind_depends_on_what_is_pinned():
    mdp = model("Queue-Drift", changes="transitions", job_reward=0)
    assert moving(mdp) == {"arrival_rate", "service_rate"}
    assert mdp.variation_budget().reward == 0


def test_schedules_under_changes():
    wave = ns_envs.Sinusoid(0.5, 0.3, period=200)
    assert moving(model("TwoState", changes="rewards")) == {"tilt"}
    assert moving(model("TwoState", changes="transitions")) == {"crossing"}
    for name, parameter in [("Queue-Custom", "service_rate"), ("RandomMDP-Custom", "blend")]:
        budget = model(name, changes="transitions", **{parameter: wave}).variation_budget()
        assert budget.reward == 0 < budget.transition
    with pytest.raises(ValueError, match="arrival_rate has a schedule and moves the rewards"):
        make("Queue-Custom", changes="transitions", arrival_rate=wave)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Queue-Drift", {"changes": "reward"}, "Unknown changes 'reward'.*rewards"),
        ("Queue-Drift", {"shuffle": "no"}, "Unknown shuffle 'no'"),
        ("Queue-Drift", {"reward_noise": "normal"}, "Unknown reward_noise 'normal'"),
        ("Queue-Drift", {"changes": "transitions", "service_rate": 0.8}, "too: arrival_rate"),
        ("Queue-Trace", {"changes": "rewards", "job_reward": ns_envs.Ramp(0, 1)}, "arrival_rate has a"),
        ("CombinationLock", {"changes": "transitions"}, "Give one a schedule"),
        ("RandomMDP-Drift", {"changes": "rewards", "blend": 0.5}, "Leave one unpinned"),
        ("options/Product-Drift", {"changes": "transitions"}, "change the rewards together"),
    ],
)
def test_what_cannot_be_met_is_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        make(name, **options)
