"""What RATS and its baselines share: their options, and the model and leaves of a stretch of searches."""

from typing import Any

import gymnasium as gym
import numpy as np

from ns_agents.planning import leaves
from ns_agents.planning.clock import SLOW_STRETCH, ModelAgent
from ns_agents.planning.graph import graph_of
from ns_agents.planning.leaves import changed
from ns_agents.planning.tree import Stretch, Tree, new_nodes
from ns_envs import NonStationaryMDP, checks
from ns_envs.model.sources import Functions
from ns_envs.model.tables import Block
from ns_envs.model.task import MAX_HORIZON

MAX_DEPTH = 1000
BIAS_ERROR = 1e-7  # more than a solved bias can miss its fixed point by, for each unit of its span


class Planner(ModelAgent):
    """The base of `rats`, `dp-snapshot` and `dp-nsmdp`, which search afresh at every step.

    **The clock.** `act(state, t)` takes the environment's `info["t"]`. Without it, the agent counts the steps
    that it observes, and follows the environment's rules for unseeded resets. `policy()` is for that clock
    too, so after a whole run it is the policy of step 0.

    **The model.** The agent plans in the model of the environment that it was made from. `run` and
    `return_distribution` refuse it on a model that differs in its sizes, or in P or r at any of eight
    evenly spaced times.

    **Ties.** Actions within a relative 1e-12 of the best are equal, and the lowest is played. With the
    optimal leaf on a task that ends, the oracle's action wins a tie.

    | Task | Discount | The optimal leaf is the snapshot's |
    |---|---|---|
    | One that ends | `mdp.discount` | Value for the steps left to the horizon |
    | Continuing | 1 | Optimal bias |
    | Episodic | 1 | Value for the steps left in the episode |

    **The end of time.** Every search stops at the end of an episode of fixed length. That of `dp-nsmdp` also
    stops at the horizon. On a task that ends, so does one with the optimal leaf and no drift to fear.

    **Cost.** The search is backward induction over the (state, depth) pairs within reach of the root, and
    values are reused while the snapshot is unchanged. On a sparse model only the cost of the leaves grows
    with the number of states. On a continuing task the search stops at depth 1 if an action leads by more
    than an adversary could take from it; `action_values` always searches in full. On a task that ends, the
    optimal leaf solves each new snapshot by backward induction. With a discount near 1, a model that ends
    very slowly or has a fixed period can need a sweep for every step left. The zero leaf solves nothing.

    Args:
        depth: The steps of lookahead, up to 1,000.
        backup: "consistent", the default, counts each reward once. "published", the default under
            `preset="paper"`, is the recursion behind the paper's table. It keeps the mean reward out of the
            adversary's reach, and above the leaves it pays again the reward for entering a terminal state.
        leaf: What a state is worth at full depth. "optimal", the default, is in the table above. "zero" is
            the preset's default on a task that ends. "rollout" is the paper's second heuristic: the exact
            mean return of random play in the snapshot, less `depth` (L_p + L_r) / (1 - discount), or less
            `depth` (L_p + L_r) for each step if the discount is 1. On the bridge that penalty dwarfs the
            rewards, and RATS ends the episode in a hole to escape it.
        rollout_steps: The length of a roll-out, up to 10,000. Each step is a sweep of the whole model, for
            each new snapshot.
        **common: The parameters of `Agent`.
    """

    kind = "planner"
    has_paper_preset = True
    deterministic = True
    lipschitz_p = lipschitz_r = 0.0  # the baselines expect no drift
    adversary = "exact"

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        depth: int = 4,
        backup: str | None = None,
        leaf: str | None = None,
        rollout_steps: int = 100,
        **common: Any,
    ) -> None:
        super().__init__(env, seed, **common)
        self.depth = checks.integer("depth", depth, 1, MAX_DEPTH)
        self.backup = option("backup", backup, ["consistent", "published"], self.paper)
        self.leaf = option("leaf", leaf, ["optimal", "zero", "rollout"], self.paper and leaves.ends(self.mdp))
        self.rollout_steps = checks.integer("rollout_steps", rollout_steps, 1, 10_000)
        if self.leaf == "rollout":
            self.stretch_steps = min(self.stretch_steps, SLOW_STRETCH)
        self._sees_future = self.told == "future"
        self._leaf_is_bias = self.leaf == "optimal" and self.mdp.setting == "continuing"
        self._leaf_is_return = self.leaf == "optimal" and not self._leaf_is_bias
        self._graph = graph_of(self.mdp, with_distances=self.lipschitz_p > 0)
        self._nodes = new_nodes(self._graph, self.depth)
        self.prepare(0)

    def action_values(self, state: int, t: int) -> np.ndarray:
        """The root's Q value for each action; zeros in a terminal state. The clock stays where it is."""
        self._nodes.in_full[0] = True
        try:
            self.actions([state], t)
        finally:
            self._nodes.in_full[0] = False
        return self._nodes.root_q[state].copy()

    def memory_for(self, times: np.ndarray) -> Tree:
        return Tree(
            clock=self._clock,
            max_depth=self.depth,
            discount=leaves.discount_of(self.mdp),
            lipschitz_p=self.lipschitz_p,
            lipschitz_r=self.lipschitz_r,
            published_backup=self.backup == "published",
            exact_adversary=self.adversary == "exact",
            sees_future=self._sees_future,
            graph=self._graph,
            stretch=self._stretch(times),
            nodes=self._nodes,
        )

    def _stretch(self, times: np.ndarray) -> Stretch:
        mdp, first, now = self.mdp, int(times[0]), np.arange(len(times))
        seen = np.arange(first, times[-1] + 1 + self._sees_future * self.depth)
        block = _block_with_every_reward(mdp, seen)
        snapshot = _run_starts(changed(*block.frames), seen)

        # As in the paper, an adversary plays on past the horizon, so RATS cannot run out the clock.
        timed = mdp.setting == "episodic" or self._sees_future or self._leaf_is_return
        left = leaves.steps_left(mdp, times) if timed else np.full(len(times), MAX_HORIZON)
        plays_on = leaves.ends(mdp) and self.lipschitz_p > 0
        depth = np.full(len(times), self.depth) if plays_on else np.minimum(left, self.depth)
        leaf_frame = now + self._sees_future * depth
        optimal = 1 if self._leaf_is_bias else MAX_HORIZON  # a bias is the same for any steps to go
        longest = {"zero": 0, "rollout": self.rollout_steps, "optimal": optimal}[self.leaf]
        leaf_steps = np.clip(left - depth, 0, longest)
        new_leaf = changed(snapshot[leaf_frame], leaf_steps)
        row = np.cumsum(new_leaf) - 1
        heuristic = self._heuristic(seen[leaf_frame[new_leaf]], leaf_steps[new_leaf])
        safe_lead = self._safe_lead(heuristic, block, leaf_frame[new_leaf])

        # Waiting can be worth as much as setting out. The oracle's action makes progress, so it wins ties.
        may_dawdle = self.leaf == "optimal" and leaves.ends(mdp)
        preferred = leaves.best_actions(mdp, times) if may_dawdle else np.zeros((0, 0), np.int32)
        if may_dawdle:  # far from the horizon, another step to go changes no value
            new_leaf = changed(heuristic[row])
        # A search is the one before it again only if every level sees the same snapshot.
        steady = snapshot[leaf_frame] == snapshot[now]
        search = _run_starts(new_leaf | ~steady | changed(snapshot[now], depth), times)
        return Stretch(first, block, snapshot, search, depth, preferred, row, heuristic, safe_lead)

    def _heuristic(self, times: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The leaves' values in some snapshots, with some steps to go."""
        if self.leaf == "zero":
            return np.zeros((len(times), self.n_states))
        if self.leaf == "optimal":
            values = leaves.best_values(self.mdp, times, steps)
        else:
            drift, discount = self.depth * (self.lipschitz_p + self.lipschitz_r), leaves.discount_of(self.mdp)
            reach = 1 / (1 - discount) if discount < 1 else steps[:, None]
            values = leaves.frozen(self.mdp, times, steps, greedy=False)[0] - drift * reach
        return np.where((steps > 0)[:, None] & ~self.mdp.terminal, values, 0.0)

    def _safe_lead(self, bias: np.ndarray, block: Block, frames: np.ndarray) -> np.ndarray:
        """How much a deeper search can change the gap between two actions.

        The optimal bias is a fixed point of the snapshot's backup, so depth adds only what the adversary
        takes: at each level, at most its radius times the steepest slope of a child's worth.
        """
        if not self._leaf_is_bias or self._sees_future or not self.mdp.reachable.all():
            return np.full(len(bias), np.inf)
        span = np.ptp(bias, axis=1) + np.abs(block.frames.price[frames]) * np.ptp(block.tables.payoff)
        radii = self.lipschitz_p * self.depth * (self.depth - 1) / 2
        return span * (radii / self._graph.shortest + self.depth * BIAS_ERROR)


def option(name: str, given: str | None, options: list[str], as_published: bool) -> str:
    """The one given. By default the first option, which is ours, or the second, which is the paper's."""
    return options[as_published] if given is None else checks.choice(name, given, options)


def _block_with_every_reward(mdp: NonStationaryMDP, times: np.ndarray) -> Block:
    """A block that has r(s, a, s') for each move that the adversary can force."""
    if isinstance(mdp.source, Functions):  # its tables would list only the moves made at these times
        return mdp.source.block(mdp.model_times(times), mdp.successors)
    return mdp.block(times)


def _run_starts(new: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each time, the last time up to it that is marked `new`."""
    return np.maximum.accumulate(np.where(new, times, 0))
