"""PPO (Schulman et al., 2017) in JAX, with the parameters and the order of steps of SB3's.

error     = r - mean reward + gamma V(s') - V(s)
advantage = error + gamma gae_lambda (the next step's advantage), within a rollout of `n_steps`
ratio     = pi(a | s) / pi_old(a | s)
loss      = -min(ratio advantage, clip(ratio) advantage) + vf_coef (V - return)^2 - ent_coef entropy

Continuous actions are Gaussian, with a learnt deviation that is the same in every state, and then clipped.
"""

import bisect
import dataclasses
import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.deep.jax_agent import JaxAgent, spoilt
from ns_agents.deep.libraries import compiled, jax, jnp, on_cpu, optax
from ns_agents.deep.network import MLP, Head, Mirror
from ns_agents.deep.plasticity import Learning, Remedy
from ns_agents.deep.sb3_tuned import LIBRARY_PPO, LINEAR_QUADRATIC_PPO, PPOAgent
from ns_envs import checks

REWARD, GOES_ON, SAME_EPISODE, STATE = range(4)  # a stored step's columns. Then the next state and the action
ADVANTAGE, RETURN, OLD_LOG_CHANCE = range(3)  # what `assess` puts in place of the first three
ADAM_EPSILON = 1e-5
CONSTANTS = ("gamma", "gae_lambda", "learning_rate", "clip_range", "vf_coef", "ent_coef", "max_grad_norm")


class Parts(NamedTuple):
    """Something of each thing that is learnt."""

    actor: Any
    critic: Any
    log_std: Any  # empty if actions are discrete


def adam(weights: Any) -> Any:
    return optax.scale_by_adam().init(weights)


def columns(head: Head, steps: Any) -> list[Any]:
    """The states, next states and actions of some stored steps."""
    return jnp.split(steps[:, STATE:], [head.encoding.width, 2 * head.encoding.width], axis=1)


def log_chance_and_entropy(outputs: Any, log_std: Any, actions: Any) -> tuple[Any, Any]:
    if log_std.size:
        densities = jax.scipy.stats.norm.logpdf(actions, outputs, jnp.exp(log_std))
        return densities.sum(axis=1), (log_std + math.log(2 * math.pi * math.e) / 2).sum()
    logs = jax.nn.log_softmax(outputs)
    taken = actions == jnp.arange(outputs.shape[1])
    return (logs * taken).sum(axis=1), -(jnp.exp(logs) * logs).sum(axis=1)


def assess(actor: Head, critic: Head, weights: Parts, constants: Any, rollout: Any) -> Any:
    """The rollout, with each step's advantage, return and chance under the policy that played it."""
    gamma, gae_lambda = constants[:2]
    rows, next_rows, actions = columns(actor, rollout)
    values, next_values = (critic.apply(weights.critic, x)[:, 0] for x in (rows, next_rows))
    errors = rollout[:, REWARD] + gamma * rollout[:, GOES_ON] * next_values - values
    _, advantages = jax.lax.scan(
        lambda later, step: (step[0] + step[1] * later,) * 2,
        jnp.zeros_like(gamma),
        (errors, gamma * gae_lambda * rollout[:, SAME_EPISODE]),
        reverse=True,
    )
    log_chances, _ = log_chance_and_entropy(actor.apply(weights.actor, rows), weights.log_std, actions)
    return jnp.column_stack([advantages, advantages + values, log_chances, rollout[:, STATE:]])


