"""`register_family`, through the file on its docs page and against P and r written out by hand."""

import itertools
import math
import pickle
import re
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ns_agents
import ns_envs
from ns_envs.registration import REGIMES

PAGE = Path(__file__).parents[2] / "docs" / "your-own-family.md"
CALLS = itertools.count()
KIOSK = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)[0]


@pytest.fixture(autouse=True)
def kiosk_file(tmp_path):
    ours = ns_envs.env_ids()
    (tmp_path / "kiosk.py").write_text(KIOSK, encoding="utf-8")
    runpy.run_path(tmp_path / "kiosk.py")
    assert ns_envs.env_ids() == ours
    yield tmp_path / "kiosk.py"
    for env_id in [env_id for env_id in gym.registry if env_id.startswith("my_lab/")]:
        del gym.registry[env_id]


def kiosk(regime="Drift", horizon=400, **options):
    return gym.make(f"my_lab/Kiosk-{regime}-v0", horizon=horizon, **options)


def kiosk_by_hand(shelf, busy, price, energy):
    """P, and the raw reward for each number of customers. State 2 * loaves + warm."""
    n = 2 * shelf + 2
    P, paid, chance = np.zeros((n, 2, n)), np.zeros((n, 2, 3)), stats.binom.pmf([0, 1, 2], 2, busy)
    for s, bake, customers in np.ndindex(paid.shape):
        left, missed = max(s // 2 - customers, 0), max(customers - s // 2, 0)
        P[s, bake, 2 * min(shelf, left + 2 * bake * (s % 2)) + bake] += chance[customers]
        paid[s, bake, customers] = price * (customers - missed) - energy * bake - 0.3 * missed
    return P, paid, chance


def made(describe, regime="Drift", horizon=200, **options):
    for regime_name in REGIMES:
        gym.registry.pop(f"my_lab/Test-{regime_name}-v0", None)
    ns_envs.register_family("my_lab/Test", describe)
    return gym.make(f"my_lab/Test-{regime}-v0", horizon=horizon, **options)


def coin(reward=lambda x, state: x, move=lambda x, state: 1 - state, swing=(0.2, 0.8), **fields):
    def describe(parameters):
        x = parameters.add("x", swing)

        def step(state, action, heads):
            return move(x, state) if heads else state, reward(x, state)

        plain = {"states": [0, 1], "actions": ["go"], "events": {True: 0.5, False: 0.5}, "step": step}
        return ns_envs.Logic(**plain | {name: field(x) for name, field in fields.items()})

    return describe


@pytest.mark.parametrize("regime", REGIMES)
def test_the_model_and_every_reward_paid_equal_those_written_by_hand(regime):
    options = {"price": ns_envs.Sinusoid(4, 3, 90), "busy": ns_envs.Steps([0.5, 1], times=[300])}
    env = kiosk(regime, shelf=3, **options if regime == "Custom" else {})
    mdp, gains = env.unwrapped.mdp, env.unwrapped.mdp.optimal_gains()
    state, _ = env.reset(seed=0)
    for t, action in enumerate(np.random.default_rng(0).integers(2, size=400)):
        P, paid, chance = kiosk_by_hand(3, **mdp.parameters(t))
        if t % 57 == 0:
            np.testing.assert_allclose(mdp.P(t), P, atol=1e-14)
            np.testing.assert_allclose(mdp.raw_reward(mdp.r(t)), paid @ chance, atol=1e-13)
            best = ns_envs.solve_average_reward(P, paid @ chance).gain[0]
            assert mdp.raw_reward(gains[t]) == pytest.approx(best, abs=1e-6)
        next_state, reward, *_ = env.step(action)
        assert P[state, action, next_state] > 0 and 0 <= reward <= 1
        assert np.abs(paid[state, action, chance > 0] - mdp.raw_reward(reward)).min() < 1e-13
        state = next_state


def test_rewards_are_drawn_with_their_events():
    env = kiosk("Stationary", 20_000, busy=0.4, price=2, energy=1)
    run = ns_agents.run(ns_agents.make("random", env), env)
    assert run.rewards.mean() == pytest.approx(run.earned[-1] / 20_000, abs=0.005)
    # From the empty shelf nothing is sold, and each customer costs 0.3.
    env = kiosk("Stationary", 400, busy=0.4, price=2, energy=1, episode_length=1)
    law = ns_agents.return_distribution(ns_agents.make("oracle", env), env)
    np.testing.assert_allclose(env.unwrapped.mdp.raw_reward(law.values), [-0.6, -0.3, 0], atol=1e-12)
    np.testing.assert_allclose(law.probabilities, [0.16, 0.48, 0.36])


def test_the_regimes_keep_their_promises():
    assert kiosk("Stationary").unwrapped.mdp.variation_budget().total == 0
    assert kiosk("Piecewise", switches=3).unwrapped.mdp.change_points().tolist() == [100, 200, 300]
    mdp = kiosk("Drift", budget=7).unwrapped.mdp
    P, r = (np.diff([read(t) for t in range(400)], axis=0) for read in (mdp.P, mdp.r))
    assert np.abs(P).sum(3).max((1, 2)).sum() + np.abs(r).max((1, 2)).sum() == pytest.approx(7, rel=0.01)
    assert 0.009 <= max(kiosk("Lipschitz", lipschitz=0.01).unwrapped.mdp.lipschitz_constants()) <= 0.01
    with pytest.raises(ValueError, match="bends too sharply"):
        made(coin(lambda x, s: np.tanh(1e4 * (x - 0.5))), "Lipschitz", 5000, lipschitz=0.01)
    flat_in_part = coin(lambda x, s: np.maximum(x, 0.6))
    with pytest.raises(ValueError, match="is flat"):
        made(flat_in_part, "Piecewise", switches=50)
    for seed in range(8):
        assert made(flat_in_part, "Lipschitz", drift_seed=seed).unwrapped.mdp.variation_budget().total > 0


FORMULAS = [
    lambda x, s: 1000 + 1e-3 * x * s,
    lambda x, s: np.float64(2) * x - np.int64(s) / x + (1 - x) * (s - x),
    lambda x, s: (x - 0.5) ** 2 + abs(x - 0.4) + 2**x + x**s,
    lambda x, s: np.exp(-x * s) * np.log(x) - np.sqrt(x) / (1 + x) + np.tanh(x),
    lambda x, s: np.maximum(x, 0.5) - np.minimum(s, x) + np.log1p(x) * np.expm1(-x),
    lambda x, s: sum(x * k for k in range(3)) * (s == 1),
    lambda x, s: 0,
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_equals_its_value_on_numbers_and_stays_in_range(formula):
    mdp = made(coin(formula), "Custom", 31, x=np.linspace(0.2, 0.8, 31)).unwrapped.mdp
    paid = np.array([mdp.r(t)[:, 0] for t in range(31)])
    expected = [[formula(x, state) for state in (0, 1)] for x in np.linspace(0.2, 0.8, 31)]
    np.testing.assert_allclose(mdp.raw_reward(paid), expected, rtol=1e-14, atol=1e-13)
    assert 0 <= paid.min() <= paid.max() <= 1


def test_a_store_in_step_logic_equals_the_built_in_one():
    def store(parameters):
        rate, price = parameters.add("demand_rate", (1, 4)), parameters.add("price", (1, 2))
        chances = [np.exp(-rate) * rate**k / math.factorial(k) for k in range(10)]

        def step(stock, order, demand):
            order = min(order, 10 - stock)
            sold = min(stock + order, demand)
            left = stock + order - sold
            return left, price * sold - (order > 0) - 0.5 * order - 0.1 * left

        return ns_envs.Logic(range(11), range(6), dict(enumerate([*chances, 1 - sum(chances)])), step)

    @given(st.floats(0.1, 9), st.floats(0, 5))
    def compare(rate, price):
        given = {"demand_rate": ns_envs.Ramp(rate, 2), "price": price, "horizon": 20}
        own = made(store, "Custom", **given).unwrapped.mdp
        costs = {"fixed_cost": 1, "unit_cost": 0.5, "holding_cost": 0.1}
        ours = gym.make("ns_envs/Inventory-Custom-v0", **given, **costs).unwrapped.mdp
        np.testing.assert_allclose(own.P(3), ours.P(3), atol=1e-13)
        np.testing.assert_allclose(*(mdp.raw_reward(mdp.optimal_gains()) for mdp in (own, ours)), atol=1e-6)

    compare()


def test_states_may_be_any_hashable_values():
    states = ["new", None, frozenset("ab"), (1, "x")]

    def ring(parameters):
        x = parameters.add("x", (0, 1), usual=0.25)

        def step(state, action, moved):
            return states[(states.index(state) + moved) % 4], state is None

        return ns_envs.Logic(states, [None], {1: x, 0: 1 - x}, step, start=(1, "x"))

    env = made(ring, "Stationary")
    assert env.reset(seed=0)[0] == 3
    np.testing.assert_allclose(
        env.unwrapped.mdp.P(0)[:, 0], 0.75 * np.eye(4) + 0.25 * np.eye(4)[[1, 2, 3, 0]]
    )
    np.testing.assert_allclose(env.unwrapped.mdp.optimal_gains(), 0.25)


@pytest.mark.parametrize(
    ("describe", "message"),
    [
        (coin(lambda x, s: 1 if x > 0.5 else 0), "cannot be compared"),
        (coin(lambda x, s: x == 0.5), "cannot be compared"),
        (coin(lambda x, s: max(x, 0.5)), "np.maximum"),
        (coin(lambda x, s: 1 if x else 0), "cannot be tested"),
        (coin(lambda x, s: math.exp(x)), "one number"),
        (coin(lambda x, s: np.floor(x)), "given to floor"),
        (coin(lambda x, s: np.float64(1) < x), "given to less"),
        (coin(lambda x, s: 1 / (x - 0.5)), "no finite bound"),
        (coin(lambda x, s: (-2) ** x, swing=(1, 2)), "no finite bound"),
        (coin(lambda x, s: -math.inf), "To bar an action"),
        (coin(lambda x, s: "1"), "give one number"),
        (coin(lambda x, s: next(CALLS)), "two answers"),
        (coin(move=lambda x, s: s + x), "part of a state"),
        (coin(move=lambda x, s: s + 1), r"(?s)led to 2.*In step\(1, 'go', True\)"),
        (coin(step=lambda x: lambda *given: 0), "Return the next state and the reward"),
        (coin(actions=lambda x: "ab", step=lambda x: lambda s, a, e: (s, x - 1e15 * (a == "a"))), "To bar"),
        (coin(events=lambda x: {True: x, False: 0.5}), "With x=.*sums to"),
        (coin(events=lambda x: {True: 2 * x, False: 1 - 2 * x}), "With x=.*holds -"),
        (coin(events=lambda x: [0.5, 0.5]), "give a dict"),
        (coin(states=lambda x: {0, 1}), "ordered"),
        (coin(states=lambda x: [0, 1, 0]), "0 twice"),
        (coin(states=lambda x: [[0], [1]]), "hashable"),
        (coin(states=lambda x: itertools.count()), "not more"),
        (coin(start=lambda x: 2), "start=2"),
        (coin(swing=(0, 1, 2)), "two ends"),
        (lambda parameters: None, "Return an ns_envs.Logic"),
        (lambda parameters: parameters.add("budget", (0, 1)), "cannot be called 'budget'"),
        (lambda parameters, horizon=5: None, "takes horizon="),
    ],
)
def test_what_the_tables_cannot_hold_is_refused(describe, message):
    with pytest.raises(ValueError, match=message):
        made(describe)


@pytest.mark.parametrize("name", ["Kiosk", "ns_envs/Kiosk", "my_lab/Kiosk-v0", None])
def test_a_name_needs_a_namespace_of_its_own(name):
    with pytest.raises(ValueError, match="namespace of your own"):
        ns_envs.register_family(name, coin())


def test_options_are_checked_by_name_and_limit():
    with pytest.raises(ValueError, match="Did you mean 'shelf'"):
        kiosk(shelve=3)
    with pytest.raises(ValueError, match="busy=1.5"):
        kiosk(busy=1.5)


def test_it_is_an_environment_like_the_others():
    env = kiosk(render_mode="ansi", shelf=np.int64(4))
    check_env(env)
    copies = gym.make_vec("my_lab/Kiosk-Drift-v0", 2, horizon=400, shelf=4)
    reopened = gym.make(EnvSpec.from_json(env.spec.to_json()))
    for each in (env, copies, reopened):
        each.reset(seed=3)
    for t in range(60):
        env = pickle.loads(pickle.dumps(env)) if t == 30 else env
        outcome = env.step(t % 2)[:2]
        assert outcome == reopened.step(t % 2)[:2] == tuple(x[0] for x in copies.step([t % 2] * 2)[:2])
    assert "my_lab/Kiosk" in env.render() and "last: bake" in env.render()
    assert [axis.get_ylabel() for axis in ns_envs.plot(env, 20).axes[:3]] == ["busy", "price", "energy"]


def test_another_process_opens_a_pickled_spec_and_the_json_of_a_module(kiosk_file):
    env, folder = kiosk(), kiosk_file.parent
    (folder / "spec.pickle").write_bytes(pickle.dumps(gym.spec("my_lab/Kiosk-Drift-v0")))
    as_json = re.sub('"my_lab/Kiosk [^"]*"', '"my_lab/Kiosk kiosk"', env.spec.to_json())
    script = f"""
import pickle, gymnasium as gym
sent = gym.make(pickle.load(open("spec.pickle", "rb")), horizon=400, drift_seed=0)
assert "my_lab/Kiosk-Drift-v0" not in gym.registry
saved = gym.make(gym.envs.registration.EnvSpec.from_json({as_json!r}))
print(sent.unwrapped.mdp.r(9).sum(), saved.unwrapped.mdp.r(9).sum())
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert result.stdout.split() == [str(env.unwrapped.mdp.r(9).sum())] * 2, result.stderr
