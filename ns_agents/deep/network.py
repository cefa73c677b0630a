"""The built-in network, and what an agent needs of any network.

A network is a hashable object with `init(key, inputs, outputs)`, which gives a pytree of weights, and
`apply(weights, x)`, which maps a batch of input vectors to a batch of outputs.
"""

import dataclasses
import functools
import itertools
import math
from typing import Any

import numpy as np

from ns_agents.deep.encoding import Encoding
from ns_agents.deep.libraries import compiled, jax, jnp
from ns_envs import checks

ZERO = np.zeros((), np.float32)  # NumPy is slower with a Python number
DORMANT = 0.025  # a unit is dead if its mean output is at most this share of its layer's


@dataclasses.dataclass(frozen=True)
class MLP:
    """Dense layers, whose weights are a list of (matrix, bias). They run in NumPy too, which acts faster.

    The diagnostic `dead_units` is the share of hidden units whose mean absolute output is at most 2.5% of
    their layer's.

    Args:
        widths: The number of units in each hidden layer.
        activation: "relu" or "tanh".
        orthogonal: With None, weights start as in torch: uniform within ±1/√inputs. With a number, they start
            as in SB3's actors and critics, and that number is the gain of the last layer.
    """

    widths: tuple[int, ...] = (64, 64)
    activation: str = "relu"
    orthogonal: float | None = None

    def __post_init__(self) -> None:
        widths = tuple(checks.integer("A layer's width", width, 1) for width in np.atleast_1d(self.widths))
        object.__setattr__(self, "widths", widths)
        checks.choice("activation", self.activation, ["relu", "tanh"])

    def init(self, key: Any, inputs: int, outputs: int) -> list[tuple[Any, Any]]:
        shapes, weights = list(itertools.pairwise([inputs, *self.widths, outputs])), []
        for i, (m, n) in enumerate(shapes):
            own = jax.random.fold_in(key, i)
            if self.orthogonal is None:
                drawn = jax.random.uniform(own, (m + 1, n), "float32", -1, 1) / math.sqrt(m)
                weights.append((drawn[:-1], drawn[-1]))
            else:
                gain = self.orthogonal if i == len(self.widths) else math.sqrt(2)
                matrix = jax.nn.initializers.orthogonal(gain)(own, (m, n), "float32")
                weights.append((matrix, jnp.zeros(n, "float32")))
        return weights

    def apply(self, weights: Any, x: Any) -> Any:
        return self.layers(weights, x, jnp)[-1]

    def layers(self, weights: Any, x: Any, xp: Any) -> list[Any]:
        """Each layer's output. `xp` is NumPy or JAX's NumPy."""
        outputs = []
        for matrix, bias in weights[:-1]:
            x = self.activate(x.dot(matrix) + bias, xp)
            outputs.append(x)
        matrix, bias = weights[-1]
        return [*outputs, x.dot(matrix) + bias]

    def activate(self, x: Any, xp: Any) -> Any:
        return xp.tanh(x) if self.activation == "tanh" else xp.maximum(x, ZERO)


@dataclasses.dataclass(frozen=True)
class Head:
    """A network from an encoding's rows to some outputs. Its weights are one flat vector, for speed."""

    network: Any
    encoding: Encoding
    outputs: int

    def init(self, key: Any) -> Any:
        return self.ravel(self.network.init(key, self.encoding.inputs, self.outputs))

    def apply(self, weights: Any, rows: Any) -> Any:
        return self.network.apply(self.unravel(weights), self.encoding.expand(rows))

    def activity(self, weights: Any, rows: Any) -> list[Any]:
        """For each hidden layer of an `MLP`, each unit's mean absolute output over a batch of rows."""
        hidden = self.network.layers(self.unravel(weights), self.encoding.expand(rows), jnp)[:-1]
        return [abs(layer).mean(axis=0) for layer in hidden]

    def dormant(self, weights: Any, rows: Any, threshold: float = DORMANT) -> list[Any]:
        """For each hidden layer, which units do next to nothing (Sokar et al., ICML 2023)."""
        return [units <= threshold * units.mean() for units in self.activity(weights, rows)]

    def ravel(self, tree: Any) -> Any:
        return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)]).astype("float32")

    def unravel(self, weights: Any) -> Any:
        """The network's own pytree. From a NumPy vector, its leaves are views."""
        leaves, structure = _layout(self)
        ends = list(itertools.accumulate(leaf.size for leaf in leaves))
        parts = (np if isinstance(weights, np.ndarray) else jnp).split(weights, ends[:-1])
        return structure.unflatten([x.reshape(leaf.shape) for x, leaf in zip(parts, leaves, strict=True)])

    @property
    def size(self) -> int:
        return sum(leaf.size for leaf in _layout(self)[0])


@functools.lru_cache(maxsize=256)
def _layout(head: Head) -> tuple[list[Any], Any]:
    shapes = jax.eval_shape(lambda: head.network.init(jax.random.key(0), head.encoding.inputs, head.outputs))
    return jax.tree.flatten(shapes)


class Mirror:
    """A copy of a head's weights to act with. For one observation, NumPy is quicker than a call into JAX."""

    def __init__(self, head: Head, weights: Any) -> None:
        self.head, self.weights = head, np.array(weights)
        self._layers = head.unravel(self.weights) if isinstance(head.network, MLP) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Mirror, (self.head, self.weights)  # a plain copy would cut the views from their vector

    def load(self, weights: Any) -> None:
        self.weights[:] = memoryview(weights)

    def __call__(self, observation: Any, stage: int) -> np.ndarray:
        head = self.head
        if self._layers is not None:
            return head.network.layers(self._layers, head.encoding.input(observation, stage), np)[-1]
        rows = np.empty((1, head.encoding.width), np.float32)
        head.encoding.write(rows[0], observation, stage)
        return np.asarray(compiled(Head.apply, head)(self.weights, rows))[0]
