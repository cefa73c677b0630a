"""RATS and its two baselines: Lecarpentier and Rachelson, "Non-Stationary Markov Decision Processes, a
Worst-Case Approach using Model-Based Reinforcement Learning", NeurIPS 2019.

With the root at depth j = 0, and p ranging over the W1 ball of radius L_p j around P(. | s, a):

    decision node:            V_j(s) = max_a Q_j(s, a)
    chance node, consistent:  Q_j(s, a) = min_p sum_s' p(s') [r(s, a, s') + gamma V_{j+1}(s')] - L_r j
    chance node, published:   Q_j(s, a) = R(s, a) + gamma min_p sum_s' p(s') V_{j+1}(s') - L_r j

A leaf has a heuristic value. A terminal state is worth 0, except that the published backup, above the leaves,
pays the reward for entering it a second time. A value depends only on (state, depth), so the paper's
recursion is run from the leaves up, and `tree` offers each node once. `benchmarks/literal_rats.py` is the
same in plain NumPy.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy import uintp

from ns_agents.core.compiled import compile_agent
from ns_agents.planning.adversary import Ball, closed_form_loss, exact_loss
from ns_agents.planning.clock import needed_model, observe
from ns_agents.planning.graph import ONE, children
from ns_agents.planning.planner import Planner, option
from ns_agents.planning.tree import Tree, clear_leader, expand, may_stop_early, queue_chance_nodes
from ns_envs import NonStationaryMDP, checks
from ns_envs.kernels.jit import hot
from ns_envs.model.sources import Mixture, Snapshots

TIE = 1e-12  # actions within this share of the best value count as equal


@hot
def act(tree: Tree, state: int, t: int) -> int:
    tree.clock[0].t, now = t, t - tree.stretch.first
    if tree.graph.terminal[state]:
        return 0
    if may_stop_early(tree, state, now):
        minimax(tree, state, now, depth=1)
        action = clear_leader(tree, state, now)
        if action >= 0:
            return action
    minimax(tree, state, now, tree.stretch.depth[now])
    return best_action(tree, state, now)


@hot
def minimax(tree: Tree, root: int, now: int, depth: int) -> None:
    """Value every node, from the heuristic at the leaves up to the root."""
    if not expand(tree, root, now, depth):
        return
    nodes, below = tree.nodes, tree.stretch.heuristic[tree.stretch.heuristic_row[now]]
    for level in range(depth - 1, -1, -1):
        j = uintp(level)
        for node in nodes.node_queue[: queue_chance_nodes(tree, now, depth, j)]:
            nodes.chance_value[j, node] = snapshot_value(tree, node, j, below)
        for state in nodes.queue[j][: nodes.n_queued[j]]:
            nodes.value[j, state] = decision_value(tree, state, j, below)
        below = nodes.value[j]


@hot
def decision_value(tree: Tree, state: Any, j: Any, below: np.ndarray) -> float:
    """V_j(s). The worst case can only lower a chance node, so it is found only for an action that leads."""
    nodes, node_of = tree.nodes, tree.graph.node_of
    while True:
        leader, best = node_of[state, 0], -np.inf
        for action in range(uintp(node_of.shape[1])):
            q = nodes.certain[state, action] + nodes.chance_value[j, node_of[state, action]]
            if j == 0:
                nodes.root_q[state, action] = q
            if q > best:
                leader, best = node_of[state, action], q
        if tree.lipschitz_p * j == 0 or nodes.is_worst_case[j, leader]:
            return best - tree.lipschitz_r * j
        nodes.chance_value[j, leader] -= worst_case_loss(tree, leader, j, below)
        nodes.is_worst_case[j, leader] = True


@hot
def snapshot_value(tree: Tree, node: Any, j: Any, below: np.ndarray) -> float:
    """A chance node's value if p is the snapshot's row."""
    nodes, future = tree.nodes, 0.0
    for k in children(tree.graph, node):
        future += nodes.mass[k] * below[tree.graph.child[k]]
    return nodes.mean[node] + _paid_again(tree, j) * nodes.ending[node] + tree.discount * future


@hot
def worst_case_loss(tree: Tree, node: Any, j: Any, below: np.ndarray) -> float:
    """How much less it is worth under the worst p of the admissible set."""
    graph, nodes, first = tree.graph, tree.nodes, tree.graph.first_child[node]
    for k in children(graph, node):
        times_paid = 1.0 * (not tree.published_backup) + _paid_again(tree, j) * graph.terminal[graph.child[k]]
        nodes.worth[k - first] = times_paid * nodes.payoff[k] + tree.discount * below[graph.child[k]]
    admissible = Ball(
        mass=nodes.mass[first : graph.first_child[node + ONE]],
        allowed=graph.allowed[first:],
        distance=graph.distance[graph.first_distance[node] :],
        radius=tree.lipschitz_p * j,
    )
    if tree.exact_adversary:
        return exact_loss(admissible, nodes.worth, nodes.slope, nodes.place)
    return closed_form_loss(admissible, nodes.worth)  # Property 3


@hot
def best_action(tree: Tree, root: int, now: int) -> int:
    """Among equals, the one that the heuristic prefers, or else the first."""
    q, best = tree.nodes.root_q[root], tree.nodes.value[0, root]
    floor = best - TIE * abs(best)
    if len(tree.stretch.preferred) and q[tree.stretch.preferred[now, root]] >= floor:
        return tree.stretch.preferred[now, root]
    for action in range(len(q)):
        if q[action] >= floor:
            return action
    return 0


@hot
def _paid_again(tree: Tree, j: Any) -> float:
    return tree.discount * (tree.published_backup and j + ONE < tree.max_depth)


class RATS(Planner):
    """Risk-Averse Tree Search, which plans against the worst Lipschitz drift from the snapshot.

    If the adversary moves mass to a successor for which the row states no reward, it pays the row's mean.
    In the episodic setting a search never meets a change, so both constants are 0 by default.

    Args:
        lipschitz_p: L_p, the most that a row of P can change in a step, in the 1-Wasserstein distance. By
            default it is the model's, from `mdp.lipschitz_constants()`.
        lipschitz_r: L_r, the most that a reward can change in a step. By default it is the model's, or 0 on a
            mixture or snapshot model whose r(s, a, s') never changes. There the mean reward moves only with
            P, which the adversary covers.
        adversary: "exact", the default, solves the transport problem. "closed-form", the default under
            `preset="paper"`, is the paper's Property 3, which can overestimate the worst case.
        **planner: The parameters of `Planner`.
    """

    told = "snapshot"
    assumes_gradual_change = True
    kernels = compile_agent(act, observe)

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        lipschitz_p: float | None = None,
        lipschitz_r: float | None = None,
        adversary: str | None = None,
        **planner: Any,
    ) -> None:
        mdp = needed_model(self, env)
        frozen = mdp.setting == "episodic"
        if lipschitz_p is None:
            lipschitz_p = 0.0 if frozen else mdp.lipschitz_constants().transition
        if lipschitz_r is None:
            lipschitz_r = 0.0 if frozen or _pays_by_move_alone(mdp) else mdp.lipschitz_constants().reward
        self.lipschitz_p = checks.number("lipschitz_p", lipschitz_p, 0)
        self.lipschitz_r = checks.number("lipschitz_r", lipschitz_r, 0)
        paper = planner.get("preset") == "paper"
        self.adversary = option("adversary", adversary, ["exact", "closed-form"], paper)
        super().__init__(env, seed, **planner)


class DPSnapshot(Planner):
    """Plans as if the model stayed as it is now. It takes the parameters of `Planner`."""

    told = "snapshot"
    kernels = RATS.kernels


class DPNSMDP(Planner):
    """Plans in the true future models. It takes the parameters of `Planner`."""

    told = "future"
    kernels = RATS.kernels


def _pays_by_move_alone(mdp: NonStationaryMDP) -> bool:
    """Whether r(s, a, s') never changes, as on the bridge. Its mean then drifts only because P does."""
    tables = mdp.block([0]).tables
    if not isinstance(mdp.source, Mixture | Snapshots) or len(tables.terms):
        return False
    row = np.repeat(np.arange(len(tables.mean_payoff)) % tables.n_rows, np.diff(tables.first_entry))
    _, first, same = np.unique(row * mdp.n_states + tables.successor, return_index=True, return_inverse=True)
    return bool(np.all(tables.payoff == tables.payoff[first[same]]))
