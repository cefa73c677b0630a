"""Remedies for lost plasticity. Each acts on one network, at every update, inside the compiled step."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from ns_agents.deep.libraries import jax, jnp
from ns_agents.deep.network import MLP, Head
from ns_envs import checks


class Learning(NamedTuple):
    """A network in training."""

    weights: Any
    optimiser: Any  # a pytree. Its leaves of the weights' shape are moments or traces, cleared by a reset
    memory: Any  # the remedy's


@dataclasses.dataclass(frozen=True)
class Remedy:
    """No remedy, and the base of the others."""

    resets_units: ClassVar[bool] = False

    def start(self, head: Head, weights: Any, key: Any) -> Any:
        """The first `memory`."""

    def penalty(self, weights: Any, memory: Any) -> Any:
        """What to add to the loss."""
        return 0.0

    def renew(self, head: Head, net: Learning, rows: Any) -> Learning:
        """The network after an update on a batch of observations."""
        return net


@dataclasses.dataclass(frozen=True)
class L2Init(Remedy):
    """`l2-init`: pulls the weights towards their first values (Kumar, Marklund and Van Roy, 2023).

    Args:
        strength: The loss gains this times the squared distance from the first weights.
    """

    strength: float = 1e-4

    def start(self, head: Head, weights: Any, key: Any) -> Any:
        return jnp.copy(weights)

    def penalty(self, weights: Any, memory: Any) -> Any:
        return self.strength * jnp.square(weights - memory).sum()


@dataclasses.dataclass(frozen=True)
class ShrinkAndPerturb(Remedy):
    """`shrink-and-perturb`: moves the weights towards a new draw of first weights (Ash and Adams, 2020).

    Args:
        share: How much of the way they move at each update.
    """

    share: float = 1e-3

    def start(self, head: Head, weights: Any, key: Any) -> Any:
        return key

    def renew(self, head: Head, net: Learning, rows: Any) -> Learning:
        key, draw = jax.random.split(net.memory)
        return net._replace(weights=net.weights + self.share * (head.init(draw) - net.weights), memory=key)


@dataclasses.dataclass(frozen=True)
class ReDo(Remedy):
    """`redo`: resets the dormant units from time to time (Sokar et al., ICML 2023).

    A reset redraws a unit's incoming weights, and zeroes its bias, its outgoing weights, and the optimiser's
    moments or traces for all of those.

    Args:
        threshold: A unit is dormant if its mean absolute output is at most this share of its layer's.
        period: The number of updates between resets.
    """

    resets_units = True
    threshold: float = 0.1
    period: int = 100

    def start(self, head: Head, weights: Any, key: Any) -> Any:
        return key, jnp.zeros((), "int32")

    def renew(self, head: Head, net: Learning, rows: Any) -> Learning:
        def recycle(net: Learning) -> Learning:
            key, draw = jax.random.split(net.memory[0])
            dormant = head.dormant(net.weights, rows, self.threshold)
            return reset_units(head, net, dormant, draw)._replace(memory=(key, net.memory[1]))

        key, count = net.memory
        count = (count + 1) % self.period
        return jax.lax.cond(count == 0, recycle, lambda net: net, net._replace(memory=(key, count)))


@dataclasses.dataclass(frozen=True)
class ContinualBackprop(Remedy):
    """`continual-backprop`: resets the least useful units, as `ReDo` resets one (Dohare et al., Nature 2024).

    Args:
        rate: The number of resets in an update, for each mature unit.
        maturity: The number of updates after which a unit is mature, and may be reset.
        decay: That of the running mean of a unit's utility, which is the size of its output times that of
            its outgoing weights.
    """

    resets_units = True
    rate: float = 1e-4
    maturity: int = 1000
    decay: float = 0.99

    def start(self, head: Head, weights: Any, key: Any) -> Any:
        """For each hidden layer: the units' utilities and ages, and the resets that are owed."""
        return key, [tuple(jnp.zeros(x, "float32") for x in (n, n, ())) for n in head.network.widths]

    def renew(self, head: Head, net: Learning, rows: Any) -> Learning:
        key, before = net.memory
        layers, chosen = [], []
        for (utility, age, owed), activity, (outgoing, _) in zip(
            before, head.activity(net.weights, rows), head.unravel(net.weights)[1:], strict=True
        ):
            utility = self.decay * utility + (1 - self.decay) * activity * abs(outgoing).mean(axis=1)
            age += 1
            mature = age > self.maturity
            owed += self.rate * mature.sum()
            score = jnp.where(mature, utility / (1 - self.decay**age), jnp.inf)
            reset = mature & (score.argsort().argsort() < jnp.floor(owed))
            layers.append((utility * ~reset, age * ~reset, owed % 1))
            chosen.append(reset)

        def replace(net: Learning) -> Learning:
            following, draw = jax.random.split(key)
            return reset_units(head, net, chosen, draw)._replace(memory=(following, layers))

        due = jnp.concatenate(chosen).any()
        return jax.lax.cond(due, replace, lambda net: net, net._replace(memory=(key, layers)))


def reset_units(head: Head, net: Learning, chosen: list[Any], key: Any) -> Learning:
    """Redraw the chosen units' incoming weights, and zero their biases and outgoing weights."""
    none = [jnp.zeros(n, bool) for n in (head.encoding.inputs, head.outputs)]
    drawn, zeroed = [], []
    for below, units in zip([none[0], *chosen], [*chosen, none[1]], strict=True):
        shape = len(below), len(units)
        drawn.append((jnp.broadcast_to(units, shape), units))
        zeroed.append((jnp.broadcast_to(below[:, None], shape), units))
    redraw, zero = head.ravel(drawn) > 0, head.ravel(zeroed) > 0
    weights = jnp.where(zero, 0, jnp.where(redraw, head.init(key), net.weights))
    optimiser = jax.tree.map(
        lambda x: jnp.where(redraw | zero, 0, x) if x.shape == weights.shape else x, net.optimiser
    )
    return Learning(weights, optimiser, net.memory)


REMEDIES: dict[str, Any] = {
    "l2-init": L2Init,
    "shrink-and-perturb": ShrinkAndPerturb,
    "redo": ReDo,
    "continual-backprop": ContinualBackprop,
}


def remedy_from(given: Any, network: Any) -> Remedy:
    """The remedy that `plasticity=` asks for: None, a name, or a dict of the name and some constants."""
    if given is None:
        return Remedy()
    constants = dict(given) if isinstance(given, Mapping) else {"name": given}
    name = checks.choice("plasticity", constants.pop("name", None), REMEDIES)
    cls = REMEDIES[name]
    checks.known_names(f"{name} constant", constants, checks.keywords(cls))
    for key, value in constants.items():
        if isinstance(getattr(cls, key), int):
            constants[key] = checks.integer(key, value, 1, 10**7)
        else:
            constants[key] = checks.number(key, value, 0, 0.9999 if key == "decay" else 1)
    if cls.resets_units and not (isinstance(network, MLP) and network.widths):
        raise ValueError(
            f"plasticity={name!r} resets hidden units, which it can find only in an MLP. "
            'With this network use "l2-init" or "shrink-and-perturb".'
        )
    return cls(**constants)
