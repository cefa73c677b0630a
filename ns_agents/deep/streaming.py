"""What Stream Q and Stream AC share (Elsayed, Vasan and Mahmood, 2024). Each learns from a step just once.

Three things keep that stable: a sparse, normalised network, scaled data, and a bounded step, called ObGD:

    z  = gamma lambda z + gradient
    w += error z min(learning_rate, 1 / (kappa max(|error|, 1) |z|_1))

Each call into JAX has a price, and so has each array passed. A step is therefore one call on one vector,
and that call also works out the outputs that the next action needs.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.deep.encoding import Encoding
from ns_agents.deep.jax_agent import JaxAgent, spoilt
from ns_agents.deep.libraries import compiled, jax, jnp, on_cpu
from ns_agents.deep.network import MLP, Head
from ns_agents.deep.plasticity import Learning, Remedy

SPARSITY, LEAK = 0.9, 0.01
LAYER_FLOOR, DATA_FLOOR = 1e-5, 1e-8  # added to variances
RECENT = 64  # steps on which units are judged
REWARD, FINAL, LAST, COUNT, STATE = range(5)  # a step's vector. Then the next state, action and constants


@dataclasses.dataclass(frozen=True)
class SparseMLP(MLP):
    """Hidden layers are linear, normalised and leaky. Nine in ten of each unit's weights start at 0."""

    widths: tuple[int, ...] = (32, 32)
    activation: str = dataclasses.field(default="relu", init=False, repr=False)
    orthogonal: None = dataclasses.field(default=None, init=False, repr=False)

    def init(self, key: Any, inputs: int, outputs: int) -> list[tuple[Any, Any]]:
        shapes = list(itertools.pairwise([inputs, *self.widths, outputs]))
        ends = np.cumsum([m * n for m, n in shapes])
        draws = jax.random.uniform(key, (2, ends[-1]), "float32", -1, 1)  # at once, to compile sooner
        weights = []
        for (m, n), own in zip(shapes, jnp.split(draws, ends[:-1], axis=1), strict=True):
            values, lots = own.reshape(2, m, n)
            kept = lots.argsort(axis=0) >= math.ceil(SPARSITY * m)
            weights.append((kept * values / math.sqrt(m), jnp.zeros(n, "float32")))
        return weights

    def activate(self, x: Any, xp: Any) -> Any:
        x = x - x.mean(axis=-1, keepdims=True)
        x = x / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + LAYER_FLOOR)
        return xp.where(x > 0, x, LEAK * x)


class Step(NamedTuple):
    """What a rule learns from. The states are standardised batches of one, and the reward is scaled."""

    state: Any
    action: Any  # a vector
    reward: Any
    next_state: Any
    discount: Any  # gamma, or 0 where the return ends
    last: Any  # of its episode
    constants: dict[str, Any]


def empty_trace(weights: Any) -> Any:
    return jnp.zeros_like(weights)


def obgd(remedy: Remedy, net: Learning, gradient: Any, error: Any, kappa: Any, step: Step) -> Learning:
    """Add the gradient to the trace, and move the weights along it by a step too short to overshoot."""
    constants = step.constants
    trace = constants["gamma"] * constants["trace_decay"] * net.optimiser + gradient
    bound = 1 / (kappa * jnp.maximum(abs(error), 1) * abs(trace).sum())
    direction = error * trace - jax.grad(remedy.penalty)(net.weights, net.memory)
    return Learning(
        net.weights + jnp.minimum(constants["learning_rate"], bound) * direction, trace, net.memory
    )


def cleared(net: Learning, when: Any) -> Learning:
    return net._replace(optimiser=jnp.where(when, 0, net.optimiser))


class Plan(NamedTuple):
    """What is fixed when a step is compiled. The first of the heads gives the outputs to act by."""

    rule: Callable[..., tuple[tuple[Learning, ...], Any]]  # (plan, nets, step) gives the nets and the error
    heads: tuple[Head, ...]
    remedy: Remedy
    encoding: Encoding
    standardises: bool
    constants: tuple[str, ...]


class Stream(NamedTuple):
    nets: tuple[Learning, ...]
    summary: Any  # the inputs' means and variances, and then the outputs at the latest state


def standardised(plan: Plan, summary: Any, count: Any, rows: Any) -> tuple[Any, Any]:
    """Each row's input, standardised as the `count`-th one seen, and the means and variances with it."""
    x, n = plan.encoding.expand(rows), plan.encoding.inputs
    gap = x - summary[:n]
    mean = summary[:n] + gap / count
    variance = summary[n : 2 * n] + (gap * (x - mean) - summary[n : 2 * n]) / count
    x = (x - mean) * jax.lax.rsqrt(variance + DATA_FLOOR) if plan.standardises else x
    return x, jnp.concatenate([mean, variance], axis=-1)


def advance(plan: Plan, stream: Stream, vector: Any, recent: Any) -> Stream:
    """Learn from one step. A remedy that resets units judges them on the `recent` rows."""
    width, count = plan.encoding.width, vector[COUNT]
    row, next_row, action, values = jnp.split(
        vector[STATE:], [width, 2 * width, len(vector) - STATE - len(plan.constants)]
    )
    state, (moments,) = standardised(plan, stream.summary, count, row[None])
    next_state, _ = standardised(plan, moments, count + 1, next_row[None])
    constants = dict(zip(plan.constants, values, strict=True))
    discount = constants["gamma"] * (1 - vector[FINAL])
    step = Step(state, action, vector[REWARD], next_state, discount, vector[LAST] > 0, constants)

    nets, error = plan.rule(plan, stream.nets, step)

    inputs = None if recent is None else standardised(plan, moments, count + 1, recent)[0]
    nets = tuple(plan.remedy.renew(head, net, inputs) for head, net in zip(plan.heads, nets, strict=True))
    outputs = spoilt(plan.heads[0].apply(nets[0].weights, next_state)[0], error)
    return Stream(nets, jnp.concatenate([moments, outputs]))


