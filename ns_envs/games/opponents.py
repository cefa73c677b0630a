"""Who the opponent is, and how an agent takes its seat."""

import copy
import pkgutil
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from ns_envs import checks
from ns_envs.games.stepping import BEST_RESPONSE, FIXED, LEARNER, Q_LEARNING
from ns_envs.model import inputs

BUILT_IN = {"random": FIXED, "best-response": BEST_RESPONSE, "q-learning": Q_LEARNING}


class Opponent(NamedTuple):
    """Who is met in a game, and how often it renews its policy. `MarkovGame.against` lists the choices."""

    kind: int
    period: int
    policy: np.ndarray  # the first that it plays
    learner: Any = None  # a class, or its "module:Class"
    params: Any = None

    @classmethod
    def of(cls, opponent: Any, period: int, params: Mapping[str, Any] | None, game: Any) -> Self:
        period, shape = checks.integer("period", period, 1, 2**60), (game.n_states, game.n_opponent_actions)
        uniform = np.full(shape, 1 / shape[1])
        if isinstance(opponent, type) or (isinstance(opponent, str) and opponent not in BUILT_IN):
            if not isinstance(params, Mapping | None):
                raise ValueError(f"opponent_params={params!r} is not allowed: give a dict.")
            return cls(LEARNER, period, uniform, _learner(opponent, game), copy.deepcopy(dict(params or {})))
        if params:
            raise ValueError(
                f"opponent_params={params!r} are for an agent of ns_agents or your own. The built-in "
                f"opponents, {', '.join(BUILT_IN)}, and a fixed policy take none."
            )
        if isinstance(opponent, str):
            return cls(BUILT_IN[opponent], period, uniform)
        if hasattr(opponent, "act"):
            raise ValueError(
                f"opponent={opponent!r} is an agent that is already built, and a reset could not restart it. "
                "Give its class with opponent_params=, or its policy() to play against it as it is."
            )
        return cls(FIXED, period, inputs.policy_table("opponent", opponent, *shape))


class SeatView(gym.Env):
    """What `ns_agents.make` reads of one player's side of a game. It cannot be stepped."""

    def __init__(self, game: Any) -> None:
        self.mdp = self.game = game
        self.observation_space = gym.spaces.Discrete(game.n_states)
        self.action_space = gym.spaces.Discrete(game.n_actions)


class SeatedAgent:
    """An agent in the opponent's seat. Its policy is held between renewals, so it can hear of steps late."""

    def __init__(self, game: Any, seed: int) -> None:
        view, opponent = game.seen_by("opponent"), game.opponent
        make = pkgutil.resolve_name("ns_agents:make")
        self.agent = make(opponent.learner, SeatView(view), seed, **copy.deepcopy(opponent.params))
        self._shape = view.n_states, view.n_actions
        if hasattr(self.agent, "train_on") or not (
            hasattr(self.agent, "act") and hasattr(self.agent, "observe")
        ):
            raise ValueError(
                f"opponent={opponent.learner!r} does not learn through act and observe. "
                "To train it in a loop of its own, use ns_envs.parallel_env."
            )

    def hear(self, steps: np.ndarray) -> None:
        sees = getattr(self.agent, "sees_opponent", False)
        for state, theirs, own, reward, next_state, truncated in steps.tolist():
            told = {"opponent_action": theirs} if sees else {}
            self.agent.observe(state, own, reward, next_state, False, truncated, **told)

    def policy(self) -> np.ndarray:
        try:
            given = self.agent.policy() if hasattr(self.agent, "policy") else None
        except NotImplementedError:
            given = None
        if given is None:
            given = [self.agent.act(state) for state in range(self._shape[0])]
        return inputs.policy_table("The opponent's policy", given, *self._shape)


def _learner(opponent: str | type, game: Any) -> str | type:
    if isinstance(opponent, type) or ":" in opponent:
        return opponent
    registry = pkgutil.resolve_name("ns_agents.registry")
    checks.choice("opponent", opponent, BUILT_IN | registry.AGENTS)
    return game.agents.get(opponent) or registry.AGENTS[opponent]
