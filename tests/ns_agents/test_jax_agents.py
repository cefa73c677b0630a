import copy
import dataclasses
import pickle
import sys

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import ns_agents
import ns_envs

NAMES = ["jax-ppo", "jax-dqn"]


def spaces(observations=None, actions=None):
    env = gym.Env()
    env.observation_space, env.action_space = observations or Discrete(10), actions or Discrete(6)
    return env


def queue(horizon=600, **options):
    return gym.make("ns_envs/Queue-Stationary-v0", horizon=horizon, **options)


@pytest.mark.parametrize("name", NAMES)
def test_a_run_depends_only_on_its_seeds_and_copies_go_on_alike(name):
    env = queue()
    agent, twin, other = (ns_agents.make(name, env, seed=seed) for seed in (1, 1, 2))
    first, second, third = (ns_agents.run(each, env).actions.tolist() for each in (agent, twin, other))
    assert first == second != third
    copies = [copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    expected = ns_agents.run(agent, env).actions.tolist()
    assert [ns_agents.run(each, env).actions.tolist() for each in copies] == [expected] * 2


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_loss_that_is_not_finite_fails_the_run(name):
    env = queue()
    with pytest.raises(FloatingPointError, match="loss became NaN or infinite"):
        ns_agents.run(ns_agents.make(name, env, learning_rate=1e30), env)


@pytest.mark.parametrize(("centre", "value"), [(False, 10), (True, 0)])
def test_a_constant_reward_is_worth_its_discounted_sum_or_nothing_once_centred(centre, value):
    settings = {"gamma": 0.9, "target_update_interval": 32, "learning_rate": 0.003}
    agent = ns_agents.make("jax-dqn", queue(), centre=centre, **settings)
    for _ in range(4000):
        agent.observe(0, agent.act(0), 1.0, 0)
    np.testing.assert_allclose(agent.q(0, 0).max(), value, atol=0.2)


def test_ppo_plays_by_the_policy_that_it_reports():
    agent = ns_agents.make("jax-ppo", queue(), learning_rate=0.02)
    ns_agents.run(agent, queue())
    expected = agent.policy()[3]
    assert np.ptp(expected) > 0.1
    counts = np.bincount([agent.act(3) for _ in range(4000)], minlength=len(expected))
    np.testing.assert_allclose(counts / 4000, expected, atol=0.03)
    assert agent.predict(np.arange(10), deterministic=True)[0].tolist() == agent.policy().argmax(1).tolist()


def test_ppo_clips_a_continuous_action_and_learns_from_the_draw():
    agent, state = ns_agents.make("jax-ppo", spaces(actions=Box(-1, 1, (2,))), log_std_init=2), 0
    actions = []
    for _ in range(20):
        actions.append(agent.act(state))
        agent.predict(state)
        agent.observe(state, actions[-1], 0.0, state)
    agent.observe(state, [0.5, 0.25], 0.0, state)  # not the agent's own choice
    drawn = agent.rollout[:21, -2:]
    assert all(action in agent.action_space for action in actions)
    assert abs(drawn).max() > 2
    np.testing.assert_array_equal(drawn.clip(-1, 1), [*actions, [0.5, 0.25]])


@pytest.mark.parametrize("name", NAMES)
def test_other_seeds_and_settings_compile_nothing_and_memory_stays_flat(name, caplog):
    agent = ns_agents.make(name, queue())
    ns_agents.run(agent, queue())
    size = len(pickle.dumps(agent))
    with jax.log_compiles():
        agent = ns_agents.make(name, queue(), seed=9, learning_rate=1e-4, gamma=0.3, max_grad_norm=3)
        ns_agents.run(agent, queue(3000))
    assert "Compiling" not in caplog.text
    assert len(pickle.dumps(agent)) < size + 2000


@dataclasses.dataclass(frozen=True)
class Linear:
    def init(self, key, inputs, outputs):
        return {"w": jax.numpy.zeros((inputs, outputs))}

    def apply(self, weights, x):
        return x @ weights["w"]


@pytest.mark.parametrize("name", NAMES)
def test_a_network_of_ones_own_learns_to_invest_early_and_cash_in_at_the_end(name):
    """Action 0 pays 0.2; action 1 pays nothing, but makes the next step pay 0.6 more."""
    P, r = np.tile(np.eye(2), (1, 2, 1, 1)), [[[0.2, 0], [0.8, 0.6]]]
    mdp = ns_envs.NonStationaryMDP.from_snapshots(P, r, [0], 6000, episode_length=2)
    env = gym.make("ns_envs/Tabular-v0", mdp=mdp)
    agent = ns_agents.make(name, env, network=Linear(), learning_rate=0.02, plasticity="l2-init")
    first, second = ns_agents.run(agent, env, checkpoints=[5998, 5999]).policies
    assert (agent.settings["gamma"], first[0].argmax(), second[1].argmax()) == (1, 1, 0)


@pytest.mark.parametrize(
    ("name", "env", "options", "message"),
    [
        ("jax-dqn", spaces(actions=Box(-1, 1)), {}, 'Use "jax-ppo" or "sac"'),
        ("jax-ppo", spaces(actions=gym.spaces.MultiBinary(2)), {}, 'Use "ppo"'),
        ("jax-ppo", spaces(gym.spaces.Sequence(Discrete(2))), {}, "TransformObservation"),
        ("jax-ppo", spaces(), {"n_step": 8}, "Did you mean 'n_steps'"),
        ("jax-ppo", spaces(), {"n_steps": 10**12}, "GB of memory"),
        ("jax-dqn", spaces(), {"gamma": 2}, "gamma=2"),
        ("jax-dqn", spaces(), {"preset": "sb3"}, "horizon="),
        ("jax-dqn", spaces(), {"network": Linear}, "hashable object"),
        ("jax-dqn", spaces(), {"network": Linear(), "plasticity": "redo"}, "only in an MLP"),
        ("jax-dqn", spaces(), {"plasticity": {"name": "redo", "period": 0}}, "period=0"),
    ],
)
def test_what_it_cannot_take_is_refused_with_the_remedy(name, env, options, message):
    with pytest.raises(ValueError, match=message):
        ns_agents.make(name, env, **options)


@pytest.mark.parametrize("name", NAMES)
def test_a_missing_extra_gives_the_install_command(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "optax", None)
    with pytest.raises(ModuleNotFoundError, match=r"ns-envs\[jax\]"):
        ns_agents.make(name, spaces())
