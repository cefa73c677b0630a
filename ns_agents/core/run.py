"""`run`: play an agent on an environment for one horizon."""

import inspect
import time
from collections.abc import Iterator
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import model_of
from ns_agents.core.compiled import CompiledAgent
from ns_agents.core.record import Recorder, Run, empty_chunk
from ns_agents.planning.clock import ModelAgent
from ns_agents.registry import is_sb3
from ns_envs import NonStationaryEnv, checks
from ns_envs.model.sources import BLOCK_STEPS
from ns_envs.scoring import check_single_step

CHUNK_SECONDS = 0.02  # Ctrl-C is heard only between calls into compiled code
TRANSPARENT_WRAPPERS = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


def run(
    agent: Any,
    env: gym.Env,
    seed: int = 0,
    *,
    record_every: int = 1,
    regret: bool = True,
    checkpoints: Any = 0,
    horizon: int | None = None,
) -> Run:
    """Reset `env` with `seed` and play `agent` on it up to the horizon. The agent is never reset.

    Args:
        record_every: Keep every n-th step, and the last. Episodes are always all kept.
        regret: False skips J*_t. Environments without a model, and the bridge, have no regret.
        checkpoints: How many times, evenly spaced, or at which times to read `agent.policy()`.
        horizon: The number of steps on an environment without a model; by default the agent's.
    """
    seed = checks.integer("seed", seed)
    if is_sb3(type(agent)):
        from ns_agents.deep.sb3 import adopt

        agent = adopt(agent)
    _check_pair(agent, env)
    mdp = model_of(env)
    recorder = Recorder(mdp, _horizon_of(agent, env, horizon), record_every, regret, checkpoints)
    if _can_compile(agent, env):
        _play_compiled(agent, env, seed, recorder)
    elif hasattr(agent, "train_on"):
        _train(agent, Recorded(env, seed, recorder), recorder)
    else:
        _play_in_python(agent, Recorded(env, seed, recorder), recorder)
    return recorder.result()


def _play_compiled(agent: CompiledAgent, env: Any, seed: int, recorder: Recorder) -> None:
    env.reset(seed=seed)
    core: NonStationaryEnv = env.unwrapped
    mdp, steps, chunk = core.mdp, empty_chunk(), 8
    while core.cursors["live"][0] and (t := core.t) < mdp.horizon:
        first, block = mdp.block_around(t)
        recorder.read_policy_if_due(agent, t)
        stop = min(first + len(block.frames.price), t + chunk, agent.prepare(t), recorder.next_checkpoint)
        began = time.perf_counter()
        n = agent.play(mdp.rules, block, first, core.cursors, stop, steps)
        elapsed = time.perf_counter() - began
        chunk = min(1 + int(n * CHUNK_SECONDS / (elapsed + 1e-7)), 4 * chunk, BLOCK_STEPS)
        recorder.add(steps, n)


def _play_in_python(agent: Any, env: "Recorded", recorder: Recorder) -> None:
    takes_time = "t" in inspect.signature(agent.act).parameters
    state, _ = env.reset()
    while not env.finished:
        recorder.read_policy_if_due(agent, env.t)
        action = agent.act(state, t=env.t) if takes_time else agent.act(state)
        next_state, reward, terminated, truncated, _ = env.step(action)
        agent.observe(state, action, reward, next_state, terminated, truncated)
        state = env.reset()[0] if (terminated or truncated) and not env.finished else next_state


def _train(agent: Any, env: "Recorded", recorder: Recorder) -> None:
    """Hand control to an agent with its own loop, which must call `proceed` after each step."""

    def proceed() -> bool:
        recorder.read_policy_if_due(agent, env.t)
        return not env.finished

    proceed()
    agent.train_on(env, recorder.horizon, proceed)
    if not env.finished:
        raise RuntimeError(f"{type(agent).__name__} stopped training at step {env.t} of {recorder.horizon}.")