def update(
    actor: Head, critic: Head, remedy: Remedy, normalise: bool, nets: Parts, constants: Any, batches: Any
) -> Parts:
    """A step of Adam on each batch in turn."""
    learning_rate, clip_range, vf_coef, ent_coef, max_grad_norm = constants[2:]

    def step(nets: Parts, batch: Any) -> tuple[Parts, None]:
        rows, _, actions = columns(actor, batch)
        advantages = batch[:, ADVANTAGE]
        if normalise and len(batch) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8)

        def loss_of(weights: Parts) -> Any:
            outputs = actor.apply(weights.actor, rows)
            log_chances, entropy = log_chance_and_entropy(outputs, weights.log_std, actions)
            ratios = jnp.exp(log_chances - batch[:, OLD_LOG_CHANCE])
            gains = jnp.minimum(ratios * advantages, ratios.clip(1 - clip_range, 1 + clip_range) * advantages)
            errors = critic.apply(weights.critic, rows)[:, 0] - batch[:, RETURN]
            penalty = remedy.penalty(weights.actor, nets.actor.memory)
            penalty += remedy.penalty(weights.critic, nets.critic.memory)
            return (vf_coef * errors**2 - gains - ent_coef * entropy).mean() + penalty

        def descend(net: Learning, gradient: Any) -> Learning:
            change, moments = optax.scale_by_adam(eps=ADAM_EPSILON).update(gradient, net.optimiser)
            return Learning(spoilt(net.weights - learning_rate * change, loss), moments, net.memory)

        loss, gradients = jax.value_and_grad(loss_of)(weights_of(nets))
        gradients, _ = optax.clip_by_global_norm(max_grad_norm).update(gradients, None)
        new = Parts(*map(descend, nets, gradients))
        renewed = remedy.renew(actor, new.actor, rows), remedy.renew(critic, new.critic, rows)
        return Parts(*renewed, new.log_std), None

    return jax.lax.scan(step, nets, batches)[0]


def weights_of(nets: Parts) -> Parts:
    return Parts(*(net.weights for net in nets))


