"""What the JAX agents share: settings, episodes, reward centring, networks, and evaluation."""

import abc
import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Kind, Told, Tunable, discrete_size, model_of
from ns_agents.deep import episodes
from ns_agents.deep.divergence import diverged
from ns_agents.deep.encoding import Encoding
from ns_agents.deep.libraries import compiled, jax, jnp, on_cpu
from ns_agents.deep.network import MLP, Head
from ns_agents.deep.plasticity import Learning, Remedy, remedy_from
from ns_envs import checks
from ns_envs.wrappers.stack import stated_horizon

CENTRING_STEP = 0.001
COPIES = 8  # of a network's weights, at most, while it is updated


class JaxAgent(abc.ABC):
    """The base of the JAX agents, all of which take the parameters below.

    They treat episodes, and choose `gamma`, as an `SB3Agent` does. A loss that is not finite fails the run
    with a `FloatingPointError`. The first run in a process compiles. So does another size of network,
    observation, action, batch or rollout, another remedy, or a change of `normalize_advantage`. Making one
    turns off JAX's asynchronous dispatch on the CPU for the process, which changes no result.

    Args:
        preset: None for the tuned settings, or a name in the class's `presets`.
        horizon: The number of steps in a run. It is needed only on an environment that states none.
        network: A list of hidden widths, a dict of `MLP`'s fields, or a hashable object with the methods
            `init(key, inputs, outputs)` and `apply(weights, x)`. Images are flattened. A network of your own
            calls JAX for each action, which is slower. Its units cannot be found, so it has no `dead_units`
            diagnostic, and "redo" and "continual-backprop" refuse it.
        plasticity: A remedy for lost plasticity: "l2-init" (`L2Init`), "shrink-and-perturb"
            (`ShrinkAndPerturb`), "redo" (`ReDo`) or "continual-backprop" (`ContinualBackprop`). To change
            its constants, give a dict such as `{"name": "redo", "period": 500}`. The default is none.
        observe_stage: With `episode_length`, whether to show the network the share of the episode that has
            passed.
        **settings: Any name in the class's `tunable` or `defaults`, which include `centre`.

    Keyword Args:
        centre (bool): Whether to learn from each reward less a running mean of the rewards, whose step is
            max(0.001, 1 / t). It is true by default, and has no effect once a task is known to terminate.

    Attributes:
        settings: The value of every setting in this agent.
    """

    told: ClassVar[Told] = "nothing"
    kind: ClassVar[Kind] = "deep"
    packages: ClassVar[tuple[str, ...]] = ("jax", "jaxlib", "optax")
    has_paper_preset: ClassVar[bool] = False
    tunable: ClassVar[dict[str, Tunable]] = {}
    defaults: ClassVar[dict[str, Any]] = {}  # the other settings. Each takes values of its default's type
    by_setting: ClassVar[dict[str, dict[str, Any]]] = {}  # other values, or a network, for some settings
    limits: ClassVar[dict[str, tuple[float, float]]] = {}  # otherwise a count is 1 or more, a float 0 or more
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    default_network: MLP = MLP()

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        preset: str | None = None,
        horizon: int | None = None,
        network: Any = None,
        plasticity: Any = None,
        observe_stage: bool = True,
        **settings: Any,
    ) -> None:
        checks.known_names(f"{type(self).__name__} parameter", settings, self.parameter_names())
        self.preset = checks.choice(f"{type(self).__name__} preset", preset, [None, *self.presets])
        tuned = {} if preset else episodes.tuned_for(self, env)
        self.default_network = tuned.pop("network", self.default_network)
        self.settings = self._settings(env, tuned | settings)
        self.horizon = stated_horizon(env) if horizon is None else checks.integer("horizon", horizon, 1)
        self.seed = checks.integer("seed", seed)
        # Spawned, so that the streams differ from that of an environment given the same seed.
        self.generator, self._predict_generator = np.random.default_rng(self.seed).spawn(2)
        self.network = self._network(network)
        self.remedy = remedy_from(plasticity, self.network)

        mdp, self.action_space = model_of(env), env.action_space
        shown = checks.choice("observe_stage", observe_stage, [True, False]) and episodes.hides_stage(env)
        self.encoding = Encoding.of(env.observation_space, mdp.episode_length if mdp and shown else None)
        self.steps = self.stage = 0  # observed so far, in all and in this episode
        self.mean_reward = 0.0
        self._length = episodes.scored_length(env)
        self._centres = self.settings["centre"] and not (mdp and mdp.may_terminate)
        for module in ("jax", "optax"):
            checks.require(module, "jax")
        # Handing each small update to another thread would cost as much as doing it.
        jax.config.update("jax_cpu_enable_async_dispatch", False)

    @classmethod
    def parameter_names(cls) -> list[str]:
        """Every keyword that the constructor takes."""
        names = [name for name in checks.keywords(cls) if name not in ("env", "seed", "**")]
        return [*names, *cls.tunable, *cls.defaults]

    @abc.abstractmethod
    def choose(self, state: Any, stage: int, generator: np.random.Generator | None) -> Any:
        """An action, drawn with the generator. With None, the most likely one."""

    @abc.abstractmethod
    def probabilities(self, state: Any, stage: int) -> np.ndarray:
        """The chance of each of some `Discrete` actions."""

    @abc.abstractmethod
    def learn(self, state: Any, action: Any, reward: float, next_state: Any, final: bool, last: bool) -> None:
        """Learn from a step taken at `self.stage`. It may be an episode's `last`, and a return's `final`."""

    def act(self, state: Any, t: int | None = None) -> Any:
        """The action to play. The clock `t` only says how far an episode of fixed length has come."""
        stages = self.encoding.stages
        return self.choose(state, t % stages if stages and t is not None else self.stage, self.generator)

    def observe(
        self,
        state: Any,
        action: Any,
        reward: float,
        next_state: Any,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Learn from one step."""
        if not math.isfinite(reward):
            raise ValueError(f"reward={reward!r} is not allowed: give a finite number.")
        self.steps += 1
        if terminated:  # to subtract a constant would now change how long it pays to last
            self._centres, self.mean_reward = False, 0.0
        if self._centres:  # Naik et al., RLC 2024
            self.mean_reward += max(CENTRING_STEP, 1 / self.steps) * (float(reward) - self.mean_reward)
        final = terminated or (truncated and self.stage + 1 == self._length)
        last = terminated or truncated
        self.learn(state, action, reward, next_state, final, last)
        self.stage = 0 if last else self.stage + 1

    def policy(self) -> np.ndarray:
        """The (S, A) action probabilities for the coming step, exploration included."""
        spaces = self.encoding.space, self.action_space
        if not all(isinstance(space, gym.spaces.Discrete) for space in spaces):
            raise ValueError(f"policy() is a table, so it needs Discrete spaces, not {spaces}. Use predict.")
        states = range(discrete_size(spaces[0], "observations"))
        return np.array([self.probabilities(state, self.stage) for state in states])

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """SB3's `predict`. Pass back the `state` that it returns, which counts the steps of an episode."""
        generator = None if deterministic else self._predict_generator
        stage = np.where(False if episode_start is None else episode_start, 0, 0 if state is None else state)
        stage %= self.encoding.stages or 1
        batch = self.encoding.unbatched(observation)
        if batch is None:
            return np.asarray(self.choose(observation, stage.item(), generator)), stage + 1
        pairs = zip(batch, np.broadcast_to(stage, len(batch)), strict=True)
        return np.array([self.choose(*pair, generator) for pair in pairs]), stage + 1

    def new_network(
        self, outputs: int, optimiser: Callable[[Any], Any], network: Any = None, encoding: Any = None
    ) -> tuple[Head, Learning]:
        """A head and its first state. `optimiser` is a module's function from weights to their state."""
        head = Head(network or self.network, encoding or self.encoding, outputs)
        checks.fits_in_memory(f"Training {head.size:,} weights", 4 * COPIES * head.size, "Use fewer.")
        seed = on_cpu(self.generator.integers(2**32, dtype=np.uint32))
        return head, compiled(_start, head, self.remedy, optimiser, rare=True)(seed)

    def dead_units(self, rows: np.ndarray, *networks: tuple[Head, Learning]) -> dict[str, float]:
        """The diagnostic: the share of the networks' hidden units that are dormant on some rows."""
        if not (isinstance(self.network, MLP) and self.network.widths):
            return {}
        layers = [x for head, net in networks for x in compiled(Head.dormant, head)(net.weights, rows)]
        return {"dead_units": float(np.concatenate(layers).mean())}

    def check_finite(self, number: float) -> None:
        """Fail the run if a loss, or a weight that was `spoilt` by one, is not finite."""
        if not math.isfinite(number):
            raise diverged(type(self).__name__, self.steps)

    def _settings(self, env: gym.Env, given: dict[str, Any]) -> dict[str, Any]:
        own = self.defaults | {name: constant.default for name, constant in self.tunable.items()}
        chosen = own | self.presets.get(self.preset or "", {}) | episodes.discount_setting(env) | given
        for name, value in chosen.items():
            if isinstance(own[name], bool):
                checks.choice(name, value, [True, False])
            elif isinstance(own[name], int):
                chosen[name] = checks.integer(name, value, *self.limits.get(name, (1, math.inf)))
            else:
                chosen[name] = checks.number(name, value, *self.limits.get(name, (0, math.inf)))
        return chosen

    def _network(self, given: Any) -> Any:
        if given is None:
            return self.default_network
        if isinstance(given, list | tuple | Mapping):
            fields = given if isinstance(given, Mapping) else {"widths": given}
            checks.known_names("network field", fields, checks.keywords(type(self.default_network)))
            return dataclasses.replace(self.default_network, **fields)
        if isinstance(given, type) or not all(getattr(given, x, None) for x in ("init", "apply", "__hash__")):
            raise ValueError(
                f"network={given!r} is not allowed: give a list of widths, or a hashable object with "
                "init(key, inputs, outputs) and apply(weights, x)."
            )
        return given


def spoilt(weights: Any, loss: Any) -> Any:
    """The weights, or all NaN if the loss is not finite. Reading one is cheaper than fetching the loss."""
    return jnp.where(jnp.isfinite(loss), weights, jnp.nan)


def _start(head: Head, remedy: Remedy, optimiser: Callable[[Any], Any], seed: Any) -> Learning:
    first, later = jax.random.split(jax.random.PRNGKey(seed))
    weights = head.init(first)
    return Learning(weights, optimiser(weights), remedy.start(head, weights, later))
