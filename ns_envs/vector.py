"""Many copies of one environment, stepped by one compiled loop. `gym.make_vec` builds it."""

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from ns_envs import checks
from ns_envs.env import PlainSpec, checked_index, requested_clock
from ns_envs.kernels.batch import NONE, Batch, new_batch, page_stepping, restart_masked
from ns_envs.kernels.jit import bind
from ns_envs.kernels.rng import stream_from
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.registration import build_mdp

_BYTES_PER_COPY = 200


class NonStationaryVectorEnv(PlainSpec, gym.vector.VectorEnv):
    """`num_envs` copies of the environment of one `mdp`, each with its own clock and noise.

    After `reset(seed=k)`, copy i does exactly what a single environment does after `reset(seed=k + i)`.
    `max_episode_steps` acts as a `TimeLimit` around each copy.
    """

    _charged: np.ndarray | None = None  # each copy's last cost and limit

    def __init__(
        self,
        mdp: NonStationaryMDP,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.mdp, self.render_mode = mdp, render_mode
        single = self._single_class(mdp, render_mode)
        self.num_envs = n = checks.integer("num_envs", num_envs, 1)
        checks.fits_in_memory(f"{n:,} copies", n * _BYTES_PER_COPY, "Use a smaller num_envs.")
        mode = autoreset_mode.value if isinstance(autoreset_mode, AutoresetMode) else autoreset_mode
        checks.choice("autoreset_mode", mode, [option.value for option in AutoresetMode])
        self.autoreset_mode = AutoresetMode(mode)
        self.metadata = {**single.metadata, "autoreset_mode": self.autoreset_mode}
        unlimited = max_episode_steps in (None, -1)
        self._limit = 0 if unlimited else checks.integer("max_episode_steps", max_episode_steps, 1)
        self.single_observation_space = single.observation_space
        self.single_action_space = single.action_space
        self.observation_space = batch_space(single.observation_space, n)
        self.action_space = batch_space(single.action_space, n)
        self._batch = self._new_batch(n)
        self._charged = np.zeros((n, 2)) if mdp.constraint else None
        self._everyone = np.ones(n, bool)
        self._started = self._noise_seeded = False
        self._steppers: dict[int, Callable[[bool], int]] = {}  # by page: a block of steps or episodes
        self._page = 0

    @property
    def t(self) -> np.ndarray:
        """The time of each copy's next step."""
        return self._batch.times.copy()

    @property
    def cursors(self) -> np.ndarray:
        return self._batch.cursors

    @property
    def max_episode_steps(self) -> int | None:
        return self._limit or None

    @property
    def states(self) -> np.ndarray:
        return self._batch.states.copy()

    @property
    def np_random(self) -> np.random.Generator:
        """Seeds the noise. Assign a new generator to give every copy a new future."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = generator, -1
        self._seed_noise()

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Reset every copy, or those in `options["reset_mask"]`. `options["t"]` sets their clocks."""
        options = dict(options or {})
        mask = self._checked_mask(options.pop("reset_mask", self._everyone))
        clock = requested_clock(self.mdp, options)
        seeds = self._checked_seeds(seed)
        cursors = self._batch.cursors
        if seeds:
            self._np_random, self._np_random_seed = seeding.np_random(seeds.get(0))
        if not self._noise_seeded:
            self._seed_noise()
        for index in filter(mask.__getitem__, seeds):
            cursors["rng"][index] = stream_from(seeding.np_random(seeds[index])[0])
            cursors["t"][index] = 0
        self._restart(mask, NONE if clock is None else clock)
        self._started = True
        return self.states, {"t": self.t, "_t": mask}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        batch = self._batch
        self._set_actions(actions)
        page = (self._steppers.get(self._page) or self._load(self._page))(True)
        if page < NONE:
            index = NONE - 1 - page
            self._refuse_action(index, np.asarray(actions)[index])
        while page != NONE:
            self._page = page
            page = (self._steppers.get(page) or self._load(page))(False)
        info = self._info(self._everyone.copy(), batch.stepped.copy())
        if self.autoreset_mode is AutoresetMode.SAME_STEP and np.count_nonzero(batch.ended):
            info = self._restart_now(batch.ended.copy())
        return (
            batch.states.copy(),
            batch.rewards.copy(),
            batch.terminated.copy(),
            batch.truncated.copy(),
            info,
        )

    def render(self) -> tuple[Any, ...] | None:
        single = self._single_class(self.mdp, self.render_mode)
        if self.render_mode is None:
            return single.render()
        frames = []
        for index in range(self.num_envs):
            self._show(single, index)
            frames.append(single.render())
        return tuple(frames)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_steppers": {}}

    @property
    def _single_class(self) -> Any:
        return pkgutil.resolve_name(self.mdp.environment)

    def _seed_noise(self) -> None:
        self._batch.cursors["rng"] = self.np_random.integers(2**64, size=self.num_envs, dtype=np.uint64)
        self._noise_seeded = True

    def _info(self, has_time: np.ndarray, has_reward: np.ndarray) -> dict[str, Any]:
        info = {
            "t": self._batch.times.copy(),
            "_t": has_time,
            "expected_reward": self._batch.means.copy(),
            "_expected_reward": has_reward,
        }
        if self._charged is not None:
            info["cost"], info["cost_limit"] = np.multiply(self._charged.T, has_reward, order="C")
            info["_cost"], info["_cost_limit"] = has_reward.copy(), has_reward.copy()
        return info

    def _restart_now(self, ended: np.ndarray) -> dict[str, Any]:
        states = self.states
        if states.ndim > 1:  # one object for each copy
            states = np.fromiter(states, object, self.num_envs)
        final = {
            "final_obs": np.where(ended, states, np.array(None)),
            "_final_obs": ended.copy(),
            "final_info": self._info(ended.copy(), ended.copy()),
            "_final_info": ended.copy(),
        }
        self._restart(ended, NONE)
        return final | self._info(self._everyone.copy(), ~ended)

    def _set_actions(self, actions: Any) -> None:
        if not self._started:
            raise gym.error.ResetNeeded("No episode is under way. Call reset() before step().")
        if self.autoreset_mode is AutoresetMode.DISABLED and np.count_nonzero(self._batch.ended):
            raise gym.error.ResetNeeded(
                f"Copy {self._batch.ended.argmax()} has ended and autoreset is disabled. "
                'Call reset(options={"reset_mask": terminated | truncated}).'
            )
        self._batch.actions[:] = self._checked_actions(actions)

    # A batch of another kind of model overrides some of the next seven methods.

    def _new_batch(self, n: int) -> Batch:
        return new_batch(n, self._single_class.cursor_type)

    def _restart(self, mask: np.ndarray, clock: int) -> None:
        restart_masked(self.mdp.rules, self._batch, mask, clock)

    def _show(self, single: Any, index: int) -> None:
        single.cursors[0] = self._batch.cursors[index]

    def _refuse_action(self, index: int, action: np.ndarray) -> None:
        checked_index(f"actions[{index}]", action.item(), self.mdp.n_actions)

    def _checked_actions(self, actions: Any) -> np.ndarray:
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iub":
            raise ValueError(
                f"actions has shape {actions.shape} and type {actions.dtype}: "
                f"give {self.num_envs} integers, one for each copy."
            )
        return actions

    def _stepper(self, first: int, span: int) -> Callable[[bool], int]:
        mdp = self.mdp
        times = np.arange(first, min(first + span, mdp.horizon), mdp.tick)
        page = self._world(times), mdp.costs(times) if mdp.constraint else None, self._charged, first, span
        step, pack = page_stepping(self._single_class.step_kernel)
        return bind(step, pack((mdp.rules, mdp.n_actions, *page, self._limit, self._batch)), True)

    def _world(self, times: np.ndarray) -> Any:
        return self.mdp.block(times)

    def _load(self, page: int) -> Callable[[bool], int]:
        """Bind the kernel to a page, and drop the pages that no copy stands in."""
        # The model is constant within an episode, so one frame serves it. That keeps copies whose
        # episodes end early, and whose clocks therefore spread, within few pages.
        span = self.mdp.tick * self.mdp.source.block_steps
        in_use = {0, *np.unique(self._batch.times // span).tolist()}
        self._steppers = {key: stepper for key, stepper in self._steppers.items() if key in in_use}
        self._steppers[page] = self._stepper(page * span, span)
        return self._steppers[page]

    def _checked_mask(self, mask: Any) -> np.ndarray:
        mask = np.array(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f'options["reset_mask"]={mask!r} is not allowed: give {self.num_envs} booleans.')
        if not self._started and not mask.all():
            raise gym.error.ResetNeeded("The first reset must include every copy.")
        return mask

    def _checked_seeds(self, seed: Any) -> dict[int, int]:
        """The seed of each copy that has one."""
        if seed is None:
            return {}
        if not np.ndim(seed):
            first = checks.integer("seed", seed)
            return dict(enumerate(range(first, first + self.num_envs)))
        if len(seed) != self.num_envs:
            raise ValueError(f"seed has {len(seed)} entries: give one number, or {self.num_envs}.")
        return {i: checks.integer(f"seed[{i}]", value) for i, value in enumerate(seed) if value is not None}


def make_vector_env(
    num_envs: int,
    builder: str,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    **options: Any,
) -> NonStationaryVectorEnv:
    """Every ID's vector entry point."""
    mdp = build_mdp(builder, **options)
    return pkgutil.resolve_name(mdp.vector_environment)(
        mdp,
        num_envs,
        autoreset_mode=autoreset_mode,
        max_episode_steps=max_episode_steps,
        render_mode=render_mode,
    )