class JaxPPO(JaxAgent):
    """PPO in JAX, for `Discrete` or `Box` actions, with the settings of `ppo` and centred rewards.

    It takes the parameters of `JaxAgent`. Its settings have the names and meanings of those of SB3's PPO,
    and `preset="sb3"` gives SB3's values. The actor and the critic are separate networks, by default with
    two tanh layers of 64 units, or ReLU layers on a linear-quadratic task.
    """

    tunable = PPOAgent.tunable
    defaults = PPOAgent.defaults | {"centre": True, "vf_coef": 0.5, "max_grad_norm": 0.5, "log_std_init": 0.0}
    by_setting = PPOAgent.by_setting | {
        "linear-quadratic": LINEAR_QUADRATIC_PPO
        | {"log_std_init": -2.0, "network": MLP(activation="relu", orthogonal=0.01)}
    }
    limits = {
        "gamma": (0, 1),
        "gae_lambda": (0, 1),
        "max_grad_norm": (1e-9, np.inf),
        "log_std_init": (-20, 20),
    }
    presets = {"sb3": LIBRARY_PPO | {"centre": False}}
    default_network = MLP(activation="tanh", orthogonal=0.01)

    def __init__(self, env: gym.Env, seed: int = 0, **options: Any) -> None:
        space: Any = env.action_space
        self.continuous = isinstance(space, gym.spaces.Box) and space.dtype.kind == "f"
        if not (self.continuous or isinstance(space, gym.spaces.Discrete)):
            raise ValueError(f'JaxPPO needs Discrete actions or a Box of floats, not {space}. Use "ppo".')
        super().__init__(env, seed, **options)
        settings, outputs = self.settings, gym.spaces.flatdim(space)
        self._action_at = STATE + 2 * self.encoding.width
        shape = settings["n_steps"], self._action_at + (outputs if self.continuous else 1)
        checks.fits_in_memory(
            f"n_steps={shape[0]}", 4 * shape[0] * (shape[1] + self.encoding.inputs), "Lower it."
        )
        self.rollout = np.zeros(shape, np.float32)

        valuer = self.network
        if isinstance(valuer, MLP) and valuer.orthogonal is not None:
            valuer = dataclasses.replace(valuer, orthogonal=1.0)
        self.actor, actor = self.new_network(outputs, adam)
        self.critic, critic = self.new_network(1, adam, valuer)
        log_std = on_cpu(np.full(outputs * self.continuous, settings["log_std_init"], np.float32))
        self.nets = Parts(actor, critic, Learning(log_std, compiled(adam)(log_std), None))
        self.pi = Mirror(self.actor, actor.weights)
        self._constants = on_cpu(np.array([settings[name] for name in CONSTANTS], np.float32))
        self._drawn: tuple[Any, Any] = None, None  # the last continuous action, clipped and as drawn
        self._refresh()

    def choose(self, state: Any, stage: int, generator: np.random.Generator | None) -> Any:
        space: Any = self.action_space
        if self.continuous:
            drawn = self.pi(state, stage)
            if generator:
                drawn = drawn + self._std * generator.standard_normal(len(drawn), np.float32)
            action = np.minimum(np.maximum(drawn.reshape(space.shape), space.low), space.high)
            if generator is self.generator:
                self._drawn = action.tobytes(), drawn
            return action
        if not generator:
            return int(space.start + self.pi(state, stage).argmax())
        key = (int(state), self.encoding.stages and stage) if self.encoding.one_hot else None
        sums = self._sums.get(key)
        if sums is None:
            sums = self._odds(state, stage).cumsum().tolist()
            if key:
                self._sums[key] = sums
        return int(space.start) + bisect.bisect(sums, generator.random() * sums[-1], 0, len(sums) - 1)

    def probabilities(self, state: Any, stage: int) -> np.ndarray:
        odds = self._odds(state, stage).astype(float)
        return odds / odds.sum()

    def learn(self, state: Any, action: Any, reward: float, next_state: Any, final: bool, last: bool) -> None:
        space: Any = self.action_space
        row, encoding = self.rollout[(self.steps - 1) % len(self.rollout)], self.encoding
        row[REWARD], row[GOES_ON], row[SAME_EPISODE] = reward, not final, not last
        encoding.write(row, state, self.stage, STATE)
        encoding.write(row, next_state, self.stage + 1, STATE + encoding.width)
        if self.continuous:  # the policy's chance is that of the draw, before it was clipped
            played = np.asarray(action, space.dtype)
            row[self._action_at :] = self._drawn[1] if played.tobytes() == self._drawn[0] else played.ravel()
        else:
            row[self._action_at] = action - space.start
        if self.steps % len(self.rollout) == 0:
            self.train(self.rollout.copy())

    def train(self, rollout: np.ndarray) -> None:
        """Some epochs of updates, on a copy of the rollout."""
        settings, heads = self.settings, (self.actor, self.critic)
        rollout[:, REWARD] -= self.mean_reward
        rollout = np.asarray(compiled(assess, *heads)(weights_of(self.nets), self._constants, rollout))
        steps = compiled(update, *heads, self.remedy, settings["normalize_advantage"], donate=True)
        size = min(settings["batch_size"], len(rollout))
        for _ in range(settings["n_epochs"]):
            shuffled = rollout.take(self.generator.permutation(len(rollout)), axis=0)
            whole = len(rollout) // size * size
            self.nets = steps(
                self.nets, self._constants, shuffled[:whole].reshape(-1, size, rollout.shape[1])
            )
            if whole < len(rollout):
                self.nets = steps(self.nets, self._constants, shuffled[None, whole:])
        self._refresh()

    def diagnostics(self) -> dict[str, float]:
        held = np.arange(len(self.rollout)) % max(self.steps, 1)
        rows = self.rollout[held, STATE : STATE + self.encoding.width]
        return self.dead_units(rows, (self.actor, self.nets.actor), (self.critic, self.nets.critic))

    def _odds(self, state: Any, stage: int) -> np.ndarray:
        logits = self.pi(state, stage)
        return np.exp(logits - logits[logits.argmax()])

    def _refresh(self) -> None:
        """Act by the latest weights."""
        self.pi.load(self.nets.actor.weights)
        self.check_finite(self.pi.weights[0])
        self._std = np.exp(np.asarray(self.nets.log_std.weights))
        self._sums: dict[Any, list[float]] = {}  # the running sums of the odds, for each state met since
