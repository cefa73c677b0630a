"""The agent's side of a `MarkovGame`, as a Gymnasium environment."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ns_envs.env import NOT_READY, NonStationaryEnv, checked_index
from ns_envs.games import stepping
from ns_envs.games.drawing import picture
from ns_envs.games.model import MarkovGame
from ns_envs.games.opponents import SeatedAgent
from ns_envs.games.stepping import Mind, World, opposed_step
from ns_envs.kernels.jit import Box, bind, hot, kernel, packer
from ns_envs.kernels.sampling import NO_ACTION
from ns_envs.model.sources import BLOCK_STEPS

MOST_UNHEARD = 1024
SHORTEST_COMPILED_PERIOD = 16  # against an agent, since the loop must pause for each renewal

Outcome = tuple[int, float, bool, int, float, int]  # state, reward, truncated, t, mean, opponent's action


class GameEnv(NonStationaryEnv):
    """Plays a `MarkovGame`, which is available as `game`, against its opponent.

    Actions and observations
        `Discrete(n_actions)` and `Discrete(n_states)`.
    Start
        As for `NonStationaryEnv`. A seeded reset also restarts the opponent; any other keeps what it learnt.
    End
        Truncates at the horizon.
    Info
        `"t"` is the time of the next step. `"opponent_action"` is that of the step just taken, and
        `"expected_reward"` is the step's mean reward under the opponent's policy.
    """

    mdp: Any
    model_class = MarkovGame
    step_kernel = staticmethod(opposed_step)
    _opposed: Callable[[int], Outcome]
    _world: tuple[int, int, Any]  # with the times at which its segment starts and ends

    def __init__(self, mdp: Any, render_mode: str | None = None) -> None:
        super().__init__(mdp, render_mode)
        mdp.check_playable()
        self._mind, self._best_gains = _new_mind(mdp), np.zeros(0)
        self._seated: SeatedAgent | None = None
        self._unload()
        if mdp.opponent.learner:
            SeatedAgent(mdp, 0)  # one that cannot play is refused now
            if mdp.opponent.period < SHORTEST_COMPILED_PERIOD:
                vars(self)["step_kernel"] = None

    @property
    def game(self) -> MarkovGame:
        return self.mdp

    @property
    def opponent_policy(self) -> np.ndarray:
        """The (S, B) policy from which the opponent drew its last action."""
        return self._mind.policy.copy()

    @property
    def opponent_action(self) -> np.ndarray:
        """An array of one entry, into which each step writes. Compiled agents read it there."""
        return self._mind.last_action

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        fresh, before = seed is not None or not self._noise_seeded, self.t
        state, info = super().reset(seed=seed, options=options)
        if fresh:
            self._mind = _new_mind(self.mdp)
            self._unload()
            if self.mdp.opponent.learner:
                self._seated = SeatedAgent(self.mdp, int(self.np_random.integers(2**31)))
        if self.t != before:
            self._mind.status[["due", "end"]] = 0
        return state, info

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = checked_index("action", action, self._n_actions)
        state, reward, truncated, t, mean, reply = self._opposed(action)
        if state == NOT_READY:
            self._check_live()
            world = self.world_around(self.t)[2]
            if self._opposed is _not_ready:
                self._opposed = bind(_step, _pack((self.mdp.rules, world, self.cursors)), 0)
            return GameEnv.step(self, action)
        return state, reward, False, truncated, {"t": t, "expected_reward": mean, "opponent_action": reply}

    def world_around(self, t: int) -> tuple[int, int, World]:
        game, status = self.mdp, self._mind.status[0]
        if not self._world[0] <= t < self._world[1]:
            self._unload()
            first, end = [*game.starts[game.segment_at(t) :][:2].tolist(), sys.maxsize][:2]
            seats = game.seat(t), game.seat(t, of_opponent=True)
            self._world = first, end, World(game.joint.block([t]), *seats, self._mind, self._best_gains)
            status["best_gain"] = np.nan
        first, end, world = self._world
        if self._seated:
            self._seated.hear(self._mind.unheard[: status["n_unheard"]])
            status["n_unheard"] = 0
            if t >= status["due"]:
                self._mind.policy[:], period = self._seated.policy(), game.opponent.period
                status["due"], status["best_gain"] = t - t % period + period, np.nan
            end = min(end, int(status["due"]), t + MOST_UNHEARD)
        status["end"] = end
        return first, end, world

    def keep_best_gains(self, wanted: bool) -> np.ndarray:
        """An array in which step t writes J* against the opponent's policy, at t modulo its length."""
        self._best_gains = np.zeros(2 * BLOCK_STEPS * wanted)  # a scorer is at most a block behind
        self._unload()
        return self._best_gains

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_opposed": _not_ready, "_world": (0, 0, None)}

    def _unload(self) -> None:
        self._opposed, self._world = _not_ready, (0, 0, None)

    def _draw(self, mode: str) -> Any:
        t, state, action = self.position()
        return picture(
            self.mdp, t, state, None if action == NO_ACTION else (action, self.opponent_action[0]), mode
        )


def _new_mind(game: MarkovGame) -> Mind:
    kind, period, policy, *_ = game.opponent
    status, S = np.zeros(1, stepping.STATUS), game.n_states
    status["kind"], status["period"], status["best_gain"] = kind, period, np.nan
    table = np.full((S, game.n_actions), 1 / game.n_actions) if kind == stepping.BEST_RESPONSE else 0 * policy
    unheard = np.zeros(min(period, MOST_UNHEARD) * (kind == stepping.LEARNER), stepping.STEP)
    replies = np.zeros((2, S)), np.zeros((2, S), np.int64)
    return Mind(status, np.zeros(1, np.int64), policy.copy(), table, unheard, *replies)


def _not_ready(action: int) -> Outcome:
    return NOT_READY, 0.0, False, 0, 0.0, 0


@kernel
def _step(box: Box, action: int) -> Outcome:
    return _checked_step(box.value, action)


@hot
def _checked_step(value: tuple, action: int) -> Outcome:
    rules, world, cursors = value
    cursor = cursors[0]
    if not (cursor.live and cursor.t < world.mind.status[0].end):
        return NOT_READY, 0.0, False, 0, 0.0, 0
    reward, mean, _, truncated = opposed_step(rules, world, 0, cursor, action)
    return cursor.state, reward, truncated, cursor.t, mean, world.mind.last_action[0]


_pack = packer(_step)
