"""Both seats of a `MarkovGame`, for PettingZoo."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from ns_envs import checks
from ns_envs.env import NonStationaryEnv, checked_index
from ns_envs.games.drawing import picture
from ns_envs.games.model import PLAYERS, MarkovGame
from ns_envs.games.opponents import SeatView
from ns_envs.kernels.sampling import NO_ACTION

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv
else:
    ParallelEnv = checks.require("pettingzoo", "games").ParallelEnv


class GameParallelEnv(ParallelEnv):
    """The players are "agent" and "opponent". Both see the state, and their rewards sum to 1.

    The clock is that of `NonStationaryEnv`, and reset options other than "t" are ignored. Each player's info
    holds "t", its own "expected_reward" given both actions, and the other's action as "opponent_action".
    """

    def __init__(self, game: MarkovGame, render_mode: str | None = None) -> None:
        self.game, self._joint = game, NonStationaryEnv(game.joint, render_mode)
        self.render_mode = render_mode
        self.metadata = {**self._joint.metadata, "name": game.family or "MarkovGame"}
        self.possible_agents = list(PLAYERS)
        self.agents: list[str] = []
        self._seats = {player: SeatView(game.seen_by(player)) for player in PLAYERS}
        self.observation_spaces = {player: seat.observation_space for player, seat in self._seats.items()}
        self.action_spaces = {player: seat.action_space for player, seat in self._seats.items()}
        self.state_space = self._joint.observation_space

    def seat(self, player: str) -> gym.Env:
        """What `ns_agents.make` needs in place of an environment, to build an agent for that player."""
        return self._seats[checks.choice("player", player, PLAYERS)]

    def observation_space(self, agent: str) -> gym.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gym.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        clock = {"t": options["t"]} if options and "t" in options else None
        state, info = self._joint.reset(seed=seed, options=clock)
        self.agents = list(PLAYERS)
        return dict.fromkeys(PLAYERS, np.int64(state)), {player: dict(info) for player in PLAYERS}

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise gym.error.ResetNeeded("No game is under way. Call reset() before step().")
        if not isinstance(actions, dict) or len(actions) != 2:
            raise ValueError(f'actions={actions!r} is not allowed: give {{"agent": a, "opponent": b}}.')
        A, B = self.game.n_actions, self.game.n_opponent_actions
        a = checked_index('actions["agent"]', actions.get("agent"), A)
        b = checked_index('actions["opponent"]', actions.get("opponent"), B)
        state, reward, _, truncated, info = self._joint.step(a * B + b)
        if truncated:
            self.agents = []
        theirs = {"t": info["t"], "expected_reward": 1 - info["expected_reward"], "opponent_action": a}
        info["opponent_action"], seen = b, np.int64(state)
        return (
            {"agent": seen, "opponent": seen},
            {"agent": reward, "opponent": 1 - reward},
            {"agent": False, "opponent": False},
            {"agent": truncated, "opponent": truncated},
            {"agent": info, "opponent": theirs},
        )

    def state(self) -> Any:
        return np.int64(self._joint.state)

    def render(self) -> Any:
        if self.render_mode is None:
            return self._joint.render()  # which warns
        t, state, action = self._joint.position()
        last = None if action == NO_ACTION else divmod(action, self.game.n_opponent_actions)
        return picture(self.game, t, state, last, self.render_mode)
