"""RATS and its two baselines (Lecarpentier and Rachelson, NeurIPS 2019). `search` has the recursion."""

from typing import Any

import gymnasium as gym
import numpy as np

from ns_agents.core.compiled import compile_agent
from ns_agents.planning import leaves
from ns_agents.planning.clock import ModelAgent, observe
from ns_agents.planning.graph import graph_of
from ns_agents.planning.search import SearchMemory, SearchSettings, Stretch, act, new_work
from ns_envs import NonStationaryMDP, checks
from ns_envs.model.sources import Functions, Mixture, Snapshots
from ns_envs.model.tables import Block

MAX_DEPTH = 1000
BIAS_ERROR = 1e-7  # more than a solved bias can miss its fixed point by, for each unit of its span
ROLLOUT_STRETCH = 256  # roll-outs are slow, and Ctrl-C waits for a stretch of them


class Planner(ModelAgent):
    """Replans at every step, `depth` steps ahead.

    Args:
        backup: "consistent" counts each reward once. "published", the default under `preset="paper"`,
            is the recursion behind the paper's table, which counts a terminal reward twice.
        leaf: What a state is worth at full depth: "zero", "optimal" (its best value in the snapshot) or
            "rollout" (the mean return of random play in it). By default "zero" on a task that ends, such
            as the bridge, and "optimal" on the others.
        rollout_steps: The length of a roll-out.
    """

    kind = "planner"
    has_paper_preset = True
    kernels = compile_agent(act, observe)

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
        self.backup = _option("backup", backup, ["consistent", "published"], self.paper)
        self.leaf = _option("leaf", leaf, ["zero", "optimal", "rollout"], self.mdp.has_regret)
        self.rollout_steps = checks.integer("rollout_steps", rollout_steps, 1, 10_000)
        if self.leaf == "rollout":
            self.stretch_steps = min(self.stretch_steps, ROLLOUT_STRETCH)
        self._settings = self._search_settings()
        self._graph = graph_of(self.mdp, with_distances=self._settings.lipschitz_p > 0)
        self._work = new_work(self._graph, self.depth)
        self.prepare(0)

    def action_values(self, state: int, t: int) -> np.ndarray:
        """The root's Q value for each action; zeros in a terminal state. The clock stays where it is."""
        self._work.in_full[0] = True
        try:
            self.actions([state], t)
        finally:
            self._work.in_full[0] = False
        return self._work.q[state].copy()

    def memory_for(self, times: np.ndarray) -> SearchMemory:
        mdp, first, now = self.mdp, int(times[0]), np.arange(len(times))
        ahead = self._settings.frames_per_level
        seen = np.arange(first, times[-1] + 1 + ahead * self.depth)
        block = _block_with_every_reward(mdp, seen)
        snapshot = _run_starts(leaves.changed(*block.frames), seen)

        left = leaves.steps_left(mdp, times)
        knows_the_end = mdp.episode_length or ahead
        levels = np.minimum(left, self.depth) if knows_the_end else np.full(len(times), self.depth)
        leaf_frame = now + ahead * levels
        leaf_steps = self._leaf_steps(np.maximum(left - levels, 0))
        new_leaf = leaves.changed(snapshot[leaf_frame], leaf_steps)
        values = self._leaf_values(seen[leaf_frame[new_leaf]], leaf_steps[new_leaf])

        # A search is the one before it again only if every level sees the same snapshot.
        steady = snapshot[leaf_frame] == snapshot[now]
        search = _run_starts(new_leaf | ~steady | leaves.changed(snapshot[now], levels), times)
        safe_lead = self._safe_lead(values, block, leaf_frame[new_leaf])
        stretch = Stretch(first, block, snapshot, search, levels, np.cumsum(new_leaf) - 1, values, safe_lead)
        return SearchMemory(self._clock, self._settings, self._graph, stretch, self._work)

    def _search_settings(self) -> SearchSettings:
        return SearchSettings(
            depth=self.depth,
            discount=leaves.discount_of(self.mdp),
            lipschitz_p=0.0,
            lipschitz_r=0.0,
            published_backup=self.backup == "published",
            exact_adversary=True,
            frames_per_level=int(self.told == "future"),
        )

    def _leaf_steps(self, left: np.ndarray) -> np.ndarray:
        """The steps that a leaf's value covers, given those left after it. A bias counts as 1."""
        if self.leaf == "zero":
            return np.zeros_like(left)
        if self.leaf == "optimal" and not leaves.is_continuing(self.mdp):
            return left
        most = self.rollout_steps if self.leaf == "rollout" else 1
        knows_the_end = self.mdp.episode_length or self.told == "future"
        return np.minimum(left, most) if knows_the_end else np.full_like(left, most)

    def _leaf_values(self, times: np.ndarray, steps: np.ndarray) -> np.ndarray:
        if self.leaf == "zero":
            return np.zeros((len(times), self.n_states))
        if self.leaf == "optimal":
            values = leaves.best_values(self.mdp, times, steps)
        else:
            settings = self._settings
            drift = self.depth * (settings.lipschitz_p + settings.lipschitz_r)
            reach = 1 / (1 - settings.discount) if settings.discount < 1 else steps[:, None]
            values = leaves.frozen(self.mdp, times, steps, greedy=False)[0] - drift * reach
        return np.where((steps > 0)[:, None] & ~self.mdp.terminal, values, 0.0)

    def _safe_lead(self, bias: np.ndarray, block: Block, frames: np.ndarray) -> np.ndarray:
        """How much a deeper search can change the gap between two actions.

        The optimal bias is a fixed point of the snapshot's backup, so depth adds only what the adversary
        takes: at each level, at most its radius times the steepest slope of a child's worth.
        """

        fixed_point = self.leaf == "optimal" and self.told == "snapshot" and leaves.is_continuing(self.mdp)
        if not fixed_point or not self.mdp.reachable.all():
            return np.full(len(bias), np.inf)
        span = np.ptp(bias, axis=1) + np.abs(block.frames.price[frames]) * np.ptp(block.tables.payoff)
        radii = self._settings.lipschitz_p * self.depth * (self.depth - 1) / 2
        return radii * span / self._graph.shortest + self.depth * BIAS_ERROR * (1 + span)


