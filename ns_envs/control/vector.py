"""Many copies of a linear-quadratic task, stepped by one compiled loop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ns_envs.control.env import checked_numbers, nan_error
from ns_envs.control.stepping import Copies, Rules, has_nan, new_copies, restart, take_step
from ns_envs.kernels.batch import NONE, Batch, new_batch
from ns_envs.kernels.jit import Box, bind, hot, kernel, packer
from ns_envs.vector import NonStationaryVectorEnv


class LinearQuadraticVectorEnv(NonStationaryVectorEnv):
    """Its clocks, seeds and autoreset modes are those of a finite task's batch."""

    mdp: Any

    def _new_batch(self, n: int) -> Batch:
        self._copies = copies = new_copies(n, self.mdp.state_size, self.mdp.action_size)
        own = {"cursors": copies.cursors, "states": copies.observations, "actions": copies.u.copy()}
        return new_batch(n)._replace(**own)

    def _restart(self, mask: np.ndarray, clock: int) -> None:
        _restart_masked(self.mdp.rules, self._copies, self._batch, mask, clock)

    def _checked_actions(self, actions: Any) -> np.ndarray:
        return checked_numbers("actions", actions, self._batch.actions.shape)

    def _refuse_action(self, index: int, action: np.ndarray) -> None:
        raise nan_error(f"actions[{index}]", action)

    def _stepper(self, first: int, span: int) -> Callable[[bool], int]:
        block = self.mdp.block_around(first)[1]
        return bind(
            _step_page, _pack((self.mdp.rules, block, first, self._limit, self._copies, self._batch)), True
        )

    def _info(self, has_time: np.ndarray, has_reward: np.ndarray) -> dict[str, Any]:
        info = super()._info(has_time, has_reward)
        info["rescued"], info["_rescued"] = self._copies.rescued & has_reward, has_reward.copy()
        return info

    def _show(self, single: Any, index: int) -> None:
        for own, all_copies in zip(single.copies[:-1], self._copies, strict=False):
            own[0] = all_copies[index]


@hot
def _restart_copy(rules: Rules, copies: Copies, batch: Batch, i: int, clock: int) -> None:
    restart(rules, copies, i, clock)
    batch.times[i], batch.elapsed[i], batch.means[i], batch.ended[i] = copies.cursors[i].t, 0, 0.0, False


@kernel
def _restart_masked(rules: Rules, copies: Copies, batch: Batch, mask: np.ndarray, clock: int) -> None:
    for i in range(len(mask)):
        if mask[i]:
            _restart_copy(rules, copies, batch, i, clock)


@kernel
def _step_page(box: Box, begin: bool) -> int:
    return _step_waiting(box.value, begin)


@hot
def _step_waiting(value: tuple, begin: bool) -> int:
    """Step the waiting copies whose clock is in this page, and answer as `kernels.batch._step_page` does."""
    rules, block, first, limit, copies, batch = value
    count, span, next_page = len(batch.times), len(block.frame_of), NONE
    for i in range(count if begin else 0):
        if has_nan(batch.actions[i]) and not batch.ended[i]:
            return NONE - 1 - i
    for i in range(count):
        if begin:
            batch.waiting[i] = batch.stepped[i] = not batch.ended[i]
            if batch.ended[i]:
                _restart_copy(rules, copies, batch, i, NONE)
                batch.rewards[i], batch.truncated[i] = 0.0, False
        t = batch.times[i]
        if batch.waiting[i] and 0 <= t - first < span:
            reward = take_step(rules, block, block.frame_of[t - first], copies, i, batch.actions[i])
            batch.rewards[i] = batch.means[i] = reward
            batch.times[i], batch.elapsed[i], batch.waiting[i] = t + 1, batch.elapsed[i] + 1, False
            batch.truncated[i] = batch.ended[i] = t + 1 >= rules.horizon or batch.elapsed[i] == limit
        elif batch.waiting[i]:
            next_page = t // span
    return next_page


_pack = packer(_step_page)
