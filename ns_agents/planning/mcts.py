"""UCT (Kocsis and Szepesvari, ECML 2006) in the current snapshot, and its policy-augmented form, PA-MCTS.

A simulation walks down from the root. At each node it plays an untried action, or else the one that maximises

    Q(s, a) + exploration * spread * sqrt(ln N(s) / N(s, a))

where `spread` is the range of the returns that the search has seen. It adds the first new node that it meets,
plays on at random to full depth, and backs up G = r + gamma G into the means Q. A node is a (depth, state)
pair, so paths that meet share their statistics.
"""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy import uintp

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import compile_agent
from ns_agents.parts.greedy import greedy_action
from ns_agents.planning import leaves
from ns_agents.planning.clock import ModelAgent, observe
from ns_agents.planning.planner import MAX_DEPTH
from ns_envs import NonStationaryMDP, checks
from ns_envs.kernels.jit import hot, record, scalars
from ns_envs.kernels.rng import stream_from, uniform
from ns_envs.kernels.sampling import CURSOR, Rules, take_step
from ns_envs.model.tables import Block

SIMULATIONS = 100
MAX_SIMULATIONS = 10**7  # Ctrl-C waits for a decision
DEPTH, CONTINUING_DEPTH = 50, 10
ROUNDING = 1e-12  # values within this share of their size are equal

NODE = record(search=np.int64, visits=np.int64)  # it is in the tree only during the search of that number
EDGE = record(mean=float, tries=np.int64, doubt=float)  # doubt is 1 / sqrt(tries)
MOVE = record(state=uintp, action=uintp, reward=float)


class Search(NamedTuple):
    clock: np.ndarray
    simulations: int
    exploration: float
    discount: float
    alpha: float
    stale: np.ndarray  # (stages, S, A) the first snapshot's values, rescaled; empty for plain UCT
    # The model over a stretch of times.
    rules: Rules
    first: int
    block: Block
    depth: np.ndarray  # cut short where time runs out
    # The tree.
    nodes: np.ndarray  # (depth, S)
    edges: np.ndarray  # (depth, S, A)
    status: np.ndarray
    walker: np.ndarray  # the simulated environment, whose stream gives all of the search's chance
    path: np.ndarray  # (depth,) the moves of one simulation
    scores: np.ndarray  # (A,)


@hot
def act(search: Search, state: int, t: int) -> int:
    search.clock[0].t, status, scores = t, search.status[0], search.scores
    if search.rules.terminal[state]:
        return 0
    status.search, status.lowest, status.highest = status.search + 1, np.inf, -np.inf
    _add_node(search, 0, state)
    for _ in range(search.simulations):
        simulate(search, state, t - search.first)
    for action in range(len(scores)):
        scores[action] = search.edges[0, state, action].mean
    if len(search.stale):
        rescale(scores)
        stale = search.stale[t % len(search.stale), state]
        for action in range(len(scores)):
            scores[action] = search.alpha * stale[action] + (1 - search.alpha) * scores[action]
    return greedy_action(scores, uniform(search.walker[0]))


@hot
def simulate(search: Search, root: int, now: int) -> None:
    status, walker = search.status[0], search.walker[0]
    walker.state, steps, in_tree, grown = root, 0, 0, False
    while steps < search.depth[now] and not search.rules.terminal[uintp(walker.state)]:
        j, state = uintp(steps), uintp(walker.state)
        if grown:
            action = int(uniform(walker) * len(search.scores))
        else:
            grown = search.nodes[j, state].search != status.search
            if grown:
                _add_node(search, j, state)
            action, in_tree = _select(search, j, state), in_tree + 1
        move = search.path[j]
        move.state, move.action = state, action
        move.reward = take_step(search.rules, search.block, now, walker, action)[1]  # the mean, which is told
        steps += 1

    total = 0.0
    for level in range(steps - 1, -1, -1):
        j = uintp(level)
        move = search.path[j]
        total = move.reward + search.discount * total
        if level < in_tree:
            edge = search.edges[j, move.state, move.action]
            search.nodes[j, move.state].visits += 1
            edge.tries += 1
            edge.mean += (total - edge.mean) / edge.tries
            edge.doubt = 1 / math.sqrt(edge.tries)
    status.lowest, status.highest = min(status.lowest, total), max(status.highest, total)


@hot
def rescale(values: np.ndarray) -> None:
    """Map onto [0, 1], in place. Values that only rounding parts become 0."""
    low, high = np.inf, -np.inf
    for value in values:
        low, high = min(low, value), max(high, value)
    apart = high - low > ROUNDING * max(abs(low), abs(high))
    for i in range(len(values)):
        values[i] = (values[i] - low) / (high - low) if apart else 0.0


@hot
def _add_node(search: Search, j: Any, state: Any) -> None:
    node = search.nodes[j, state]
    node.search, node.visits = search.status[0].search, 0
    for edge in search.edges[j, state]:
        edge.mean, edge.tries = 0.0, 0


@hot
def _select(search: Search, j: Any, state: Any) -> int:
    status, scores, edges = search.status[0], search.scores, search.edges[j, state]
    visits, spread = search.nodes[j, state].visits, status.highest - status.lowest
    if visits < len(edges) or spread <= ROUNDING * abs(status.highest):  # nothing tells the actions apart yet
        for action in range(uintp(len(edges))):
            scores[action] = -edges[action].tries
    else:
        bonus = search.exploration * spread * math.sqrt(math.log(visits))
        for action in range(uintp(len(edges))):
            scores[action] = edges[action].mean + bonus * edges[action].doubt
    return greedy_action(scores, uniform(search.walker[0]))


