"""`MarkovGame`: two players who move at once, and share a reward of 1 between them."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from ns_envs import checks, variation
from ns_envs.games import solving
from ns_envs.games.opponents import Opponent
from ns_envs.games.scorer import GameScorer
from ns_envs.games.solving import Equilibrium, Seat
from ns_envs.model import inputs
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.model.sourced import SourcedModel
from ns_envs.solvers.average_reward import Snapshot

PLAYERS = ("agent", "opponent")
OPTIONS = ("start", "reward_noise", "features", "note")
PERIOD = 100
KEPT_SEATS = 16


class MarkovGame(SourcedModel):
    """An immutable zero-sum game, and the opponent that is met in it. Build one with `from_snapshots`.

    In state s the agent plays a and the opponent b. The agent is paid r_t(s, a, b), the opponent 1 - r, and
    the state moves by P_t(s' | s, a, b). `joint` is the model of both together, whose action is a * B + b.
    Segment i starts at `starts[i]` and is in phase `phases[i]`; segments with the same game share a phase.
    Every phase is solved at once, to within 1e-9.
    """

    environment = "ns_envs.games.env:GameEnv"
    scorer = GameScorer
    reward_range = (0.0, 1.0)
    setting = "game"

    def __init__(self, joint: NonStationaryMDP, n_actions: int) -> None:
        super().__init__(joint.source, joint.horizon)
        self.joint, self.rules, self.start = joint, joint.rules, joint.start
        self.family, self.features, self.note = joint.family, joint.features, joint.note
        self.n_states, self.n_actions = joint.n_states, n_actions
        self.n_opponent_actions = joint.n_actions // n_actions
        self.opponent = Opponent.of("best-response", PERIOD, None, self)
        self.starts = np.append(0, joint.change_points())
        frames = np.column_stack(joint.block(self.starts).frames)
        _, firsts, phases = np.unique(frames, axis=0, return_index=True, return_inverse=True)
        self.phases, self._player = phases.ravel(), 0
        solved = [solving.solve_game(self.seat(t), t) for t in self.starts[firsts].tolist()]
        self._values, self.equilibria = np.array([value for value, _ in solved]), [pair for _, pair in solved]

    @classmethod
    def from_snapshots(
        cls, P: Sequence[Any], r: Sequence[Any], times: Any, horizon: int, **options: Any
    ) -> Self:
        """Your own game. One whose value does not converge, as when it depends on the start, is refused.

        Args:
            P: An (S, A, B, S) array for each stretch of time, where B counts the opponent's actions.
            r: An (S, A, B) array of the agent's rewards for each stretch, from 0 to 1.
            times: The first step of each stretch.
            horizon: The number of steps.
            **options: `start`, `reward_noise`, `features` and `note`, as for `NonStationaryMDP`.
        """
        checks.known_names("MarkovGame option", options, OPTIONS)
        moves, rewards = inputs.numbers("P", P), inputs.numbers("r", r)
        if rewards.ndim != 4 or not rewards.size or moves.shape != (*rewards.shape, rewards.shape[1]):
            raise ValueError(
                f"P has shape {moves.shape} and r has {rewards.shape}. Give an (S, A, B, S) array and an "
                "(S, A, B) array for each time, as in from_snapshots([P0], [r0], [0], horizon)."
            )
        for index in np.argwhere(~((rewards >= 0) & (rewards <= 1)))[:1].tolist():
            raise ValueError(
                f"r{index} is {rewards[*index]:g}. The opponent gets 1 - r, so rewards must be from 0 to 1: "
                "give (r - lowest) / (highest - lowest)."
            )
        n, S, A, B = rewards.shape
        inputs.distributions(
            moves.reshape(-1, S), lambda i: f"P{np.array(np.unravel_index(i, (n, S, A, B))).tolist()}"
        )
        joint = moves.reshape(n, S, A * B, S), rewards.reshape(n, S, A * B)
        return cls(NonStationaryMDP.from_snapshots(*joint, times, horizon, **options), A)

    def against(
        self, opponent: Any = "best-response", period: int = PERIOD, opponent_params: Any = None
    ) -> Self:
        """The same game with another opponent. `gym.make` takes these three keywords for every game.

        - "best-response" keeps the agent's action frequencies in each state, which move by 0.05 at each
          visit. It plays the exact best reply to them, or uniformly 5% of the time.
        - "q-learning" is discounted Q-learning, with step 0.1, discount 0.9 and 5% uniform play. It is not
          the differential agent of that name.
        - "random" plays uniformly.
        - An array is a fixed policy: (S, B) probabilities, or an action for each state.
        - Any other name, "module:Class" or class that `ns_agents.make` takes plays its `policy()`. If it has
          none, it plays the action that `act` gives for each state.

        Args:
            opponent: One of the above.
            period: The opponent learns from every step, but renews the policy that it plays only once in
                this many; 100 by default. Against an agent whose period is under 16, learners leave the
                compiled loop.
            opponent_params: A dict of parameters for an opponent that `ns_agents.make` builds.
        """
        other = copy.copy(self)
        other.opponent = Opponent.of(opponent, period, opponent_params, self)
        return other

    def values(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """v_t for each t: the long-run reward that the agent can make sure of in the game frozen at t."""
        start = checks.integer("start", start)
        stop = max(self.horizon, start) if stop is None else checks.integer("stop", stop, start)
        checks.fits_in_memory(f"{stop - start:,} values", 32 * (stop - start), "Give an earlier stop.")
        return self.value_at(np.arange(start, stop))

    def value_at(self, times: Any) -> Any:
        return self._values[self.phases[self.segment_at(times)]]

    def equilibrium(self, t: int = 0) -> Equilibrium:
        """Policies that make sure of v_t for the agent and of 1 - v_t for the opponent."""
        return Equilibrium._make(policy.copy() for policy in self.equilibria[self._phase(t)])

    def arrays(self, t: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The (S, A, B, S) transitions and the (S, A, B) mean rewards of step t."""
        return self._as_seen(self.joint.P(t), self._player), self.seat(t).reward.copy()

    def seen_by(self, player: str) -> Self:
        """The game with that player, "agent" or "opponent", in the agent's place. It is for reading only."""
        if checks.choice("player", player, PLAYERS) == "agent":
            return self
        other = copy.copy(self)
        other._player, other._values = 1 - self._player, 1 - self._values
        other.n_actions, other.n_opponent_actions = self.n_opponent_actions, self.n_actions
        other.equilibria = [Equilibrium(*pair[::-1]) for pair in self.equilibria]
        return other

    def check_playable(self) -> None:
        if self._player:
            raise ValueError("This game is the opponent's view. To take that seat, use ns_envs.parallel_env.")

    def seat(self, t: int, of_opponent: bool = False) -> Seat:
        """The game at t as the solvers read it."""
        player = self._player ^ of_opponent
        key = f"phase {self._phase(t)}, player {player}"
        if key not in self.cache:
            if len(self.cache) >= KEPT_SEATS:
                self.cache.clear()
            rows, row_of, r = Snapshot.of(self.joint.block([t]))
            row_of, r = self._as_seen(row_of, player), self._as_seen(r, player)
            self.cache[key] = solving.seat_of(rows, row_of, 1 - r if player else r)
        return self.cache[key]

    def segment_at(self, times: Any) -> Any:
        return self.starts.searchsorted(times, "right") - 1

    @property
    def agents(self) -> dict[str, str]:  # type: ignore[override]
        """The opponent is listed so that the benchmark keys its runs by that agent's code too."""
        learner = self.opponent.learner
        named = {"opponent": learner} if isinstance(learner, str) else {}
        return {"oracle": "ns_agents.games.oracle:EquilibriumOracle"} | named

    def variation_budget(self) -> variation.Budget:
        """That of the rules alone. What the opponent's learning adds depends on the run."""
        return self.joint.variation_budget()

    def change_points(self) -> np.ndarray:
        """The first step after each switch in the rules."""
        return self.starts[1:].copy()

    def curves(self, times: np.ndarray) -> dict[str, np.ndarray]:
        """What `ns_envs.plot` draws below the parameters."""
        first = np.array([pair.agent[self.start.argmax()] for pair in self.equilibria])
        policy = first[self.phases[self.segment_at(times)]]
        return {"value": self.value_at(times).round(8), "equilibrium\nat the start": policy}

    def content(self) -> Iterator[Any]:
        block = self.joint.block(self.starts)
        yield from (self.n_actions, self.starts, *self.rules, *block.tables, *block.frames)

    def __repr__(self) -> str:
        sizes = f"{self.n_states} x {self.n_actions} x {self.n_opponent_actions}, horizon={self.horizon}"
        return f"<MarkovGame {self.family + ': ' if self.family else ''}{sizes}>"

    def _phase(self, t: int) -> int:
        return int(self.phases[self.segment_at(checks.integer("t", t))])

    def _as_seen(self, array: np.ndarray, player: int) -> np.ndarray:
        """An array over states and joint actions, with the player's action before the other's."""
        first = self.n_opponent_actions if self._player else self.n_actions
        split = array.reshape(self.n_states, first, -1, *array.shape[2:])
        return split.swapaxes(1, 2) if player else split


def given_game(mdp: MarkovGame | None = None, **options: Any) -> MarkovGame:
    """`Game-v0`: your own game. It takes `mdp`, `render_mode` and the keywords of `MarkovGame.against`."""
    if not isinstance(mdp, MarkovGame):
        raise ValueError(f"mdp={mdp!r} is not a game. Build one with MarkovGame.from_snapshots.")
    checks.known_names("Game option", options, ["opponent", "period", "opponent_params"])
    return mdp.against(**options) if options else mdp