def evaluate(plan: Plan, stream: Stream, count: Any, rows: Any) -> tuple[Any, list[Any]]:
    """The inputs for some rows, and each head's outputs."""
    x, _ = standardised(plan, stream.summary, count, rows)
    return x, [head.apply(net.weights, x) for head, net in zip(plan.heads, stream.nets, strict=True)]


class RewardScale:
    """The running standard deviation of u = gamma u + reward, by Welford's method."""

    def __init__(self, gamma: float) -> None:
        self.gamma = gamma
        self.count = self.u = self.mean = self.squares = 0.0

    def scaled(self, reward: float, last: bool) -> float:
        u = self.gamma * self.u + reward
        gap = u - self.mean
        self.count += 1
        self.mean += gap / self.count
        self.squares += gap * (u - self.mean)
        self.u = 0.0 if last else u
        variance = self.squares / (self.count - 1) if self.count > 1 else 1.0
        return reward / math.sqrt(variance + DATA_FLOOR)


class StreamingAgent(JaxAgent):
    """The base of the streaming agents. They take the parameters of `JaxAgent`, and the settings below.

    The default network has two layers of 32 units, and `preset="paper"` gives the published constants. A
    remedy that resets units judges them on the last 64 observations.

    Keyword Args:
        gamma (float): The discount.
        trace_decay (float): Lambda, by which the trace decays in addition to the discount.
        kappa (float): Sets the pace of learning. A larger one shortens the steps.
        learning_rate (float): The longest step. The bound that `kappa` sets is nearly always shorter.
        standardise (bool): Whether to standardise observations by their running mean and variance.
        scale_rewards (bool): Whether to divide rewards by the running deviation of their discounted sum.
    """

    has_paper_preset = True
    defaults = {"centre": True, "learning_rate": 1.0, "standardise": True, "scale_rewards": True}
    limits = {"gamma": (0, 1), "trace_decay": (0, 1), "kappa": (1e-9, math.inf)}
    default_network = SparseMLP()

    def start(self, rule: Callable[..., Any], outputs: list[int], action_size: int = 1) -> None:
        """Make a network for each number of `outputs`, for `rule` to train."""
        settings, encoding = self.settings, self.encoding
        vectors = Encoding.of(gym.spaces.Box(-np.inf, np.inf, (encoding.inputs,)))
        heads, nets = zip(*(self.new_network(n, empty_trace, encoding=vectors) for n in outputs), strict=True)
        self.plan = Plan(rule, heads, self.remedy, encoding, settings["standardise"], tuple(settings))
        self.stream = Stream(nets, on_cpu(np.zeros(2 * encoding.inputs + outputs[0], np.float32)))
        self._scale = RewardScale(settings["gamma"]) if settings["scale_rewards"] else None
        self._action = slice(STATE + 2 * encoding.width, -len(settings))
        self._vector = np.array(
            [0] * (self._action.start + action_size) + list(settings.values()), np.float32
        )
        self._recent = np.zeros((RECENT, encoding.width), np.float32)
        self._row = np.zeros(encoding.width, np.float32)
        self._ahead: tuple[bytes, list[float]] = b"", []  # the latest state's row, and the outputs there

    def outputs(self, state: Any, stage: int = 0) -> list[float]:
        """The first network's outputs."""
        self.encoding.write(self._row, state, stage)
        if self._row.tobytes() == self._ahead[0]:
            return self._ahead[1]
        outputs = np.asarray(self._evaluate(self._row[None])[1][0])[0].tolist()
        self.check_finite(sum(outputs))
        return outputs

    def learn(self, state: Any, action: Any, reward: float, next_state: Any, final: bool, last: bool) -> None:
        """`action` is in the network's terms: an index from 0, or a vector."""
        vector, encoding, width = self._vector, self.encoding, len(self._row)
        reward = float(reward) - self.mean_reward
        vector[REWARD] = self._scale.scaled(reward, last) if self._scale else reward
        vector[FINAL], vector[LAST], vector[COUNT] = float(final), float(last), self.steps
        vector[self._action] = action
        encoding.write(vector, state, self.stage, STATE)
        encoding.write(self._row, next_state, self.stage + 1)
        vector[STATE + width : STATE + 2 * width] = self._row
        self._recent[self.steps % RECENT if self.steps > 1 else slice(None)] = self._row
        self.stream = self._advance(self.stream, vector, self._recent if self.remedy.resets_units else None)
        outputs = np.frombuffer(self.stream.summary, np.float32)[2 * encoding.inputs :].tolist()
        self.check_finite(sum(outputs))
        self._ahead = self._row.tobytes(), outputs

    def index_of(self, action: Any) -> int:
        """A `Discrete` action's place among the outputs. JAX would take a wrong one without a word."""
        space: Any = self.action_space
        if not 0 <= (index := int(action) - int(space.start)) < space.n:
            raise ValueError(f"action={action!r} is not allowed: give one in {space}.")
        return index

    def diagnostics(self) -> dict[str, float]:
        inputs, _ = self._evaluate(self._recent)
        return self.dead_units(inputs, *zip(self.plan.heads, self.stream.nets, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_advance"}

    @functools.cached_property
    def _advance(self) -> Callable[..., Stream]:
        return compiled(advance, self.plan, donate=True)  # kept, since hashing the plan is slow

    def _evaluate(self, rows: np.ndarray) -> Any:
        return compiled(evaluate, self.plan)(self.stream, np.float32(self.steps + 1), rows)
