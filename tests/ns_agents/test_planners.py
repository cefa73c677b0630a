import functools
import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ns_agents
from literal_rats import literal_rats, lowest_by_closed_form, lowest_by_linear_program
from ns_agents.planning.adversary import Ball, closed_form_loss, exact_loss
from ns_agents.reference import oracle
from ns_envs import NonStationaryMDP, solve_average_reward

S, A = 4, 2
SEEDS = st.integers(0, 10**6)


def tabular(mdp):
    return gym.make("ns_envs/Tabular-v0", mdp=mdp)


def random_rows(rng, *shape):
    rows = rng.random(shape) * (rng.random(shape) < 0.6)
    rows[..., 0] += 0.05
    return rows / rows.sum(axis=-1, keepdims=True)


def lowest_by_kernel(mass, value, distance, radius, allowed):
    ball = Ball(mass, allowed, distance.ravel(), radius)
    return mass @ value - exact_loss(ball, value, np.empty(len(mass)), np.empty((2, len(mass)), np.uintp))


@settings(max_examples=150)
@given(SEEDS, st.integers(1, 8), st.floats(0, 3), st.booleans())
def test_the_adversary_equals_a_linear_program(seed, n, radius, on_a_grid):
    rng = np.random.default_rng(seed)
    mass, allowed = random_rows(rng, n), rng.random(n) < 0.8
    value = rng.normal(size=n).round(rng.integers(3))  # rounding makes ties
    cells = np.argwhere(np.ones((3, 3)))[rng.permutation(9)[:n]]
    distance = 1.0 * np.abs(cells[:, None] - cells).sum(axis=-1) if on_a_grid else 1 - np.eye(n)
    lowest = lowest_by_linear_program(mass, value, distance, radius, allowed)
    stored = distance.ravel() if on_a_grid else np.zeros(0)
    assert lowest_by_kernel(mass, value, stored, radius, allowed) == pytest.approx(lowest, abs=1e-6)
    assert mass @ value - closed_form_loss(Ball(mass, allowed, stored, radius), value) >= lowest - 1e-6


@pytest.mark.parametrize(
    ("mass", "value", "radius", "closed_form", "lowest"),
    [([1, 0, 0], [0, -0.9, -1], 1.0, -0.5, -0.9), ([0.5, 0, 0.5], [1, 0, 0.1], 0.5, 0.275, 0.05)],
)
def test_the_closed_form_is_not_the_minimum(mass, value, radius, closed_form, lowest):
    mass, value, line = np.array(mass, float), np.array(value), np.arange(3.0)
    ball = Ball(mass, np.ones(3, bool), np.abs(line[:, None] - line).ravel(), radius)
    assert mass @ value - closed_form_loss(ball, value) == pytest.approx(closed_form)
    assert lowest_by_kernel(mass, value, ball.distance, radius, ball.allowed) == pytest.approx(lowest)


@given(
    SEEDS,
    st.sampled_from(["rats", "dp-snapshot", "dp-nsmdp"]),
    st.sampled_from(["consistent", "published"]),
    st.sampled_from(["exact", "closed-form"]),
    st.sampled_from(["ends", "continuing", "episodic"]),
)
@settings(max_examples=60)
def test_planners_equal_a_literal_tree(seed, name, backup, adversary, task):
    rng = np.random.default_rng(seed)
    depth, horizon, length, future = 3, 8, 4, name == "dp-nsmdp"
    paid = rng.normal(size=(horizon, S, A, S))
    allowed = rng.random((S, S)) < 0.8
    allowed[:, 0] = True
    P = random_rows(rng, horizon, S, A, S)
    ending = {"terminal": [S - 1], "discount": 0.8}
    options = {"ends": ending, "continuing": {}, "episodic": ending | {"episode_length": length}}[task]
    mdp = NonStationaryMDP.from_snapshots(
        P, paid, range(horizon), horizon, coordinates=rng.random((S, 2)), successors=allowed, **options
    )
    robust = {"lipschitz_p": 0.15, "lipschitz_r": 0.1, "adversary": adversary} if name == "rats" else {}
    agent = ns_agents.make(name, tabular(mdp), depth=depth, backup=backup, **robust)
    lowest = lowest_by_kernel if adversary == "exact" else lowest_by_closed_form
    gamma = 0.8 if task == "ends" else 1

    def left(t0):
        return length - t0 % length if task == "episodic" else horizon - t0

    def leaves(t0):
        t = t0 + depth * future
        if task == "continuing":
            bias = solve_average_reward(mdp.P(t), mdp.r(t)).bias
            return bias - bias[0]
        values = np.zeros(S)
        for _ in range(left(t0) - depth):
            values = (mdp.r(t) + gamma * mdp.P(t) @ values).max(axis=1) * ~mdp.terminal
        return values

    def model(t0, j):
        t = mdp.model_times(t0 + j * future)
        return P[t], paid[t]

    stops_in_time = future or task == "episodic" or (task == "ends" and not robust)
    # Times come in any order, so that nothing stale can be reused unnoticed.
    for t0, state in zip(rng.integers(horizon, size=5), rng.integers(S - 1, size=5), strict=True):
        expected = literal_rats(
            state,
            functools.partial(model, t0),
            leaves(t0),
            terminal=mdp.terminal,
            metric=mdp.metric,
            successors=allowed,
            discount=gamma,
            depth=depth,
            lipschitz_p=robust.get("lipschitz_p", 0),
            lipschitz_r=robust.get("lipschitz_r", 0),
            lowest=lowest if robust else lowest_by_kernel,
            published_backup=backup == "published",
            steps_left=left(t0) if stops_in_time else np.inf,
        )
        np.testing.assert_allclose(agent.action_values(state, t0), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["rats", "dp-nsmdp"])
