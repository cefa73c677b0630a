"""`Model`: a source of blocks with a task's settings. Stepping and every oracle read it."""

import functools
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from ns_envs import checks
from ns_envs.kernels.sampling import Rules
from ns_envs.model import inputs, jumps, sources
from ns_envs.model.costs import Constraint, Costs, costs_of, lagrangian
from ns_envs.model.sourced import SourcedModel
from ns_envs.model.tables import Block, fill_rewards, mixed_rows

ODD_PRICE = 0.6180339887  # at which no likely change of the cost cancels one of the reward

Setting = Literal["continuing", "episodic", "terminating", "one episode"]


class Model(SourcedModel):
    """An immutable finite MDP that depends on the step. `NonStationaryMDP` describes the options."""

    source: sources.Source
    environment = "ns_envs.env:NonStationaryEnv"
    vector_environment = "ns_envs.vector:NonStationaryVectorEnv"
    constraint: Constraint | None = None
    reward_unit: float | None = None  # what tolerances are a share of; None reads it from the rewards
    held: str | None = None  # "rewards" or "transitions", if the model was built to keep those still

    def __init__(
        self,
        source: sources.Source,
        horizon: int,
        *,
        start: Any = 0,
        reward_noise: str | None = None,
        metric: Any = None,
        coordinates: Any = None,
        terminal: Any = None,
        discount: float = 1.0,
        successors: Any = None,
        episode_length: int | None = None,
        always_rewinds: bool = False,
        features: Any = None,
        cost: Any = None,
        cost_limit: Any = None,
        family: str | None = None,
        layout: dict[str, Any] | None = None,
        note: str = "",
    ) -> None:
        super().__init__(source, horizon)
        self.episode_length = checked_episode_length(episode_length, self.horizon)
        self.n_states, self.n_actions = self.block([0]).tables.row_of.shape
        self.reward_noise = checks.choice("reward_noise", reward_noise, [None, "bernoulli"])
        self.discount = checks.number("discount", discount, 0, 1, above=True)
        self.terminal = np.zeros(self.n_states, bool)
        if terminal is not None:
            self.terminal[inputs.state_list("terminal", terminal, self.n_states)] = True
        self.start = self._start_distribution(start)
        self.always_rewinds = bool(always_rewinds)
        if self.always_rewinds and self.episode_length:
            raise ValueError(
                "always_rewinds=True would replay the first episode for ever: drop episode_length."
            )
        if metric is not None and coordinates is not None:
            raise ValueError("Give metric= or coordinates=, not both.")
        self.given_metric = None if metric is None else inputs.metric_matrix(metric, self.n_states)
        self.coordinates = self._state_vectors("coordinates", coordinates)
        self.features = self._state_vectors("features", features)
        self._successors = None if successors is None else inputs.successor_matrix(successors, self.n_states)
        self.family = family
        self.layout = layout or {}
        self.note = note
        if cost is not None or cost_limit is not None:
            if self.setting != "continuing":
                raise ValueError(
                    "A cost limit bounds a long-run mean, so the task must be continuing: "
                    f"drop {'episode_length' if self.episode_length else 'terminal'}=."
                )
            self.constraint = Constraint(source, self.horizon, cost, cost_limit)

    def P(self, t: int, sparse: bool = False) -> Any:
        """Step t's transitions: an (S, A, S) array, or a scipy CSR array of shape (S*A, S)."""
        tables, frames = self.block([checks.integer("t", t)])
        if not sparse:
            n_bytes = 8 * self.n_states**2 * self.n_actions
            checks.fits_in_memory("A dense P(t)", n_bytes, "Use P(t, sparse=True).")
        rows = mixed_rows(tables, frames.component[0], frames.weight[0])[tables.row_of.ravel()]
        return rows if sparse else rows.toarray().reshape(self.n_states, self.n_actions, self.n_states)

    def r(self, t: int) -> np.ndarray:
        """Step t's mean rewards, of shape (S, A)."""
        rewards = np.empty((self.n_states, self.n_actions))
        fill_rewards(self.block([checks.integer("t", t)]), 0, rewards)
        return rewards

    def c(self, t: int) -> np.ndarray:
        """Step t's costs, of shape (S, A)."""
        states, actions = np.indices((self.n_states, self.n_actions)).reshape(2, -1)
        costs = self._needed_costs([checks.integer("t", t)])
        return costs_of(costs, 0 * states, states, actions).reshape(self.n_states, self.n_actions)

    def cost_limit(self, t: int) -> float:
        """The limit on the long-run mean cost of the model frozen at t."""
        return float(self._needed_costs([checks.integer("t", t)]).limit[0])

    def excess_costs(self, times: np.ndarray, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The cost less its limit, for each of some steps and the state and action that go with it."""
        excess, steps = np.empty(len(times)), self.source.block_steps
        for part in (slice(first, first + steps) for first in range(0, len(times), steps)):
            costs = self._needed_costs(times[part])
            pairs = (np.array(x[part], np.int64) for x in (states, actions))
            excess[part] = costs_of(costs, np.arange(len(costs.limit)), *pairs) - costs.limit
        return excess

    def change_points(self) -> np.ndarray:
        """The first step after each jump in P or r, or in a cost or its limit. Gradual change has none.

        Held snapshots, Piecewise and schedules state where they may jump, and a step at which nothing changes
        is left out. Blends have no jumps. In a mixture or a model of functions, a jump is a change in P, or
        in r, that is over ten times those of the step or episode before it and after it.
        """
        tick, steps, stated = self.tick, self.source.block_steps, self.source.jumps()
        if self.constraint and stated is not None:
            stated = np.append(stated, self.constraint.limit.change_points())

        def watched(times: np.ndarray) -> Block:
            block, costs = self.block(times), self.costs(times)
            return lagrangian(block, costs, ODD_PRICE) if costs else block

        if stated is None:
            return tick * jumps.find_jumps(
                lambda ticks: jumps.model_gaps(watched(ticks * tick)), self.horizon // tick, steps
            )
        times = np.unique(np.ceil(stated[stated <= self.horizon - tick] / tick)).astype(np.int64) * tick
        return jumps.felt(times[times > 0], lambda t: watched(np.column_stack([t - 1, t]).ravel()), steps)

    @property
    def setting(self) -> Setting:
        """How the task's time is cut up, which decides how it is scored.

        It is "episodic" with an `episode_length`, and otherwise "continuing" if no state is terminal. With
        terminal states it is "one episode" if every reset rewinds the clock, and "terminating" if not.
        """
        if self.episode_length:
            return "episodic"
        if not self.terminal.any():
            return "continuing"
        return "one episode" if self.always_rewinds else "terminating"

    @property
    def may_terminate(self) -> bool:
        """Whether any state is terminal."""
        return bool(self.terminal.any())

    @property
    def has_regret(self) -> bool:
        """Whether dynamic regret is defined, as it is in the continuing and episodic settings."""
        return self.setting in ("continuing", "episodic")

    @functools.cached_property
    def reward_range(self) -> tuple[float, float]:
        """Bounds on the reward of a step."""
        return (0.0, 1.0) if self.reward_noise else self.source.reward_range(self.horizon)

    @property
    def metric(self) -> np.ndarray:
        """The (S, S) distance between states."""
        checks.fits_in_memory("The metric", 32 * self.n_states**2, "Use distance(i, j).")
        states = np.arange(self.n_states)
        return self.distance(states[:, None], states)

    def distance(self, i: Any, j: Any) -> np.ndarray:
        """`metric[i, j]` for arrays of states, without building the matrix."""
        if self.given_metric is not None:
            return self.given_metric[i, j]
        if self.coordinates is not None:
            return np.abs(self.coordinates[i] - self.coordinates[j]).sum(axis=-1)
        return np.not_equal(i, j).astype(np.float64)

    @property
    def successors(self) -> Any:
        """Where RATS's adversary may put mass, as a boolean (S, S) CSR array; `moves` by default."""
        return self.moves if self._successors is None else self._successors

    @functools.cached_property
    def moves(self) -> Any:
        """A boolean (S, S) CSR array of the moves that some action makes at some time."""
        from ns_envs.model.reachability import possible_moves  # it loads scipy

        blocks = map(self.block, self.outline())
        return possible_moves(self.n_states, blocks, isinstance(self.source, sources.Functions))

    @functools.cached_property
    def reachable(self) -> np.ndarray:
        """A mask of the states that can be reached from the start, under any action at any time."""
        from scipy.sparse import csgraph

        return np.isfinite(csgraph.dijkstra(self.moves, indices=np.flatnonzero(self.start), min_only=True))

    @functools.cached_property
    def rules(self) -> Rules:
        """The model's settings in the form that kernels read."""
        start_states = np.flatnonzero(self.start)
        return Rules(
            self.horizon,
            self.episode_length or 0,
            self.always_rewinds,
            self.reward_noise == "bernoulli",
            self.terminal,
            start_states,
            np.cumsum(self.start[start_states]),
        )

    def in_natural_order(self, states: np.ndarray) -> np.ndarray:
        """Some states, in the order that the solver of gains tries first."""
        return states

    def block(self, times: Any) -> Block:
        """The description of the model at some times; ask for at most `source.block_steps` at once."""
        return self.source.block(self.model_times(times))

    def costs(self, times: Any) -> Costs | None:
        """The costs and limits that go with `block(times)`, if the model has any."""
        return self.constraint.at(self.source, self.model_times(times)) if self.constraint else None

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, Block]]:
        """(first time, block) for consecutive blocks from `start` up to `stop` or the horizon."""
        for times in sources.time_blocks(
            start, self.horizon if stop is None else stop, self.source.block_steps
        ):
            yield int(times[0]), self.block(times)

    def content(self) -> Iterator[Any]:
        """Arrays that fix the dynamics and rewards at every step. The benchmark keys its runs by them."""
        tables = None
        for first, block in self.blocks():
            yield from self.costs(first + np.arange(len(block.frames.price))) or ()
            yield from block.frames if block.tables is tables else (*self.rules, *block.tables, *block.frames)
            tables = block.tables

    def block_around(self, t: int) -> tuple[int, Block]:
        """(first time, block) for a block of consecutive times that includes t. The last one is kept."""
        first, block = self.cache.get("block", (0, None))
        if block is None or not first <= t < first + len(block.frames.price):
            steps = self.source.block_steps
            first = t - t % steps if t < self.horizon else t
            stop = min(first + steps, self.horizon) if t < self.horizon else first + steps
            block = self.block(np.arange(first, stop))
            self.cache["block"] = first, block
        return first, block

    def costs_around(self, t: int) -> Costs | None:
        """The costs that go with `block_around(t)`."""
        if not self.constraint:
            return None
        first, block = self.block_around(t)
        if self.cache.get("costs", (None,))[0] is not block:
            self.cache["costs"] = block, self.costs(first + np.arange(len(block.frames.price)))
        return self.cache["costs"][1]

    def __repr__(self) -> str:
        sizes = f"n_states={self.n_states}, n_actions={self.n_actions}, horizon={self.horizon}"
        return f"<NonStationaryMDP {self.family + ': ' if self.family else ''}{sizes}>"

    def _needed_costs(self, times: Any) -> Costs:
        if costs := self.costs(times):
            return costs
        raise ValueError(
            "This model has no cost. Use a Constrained ID, or build it with cost= and cost_limit=."
        )

    def _start_distribution(self, start: Any) -> np.ndarray:
        if np.ndim(start) == 0:
            start = np.arange(self.n_states) == checks.integer("start", start, 0, self.n_states - 1)
        given = inputs.numbers("start", start)
        if given.shape != (self.n_states,):
            raise ValueError(
                f"start has shape {given.shape}: give a state, or {self.n_states} probabilities."
            )
        law = inputs.distributions(given[None], lambda row: "start")[0]
        if law[self.terminal].any():
            state = np.flatnonzero(law * self.terminal)[0]
            raise ValueError(f"The start state {state} is terminal. Give another with start=.")
        return law

    def _state_vectors(self, name: str, vectors: Any) -> np.ndarray | None:
        if vectors is None:
            return None
        given = inputs.numbers(name, vectors)
        if given.ndim not in (1, 2) or len(given) != self.n_states or not np.isfinite(given).all():
            raise ValueError(f"{name} has shape {given.shape}: give finite numbers for each of the states.")
        return given.reshape(self.n_states, -1).copy()


def checked_episode_length(episode_length: int | None, horizon: int) -> int | None:
    if episode_length is None:
        return None
    length = checks.integer("episode_length", episode_length, 1, horizon)
    if horizon % length:
        raise ValueError(
            f"episode_length={length} does not divide horizon={horizon}. "
            f"Try horizon={horizon - horizon % length}."
        )
    return length
