"""Playing performative tasks: both regrets, the compiled loop, retraining and the search for a toll."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import ns_agents
import ns_bench
from ns_agents.performative.occupancy import regularised_occupancy
from ns_envs import PerformativeMDP, solve_average_reward

QUEUE = "ns_envs/PerformativeQueue-Piecewise-v0"


def play(name, env, seed=0, regret=True, **params):
    return ns_agents.run(ns_agents.make(name, env, seed, **params), env, seed, regret=regret)


@functools.cache
def task(name):
    return gym.make(f"ns_envs/{name}-Stationary-v0")


def late_regret(name, env, **params):
    """A step, in the last fifth, over three seeds."""
    earned = np.mean(
        [play(name, env, seed, False, **params).earned[[79_999, -1]] for seed in range(3)], axis=0
    )
    return env.unwrapped.mdp.performative_optimum().gain - (earned[1] - earned[0]) / 20_000


def test_both_regrets_are_their_definitions():
    env = gym.make(QUEUE, horizon=40, switches=1, response_rate=0.2)
    mdp, run, x, steps = env.unwrapped.mdp, play("random", env), 0.0, []
    for t, state, action in zip(run.times, run.states, run.actions, strict=True):
        P, r = mdp.snapshot(x, t).P(0), mdp.snapshot(x, t).r(0)
        best = mdp.performative_optimum(t).gain, solve_average_reward(P, r).gain[0]
        steps.append(np.subtract(best, r[state, action]))
        x += 0.2 * (mdp.impact[state, action] - x)
    np.testing.assert_allclose(np.c_[run.regret, run.snapshot_regret], np.cumsum(steps, axis=0), atol=1e-6)


def test_without_sensitivity_the_regrets_agree():
    run = play("random", gym.make(QUEUE, horizon=500, sensitivity=0))
    np.testing.assert_allclose(run.regret, run.snapshot_regret, atol=1e-5)


@pytest.mark.parametrize("name", ["oracle", "q-learning", "toll-search", "rr", "mdrr"])
def test_the_compiled_loop_gives_the_trajectory_of_step(name, monkeypatch):
    env = gym.make(QUEUE, horizon=9000)
    params = {"round_steps": 700} if name.endswith("rr") else {}
    by_step = play(name, gym.Wrapper(env), **params)
    monkeypatch.setattr(type(env.unwrapped), "step", None)
    compiled = play(name, env, **params)
    for column in ("states", "actions", "rewards", "regret"):
        np.testing.assert_array_equal(getattr(compiled, column), getattr(by_step, column))
    np.testing.assert_allclose(compiled.snapshot_regret, by_step.snapshot_regret, atol=1e-4)


@pytest.mark.parametrize("name", ns_agents.names())
def test_every_agent_plays_or_is_refused_with_the_cause(name):
    env, kind = gym.Wrapper(gym.make(QUEUE, horizon=64)), ns_agents.agent_class(name).kind
    if kind == "planner":
        with pytest.raises(ValueError, match=r"P\(t\).*before a run.*PerformativeMDP"):
            ns_agents.make(name, env)
    elif kind == "learner" or name == "a2c":
        assert len(play(name, env, regret=False).earned) == 64


def test_agents_made_for_another_task_are_refused():
    with pytest.raises(ValueError, match="told the impact"):
        ns_agents.make("toll-search", gym.make("ns_envs/Queue-Drift-v0"))
    with pytest.raises(ValueError, match="another model"):
        ns_agents.run(
            ns_agents.make("oracle", task("Recommender")), gym.make(task("Recommender").spec, sensitivity=0.1)
        )


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 4), st.sampled_from([1e-3, 0.1, 10]))
def test_retraining_meets_the_conditions_for_an_optimum(seed, n_states, n_actions, regularisation):
    """q is an occupancy, and a linear program finds none that the objective's gradient prefers."""
    rng = np.random.default_rng(seed)
    P = rng.multinomial(rng.integers(1, 9), np.full(n_states, 1 / n_states), (n_states, n_actions))
    P, r = P / P.sum(axis=2, keepdims=True), rng.random((n_states, n_actions))
    q = regularised_occupancy(P, r, regularisation, rng.normal(size=n_states + 1)).ravel()
    flow = np.repeat(np.eye(n_states), n_actions, axis=1) - P.reshape(-1, n_states).T
    rows, sums = np.vstack([flow, np.ones(r.size)]), np.eye(n_states + 1)[-1]
    np.testing.assert_allclose(rows @ q, sums, atol=1e-8)
    gradient = r.ravel() - regularisation * q
    assert gradient @ q == pytest.approx(-optimize.linprog(-gradient, A_eq=rows, b_eq=sums).fun, abs=1e-6)