@pytest.mark.parametrize("options", [{}, {"episode_length": 6}])
def test_reused_results_equal_fresh_ones(name, options):
    env = gym.make("ns_envs/Inventory-Piecewise-v0", horizon=60, switches=4, **options)
    agent, rng = ns_agents.make(name, env), np.random.default_rng(0)
    for t in [*range(60), *rng.permutation(60)]:
        state = rng.integers(agent.n_states)
        fresh = ns_agents.make(name, env).action_values(state, t)
        np.testing.assert_array_equal(agent.action_values(state, t), fresh)


@given(SEEDS, st.sampled_from([0, 0.003, 0.03, 0.3]), st.sampled_from([None, "paper"]))
def test_an_early_decision_is_that_of_the_full_search(seed, lipschitz_p, preset):
    rng = np.random.default_rng(seed)
    P, r = 0.99 * random_rows(rng, 2, S, 3, S) + 0.01 / S, rng.normal(size=(2, S, 3, S))
    P[:, :, 2], r[:, :, 2] = P[:, :, 1], r[:, :, 1]
    mdp = NonStationaryMDP.from_snapshots(P, r, [0, 40], 40, interpolate=True, coordinates=rng.random(S))
    early, full = (ns_agents.make("rats", tabular(mdp), lipschitz_p=lipschitz_p, preset=preset) for _ in "ab")
    for t, state in itertools.product(range(40), range(S)):
        assert early.act(state, t) == full.action_values(state, t).argmax()


@pytest.mark.parametrize("name", ["oracle", "dp-snapshot", "rats", "dp-nsmdp"])
@pytest.mark.parametrize("options", [{}, {"episode_length": 10}, {"terminal": [S - 1], "discount": 0.9}])
def test_actions_under_drift_depend_neither_on_units_nor_on_the_size_of_a_bar(name, options):
    rng = np.random.default_rng(4)
    P, r = rng.dirichlet(np.ones(S), (2, S, 3)), rng.random((2, S, 3))

    def actions(scale, bar):
        r[:, 1, 0] = bar
        mdp = NonStationaryMDP.from_snapshots(P, scale * r, [0, 99], 100, interpolate=True, **options)
        agent = ns_agents.make(name, tabular(mdp))
        return [agent.actions(range(S), t).tolist() for t in range(100)]

    assert actions(1, -100) == actions(1e-9, -100) == actions(1e7, -100) == actions(1, -1e15)


def test_a_successor_that_a_row_omits_pays_the_rows_mean():
    P = np.zeros((1, 3, 1, 3))
    P[0, [0, 1, 2], 0, [1, 1, 2]] = 1
    mdp = NonStationaryMDP.mixture(P, [[[0], [3], [-10]]], np.ones((9, 1)), successors=np.ones((3, 3), bool))
    agent = ns_agents.make("rats", tabular(mdp), depth=3, leaf="zero", lipschitz_p=0.1, lipschitz_r=0)
    # State 1 pays 3 wherever it leads. At depth 1 a tenth of its mass is sent on to state 2.
    assert agent.action_values(0, 0) == pytest.approx([3 + 0.9 * 3 + 0.1 * -10])


