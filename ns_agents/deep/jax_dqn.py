"""DQN (Mnih et al., Nature 2015) in JAX, with the parameters and the order of steps of SB3's.

target = r - mean reward + gamma max Q_target(s', .)
loss   = mean Huber(Q(s, a) - target), over a batch drawn from the last `buffer_size` steps
"""

from typing import Any

import gymnasium as gym
import numpy as np

from ns_agents.deep.jax_agent import JaxAgent, spoilt
from ns_agents.deep.libraries import compiled, jax, jnp, on_cpu, optax
from ns_agents.deep.network import Head, Mirror
from ns_agents.deep.plasticity import Learning, Remedy
from ns_agents.deep.sb3_tuned import DQNAgent
from ns_envs import checks

ACTION, REWARD, GOES_ON, STATE = range(4)  # the columns of a stored step. The next state comes last
RECENT = 256  # steps on which units are judged dead


def adam(weights: Any) -> Any:
    return optax.scale_by_adam().init(weights)


def update(head: Head, remedy: Remedy, net: Learning, target: Any, constants: Any, batch: Any) -> Learning:
    learning_rate, gamma, max_grad_norm = constants
    rows, next_rows = jnp.split(batch[:, STATE:], 2, axis=1)
    targets = batch[:, REWARD] + gamma * batch[:, GOES_ON] * head.apply(target, next_rows).max(axis=1)
    taken = jax.nn.one_hot(batch[:, ACTION].astype(int), head.outputs)

    def loss_of(weights: Any) -> Any:
        values = (head.apply(weights, rows) * taken).sum(axis=1)
        return optax.huber_loss(values, targets).mean() + remedy.penalty(weights, net.memory)

    loss, gradient = jax.value_and_grad(loss_of)(net.weights)
    gradient, _ = optax.clip_by_global_norm(max_grad_norm).update(gradient, None)
    step, moments = optax.scale_by_adam().update(gradient, net.optimiser)
    net = remedy.renew(head, Learning(net.weights - learning_rate * step, moments, net.memory), rows)
    return net._replace(weights=spoilt(net.weights, loss))


def follow(target: Any, weights: Any, tau: Any) -> Any:
    return optax.incremental_update(weights, target, tau)


class JaxDQN(JaxAgent):
    """DQN in JAX, for `Discrete` actions, with a short memory and centred rewards.

    It takes the parameters of `JaxAgent`. Its settings have the names and meanings of those of SB3's DQN,
    and `preset="sb3"` gives SB3's values. The default network has two ReLU layers of 64 units.
    """

    tunable = DQNAgent.tunable | {  # centred rewards allow a longer view
        name: DQNAgent.tunable[name]._replace(default=value)
        for name, value in {"gamma": 0.96, "buffer_size": 1000, "target_update_interval": 16}.items()
    }
    by_setting = DQNAgent.by_setting
    defaults = {
        "centre": True,
        "batch_size": 32,
        "train_freq": 4,
        "learning_starts": 100,
        "tau": 1.0,
        "exploration_initial_eps": 1.0,
        "exploration_fraction": 0.0,
        "max_grad_norm": 10.0,
    }
    limits = {"learning_starts": (0, np.inf), "max_grad_norm": (1e-9, np.inf)} | dict.fromkeys(
        ["gamma", "tau", "exploration_initial_eps", "exploration_final_eps", "exploration_fraction"], (0, 1)
    )
    presets = {
        "sb3": {
            "centre": False,
            "learning_rate": 1e-4,
            "gamma": 0.99,
            "buffer_size": 1_000_000,
            "target_update_interval": 10_000,
            "exploration_final_eps": 0.05,
            "exploration_fraction": 0.1,
        }
    }

    def __init__(self, env: gym.Env, seed: int = 0, **options: Any) -> None:
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise ValueError(f'DQN needs Discrete actions, not {env.action_space}. Use "jax-ppo" or "sac".')
        super().__init__(env, seed, **options)
        settings = self.settings
        if settings["exploration_fraction"] and self.horizon is None:
            raise ValueError(
                "exploration_fraction is a share of the horizon. Pass it, as in horizon=100_000."
            )
        self._n_actions, self._first_action = int(env.action_space.n), int(env.action_space.start)
        shape = settings["buffer_size"], STATE + 2 * self.encoding.width
        for name in ("buffer_size", "batch_size"):
            checks.fits_in_memory(f"{name}={settings[name]}", 4 * settings[name] * shape[1], "Lower it.")
        self.replay = np.zeros(shape, np.float32)
        self.head, self.net = self.new_network(self._n_actions, adam)
        self.q = Mirror(self.head, self.net.weights)
        self.target = on_cpu(self.q.weights.copy())
        self._constants = on_cpu(
            np.array([settings[x] for x in ("learning_rate", "gamma", "max_grad_norm")], np.float32)
        )

    @property
    def epsilon(self) -> float:
        """The chance that the coming action is random."""
        settings = self.settings
        if self.steps < settings["learning_starts"]:
            return 1.0
        end, span = settings["exploration_final_eps"], settings["exploration_fraction"] * (self.horizon or 0)
        if self.steps >= span:
            return end
        return end + (settings["exploration_initial_eps"] - end) * (1 - self.steps / span)

    def choose(self, state: Any, stage: int, generator: np.random.Generator | None) -> int:
        if generator and generator.random() < self.epsilon:
            return self._first_action + int(generator.random() * self._n_actions)
        return self._first_action + int(self.q(state, stage).argmax())

    def probabilities(self, state: Any, stage: int) -> np.ndarray:
        greedy = np.arange(self._n_actions) == self.q(state, stage).argmax()
        return (1 - self.epsilon) * greedy + self.epsilon / self._n_actions

    def learn(self, state: Any, action: Any, reward: float, next_state: Any, final: bool, last: bool) -> None:
        settings, steps, encoding = self.settings, self.steps, self.encoding
        row = self.replay[(steps - 1) % len(self.replay)]
        row[ACTION], row[REWARD], row[GOES_ON] = action - self._first_action, reward, not final
        encoding.write(row, state, self.stage, STATE)
        encoding.write(row, next_state, self.stage + 1, STATE + encoding.width)
        if steps % settings["target_update_interval"] == 0:
            self.target = compiled(follow)(self.target, self.net.weights, settings["tau"])
        if steps % settings["train_freq"] == 0 and steps > settings["learning_starts"]:
            drawn = self.generator.random(settings["batch_size"]) * min(steps, len(self.replay))
            self.train(self.replay.take(drawn.astype(int), axis=0))

    def train(self, batch: np.ndarray) -> None:
        """One update, on a copy of some stored steps."""
        batch[:, REWARD] -= self.mean_reward
        step = compiled(update, self.head, self.remedy, donate=True)
        self.net = step(self.net, self.target, self._constants, batch)
        self.q.load(self.net.weights)
        self.check_finite(self.q.weights[0])

    def diagnostics(self) -> dict[str, float]:
        held = max(min(self.steps, len(self.replay)), 1)
        recent = (self.steps - 1 - np.arange(RECENT) % held) % len(self.replay)
        return self.dead_units(
            self.replay[recent, STATE : STATE + self.encoding.width], (self.head, self.net)
        )
