"""Stable-Baselines3's algorithms behind `run`. They train through their own `learn`.

Importing this module loads no torch; making an agent does.
"""

import contextlib
import copy
import math
import os
import random
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Kind, Told, Tunable, discrete_size, model_of
from ns_agents.deep import episodes, logs
from ns_agents.deep.divergence import diverged
from ns_envs import checks
from ns_envs.wrappers import ObserveStage
from ns_envs.wrappers.stack import stated_horizon

POLICY_BATCH = 256  # states are one-hot encoded, so a whole large table at once would need S^2 floats
LOG_POINTS = 100
CHECK_EVERY = 500  # steps between looks at the weights


class SB3Agent:
    """A Stable-Baselines3 algorithm as an agent. `run` trains it through the algorithm's own `learn`.

    A subclass holds our settings in `tunable` and `defaults`, and those for other kinds of task in
    `by_setting`. The tuned `gamma` holds only on a task that never ends. It is 1 with `episode_length`,
    and the model's discount on a single episode. On other tasks that terminate it is that discount if it is
    below 1, and otherwise 0.99, as on a task with no model.

    The agent has its own states of Python's, NumPy's and torch's generators, so on the CPU a run depends
    only on its seeds. The last rollout of a run is played and scored, but not trained on. Weights that are
    not finite fail the run with a `FloatingPointError`. `policy()` needs `Discrete` observations and actions,
    and is refused by a recurrent algorithm or one that gives no action probabilities. Use `predict` there.

    Args:
        algorithm: The algorithm's class. `make` passes it when it is given one in place of a name.
        preset: None for our settings, or "sb3" for the library's own.
        horizon: The number of steps in a run. It is needed only on an environment that states none.
        folder: Where TensorBoard logs go, unless `tensorboard_log` says otherwise. Each run writes a new
            folder there, such as `PPO_Queue-Piecewise_seed0_1`. Beside SB3's own series it logs
            `run/regret` and `run/earned` about 100 times.
        observe_stage: With `episode_length`, whether to show the network the share of the episode that has
            passed. It is never added to an image or a `Dict`.
        **options: The algorithm's own keywords, which override ours. `policy` is by default its `Mlp` one,
            or its `MultiInput` one for `Dict` observations, and `device` is the CPU.

    Attributes:
        model: The Stable-Baselines3 model.
    """

    told: ClassVar[Told] = "nothing"
    kind: ClassVar[Kind] = "deep"
    tunable: ClassVar[dict[str, Tunable]] = {}
    defaults: ClassVar[dict[str, Any]] = {}  # our other settings
    by_setting: ClassVar[dict[str, dict[str, Any]]] = {}  # other values, for the tasks of some settings
    has_paper_preset: ClassVar[bool] = False
    packages: ClassVar[tuple[str, ...]] = ("stable-baselines3", "torch")
    algorithm_name: ClassVar[str] = "PPO"

    _stages: int | None = None  # the episode length, if the network is shown the stage
    _t = 0  # the clock, as of the last step trained on
    _memory: Any = None  # a recurrent network's state, between calls of `act`

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        algorithm: Any = None,
        preset: str | None = None,
        horizon: int | None = None,
        folder: str | os.PathLike | None = None,
        observe_stage: bool = True,
        **options: Any,
    ) -> None:
        algorithm = algorithm or self._own_algorithm()
        names = self.parameter_names(algorithm)
        checks.known_names(f"{algorithm.__name__} parameter", options, names)
        self.seed = checks.integer("seed", seed, 0, 2**32 - 1)
        self.horizon = stated_horizon(env) if horizon is None else checks.integer("horizon", horizon, 1)
        self._space = env.observation_space
        shown = checks.choice("observe_stage", observe_stage, [True, False]) and episodes.hides_stage(env)
        if shown and self._space.shape is not None and len(self._space.shape) <= 1:
            self._stages = env.get_wrapper_attr("mdp").episode_length
        defaults: dict[str, Any] = {"policy": _default_policy(algorithm, self._space), "device": "cpu"}
        if checks.choice(f"{algorithm.__name__} preset", preset, [None, "sb3"]) is None:
            defaults |= copy.deepcopy(self.defaults) | {name: x.default for name, x in self.tunable.items()}
            defaults |= episodes.tuned_for(self, env)
            network = defaults.get("policy_kwargs", {})
            if name := network.get("activation_fn"):  # a name, so that a class's settings load no torch
                network["activation_fn"] = getattr(checks.require("torch.nn", "sb3"), name)
        if "gamma" in names:
            defaults |= episodes.discount_setting(env)
        if options.get("policy_kwargs"):
            options["policy_kwargs"] = defaults.get("policy_kwargs", {}) | options["policy_kwargs"]
        if log := options.get("tensorboard_log") or folder:
            options["tensorboard_log"] = os.fspath(log)
        self._random_state: tuple | None = _global_random_state()
        with self._own_randomness(), _refusing_spaces(algorithm, env):
            self.model = algorithm(env=self._as_learnt(env), seed=self.seed, **defaults | options)
        # DQN explores with the space's generator, which every agent made from `env` would share.
        self.model.action_space = copy.deepcopy(self.model.action_space)
        if not (self.model.verbose or self.model.tensorboard_log):
            from stable_baselines3.common.logger import Logger

            self.model.set_logger(Logger(None, []))  # the default leaves a temporary folder for each run

    @classmethod
    def parameter_names(cls, algorithm: Any = None) -> list[str]:
        """Every keyword that the constructor takes. This imports torch."""
        names = [*checks.keywords(cls), *checks.keywords(algorithm or cls._own_algorithm())]
        hidden = {"**", "env", "seed", "algorithm", "_init_setup_model"}
        return [name for name in dict.fromkeys(names) if name not in hidden]

    def train_on(self, env: Any, steps: int, proceed: Callable[[], bool]) -> None:
        """Learn on `env` until `proceed` says stop. A rollout that is cut short is not trained on."""
        from stable_baselines3.common.callbacks import ConvertCallback

        model, mdp, start = self.model, model_of(env), self.model.num_timesteps
        log_every = max(steps // LOG_POINTS, 1) if model.tensorboard_log and hasattr(env, "totals") else 0
        # SB3 forgets the step at which it is stopped. In a single episode that one holds the outcome.
        keeps_last_step = mdp is not None and mdp.setting == "one episode"
        gate = _Gate(self._as_learnt(env))

        def after_step(*_: Any) -> bool:
            self._t = env.unwrapped.t if self._stages else 0
            gate.open = proceed()
            if not (gate.open and model.num_timesteps % CHECK_EVERY):
                self._check_finite()
            if log_every and not (gate.open and (model.num_timesteps - start) % log_every):
                logs.record(model, env.totals())
            return gate.open or keeps_last_step

        callback: Any = ConvertCallback(after_step)
        callback.on_rollout_start = lambda: self._before_rollout(model.num_timesteps - start, steps)
        options = {"reset_num_timesteps": False}
        if "use_masking" in checks.keywords(model.learn):  # MaskablePPO
            options["use_masking"] = env.has_wrapper_attr("action_masks")
        task = getattr(env.unwrapped.spec, "name", type(env.unwrapped).__name__)
        own_env = model.env
        model.set_env(gate)
        try:
            log = logs.own_log(model, f"{type(model).__name__}_{task}_seed{self.seed}")
            with log, self._own_randomness(), contextlib.suppress(_RunOver):
                model.learn(steps, callback, **options)
        except ValueError:  # torch's complaint about a distribution's parameters, perhaps
            self._check_finite()
            raise
        finally:
            model.env = None
            if own_env is not None:
                model.set_env(own_env)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """SB3's `predict`. Pass back the `state` that it returns, which counts the steps of an episode."""
        if not self._stages:
            return self._predict(observation, 0, state, episode_start, deterministic)
        stage, state = (0, None) if state is None else state
        stage = stage if episode_start is None else np.where(episode_start, 0, stage)
        action, state = self._predict(observation, stage, state, episode_start, deterministic)
        return action, (stage + 1, state)

    def act(self, state: Any, t: int | None = None) -> Any:
        """An action from the current policy. A recurrent one remembers earlier calls, back to t=0."""
        memory = None if t is not None and t % (self._stages or math.inf) == 0 else self._memory
        action, self._memory = self._predict(state, self._t if t is None else t, memory)
        return action if action.ndim else int(action)

    def observe(self, *step: Any, **flags: bool) -> None:
        raise TypeError("An SB3 agent learns only in its own loop: use ns_agents.run or agent.model.learn.")

    def policy(self) -> np.ndarray:
        """The (S, A) action probabilities for the coming step, DQN's exploration included."""
        spaces = self._space, self.model.action_space
        if not all(isinstance(space, gym.spaces.Discrete) for space in spaces):
            raise ValueError(f"policy() is a table, so it needs Discrete spaces, not {spaces}. Use predict.")
        states = np.arange(discrete_size(spaces[0], "observations"))
        batches = np.array_split(states, -(-len(states) // POLICY_BATCH))
        rows = [self._probabilities(self._as_seen(batch, self._t)) for batch in batches]
        table = np.concatenate(rows, dtype=np.float64)
        return table / table.sum(axis=1, keepdims=True)

    def _probabilities(self, observations: np.ndarray) -> np.ndarray:
        model, network = self.model, self.model.policy
        if hasattr(network, "get_distribution") and not hasattr(network, "lstm_actor"):
            distribution = network.get_distribution(network.obs_to_tensor(observations)[0]).distribution
            return distribution.probs.detach().cpu().numpy()
        if not hasattr(model, "exploration_rate"):
            raise ValueError(
                f"{type(model).__name__} gives no table of action probabilities by state. "
                "Use predict, and leave out checkpoints=."
            )
        greedy = np.eye(model.action_space.n)[model.predict(observations, deterministic=True)[0]]
        epsilon = 1.0 if model.num_timesteps < model.learning_starts else model.exploration_rate
        return (1 - epsilon) * greedy + epsilon / model.action_space.n

    def _predict(self, observation: Any, t: Any, *arguments: Any) -> tuple[np.ndarray, Any]:
        with self._own_randomness():
            return self.model.predict(self._as_seen(observation, t), *arguments)

    def _as_learnt(self, env: gym.Env) -> gym.Env:
        return episodes.EndReturns(ObserveStage(env) if self._stages else env)

    def _as_seen(self, observation: Any, t: Any) -> Any:
        """One observation or a batch, as `_as_learnt` would show it at time t."""
        if not self._stages:
            return observation
        single = np.shape(observation) == self._space.shape
        rows = [gym.spaces.flatten(self._space, each) for each in ([observation] if single else observation)]
        stages = np.broadcast_to(t % self._stages / self._stages, len(rows))
        seen = np.column_stack([np.array(rows), stages]).astype(np.float32)
        return seen[0] if single else seen

    def _check_finite(self) -> None:
        """A loss that is not finite spoils the weights, and DQN would play on with them."""
        if not all(weights.isfinite().all() for weights in self.model.policy.parameters()):
            raise diverged(type(self.model).__name__, self.model.num_timesteps)

    def _before_rollout(self, done: int, steps: int) -> None:
        """A hook for subclasses, called when `done` of a run's `steps` have been played."""

    @classmethod
    def _own_algorithm(cls) -> Any:
        return getattr(checks.require("stable_baselines3", "sb3"), cls.algorithm_name)

    @contextlib.contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """SB3 draws from the global generators. Lend it this agent's states, and put the caller's back."""
        if self._random_state is None:
            yield
            return
        outside = _global_random_state()
        _set_global_random_state(self._random_state)
        try:
            yield
        finally:
            self._random_state = _global_random_state()
            _set_global_random_state(outside)


def adopt(model: Any) -> SB3Agent:
    """A ready-made SB3 model as an agent. It keeps drawing from the global generators, as SB3 does."""
    if model.n_envs != 1:
        raise ValueError(
            f"The model was made for {model.n_envs} environments, but regret follows one clock. "
            "Make it with one, or save it and load it with env=."
        )
    if model.get_vec_normalize_env() is not None:
        raise ValueError(
            "run would skip the model's VecNormalize. Use Gymnasium's NormalizeObservation wrapper, "
            "or call model.learn on an environment wrapped in ns_envs.wrappers.RecordRegret."
        )
    agent = SB3Agent.__new__(SB3Agent)
    agent._space = model.observation_space
    agent.model, agent.seed, agent.horizon, agent._random_state = model, model.seed, None, None
    return agent


class _RunOver(Exception):
    pass


class _Gate(gym.Wrapper):
    """Ends the training of an algorithm that steps on after the run, as ARS does whatever a callback says."""

    open = True

    def step(self, action: Any) -> Any:
        if not self.open:
            raise _RunOver
        return self.env.step(action)


@contextlib.contextmanager
def _refusing_spaces(algorithm: Any, env: gym.Env) -> Iterator[None]:
    """Turn SB3's and torch's complaints about spaces into errors that give the remedy."""
    try:
        yield
    except (AssertionError, NotImplementedError) as error:
        if "space" not in str(error).lower():
            raise
        raise ValueError(
            f"{algorithm.__name__} cannot take the observations {env.observation_space} with the actions "
            f'{env.action_space}. SB3 says: {error}\nUse "dqn" for Discrete actions, "sac" for a Box '
            'and "ppo" for either. gymnasium.wrappers.FlattenObservation makes nested observations a Box.'
        ) from error
    except RuntimeError as error:
        if "kernel size" not in str(error).lower():
            raise
        raise ValueError(
            f"Pictures of shape {env.observation_space.shape} are too small for this network's convolutions. "
            'CnnPolicy needs at least 36 by 36 pixels: use ObservePixels(size=36), or policy="MlpPolicy".'
        ) from error


def _default_policy(algorithm: Any, space: gym.Space) -> str:
    """The algorithm's name for a network that suits the observations, such as "MlpLstmPolicy"."""
    kind = "MultiInput" if isinstance(space, gym.spaces.Dict) else "Mlp"
    return next((name for name in algorithm.policy_aliases if name.startswith(kind)), f"{kind}Policy")


def _global_random_state() -> tuple:
    torch = checks.require("torch", "sb3")
    return random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002


def _set_global_random_state(state: tuple) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])  # noqa: NPY002
    checks.require("torch", "sb3").set_rng_state(state[2])