class Recorded(gym.Wrapper):
    """Feeds a `Recorder` from a Python loop. Only its first reset is seeded, whatever the caller passes."""

    def __init__(self, env: gym.Env, seed: int, recorder: Recorder) -> None:
        super().__init__(env)
        self.t = 0
        self.finished = False
        self._seed: int | None = seed
        self._recorder = recorder
        self._core: Any = env.unwrapped
        self._block_steps = recorder.mdp.source.block_steps if recorder.mdp else BLOCK_STEPS
        self._pending: list[tuple[int, int, int, float, float, bool]] = []
        self._state = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=self._seed)
        self._seed = None
        self._state = self._core.state if self._recorder.mdp else _as_index(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        if self.finished:
            return result
        observation, reward, terminated, truncated, info = result
        t, state, ended, mdp = self.t, self._state, bool(terminated or truncated), self._recorder.mdp
        if mdp is None:
            self.t, self._state = t + 1, _as_index(observation)
            action, mean = _as_index(action), float(reward)
        else:
            check_single_step(t, info, terminated)
            self.t, self._state, action, _, live = self._core.cursors.item(0)
            mean = info["expected_reward"]
            if ended and live and self.t < mdp.horizon:
                raise ValueError(f"A wrapper ended the episode at t={self.t}. {_RESTARTS}")
        self._pending.append((t, state, action, float(reward), mean, ended))
        self.finished = self.t >= self._recorder.horizon or (ended and mdp is not None and mdp.always_rewinds)
        if self.finished or self.t // self._block_steps != t // self._block_steps:
            self._flush()
        return result

    def _flush(self) -> None:
        steps = empty_chunk(len(self._pending))
        for array, column in zip(steps, zip(*self._pending, strict=True), strict=True):
            array[:] = column
        self._recorder.add(steps, len(self._pending))
        self._pending.clear()


_RESTARTS = (
    "Its restarts change the MDP that regret is measured on. Remove it, or pass episode_length= to gym.make."
)


def _check_pair(agent: Any, env: gym.Env) -> None:
    plays = hasattr(agent, "train_on") or (hasattr(agent, "act") and hasattr(agent, "observe"))
    if not plays or isinstance(agent, type):
        raise ValueError(f"{agent!r} is not an agent with act and observe. Build one with ns_agents.make.")
    if model_of(env) and any(isinstance(layer, gym.wrappers.TimeLimit) for layer in _wrappers(env)):
        raise ValueError(f"The environment has a TimeLimit (max_episode_steps). {_RESTARTS}")
    if isinstance(agent, CompiledAgent):
        spaces = gym.spaces.Discrete(agent.n_states), gym.spaces.Discrete(agent.n_actions)
        if spaces != (env.observation_space, env.action_space):
            raise ValueError(
                f"The agent was made for the spaces {spaces}, but the environment has "
                f"{(env.observation_space, env.action_space)}. Make the agent from this environment."
            )
    if isinstance(agent, ModelAgent):
        agent.check_model(model_of(env))


def _horizon_of(agent: Any, env: gym.Env, horizon: int | None) -> int:
    if mdp := model_of(env):
        if horizon not in (None, mdp.horizon):
            raise ValueError(
                f"horizon={horizon} differs from the model's {mdp.horizon}. Pass it to gym.make."
            )
        return mdp.horizon
    if horizon is None and getattr(agent, "horizon", None) is None:
        raise ValueError("This environment does not state a horizon. Pass horizon= to run.")
    return agent.horizon if horizon is None else checks.integer("horizon", horizon, 1)


def _can_compile(agent: Any, env: gym.Env) -> bool:
    """Whether the compiled loop would skip no code of the user's."""
    if not isinstance(agent, CompiledAgent) or type(env.unwrapped) is not NonStationaryEnv:
        return False
    modules = (getattr(method, "__module__", "") for method in (agent.act, agent.observe))
    built_in = all(str(module).startswith("ns_agents.") for module in modules)
    return built_in and all(type(layer) in TRANSPARENT_WRAPPERS for layer in _wrappers(env))


def _wrappers(env: gym.Env) -> Iterator[gym.Wrapper]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _as_index(value: Any) -> int:
    """A discrete observation or action; -1 for one that is not."""
    scalar = isinstance(value, int | np.integer) or (isinstance(value, np.ndarray) and value.ndim == 0)
    return int(value) if scalar else -1
