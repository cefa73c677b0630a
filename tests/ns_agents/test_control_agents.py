"""The agents of linear-quadratic tasks."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import ns_agents
from ns_envs.wrappers import ObserveTime, RecordRegret


def make(name, **options):
    return gym.make(f"ns_envs/{name}-v0", **options)


def play(name, env, **params):
    return ns_agents.run(ns_agents.make(name, env, seed=3, **params), env, seed=2)


@pytest.mark.parametrize("name", ["oracle", "random", "idle", "rls"])
def test_the_compiled_loop_the_python_loop_and_the_wrapper_agree(name):
    env = make("Puck-Drift", horizon=8300)
    watched = RecordRegret(env)
    compiled, by_hand = play(name, env), play(name, watched)
    np.testing.assert_equal(vars(compiled), vars(by_hand))
    assert watched.regret == pytest.approx(compiled.regret[-1])
    assert compiled.regret[-1] == pytest.approx(
        env.unwrapped.mdp.optimal_gains().sum() - compiled.rewards.sum()
    )


@pytest.mark.parametrize("task", ["Spring-Piecewise", "Puck-Drift", "Racks-Lipschitz"])
def test_the_task_tells_agents_apart(task):
    env = make(task)
    runs = {name: play(name, env).series for name in ("oracle", "rls", "idle", "random")}
    oracle, rls, idle, _ = (run["gap"][-1] / runs["random"]["gap"][-1] for run in runs.values())
    assert oracle < 1e-12 and rls < 0.02 and 0.15 < idle < 0.35
    assert runs["oracle"]["rescues"][-1] < 100 and runs["random"]["rescues"][-1] > 2000
    for run in runs.values():  # the two differ only by luck, and by the drift of P
        assert run["regret"][-1] == pytest.approx(run["gap"][-1], rel=0.02, abs=200)


def test_rls_is_least_squares_on_the_steps_that_were_not_rescues():
    env = make("Puck-Drift", horizon=200)
    agent, mdp = ns_agents.make("rls", env, memory=50, ridge=0.01, exploration=0.6), env.unwrapped.mdp
    G, C, rescues = np.zeros((6, 6)), np.zeros((6, 4)), 0
    state, _ = env.reset(seed=0)
    for t in range(200):
        agent = pickle.loads(pickle.dumps(agent)) if t == 77 else agent
        action = agent.act(state)
        following, reward, _, _, info = env.step(action)
        agent.observe(state, action, reward, following)
        z, rescues = np.append(state, action).astype(float), rescues + info["rescued"]
        if not info["rescued"]:
            G, C = 0.98 * G + np.outer(z, z), 0.98 * C + np.outer(z, following)
        state = following
    A, B = np.split(np.linalg.solve(G + 0.01 * np.eye(6), C).T, [4], axis=1)
    P = solve_discrete_are(A, B, 0.7**2 * mdp.Q(199), mdp.R(199))
    K = np.linalg.solve(mdp.R(199) + B.T @ P @ B, B.T @ P @ A)
    assert rescues > 5
    assert agent.predict(0.01 * np.eye(4), deterministic=True)[0] == pytest.approx(-0.01 * K.T, abs=1e-7)


def test_misuse_is_refused_with_the_cause():
    env = make("Spring-Drift", horizon=100)
    for name, seen, message in [
        ("rls", make("Queue-Drift", horizon=100), "supports the settings"),
        ("rls", ObserveTime(env), "own observations"),
        ("rls", gym.wrappers.TransformReward(env, lambda reward: 2 * reward), "changes rewards"),
        ("rats", env, "this is a LinearQuadraticMDP"),
        ("q-learning", env, "needs Discrete"),
    ]:
        with pytest.raises(ValueError, match=message):
            play(name, seen)
    with pytest.raises(ValueError, match="has another"):
        ns_agents.run(ns_agents.make("oracle", env), make("Spring-Drift", horizon=100, drift_seed=1))
    assert play("idle", ObserveTime(env)).regret[-1] == play("idle", env).regret[-1]


def test_deep_agents_start_from_the_settings_tuned_for_these_tasks():
    env = make("Spring-Drift", horizon=100)
    own, plain = (ns_agents.make("ppo", env, preset=preset, n_epochs=2).model for preset in (None, "sb3"))
    assert (own.gamma, own.n_epochs, own.policy.activation_fn.__name__) == (0.79, 2, "ReLU")
    assert (plain.gamma, plain.policy.activation_fn.__name__) == (0.99, "Tanh")
    assert ns_agents.make("sac", env).model.gamma == 0.9
    agent = ns_agents.make("jax-ppo", env, n_epochs=2)
    assert (agent.settings["gamma"], agent.settings["n_epochs"], agent.network.activation) == (
        0.79,
        2,
        "relu",
    )