@pytest.mark.parametrize(("regularisation", "last_two"), [(1, [2 / 3, 2 / 3]), (0.4, [1 / 2, 1])])
def test_exact_retraining_on_pigous_example_settles_or_cycles(regularisation, last_two):
    path = [0.0]
    for _ in range(60):
        r = np.array([[0, 1 - path[-1]]])
        path.append(regularised_occupancy(np.ones((1, 2, 1)), r, regularisation, np.zeros(2))[0, 1])
    assert sorted(path[-2:]) == pytest.approx(last_two)


@pytest.mark.parametrize(
    ("name", "estimate"), [("rr", 0.2), ("drr", 0.2), ("mdrr", (0.8 + 2 * 0.4 + 4 * 0.2) / 7)]
)
def test_each_retrainer_weighs_the_rounds_in_its_own_way(name, estimate):
    stay = np.ones((1, 2, 1))
    mdp = PerformativeMDP.from_snapshots([(stay, stay)], [([[0, 1]], [[0, 0]])], [0], 9, impact=[[0, 1]])
    own = {"rr": {}, "drr": {"rounds": 3}, "mdrr": {"rounds": 3, "growth": 2}}[name]
    env = gym.make("ns_envs/Performative-v0", mdp=mdp)
    agent = ns_agents.make(name, env, round_steps=2, regularisation=1, epsilon=0, **own)
    for reward in (0.8, 0.4, 0.2):
        assert (agent.policy()[0, 1] == 0.5) == (name != "rr" or reward == 0.8)
        agent.observe(0, 0, 0, 0)
        agent.observe(0, 1, reward, 0)
    assert agent.policy()[0, 1] == pytest.approx((1 + estimate) / 2)


@pytest.mark.parametrize(
    ("name", "random", "blind", "retrained"),
    [
        ("Recommender", 0.068, 0.211, 0.169),
        ("PerformativeInventory", 0.008, 0.015, 0.022),
        ("PerformativeQueue", 0.065, 0.054, 0.075),
    ],
)
def test_the_tasks_tell_agents_apart(name, random, blind, retrained):
    env = task(name)
    assert late_regret("random", env) == pytest.approx(random, rel=0.15)
    assert late_regret("q-learning", env, step_size=0.1) == pytest.approx(blind, rel=0.3)
    assert late_regret("rr", env, preset="paper") == pytest.approx(retrained, rel=0.5)
    assert abs(late_regret("oracle", env)) < random / 8
    assert late_regret("toll-search", env) < random * 0.6


def test_the_report_shows_a_blind_learner_ahead_by_one_regret_and_behind_by_the_other(tmp_path):
    agents = ["q-learning", "random"]
    runs = ns_bench.run(
        envs="Recommender-Stationary", agents=agents, horizon=20_000, seeds=1, out=tmp_path, workers=1
    )
    blind, random = (runs.set_index("agent").loc[name] for name in agents)
    assert blind["snapshot_regret"] < random["snapshot_regret"] / 3
    assert blind["late_relative"] > 2 * random["late_relative"] == pytest.approx(2, rel=0.3)
    assert list(tmp_path.glob("figures/*late-relative-against-snapshot-regret.pdf"))
