import itertools
import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ns_agents
from literal_ns_nac import literal_ns_nac
from ns_envs import NonStationaryMDP
from ns_envs.kernels.rng import uniform_at


def switching_env(horizon, low=0.0, width=1.0, shape=(6, 3)):
    rng = np.random.default_rng(0)
    P = rng.dirichlet(np.full(shape[0], 0.5), (2, *shape))
    r = low + width * rng.random((2, *shape))
    mdp = NonStationaryMDP.from_snapshots(P, r, [0, horizon // 2], horizon)
    return gym.make("ns_envs/Tabular-v0", mdp=mdp)


def literal_steps(env, agent, settings):
    """The transcription, fed the agent's own uniform draws and the noise of seed 0."""
    stream = agent.memory.status["rng"][0]
    draws = (uniform_at(stream, offset) for offset in itertools.count(1))
    shape, horizon = (agent.n_states, agent.n_actions), agent.horizon
    start, _ = env.reset(seed=0)
    return literal_ns_nac(lambda s, a: env.step(a)[:2], draws.__next__, start, shape, horizon, **settings)


def test_equals_the_literal_rule_for_100_000_steps():
    settings = {"critic_lr": 0.1, "actor_lr": 0.002, "gain_lr": 0.05, "restarts": 3, "radius": 0.5}
    env = switching_env(100_000, low=-1, width=3)
    agent = ns_agents.make("ns-nac", env, **settings)
    actions, on_the_sphere = [], 0
    for action, q, policy in literal_steps(env, agent, settings):  # noqa: B007
        actions.append(action)
        on_the_sphere += np.linalg.norm(q) > 0.5 - 1e-12
    run = ns_agents.run(agent, env, regret=False)
    assert on_the_sphere > 10_000
    np.testing.assert_array_equal(run.actions, actions)
    np.testing.assert_allclose(agent.q, q, atol=1e-9)
    np.testing.assert_allclose(agent.policy(), policy, atol=1e-7)


@given(
    critic_lr=st.floats(0, 1),
    actor_lr=st.floats(0, 0.5),
    gain_lr=st.floats(0, 1),
    restarts=st.sampled_from([1, 2, 7, 60]),
    radius=st.sampled_from([1e-6, 0.05, 1.0, math.inf]),
)
def test_tables_equal_the_literal_rule_after_every_step(**settings):
    env, twin = switching_env(60), switching_env(60)
    agent = ns_agents.make("ns-nac", env, **settings)
    restart_steps = {math.ceil(i * 60 / settings["restarts"]) for i in range(settings["restarts"])}
    state, _ = env.reset(seed=0)
    for done, (action, q, policy) in enumerate(literal_steps(twin, agent, settings), 1):
        assert agent.act(state) == action
        next_state, reward, *flags, _ = env.step(action)
        agent.observe(state, action, reward, next_state, *flags)
        state = next_state
        np.testing.assert_allclose(agent.q, 0 if done in restart_steps else q, atol=1e-10)
        np.testing.assert_allclose(agent.policy(), 1 / 3 if done in restart_steps else policy, atol=1e-10)


def test_the_preset_has_the_published_settings():
    agent = ns_agents.make("ns-nac", switching_env(64_000), preset="paper", budget=64)
    assert (agent.critic_lr, agent.gain_lr, agent.actor_lr) == pytest.approx((0.1, 0.1, 0.001**0.5))
    assert agent.restarts == round(32 * 64_000 ** (1 / 6))
    assert agent.radius == math.inf


@pytest.mark.parametrize("budget", [0, 1e9])
def test_extreme_budgets_give_usable_settings(budget):
    agent = ns_agents.make("ns-nac", switching_env(100), budget=budget, reward_range=(0, 1))
    assert all(0 < step <= 1 for step in (agent.critic_lr, agent.actor_lr, agent.gain_lr))
    assert 1 <= agent.restarts <= 100


def test_the_default_does_not_depend_on_the_units_of_reward():
    plain, shifted = switching_env(3000), switching_env(3000, low=100, width=8)
    first = ns_agents.make("ns-nac", plain, budget=4)
    second = ns_agents.make("ns-nac", shifted, budget=4)
    runs = ns_agents.run(first, plain, regret=False), ns_agents.run(second, shifted, regret=False)
    np.testing.assert_array_equal(runs[0].actions, runs[1].actions)
    np.testing.assert_allclose(second.q, 8 * first.q, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("critic_lr", 1.5),
        ("actor_lr", -1),
        ("gain_lr", math.nan),
        ("restarts", 0),
        ("restarts", 101),
        ("radius", 0),
    ],
)
def test_bad_parameters_are_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        ns_agents.make("ns-nac", switching_env(100), **{name: value})
