"""With preset="sb3", the JAX agents make the updates that SB3 makes from the same weights and steps."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger

import ns_agents
from ns_agents.deep.jax_dqn import JaxDQN
from ns_agents.deep.jax_ppo import JaxPPO


class Played(gym.Wrapper):
    """Keeps each step as `observe` takes it."""

    def reset(self, **options):
        self.steps = getattr(self, "steps", [])
        self.state, info = self.env.reset(**options)
        return self.state, info

    def step(self, action):
        result = self.env.step(action)
        self.steps.append((self.state, action, result[1], result[0], *result[2:4]))
        self.state = result[0]
        return result


def linear(*modules):
    return [x for module in modules for x in module.modules() if isinstance(x, torch.nn.Linear)]


def flat(layers):
    return np.concatenate(
        [x.detach().numpy().ravel() for layer in layers for x in (layer.weight.T, layer.bias)]
    )


def load(layers, head, weights):
    for layer, (matrix, bias) in zip(layers, head.unravel(np.array(weights)), strict=True):
        layer.load_state_dict({"weight": torch.tensor(matrix.T), "bias": torch.tensor(bias)})


@pytest.mark.parametrize(("twin", "algorithm"), [(JaxPPO, sb3.PPO), (JaxDQN, sb3.DQN)])
def test_the_preset_holds_the_librarys_settings(twin, algorithm):
    own = twin.defaults | twin.presets["sb3"]
    theirs = algorithm.__init__.__defaults__
    theirs = dict(zip(algorithm.__init__.__code__.co_varnames[3:], theirs, strict=False))
    assert own == {
        name: (theirs | {"centre": False, "log_std_init": 0})[name] for name in [*own, *twin.tunable]
    }


LIMITS = {"CartPole-v1": 20, "Pendulum-v1": 17}


@pytest.mark.parametrize("task", LIMITS)
def test_ppo_learns_from_a_rollout_as_sb3_does(task, monkeypatch):
    """The rollout has time limits, terminations or clipped actions, and ratios that get clipped."""
    settings = {"n_steps": 96, "batch_size": 32, "n_epochs": 2, "ent_coef": 0.1, "learning_rate": 0.01}
    settings["clip_range"] = 0.03
    env = Played(gym.make(task, max_episode_steps=LIMITS[task]))
    agent = ns_agents.make("jax-ppo", env, preset="sb3", **settings)
    model = sb3.PPO("MlpPolicy", env, seed=0, device="cpu", **settings)
    model.set_logger(Logger(None, []))
    policy = model.policy
    actor = linear(policy.mlp_extractor.policy_net, policy.action_net)
    critic = linear(policy.mlp_extractor.value_net, policy.value_net)
    load(actor, agent.actor, agent.nets.actor.weights)
    load(critic, agent.critic, agent.nets.critic.weights)
    before = flat(actor)
    shuffler = np.random.default_rng(7)
    monkeypatch.setattr(np.random, "permutation", shuffler.permutation)
    model.learn(96)

    agent.generator = np.random.default_rng(7)
    for step, drawn in zip(env.steps, model.rollout_buffer.actions, strict=True):
        agent._drawn = np.asarray(step[1]).tobytes(), drawn
        agent.observe(*step)
    assert any(step[5] for step in env.steps)
    assert any(step[4] if task == "CartPole-v1" else abs(step[1]) == 2 for step in env.steps)
    assert model.logger.name_to_value["train/clip_fraction"] > 0
    assert np.abs(flat(actor) - before).mean() > 0.003
    np.testing.assert_allclose(agent.nets.actor.weights, flat(actor), atol=2e-5)
    np.testing.assert_allclose(agent.nets.critic.weights, flat(critic), atol=2e-5)
    if agent.continuous:
        np.testing.assert_allclose(agent.nets.log_std.weights, policy.log_std.detach(), atol=2e-5)


def test_dqn_learns_from_its_steps_as_sb3_does():
    """SB3 plays, and replays the steps that the twin will draw. So the schedules are compared too."""
    settings = {"learning_starts": 10, "target_update_interval": 12, "tau": 0.5, "learning_rate": 0.003}
    settings |= {"max_grad_norm": 0.2, "buffer_size": 100}
    env = Played(gym.make("CartPole-v1", max_episode_steps=17))
    agent = ns_agents.make("jax-dqn", env, preset="sb3", horizon=60, **settings)
    model = sb3.DQN("MlpPolicy", env, seed=0, device="cpu", **settings)
    model.set_logger(Logger(None, []))
    for network in model.q_net, model.q_net_target:
        load(linear(network), agent.head, agent.net.weights)
    before, buffer, drawer = flat(linear(model.q_net)), model.replay_buffer, np.random.default_rng(7)
    buffer.sample = lambda n, env: buffer._get_samples((drawer.random(n) * buffer.pos).astype(int))
    model.learn(60)

    agent.generator = np.random.default_rng(7)
    for step in env.steps:
        agent.observe(*step)
    assert any(step[4] for step in env.steps)
    assert any(step[5] for step in env.steps)
    assert np.abs(flat(linear(model.q_net)) - before).mean() > 0.003
    np.testing.assert_allclose(agent.net.weights, flat(linear(model.q_net)), atol=2e-5)
    np.testing.assert_allclose(agent.target, flat(linear(model.q_net_target)), atol=2e-5)
    assert agent.epsilon == model.exploration_rate