@pytest.mark.parametrize("name", ["rats", "dp-snapshot", "oracle", "dp-nsmdp"])
@pytest.mark.parametrize("options", [{}, {"terminal": [S - 1], "discount": 0.9}])
def test_only_dp_nsmdp_sees_the_future(name, options):
    rng = np.random.default_rng(1)
    P, r = random_rows(rng, 12, S, A, S), rng.random((12, S, A, S))
    params = {"lipschitz_p": 0.1, "lipschitz_r": 0.1} if name == "rats" else {}
    seen = []
    for later in range(4, 12):
        order, everywhere = [0, 1, 2, 3, later], np.ones((S, S), bool)
        mdp = NonStationaryMDP.from_snapshots(
            P[order], r[order], range(5), 20, interpolate=True, successors=everywhere, **options
        )
        agent = ns_agents.make(name, tabular(mdp), **params)
        seen.append([agent.actions(range(S), t) for t in range(4)])
    assert np.all(np.array(seen) == seen[0]) == (name != "dp-nsmdp")


def test_the_rollout_leaf_is_the_value_of_random_play_less_the_drift():
    env = gym.make("ns_envs/Bridge-v0")
    mdp = env.unwrapped.mdp
    agent = ns_agents.make("rats", env, depth=1, leaf="rollout", rollout_steps=400, lipschitz_p=0.01)
    P, r = mdp.P(1), mdp.r(1)
    random_play = np.linalg.solve(np.eye(40) - 0.9 * P.mean(axis=1), r.mean(axis=1))
    leaves = (random_play - 0.01 / (1 - 0.9)) * ~mdp.terminal
    np.testing.assert_allclose(agent.action_values(21, 1), r[21] + 0.9 * P[21] @ leaves, atol=1e-9)


@pytest.mark.parametrize("task", ["Queue-Drift", "Inventory-Lipschitz", "GridWorld-Drift"])
def test_rats_stays_near_the_oracle_under_gradual_drift(task):
    env = gym.make(f"ns_envs/{task}-v0", horizon=5000)
    rats, best, random = (
        ns_agents.run(ns_agents.make(name, env), env, regret=False).earned[-1]
        for name in ("rats", "oracle", "random")
    )
    assert abs(best - rats) < 0.05 * (best - random)


def test_the_oracle_attains_each_snapshots_gain():
    env = gym.make("ns_envs/Queue-Drift-v0", horizon=10_000)
    mdp, agent = env.unwrapped.mdp, ns_agents.make("oracle", env)
    states = np.arange(mdp.n_states)
    for t in (9999, 0, 8191, 8192, 4000, 20_000):
        chosen = states, agent.actions(states, t)
        stationary = np.linalg.matrix_power(mdp.P(t)[chosen], 2**16)[0]
        assert stationary @ mdp.r(t)[chosen] == pytest.approx(mdp.optimal_gains(t, t + 1)[0], abs=1e-7)


def test_the_oracle_reuses_its_policies_within_a_bound(monkeypatch):
    env = gym.make("ns_envs/Queue-Drift-v0", horizon=20_000)
    first = ns_agents.run(ns_agents.make("oracle", env), env, regret=False)
    with monkeypatch.context() as patch:
        patch.setattr(oracle, "best_actions", None)
        again = ns_agents.run(ns_agents.make("oracle", env), env, regret=False)
    monkeypatch.setattr(oracle, "CACHE_BYTES", 50_000)
    env.unwrapped.mdp.cache.clear()
    bounded = ns_agents.run(ns_agents.make("oracle", env), env, regret=False)
    (kept,) = (value for name, value in env.unwrapped.mdp.cache.items() if str(name).endswith(" policies"))
    assert 0 < len(kept) < 3
    np.testing.assert_array_equal([again.actions, bounded.actions], [first.actions] * 2)


@pytest.mark.parametrize("name", ["oracle", "rats", "dp-nsmdp"])
@pytest.mark.parametrize("noise", [None, "bernoulli"])
def test_episodic_play_has_the_return_of_the_best_of_all_policies(name, noise):
    rng = np.random.default_rng(2)
    P, r = random_rows(rng, 2, 3, A, 3), rng.random((2, 3, A))
    mdp = NonStationaryMDP.from_snapshots(P, r, [0, 3], 6, episode_length=3, reward_noise=noise)
    env, states, means = tabular(mdp), np.arange(3), []
    for policy in itertools.product(itertools.product(range(A), repeat=3), repeat=3):
        values = np.zeros(3)
        for actions in policy:
            values = r[1, states, actions] + P[1, states, actions] @ values
        means.append(values[0])
    agent = ns_agents.make(name, env, **({} if name == "oracle" else {"depth": 2}))
    law = ns_agents.return_distribution(agent, env, t=3)
    assert (law.mean, law.probabilities.sum()) == pytest.approx((max(means), 1))
    assert noise is None or law.values.tolist() == [0, 1, 2, 3]


