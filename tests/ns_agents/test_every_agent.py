import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

import ns_agents
import ns_envs
from ns_envs.wrappers import DriftParameters

TABULAR = [name for name in ns_agents.names() if ns_agents.agent_class(name).kind != "deep"]
LEARNERS = [name for name in TABULAR if ns_agents.agent_class(name).kind == "learner"]
TASKS = {
    "drift": ("ns_envs/Queue-Drift-v0", {"horizon": 9000}),  # longer than one block
    "episodic": ("ns_envs/RandomMDP-Piecewise-v0", {"horizon": 600, "episode_length": 5}),
}


def make_env(task="drift"):
    env_id, options = TASKS[task]
    return gym.make(env_id, **options)


def play(agent, env, state, steps):
    trajectory = []
    for _ in range(steps):
        action = agent.act(state, t=env.unwrapped.t)
        next_state, reward, terminated, truncated, _ = env.step(action)
        agent.observe(state, action, reward, next_state, terminated, truncated)
        trajectory.append((state, action, reward))
        state = env.reset()[0] if terminated or truncated else next_state
    return trajectory, state


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", TABULAR)
def test_the_compiled_run_equals_the_hand_written_loop(name, task):
    env = make_env(task)
    run = ns_agents.run(ns_agents.make(name, env, seed=3), env, seed=4, checkpoints=3)
    by_hand, _ = play(ns_agents.make(name, env, seed=3), env, env.reset(seed=4)[0], env.unwrapped.mdp.horizon)
    assert list(zip(run.states, run.actions, run.rewards, strict=True)) == by_hand


@pytest.mark.parametrize("name", TABULAR)
def test_copies_made_mid_run_go_on_alike(name):
    env = make_env()
    agent = ns_agents.make(name, env, seed=0)
    _, state = play(agent, env, env.reset(seed=0)[0], 207)
    copies = [copy.deepcopy((agent, env)), pickle.loads(pickle.dumps((agent, env)))]
    expected = play(agent, env, state, 300)
    assert [play(*pair, state, 300) for pair in copies] == [expected] * 2


@pytest.mark.parametrize("name", TABULAR)
def test_asking_for_the_policy_changes_nothing(name):
    env = make_env()
    asked, left = (ns_agents.make(name, env, seed=0) for _ in range(2))
    trajectories = []
    for agent in (asked, left):
        _, state = play(agent, env, env.reset(seed=0)[0], 300)
        if agent is asked:
            policy = agent.policy()
            assert policy.shape == (agent.n_states, agent.n_actions)
            assert policy.min() >= 0
            np.testing.assert_allclose(policy.sum(axis=1), 1)
            actions, _ = agent.predict(np.arange(agent.n_states))
            assert policy[np.arange(agent.n_states), actions].all()
            assert agent.predict(np.int64(1), deterministic=True)[0] == policy[1].argmax()
        trajectories.append(play(agent, env, state, 300))
    assert trajectories[0] == trajectories[1]


@pytest.mark.parametrize("name", TABULAR)
def test_bad_parameters_and_calls_are_refused_by_name(name):
    env = make_env()
    with pytest.raises(ValueError, match="'horizn'. Did you mean 'horizon'"):
        ns_agents.make(name, env, horizn=5)
    for constant in ns_agents.agent_class(name).tunable:
        with pytest.raises(ValueError, match=f"{constant}=-1"):
            ns_agents.make(name, env, **{constant: -1})
    with pytest.raises(ValueError, match="state=-1"):
        ns_agents.make(name, env).act(-1)


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "var-ucrl2"])
def test_learners_run_on_any_discrete_environment(name):
    env = gym.make("FrozenLake-v1")
    budget = {"budget": 0} if ns_agents.agent_class(name).told == "budget" else {}
    run = ns_agents.run(ns_agents.make(name, env, horizon=500, reward_range=(0, 1), **budget), env)
    assert len(run.rewards) == 500
    assert run.regret is None
    assert run.returns.sum() == run.rewards.sum()


def test_an_id_or_a_model_in_place_of_the_environment_is_refused():
    name = "ns_envs/Queue-Stationary-v0"
    for wrong in (name, gym.make(name).unwrapped.mdp):
        with pytest.raises(ValueError, match="is not an environment"):
            ns_agents.make("ns-nac", wrong)


class Coin(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    bias = 0.5


def test_the_horizon_is_read_from_drift_parameters():
    env = DriftParameters(Coin(), bias=ns_envs.Ramp(0, 1), horizon=70)
    assert ns_agents.make("tracker", env, reward_range=(0, 1)).horizon == 70
