"""Our windowed, continuing form of OptCMDP with bonuses (Efroni, Mannor and Pirotta, 2020; unverified).

It plays the constrained optimum of a model estimated from the last `window` steps, in which a pair seen n
times has `bonus` / sqrt(n) added to its reward. An unseen pair has reward 1 and cost 0. It leads to a hub,
an extra state that pays the same and leads anywhere: uniform rows would make the model dense and slow. It
plans again when a pair has had max(n, 4) new visits, or after 500 steps.

An estimate can trap it in two ways. If none of its policies keeps the limit, it is wrong, and the old policy
may never show that: so the round is played at random. If the optimum mixes two policies that hardly share a
state, a draw in each state would follow only one: so one is drawn for the whole round.
"""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_envs import checks
from ns_envs.kernels.jit import hot, kernel, record, scalars
from ns_envs.kernels.rng import stream_from, uniform
from ns_envs.model.tables import Tables, check_size, make_tables
from ns_envs.solvers.bellman import LaneFrames
from ns_envs.solvers.constrained import Mixes, Search, mixed_policy, new_mixes, new_search, settle, write_mix
from ns_envs.solvers.elimination import Ordering
from ns_envs.solvers.lanes import LANES

FEWEST_VISITS, LONGEST_ROUND = 4, 500
LEAST_OVERLAP = 0.02
RETURN_CHANCE = 1e-4  # of a move to the present state, so that every policy has one gain in the estimate
LOOSENESS = 1e8  # times the solver's usual tolerance gives 1e-4: an estimate needs no more
STEP = record(state=np.int32, action=np.int32, next_state=np.int32, reward=float, cost=float)
PAIR = record(visits=int, reward=float, cost=float, allowance=int)


class CMDPMemory(NamedTuple):
    bonus: float
    steps: np.ndarray  # the window, as a ring
    pairs: np.ndarray  # (S, A) sums over it, and the visits left until the next plan
    moves: np.ndarray  # (S, A, S) counts
    estimate: Tables  # with two terms: the reward, and the limit less the cost
    search: Search
    plan: Mixes  # one row
    status: np.ndarray


@hot
def act(memory: CMDPMemory, state: int, t: int) -> int:
    plan, level = memory.plan, uniform(memory.status[0])
    if not memory.status[0].planned:
        return int(level * memory.pairs.shape[1])
    return plan.lavish[0, state] if level < plan.chance[0, state] else plan.thrifty[0, state]


@hot
def observe(
    memory: CMDPMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
    cost: float,
    cost_limit: float,
) -> None:
    status = memory.status[0]
    step = memory.steps[status.count % len(memory.steps)]
    if status.count >= len(memory.steps):
        _tally(memory, step, -1)
    step.state, step.action, step.next_state, step.reward, step.cost = state, action, next_state, reward, cost
    _tally(memory, step, 1)
    status.count += 1
    memory.pairs[state, action].allowance -= 1
    if memory.pairs[state, action].allowance <= 0 or status.count >= status.due:
        status.due = status.count + LONGEST_ROUND
        _plan(memory, next_state, cost_limit)


@hot
def _tally(memory: CMDPMemory, step: Any, sign: int) -> None:
    pair = memory.pairs[step.state, step.action]
    pair.visits += sign
    pair.reward += sign * step.reward
    pair.cost += sign * step.cost
    memory.moves[step.state, step.action, step.next_state] += sign


@kernel
def _plan(memory: CMDPMemory, here: int, cost_limit: float) -> None:
    estimate, (hub, n_actions) = memory.estimate, memory.pairs.shape
    estimate.terms[0], estimate.terms[1], entry = 1.0, cost_limit, hub  # the hub's row comes first
    for state in range(hub):
        for action in range(n_actions):
            pair, moves = memory.pairs[state, action], memory.moves[state, action]
            n = pair.visits
            pair.allowance = n if n > FEWEST_VISITS else FEWEST_VISITS
            estimate.successor[entry], estimate.probability[entry] = here, RETURN_CHANCE
            estimate.successor[entry + 1], estimate.probability[entry + 1] = hub, 1 - RETURN_CHANCE
            entry += 1 if n else 2
            if n:
                estimate.terms[0, state, action] = pair.reward / n + memory.bonus / math.sqrt(n)
                estimate.terms[1, state, action] -= pair.cost / n
            for target in range(hub if n else 0):
                if moves[target]:
                    estimate.successor[entry] = target
                    estimate.probability[entry] = (1 - RETURN_CHANCE) * moves[target] / n
                    entry += 1
            estimate.first_entry[estimate.row_of[state, action] + 1] = entry
    frame = LaneFrames(np.zeros(1, np.int32), np.arange(2).astype(np.int32), np.ones((3, LANES)))
    status, plan = memory.status[0], memory.plan
    status.planned = settle(estimate, frame, memory.search) > 0
    if status.planned:
        write_mix(memory.search, np.int64(0), plan, np.int64(0))
        if plan.overlap[0] < LEAST_OVERLAP:
            plan.chance[:] = uniform(status) < plan.share[0]


def _blank_estimate(n_states: int, n_actions: int) -> Tables:
    """The hub's uniform row, and then room for a full row of each pair."""
    row_of = np.append(1 + np.arange(n_states * n_actions), [0] * n_actions).reshape(-1, n_actions)
    lengths = np.append(n_states, np.full(n_states * n_actions, n_states + 1))
    check_size(lengths.sum())
    successor, terms = np.arange(lengths.sum()) % n_states, np.zeros((2, *row_of.shape))
    return make_tables(
        row_of, successor, np.repeat(1 / lengths, lengths), terms=terms, row_lengths=lengths[None]
    )


class SWOptCMDP(CompiledAgent):
    """Plans under the cost limit in an optimistic model of the recent past.

    It is our windowed, continuing form of OptCMDP (Efroni, Mannor and Pirotta, 2020; unverified). It plays at
    random while no policy keeps the limit in its model. It slows sharply as states are added.

    Keyword Args:
        window (int): A tuned constant: the number of recent steps that the model is estimated from.
        bonus (float): A tuned constant: a pair seen n times has `bonus / sqrt(n)` added to its reward.
    """

    constrained = True
    scales_rewards = True
    kernels = compile_agent(act, observe)
    tunable = {"window": Tunable(4900, 500, 30_000, whole=True), "bonus": Tunable(0.0032, 0.001, 1)}

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        n, shape = self.n_states, (self.n_states, self.n_actions)
        window = checks.integer("window", self.constants["window"], 1, 10**8)
        estimate, size = _blank_estimate(*shape), n + 1
        search = new_search(
            estimate, Ordering(np.arange(size), size**2, size**3), n, n_numbers=3, reward_terms=1
        )
        search.unit[:] = LOOSENESS
        status = scalars(rng=np.uint64, count=int, due=int, planned=bool)
        status["rng"] = stream_from(self.generator)
        self.memory = CMDPMemory(
            self.constants["bonus"],
            np.zeros(window, STEP),
            np.zeros(shape, PAIR),
            np.zeros((*shape, n), np.int32),
            estimate,
            search,
            new_mixes(1, size),
            status,
        )

    def policy(self) -> np.ndarray:
        if not self.memory.status["planned"][0]:
            return np.full((self.n_states, self.n_actions), 1 / self.n_actions)
        plan = self.memory.plan
        return mixed_policy(plan.thrifty[0], plan.lavish[0], plan.chance[0], self.n_actions)[:-1]
