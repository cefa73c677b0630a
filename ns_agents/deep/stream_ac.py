"""Stream AC(lambda) (Elsayed, Vasan and Mahmood, 2024): an actor and a critic that learn from each step once.

error = r - mean reward + gamma V(s') - V(s)

Each network takes an ObGD step along a trace of its own. The critic's holds the gradients of V(s), and the
actor's those of log pi(a | s) + ent_coef sign(error) entropy.

Continuous actions are Gaussian in units that put the bounds at ±1, and are then clipped. A mean far past
a bound plays the same action whatever the noise, and so learns nothing. `pull_back` is our remedy.
"""

import bisect
import dataclasses
import itertools
import math
from typing import Any

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.deep.episodes import discount_setting, tuned_for
from ns_agents.deep.libraries import jax, jnp
from ns_agents.deep.plasticity import Learning
from ns_agents.deep.streaming import Plan, SparseMLP, Step, StreamingAgent, cleared, obgd

PAPER_NETWORK = SparseMLP((128, 128))
# `tunable` was searched with discrete actions. These take its place with continuous ones.
CONTINUOUS = {"gamma": 0.9, "trace_decay": 0.5, "kappa": 2.0, "actor_kappa": 3.0, "ent_coef": 0.01}


@dataclasses.dataclass(frozen=True)
class Update:
    continuous: bool
    pull_back: bool

    def __call__(
        self, plan: Plan, nets: tuple[Learning, ...], step: Step
    ) -> tuple[tuple[Learning, ...], Any]:
        (pi, v), (actor, critic), constants = plan.heads, nets, step.constants
        value, gradient = jax.value_and_grad(lambda w: v.apply(w, step.state)[0, 0])(critic.weights)
        error = step.reward + step.discount * v.apply(critic.weights, step.next_state)[0, 0] - value
        critic = obgd(plan.remedy, critic, gradient, error, constants["kappa"], step)

        def objective(weights: Any) -> tuple[Any, Any]:
            outputs = pi.apply(weights, step.state)[0]
            log_chance, entropy = (gaussian if self.continuous else softmax)(outputs, step)
            usual = log_chance + constants["ent_coef"] * jnp.sign(error) * entropy
            if not self.pull_back:
                return usual, False
            mean = outputs[: len(step.action)]
            inwards = jax.lax.stop_gradient(mean.clip(-1, 1) - mean)
            return jnp.where(inwards.any(), inwards @ mean, usual), inwards.any()

        gradient, pulled = jax.grad(objective, has_aux=True)(actor.weights)
        signal = jnp.where(pulled, 1, error)
        actor = obgd(plan.remedy, cleared(actor, pulled), gradient, signal, constants["actor_kappa"], step)
        return (cleared(actor, step.last | pulled), cleared(critic, step.last)), error


def softmax(outputs: Any, step: Step) -> tuple[Any, Any]:
    """The log chance of the step's action, and the policy's entropy."""
    logs = jax.nn.log_softmax(outputs)
    return logs[step.action[0].astype(int)], -jnp.exp(logs) @ logs


def gaussian(outputs: Any, step: Step) -> tuple[Any, Any]:
    """The same, less constants. Any outputs beyond the means set the deviations."""
    mean, rest = jnp.split(outputs, [len(step.action)])
    deviation = jax.nn.softplus(rest) if len(rest) else step.constants["deviation"]
    entropy = jnp.log(deviation).sum()
    return -jnp.square((step.action - mean) / deviation).sum() / 2 - entropy, entropy


