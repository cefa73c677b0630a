"""A Gymnasium vector environment as a Stable-Baselines3 `VecEnv`. Importing this loads torch."""

import copy
import time
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate

from ns_envs import checks
from ns_envs.vector import NonStationaryVectorEnv
from ns_envs.wrappers.stack import layers

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv
else:
    VecEnv = checks.require("stable_baselines3.common.vec_env", "sb3").VecEnv


class SB3VecEnv(VecEnv):
    """`gym.make_vec(...)`, in any autoreset mode, with SB3's rule: an ended copy is reset in the same step.

    On a sync or async batch, `get_attr`, `set_attr` and `env_method` reach into each copy. A compiled batch
    is one object. An episode's last info holds its return and length under "episode", as with `Monitor`.

    Args:
        envs: A batch of ns-envs, any sync or async batch, Gymnasium's compiled CartPole, or another compiled
            batch in the "SameStep" or "Disabled" mode.
    """

    def __init__(self, envs: gym.vector.VectorEnv) -> None:
        if not isinstance(envs, gym.vector.VectorEnv):
            raise ValueError(f"envs={envs!r} is not a vector environment. Build one with gym.make_vec.")
        self.envs = envs
        bare = envs.unwrapped
        self._copies: Any = bare if isinstance(bare, SyncVectorEnv | AsyncVectorEnv) else None
        mode = getattr(bare, "autoreset_mode", envs.metadata.get("autoreset_mode"))
        self._resets_itself = mode is AutoresetMode.SAME_STEP
        takes_mask = (
            self._copies or isinstance(bare, NonStationaryVectorEnv) or mode is AutoresetMode.DISABLED
        )
        if not (self._resets_itself or takes_mask or isinstance(envs, CartPoleVectorEnv)):
            raise ValueError(
                f"{envs} may not be able to reset one copy alone, as SB3 needs. "
                'Pass vectorization_mode="sync" to gym.make_vec.'
            )
        self._actions = np.zeros(0)
        self._returns, self._lengths = np.zeros(envs.num_envs), np.zeros(envs.num_envs, int)
        self._began = time.time()
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> np.ndarray:
        if any(options != self._options[0] for options in self._options):
            raise ValueError("The copies are reset together: give set_options one dict for them all.")
        # SB3 gives copy i the first seed plus i, which is what Gymnasium does with one seed.
        observations, info = self.envs.reset(seed=self._seeds[0], options=self._options[0] or None)
        self.reset_infos = self._split(info)
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        return self._owned(observations)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        observations, dones = self._owned(observations), terminated | truncated
        self._returns += rewards
        self._lengths += 1
        finals, final_info = info.pop("final_obs", None), info.pop("final_info", {})
        infos = self._split(info | {"TimeLimit.truncated": truncated & ~terminated})
        if dones.any():
            if not self._resets_itself:
                finals = list(iterate(self.envs.observation_space, observations))
                observations, info = self._reset_ended(dones)
            final_infos, reset_infos = self._split(final_info), self._split(info)
            for i in np.flatnonzero(dones):
                episode = {
                    "r": self._returns.item(i),
                    "l": self._lengths.item(i),
                    "t": time.time() - self._began,
                }
                infos[i] = (
                    {"episode": episode} | infos[i] | final_infos[i] | {"terminal_observation": finals[i]}
                )
                self.reset_infos[i] = reset_infos[i]
            self._returns[dones] = self._lengths[dones] = 0
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> list[Any]:
        return list(self.envs.render() or [None] * self.num_envs)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if self._copies_have(attr_name):
            values = self._copies.call("get_wrapper_attr", attr_name)
            return [values[i] for i in self._get_indices(indices)]
        return [getattr(self._holder(attr_name), attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        if self._copies_have(attr_name):
            values = self.get_attr(attr_name)
            for i in self._get_indices(indices):
                values[i] = value
            self._copies.set_attr(attr_name, values)
        else:
            self._check_everyone(indices)
            setattr(self._holder(attr_name), attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        self._check_everyone(indices)
        if self._copies_have(method_name):
            return list(self._copies.call(method_name, *args, **kwargs))
        return [self.get_attr(method_name)[0](*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _reset_ended(self, ended: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        envs: Any = self.envs
        if isinstance(envs, CartPoleVectorEnv):  # it ignores the mask, and would reset every copy
            state: Any = envs.state
            state[:, ended] = envs.np_random.uniform(envs.low, envs.high, (4, ended.sum()))
            envs.steps[ended], envs.prev_done[ended] = 0, False
            return state.T.astype(np.float32), {}
        observations, info = envs.reset(options={"reset_mask": ended})
        return self._owned(observations), info

    def _owned(self, observations: Any) -> Any:
        """SB3 keeps an observation while it steps, and a batch made with copy=False would overwrite it."""
        return copy.deepcopy(observations) if self._copies and not self._copies.copy else observations

    def _copies_have(self, name: str) -> bool:
        return bool(self._copies) and all(self._copies.call("has_wrapper_attr", name))

    def _holder(self, name: str) -> Any:
        for envs in [*layers(self.envs), self.envs.unwrapped]:
            if hasattr(envs, name):
                return envs
        raise AttributeError(
            f"Neither {self.envs} nor its copies have {name!r}. Pass options to gym.make_vec."
        )

    def _check_everyone(self, indices: Any) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise ValueError(f"indices={indices!r} is not allowed: this acts on every copy. Leave it out.")

    def _split(self, info: dict[str, Any]) -> list[dict[str, Any]]:
        """A dict of arrays, with their masks under "_key", as a dict for each copy."""
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for key, values in info.items():
            if not key.startswith("_"):
                values = self._split(values) if isinstance(values, dict) else values.tolist()
                mask = info.get(f"_{key}")
                for i in range(self.num_envs) if mask is None else np.flatnonzero(mask).tolist():
                    infos[i][key] = values[i]
        return infos
