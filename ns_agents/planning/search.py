"""The lookahead of RATS and its baselines (Lecarpentier and Rachelson, NeurIPS 2019).

With the root at depth j = 0, and p ranging over the W1 ball of radius L_p j around P(. | s, a):

    consistent:  Q_j(s, a) = min_p sum_s' p(s') [r(s, a, s') + gamma V_{j+1}(s')] - L_r j
    published:   Q_j(s, a) = R(s, a) + gamma min_p sum_s' p(s') V_{j+1}(s') - L_r j

and V_j(s) = max_a Q_j(s, a). A terminal state is worth 0, except that in the published backup, above the
leaves, it is worth the reward for entering it a second time. A value depends only on (state, depth), so
backward induction over the states within reach of the root equals the paper's tree.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uintp

from ns_agents.planning.adversary import Ball, closed_form_loss, exact_loss
from ns_agents.planning.graph import NEVER, ONE, Graph, Loaded, load, nothing_loaded
from ns_envs import checks
from ns_envs.kernels.jit import hot
from ns_envs.model.tables import Block

TIE = 1e-9  # actions this close to the best count as equal, and the first of them is played


class SearchSettings(NamedTuple):
    depth: int
    discount: float
    lipschitz_p: float
    lipschitz_r: float
    published_backup: bool
    exact_adversary: bool
    frames_per_level: int  # 1 to follow the true future, 0 to stay in the root's snapshot


class Stretch(NamedTuple):
    """The model over consecutive times. The arrays up to `leaf_row` have an entry for each time."""

    first: int
    block: Block
    snapshot: np.ndarray  # equal numbers, in any stretch, mean equal snapshots
    search: np.ndarray  # and equal searches
    levels: np.ndarray  # the depth, cut short by the end of an episode
    leaf_row: np.ndarray
    leaves: np.ndarray  # (rows, S)
    safe_lead: np.ndarray  # (rows,) a lead at depth 1 that the full search cannot overturn


class Work(NamedTuple):
    """Results, each stamped with the search it belongs to, and scratch space."""

    loaded: Loaded
    in_full: np.ndarray  # (1,) set to search to full depth even when the action is clear sooner
    state_search: np.ndarray  # (depth, S)
    value: np.ndarray  # (depth, S)
    node_search: np.ndarray  # (depth, nodes)
    node_value: np.ndarray  # (depth, nodes)
    attacked: np.ndarray  # (depth, nodes) whether that value is the adversary's, or still the snapshot's
    q: np.ndarray  # (S, A) at the root
    queue: np.ndarray  # (depth, S) the states to back up
    n_queued: np.ndarray  # (depth,)
    worth: np.ndarray  # of each child of one node
    slope: np.ndarray
    place: np.ndarray


class SearchMemory(NamedTuple):
    clock: np.ndarray
    settings: SearchSettings
    graph: Graph
    stretch: Stretch
    work: Work


def new_work(graph: Graph, depth: int) -> Work:
    S, A = graph.node_of.shape
    nodes = len(graph.first_child) - 1
    checks.fits_in_memory(f"A search of depth={depth}", 24 * depth * (S + nodes), "Use a smaller depth.")
    return Work(
        loaded=nothing_loaded(graph),
        in_full=np.zeros(1, bool),
        state_search=np.full((depth, S), NEVER),
        value=np.zeros((depth, S)),
        node_search=np.full((depth, nodes), NEVER),
        node_value=np.zeros((depth, nodes)),
        attacked=np.zeros((depth, nodes), bool),
        q=np.zeros((S, A)),
        queue=np.zeros((depth, S), uintp),
        n_queued=np.zeros(depth, uintp),
        worth=np.zeros(S),
        slope=np.zeros(S),
        place=np.zeros((2, S), uintp),
    )


@hot
def act(memory: SearchMemory, state: int, t: int) -> int:
    clock, settings, graph, stretch, work = memory
    clock[0].t = t
    if graph.terminal[state]:
        return 0
    now = t - stretch.first
    row = stretch.leaf_row[now]
    lead = np.inf if work.in_full[0] else stretch.safe_lead[row]
    glance = lead < np.inf and work.state_search[0, state] != stretch.search[now]
    while True:
        search, levels = stretch.search[now], stretch.levels[now]
        if glance:  # one level deep, under a stamp of its own
            search, levels = NEVER - 1 - search, 1
        if work.state_search[0, state] != search:
            _queue_reachable(graph, work.state_search, work.queue, work.n_queued, state, search, levels)
            below = stretch.leaves[row]
            for level in range(levels - 1, -1, -1):
                frame = now + level * settings.frames_per_level
                queue = work.queue[level][: work.n_queued[level]]
                load(stretch.block, frame, stretch.snapshot[frame], graph, queue, work.loaded)
                _back_up(settings, graph, work, search, uintp(level), below)
                below = work.value[level]
        action, alone = _first_above(graph, work.q, state, work.value[0, state] - (lead if glance else TIE))
        if alone or not glance:
            return action
        glance = False


@hot
def _first_above(graph: Graph, q: np.ndarray, state: int, floor: float) -> tuple[int, bool]:
    """The first action worth at least `floor`, and whether any others are mere copies of it."""
    first, alone = -1, True
    for action in range(q.shape[1]):
        if q[state, action] >= floor:
            first = action if first < 0 else first
            same_node = graph.node_of[state, action] == graph.node_of[state, first]
            alone &= same_node and q[state, action] <= q[state, first]
    return max(first, 0), alone


@hot
def _queue_reachable(
    graph: Graph,
    state_search: np.ndarray,
    queue: np.ndarray,
    n_queued: np.ndarray,
    root: int,
    search: int,
    levels: int,
) -> None:
    """At each depth, queue the live states within reach whose value this search does not have yet."""
    queue[0, 0], n_queued[0], state_search[0, root] = root, 1, search
    for level in range(ONE, uintp(levels)):
        n = uintp(0)
        for i in range(n_queued[level - ONE]):
            hood = graph.hood_of[queue[level - ONE, i]]
            for k in range(graph.first_member[hood], graph.first_member[hood + ONE]):
                state = graph.member[k]
                if state_search[level, state] != search and not graph.terminal[state]:
                    queue[level, n], state_search[level, state] = state, search
                    n += ONE
            if n == len(graph.terminal):
                break
        n_queued[level] = n


@hot
def _back_up(
    settings: SearchSettings, graph: Graph, work: Work, search: int, level: Any, below: np.ndarray
) -> None:
    """V_level of the queued states. The adversary only lowers values, so it visits only leading actions."""
    loaded, discount, radius = work.loaded, settings.discount, settings.lipschitz_p * level
    paid_again = discount * (settings.published_backup and level + ONE < settings.depth)
    payoff_in_play = 1.0 * (not settings.published_backup)
    node_search, node_value, attacked = work.node_search[level], work.node_value[level], work.attacked[level]
    for i in range(work.n_queued[level]):
        state = work.queue[level, i]
        hood = graph.hood_of[state]
        members = graph.member[graph.first_member[hood] : graph.first_member[hood + ONE]]
        n = uintp(len(members))
        while True:
            leader, best = graph.node_of[state, 0], -np.inf
            for action in range(uintp(graph.node_of.shape[1])):
                node = graph.node_of[state, action]
                if node_search[node] != search:
                    first, future = graph.first_child[node], 0.0
                    for k in range(n):
                        future += loaded.mass[first + k] * below[members[k]]
                    node_value[node] = (
                        loaded.mean[node] + paid_again * loaded.ending[node] + discount * future
                    )
                    node_search[node], attacked[node] = search, radius == 0
                q = loaded.certain[state, action] + node_value[node]
                if level == 0:
                    work.q[state, action] = q
                if q > best:
                    leader, best = node, q
            if attacked[leader]:
                break
            first = graph.first_child[leader]
            for k in range(n):
                times_paid = payoff_in_play + paid_again * graph.terminal[members[k]]
                work.worth[k] = times_paid * loaded.payoff[first + k] + discount * below[members[k]]
            ball = Ball(
                loaded.mass[first : first + n],
                graph.allowed[graph.first_member[hood] :],
                graph.distance[graph.first_distance[hood] : graph.first_distance[hood + ONE]],
                radius,
            )
            if settings.exact_adversary:
                node_value[leader] -= exact_loss(ball, work.worth, work.slope, work.place)
            else:
                node_value[leader] -= closed_form_loss(ball, work.worth)
            attacked[leader] = True
        work.value[level, state] = best - settings.lipschitz_r * level