class MCTS(ModelAgent):
    """Monte Carlo tree search by UCT, afresh at every step, as if the model stayed as it is now.

    It keeps time, and refuses another model, as a `Planner` does. There is no preset.

    Args:
        simulations: How many to run for each decision, at least one for each action. The default is 100, as
            in NS-Gym's example.
        depth: The steps in a simulation. The default is 50, as in NS-Gym's example, or 10 on a continuing
            task, which is undiscounted.
        **common: The parameters of `Agent`, and the tuned constant below.

    Keyword Args:
        exploration (float): The weight of the bonus, in units of the range of the returns in this search.
    """

    told = "snapshot"
    kind = "planner"
    deterministic = False
    kernels = compile_agent(act, observe)
    tunable = {"exploration": Tunable(1.0, 0.03, 10)}

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        simulations: int | None = None,
        depth: int | None = None,
        **common: Any,
    ) -> None:
        super().__init__(env, seed, **common)
        mdp, S, A = self.mdp, self.n_states, self.n_actions
        if simulations is None:
            simulations = max(SIMULATIONS, A)
        if depth is None:
            depth = CONTINUING_DEPTH if mdp.setting == "continuing" else DEPTH
        self.simulations = checks.integer("simulations", simulations, A, MAX_SIMULATIONS)
        self.depth = checks.integer("depth", depth, 1, MAX_DEPTH)
        levels = int(self._depths(np.zeros(1, np.int64))[0])
        checks.fits_in_memory(f"A search of depth={depth}", 24 * levels * S * (A + 1), "Use a smaller depth.")
        walker = np.zeros(1, CURSOR)
        walker["rng"] = stream_from(self.generator)
        self.memory = Search(
            clock=self._clock,
            simulations=self.simulations,
            exploration=self.constants["exploration"],
            discount=leaves.discount_of(mdp),
            alpha=checks.number("alpha", self.constants.get("alpha", 0), 0, 1),
            stale=self._stale_values(),
            rules=mdp.rules._replace(episode_length=0, bernoulli=False),
            first=0,
            block=mdp.block([0]),
            depth=np.zeros(0, np.int64),
            nodes=np.zeros((levels, S), NODE),
            edges=np.zeros((levels, S, A), EDGE),
            status=scalars(search=int, lowest=float, highest=float),
            walker=walker,
            path=np.zeros(levels, MOVE),
            scores=np.zeros(A),
        )
        self.prepare(0)

    def memory_for(self, times: np.ndarray) -> Search:
        return self.memory._replace(
            first=int(times[0]), block=self.mdp.block(times), depth=self._depths(times)
        )

    def actions(self, states: Any, t: int) -> np.ndarray:
        """One search from each of `states`. The agent's clock and its random stream stay where they are."""
        walker = self.memory.walker.copy()
        try:
            return super().actions(states, t)
        finally:
            self.memory.walker[:] = walker

    def action_values(self, state: int, t: int) -> np.ndarray:
        """The root's mean return for each action, after one search; zeros in a terminal state."""
        self.actions([state], t)
        return self.memory.edges["mean"][0, state].copy()

    def _depths(self, times: np.ndarray) -> np.ndarray:
        if self.mdp.setting == "continuing":
            return np.full(len(times), self.depth)
        return np.minimum(leaves.steps_left(self.mdp, times), self.depth)

    def _stale_values(self) -> np.ndarray:
        return np.zeros((0, 0, 0))


class PAMCTS(MCTS):
    """Policy-augmented MCTS, which also heeds the first snapshot's optimal values.

    It plays the best of alpha Q_0 + (1 - alpha) Q, each first rescaled to [0, 1] over the actions. Q is the
    search's mean return, and Q_0 is exact for the snapshot at t = 0. It takes the parameters of `MCTS`.

    Keyword Args:
        alpha (float): From 0, which is `mcts`, to 1, which never leaves the first snapshot's optimal policy.
            The tuned value is high because a hole stretches the range of Q_0, and a lower weight lets the
            search's noise decide among the safe moves. NS-Gym has no default, and its example uses 0.75.
    """

    tunable = MCTS.tunable | {"alpha": Tunable(0.97, 0, 1, log=False)}

    def _stale_values(self) -> np.ndarray:
        values = _first_action_values(self.mdp)
        for row in values.reshape(-1, self.n_actions):
            rescale(row)
        return values


def _first_action_values(mdp: NonStationaryMDP) -> np.ndarray:
    """The (stages, S, A) optimal Q at t = 0: a stage for each step of an `episode_length`, or else one."""
    stages, S, A = mdp.tick, mdp.n_states, mdp.n_actions
    checks.fits_in_memory("The stale values", 32 * stages * S * A, 'Use shorter episodes, or "mcts".')
    later = leaves.best_values(mdp, np.zeros(stages, np.int64), leaves.steps_left(mdp, np.arange(stages)) - 1)
    future = (mdp.P(0, sparse=True) @ later.T).T.reshape(stages, S, A)
    return np.ascontiguousarray(mdp.r(0) + leaves.discount_of(mdp) * future)
