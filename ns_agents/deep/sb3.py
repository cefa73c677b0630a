"""Stable-Baselines3's algorithms behind `run`. They train through their own `learn`.

Importing this module loads no torch; making an agent does.
"""

import contextlib
import copy
import inspect
import random
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Kind, Told, Tunable, discrete_size, model_of
from ns_envs import checks

POLICY_BATCH = 256  # states are one-hot encoded, so a whole large table at once would need S^2 floats


class SB3Agent:
    """An SB3 algorithm class as an agent, with its model in `.model`.

    `horizon` is needed only on an environment that states none. Other keywords go to the algorithm.
    """

    told: ClassVar[Told] = "nothing"
    kind: ClassVar[Kind] = "deep"
    tunable: ClassVar[dict[str, Tunable]] = {}
    has_paper_preset: ClassVar[bool] = False
    packages: ClassVar[tuple[str, ...]] = ("stable-baselines3", "torch")
    algorithm_name: ClassVar[str] = "PPO"

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        algorithm: Any = None,
        horizon: int | None = None,
        **options: Any,
    ) -> None:
        algorithm = algorithm or self._own_algorithm()
        checks.known_names(f"{algorithm.__name__} parameter", options, self.parameter_names(algorithm))
        self.seed = checks.integer("seed", seed, 0, 2**32 - 1)
        mdp = model_of(env)
        self.horizon = (mdp and mdp.horizon) if horizon is None else checks.integer("horizon", horizon, 1)
        policy = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
        options = {"policy": policy, "device": "cpu"} | options
        self._random_state: tuple | None = _global_random_state()
        with self._own_randomness():
            self.model = algorithm(env=env, seed=self.seed, **options)
        # DQN explores with the space's generator, which every agent made from `env` would share.
        self.model.action_space = copy.deepcopy(self.model.action_space)
        if not (self.model.verbose or self.model.tensorboard_log):
            from stable_baselines3.common.logger import Logger

            self.model.set_logger(Logger(None, []))  # the default leaves a temporary folder for each run

    @classmethod
    def parameter_names(cls, algorithm: Any = None) -> list[str]:
        """Every keyword that the constructor takes. This imports torch."""
        classes: list[Any] = [cls, algorithm or cls._own_algorithm()]
        names = []
        for target in classes:
            for base in target.__mro__[:-1]:
                parameters = inspect.signature(base.__init__).parameters.values()
                names += [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
                if all(p.kind is not p.VAR_KEYWORD for p in parameters):
                    break
        hidden = {"self", "env", "seed", "algorithm", "_init_setup_model"}
        return [name for name in dict.fromkeys(names) if name not in hidden]

    def train_on(self, env: gym.Env, steps: int, proceed: Callable[[], bool]) -> None:
        """Learn on `env` until `proceed` says stop. A rollout that is cut short is not trained on."""
        from stable_baselines3.common.callbacks import ConvertCallback

        callback: Any = ConvertCallback(lambda *_: proceed())
        start = self.model.num_timesteps
        callback.on_rollout_start = lambda: self._before_rollout(self.model.num_timesteps - start, steps)
        own_env = self.model.env
        self.model.set_env(env)
        try:
            with self._own_randomness():
                self.model.learn(steps, callback, reset_num_timesteps=False)
        finally:
            self.model.env = None
            if own_env is not None:
                self.model.set_env(own_env)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        with self._own_randomness():
            return self.model.predict(observation, state, episode_start, deterministic)

    def act(self, state: Any, t: int | None = None) -> Any:
        """An action from the current policy."""
        action, _ = self.predict(state)
        return action if action.ndim else int(action)

    def observe(self, *step: Any, **flags: bool) -> None:
        raise TypeError("An SB3 agent learns only in its own loop: use ns_agents.run or agent.model.learn.")

    def policy(self) -> np.ndarray:
        """The (S, A) action probabilities now, DQN's exploration included."""
        spaces = self.model.observation_space, self.model.action_space
        if not all(isinstance(space, gym.spaces.Discrete) for space in spaces):
            raise ValueError(f"policy() is a table, so it needs Discrete spaces, not {spaces}. Use predict.")
        states = np.arange(discrete_size(spaces[0], "observations"))
        batches = np.array_split(states, -(-len(states) // POLICY_BATCH))
        table = np.concatenate([self._probabilities(batch) for batch in batches], dtype=np.float64)
        return table / table.sum(axis=1, keepdims=True)

    def _probabilities(self, states: np.ndarray) -> np.ndarray:
        model, network = self.model, self.model.policy
        if hasattr(network, "get_distribution"):
            distribution = network.get_distribution(network.obs_to_tensor(states)[0]).distribution
            return distribution.probs.detach().cpu().numpy()
        greedy = np.eye(model.action_space.n)[model.predict(states, deterministic=True)[0]]
        epsilon = 1.0 if model.num_timesteps < model.learning_starts else model.exploration_rate
        return (1 - epsilon) * greedy + epsilon / model.action_space.n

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


class PPOAgent(SB3Agent):
    """SB3's PPO with its default settings."""


class A2CAgent(SB3Agent):
    """SB3's A2C with its default settings."""

    algorithm_name = "A2C"


class DQNAgent(SB3Agent):
    """SB3's DQN with its default settings, which assume that the task does not change."""

    algorithm_name = "DQN"


class RestartPPOAgent(SB3Agent):
    """PPO in `restarts` equal segments, each begun with a new network and optimiser.

    A restart waits for the current rollout to end, and leaves the environment as it is.
    """

    def __init__(self, env: gym.Env, seed: int = 0, *, restarts: int = 3, **options: Any) -> None:
        self.restarts = checks.integer("restarts", restarts, 1)
        self._segment = 0
        super().__init__(env, seed, **options)

    def _before_rollout(self, done: int, steps: int) -> None:
        previous, self._segment = self._segment, done * self.restarts // steps
        if self._segment > previous:
            model = self.model
            spaces = model.observation_space, model.action_space
            network = model.policy_class(
                *spaces, model.lr_schedule, use_sde=model.use_sde, **model.policy_kwargs
            )
            model.policy = network.to(model.device)
            model.policy.set_training_mode(False)


class WindowDQNAgent(DQNAgent):
    """DQN that replays only the last `window` steps, and refreshes its target network 20 times a window."""

    def __init__(self, env: gym.Env, seed: int = 0, *, window: int | None = None, **options: Any) -> None:
        if window is not None and "buffer_size" in options:
            raise ValueError("window and buffer_size are the same setting: give only one.")
        self.window = checks.integer(
            "window", options.get("buffer_size", 5000) if window is None else window, 1
        )
        settings = {"buffer_size": self.window, "target_update_interval": max(self.window // 20, 1)}
        super().__init__(env, seed, **settings | options)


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
    agent.model, agent.seed, agent.horizon, agent._random_state = model, model.seed, None, None
    return agent


def _global_random_state() -> tuple:
    torch = checks.require("torch", "sb3")
    return random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002


def _set_global_random_state(state: tuple) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])  # noqa: NPY002
    checks.require("torch", "sb3").set_rng_state(state[2])