class StreamAC(StreamingAgent):
    """Stream AC(lambda), for `Discrete` actions or a bounded `Box`.

    It takes the parameters of `StreamingAgent`, whose `kappa` is the critic's, and the settings below. The
    defaults for discrete actions are rounded from the best region of a search over 30 settings, on a faster
    copy of the rule. Linear-quadratic tasks have their own. Those for other continuous actions were chosen
    on such tasks without a search. Under `preset="paper"` the layers have 128 units.

    Keyword Args:
        actor_kappa (float): A larger one shortens the actor's steps.
        ent_coef (float): The weight of the policy's entropy.
        deviation (float): The noise on continuous actions, in units that put the bounds at ±1.
        learn_deviation (bool): Whether the actor learns that noise instead, as in the paper.
        pull_back (bool): Whether, while a mean action is out of bounds, the actor only moves it back.
    """

    tunable = {
        "gamma": Tunable(0.98, 0.6, 0.995, log=False),
        "trace_decay": Tunable(0.4, 0.0, 0.95, log=False),
        "kappa": Tunable(0.9, 0.1, 10),
        "actor_kappa": Tunable(0.9, 0.05, 5),
        "ent_coef": Tunable(0.25, 0.01, 1),
    }
    defaults = StreamingAgent.defaults | {"deviation": 0.1, "learn_deviation": False, "pull_back": True}
    by_setting = {
        "linear-quadratic": {
            "gamma": 0.95,
            "trace_decay": 0.2,
            "kappa": 4.0,
            "actor_kappa": 6.0,
            "deviation": 0.09,
        }
    }
    limits = StreamingAgent.limits | dict.fromkeys(["actor_kappa", "deviation"], (1e-9, math.inf))
    presets = {
        "paper": {
            "centre": False,
            "gamma": 0.99,
            "trace_decay": 0.8,
            "kappa": 2.0,
            "actor_kappa": 3.0,
            "ent_coef": 0.01,
            "learn_deviation": True,
            "pull_back": False,
        }
    }

    def __init__(self, env: gym.Env, seed: int = 0, **options: Any) -> None:
        space: Any = env.action_space
        self.continuous = isinstance(space, gym.spaces.Box) and space.dtype.kind == "f" and space.is_bounded()
        if not (self.continuous or isinstance(space, gym.spaces.Discrete)):
            raise ValueError(
                f"Stream AC needs Discrete actions or a bounded Box of floats, not {space}. "
                "Give it those with gymnasium.wrappers.TransformAction."
            )
        if options.get("preset") == "paper":
            self.default_network = PAPER_NETWORK
        elif self.continuous:
            options = CONTINUOUS | discount_setting(env) | tuned_for(self, env) | options
        super().__init__(env, seed, **options)
        self._size = size = gym.spaces.flatdim(space)
        if not self.continuous:
            self.start(Update(False, False), [size, 1])
            return
        outputs = 2 * size if self.settings["learn_deviation"] else size
        self.start(Update(True, self.settings["pull_back"]), [outputs, 1], size)
        low, high = (bound.ravel().astype(float) for bound in (space.low, space.high))
        self._middle, self._reach = (high + low) / 2, np.where(high > low, (high - low) / 2, 1)
        self._drawn: tuple[Any, Any] = None, None  # the last action, as played and as drawn

    def choose(self, state: Any, stage: int, generator: np.random.Generator | None) -> Any:
        space: Any = self.action_space
        outputs = self.outputs(state, stage)
        if not self.continuous:
            best = max(outputs)
            if not generator:
                return int(space.start) + outputs.index(best)
            sums = list(itertools.accumulate([math.exp(x - best) for x in outputs]))
            return int(space.start) + bisect.bisect(sums, generator.random() * sums[-1], 0, len(sums) - 1)
        drawn, rest = np.array(outputs[: self._size]), outputs[self._size :]
        if generator:
            deviation = np.logaddexp(0, rest) if rest else self.settings["deviation"]
            drawn += deviation * generator.standard_normal(self._size)
        action = (self._middle + self._reach * drawn).astype(space.dtype).reshape(space.shape)
        action = np.minimum(np.maximum(action, space.low), space.high)
        if generator is self.generator:
            self._drawn = action.tobytes(), drawn
        return action

    def probabilities(self, state: Any, stage: int) -> np.ndarray:
        outputs = np.array(self.outputs(state, stage))
        return np.exp(outputs - np.logaddexp.reduce(outputs))

    def learn(self, state: Any, action: Any, reward: float, next_state: Any, final: bool, last: bool) -> None:
        if not self.continuous:
            action = self.index_of(action)
        elif (played := np.asarray(action, self.action_space.dtype)).tobytes() == self._drawn[0]:
            action = self._drawn[1]  # the policy's chance is that of the draw, before it was clipped
        else:
            action = (played.reshape(self._size) - self._middle) / self._reach
        super().learn(state, action, reward, next_state, final, last)