def test_the_own_clock_skips_with_an_early_termination_and_rewinds_at_the_horizon():
    rng = np.random.default_rng(3)
    P, r = random_rows(rng, 10, S, A, S), rng.normal(size=(10, S, A))
    env = tabular(NonStationaryMDP.from_snapshots(P, r, range(0, 40, 4), 40, episode_length=4, terminal=[1]))
    agent, told = (ns_agents.make("oracle", env) for _ in range(2))
    state, info = env.reset(seed=0)
    for _ in range(150):
        agent.policy()
        action = agent.act(state)
        assert action == told.act(state, info["t"])
        next_state, reward, *ended, info = env.step(action)
        agent.observe(state, action, reward, next_state, *ended)
        state, info = env.reset() if any(ended) else (next_state, info)


@pytest.mark.parametrize(
    "bad",
    [
        {"depth": 0},
        {"depth": 2.5},
        {"lipschitz_p": -1},
        {"lipschitz_r": np.inf},
        {"adversary": "greedy"},
        {"backup": "clean"},
        {"leaf": 0},
        {"rollout_steps": 0},
    ],
)
def test_bad_parameters_are_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ns_agents.make("rats", gym.make("ns_envs/Bridge-v0"), **bad)


def test_what_cannot_be_planned_is_refused():
    bridge, queue = gym.make("ns_envs/Bridge-v0"), gym.make("ns_envs/Queue-Stationary-v0", horizon=100)
    with pytest.raises(ValueError, match="needs the model"):
        ns_agents.make("rats", gym.make("FrozenLake-v1"))
    with pytest.raises(ValueError, match="episodes that end"):
        ns_agents.return_distribution(ns_agents.make("oracle", queue), queue)
    with pytest.raises(ValueError, match="not a planner"):
        ns_agents.return_distribution(ns_agents.make("random", bridge), bridge)
    with pytest.raises(ValueError, match="was made for"):
        ns_agents.return_distribution(ns_agents.make("oracle", queue), bridge)
    for state, t in [(40, 0), (20, -1), (20, 0.5)]:
        with pytest.raises(ValueError, match="is not allowed"):
            ns_agents.make("rats", bridge).act(state, t)


@pytest.mark.parametrize("successors", [None, np.ones((3, 3), bool)])
def test_the_adversary_pays_the_reward_of_a_move_that_functions_make_only_later(successors):
    early, late = np.eye(3)[[1, 1, 2], None], np.eye(3)[[1, 2, 2], None]
    r = np.broadcast_to([0.0, 0.0, -8.0], (3, 1, 3))
    mdp = NonStationaryMDP.from_functions(
        lambda t: early if t < 900 else late, lambda t: r, 1000, terminal=[2], successors=successors
    )
    agent = ns_agents.make("rats", tabular(mdp), depth=2, lipschitz_p=0.25, lipschitz_r=0)
    assert agent.action_values(0, t=0) == pytest.approx([0.25 * -8])


def test_a_second_run_reads_the_policy_of_its_own_first_step():
    env = gym.make("ns_envs/RandomMDP-Piecewise-v0", horizon=50)
    agent = ns_agents.make("oracle", env)
    first, second = (ns_agents.run(agent, env, checkpoints=2).policies for _ in range(2))
    assert np.array_equal(first, second)


def test_a_return_is_refused_on_another_model_but_not_on_a_copy():
    agent = ns_agents.make("dp-snapshot", gym.make("ns_envs/Bridge-v0", epsilon=0.5))
    law = ns_agents.return_distribution(agent, gym.make("ns_envs/Bridge-v0", epsilon=0.5))
    assert law.mean == pytest.approx(-0.45)
    with pytest.raises(ValueError, match="Make it from this environment"):
        ns_agents.return_distribution(agent, gym.make("ns_envs/Bridge-v0", epsilon=1.0))


@pytest.mark.parametrize("other", [{"horizon": 200}, {"drift_seed": 1}, {"episode_length": 10}])
def test_a_run_is_refused_on_another_model_but_not_on_a_copy(other):
    queue = functools.partial(gym.make, "ns_envs/Queue-Drift-v0", horizon=100)
    agent = ns_agents.make("oracle", queue())
    assert len(ns_agents.run(agent, queue()).regret) == 100
    with pytest.raises(ValueError, match="plans in the model that it was made for"):
        ns_agents.run(agent, queue(**other))