class DPSnapshot(Planner):
    """Plans as if the model stayed as it is now."""

    told = "snapshot"
    deterministic = True


class DPNSMDP(Planner):
    """Plans in the true future models, and knows when time runs out."""

    told = "future"
    deterministic = True


class RATS(Planner):
    """Risk-Averse Tree Search: plans against the worst drift from the snapshot that is Lipschitz.

    Args:
        lipschitz_p, lipschitz_r: The most that a row of P (in W1) and a reward can change in a step.
            By default the model's; 0 in the episodic setting, where a search never meets a change.
        adversary: "exact" solves the transport problem. "closed-form", the default under
            `preset="paper"`, is the paper's Property 3, which can overestimate the worst case.
    """

    told = "snapshot"
    deterministic = True
    assumes_gradual_change = True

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
        self.lipschitz_p, self.lipschitz_r, self.adversary = lipschitz_p, lipschitz_r, adversary
        super().__init__(env, seed, **planner)

    def _search_settings(self) -> SearchSettings:
        mdp = self.mdp
        self.adversary = _option("adversary", self.adversary, ["exact", "closed-form"], self.paper)
        if self.lipschitz_p is None:
            self.lipschitz_p = 0.0 if mdp.episode_length else mdp.lipschitz_constants().transition
        if self.lipschitz_r is None:
            fixed = mdp.episode_length or _pays_by_move_alone(mdp)
            self.lipschitz_r = 0.0 if fixed else mdp.lipschitz_constants().reward
        settings = super()._search_settings()
        return settings._replace(
            lipschitz_p=checks.number("lipschitz_p", self.lipschitz_p, 0),
            lipschitz_r=checks.number("lipschitz_r", self.lipschitz_r, 0),
            exact_adversary=self.adversary == "exact",
        )


def _option(name: str, given: str | None, options: list[str], second_by_default: bool) -> str:
    return options[second_by_default] if given is None else checks.choice(name, given, options)


def _block_with_every_reward(mdp: NonStationaryMDP, times: np.ndarray) -> Block:
    """A block that has r(s, a, s') for each move that the adversary can force."""
    if isinstance(mdp.source, Functions):  # its tables would list only the moves made at these times
        return mdp.source.block(mdp.model_times(times), mdp.successors)
    return mdp.block(times)


def _run_starts(new: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each time, the last time up to it that is marked `new`."""
    return np.maximum.accumulate(np.where(new, times, 0))


def _pays_by_move_alone(mdp: NonStationaryMDP) -> bool:
    """Whether r(s, a, s') never changes, as on the bridge. Its mean then drifts only because P does."""
    tables = mdp.block([0]).tables
    if not isinstance(mdp.source, Mixture | Snapshots) or len(tables.terms):
        return False
    row = np.repeat(np.arange(len(tables.mean_payoff)) % tables.n_rows, np.diff(tables.first_entry))
    _, first, same = np.unique(row * mdp.n_states + tables.successor, return_index=True, return_inverse=True)
    return bool(np.all(tables.payoff == tables.payoff[first[same]]))
