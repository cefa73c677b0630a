"""The best long-run reward under a limit on the long-run cost, for eight frames at once.

Write R and E for a policy's long-run reward and excess cost, c - b. The search holds a thrifty policy, with
E <= 0, and a lavish one. The best mix of their occupancies that keeps the limit earns L, and the slope
between them is a price. A third policy, the probe, is made optimal for r - price * (c - b), and its gain U
bounds the optimum from above. If U is within the tolerance of L, both are the answer. Otherwise the probe
replaces the policy on its side of the limit. The three are kept for the next frames, which they mostly fit.

Frames are those of `ns_envs.model.costs.lagrangian` at a price of 1.
"""

from typing import NamedTuple

import numpy as np

from ns_envs.kernels.jit import hot, kernel, scalars
from ns_envs.model.tables import Tables
from ns_envs.solvers.bellman import LaneFrames, evaluate_by_elimination, sweep
from ns_envs.solvers.chains import LEAK
from ns_envs.solvers.elimination import Factors, Ordering, count_visits, factorise, make_factors
from ns_envs.solvers.lanes import LANES, filled, load, magnitude, maximum, store, zeros
from ns_envs.solvers.paths import FramePath
from ns_envs.solvers.windows import TOLERANCE

THRIFTY, LAVISH, PROBE = range(3)
STUCK, INFEASIBLE, SPLIT = 0, -1, -2  # in place of a count of frames
AIM = 1e-12  # of the rewards' unit: far below the promised tolerance, so that the price is exact too
ROUNDING = 4e-15  # times the size of the bias and of the price is added to the aim
SLACK = 1e-12  # an excess this small is rounding
MOST_ROUNDS = 200  # of replacing a policy, and of improving the probe, at one frame


class Search(NamedTuple):
    """An axis of three holds the policies, and a last axis of eight the frames."""

    states: np.ndarray
    reward_terms: int  # how many of a frame's terms are r's
    policies: np.ndarray  # (3, S)
    visits: np.ndarray  # (3, states, 8) long-run shares of time, in the order of `chain`
    reward: np.ndarray  # (3, 8) R
    excess: np.ndarray  # (3, 8) E
    share: np.ndarray  # (8,) of the lavish policy in the mix
    price: np.ndarray  # (8,)
    gain: np.ndarray  # (8,) L
    unit: np.ndarray  # (8,) of the rewards
    priced: np.ndarray  # the frames' numbers for the probe
    h: np.ndarray
    advantage: np.ndarray
    future: np.ndarray
    scratch: np.ndarray
    reaches: np.ndarray  # (3, S) whether a state leads to the policy's most visited one
    chain: Factors  # pinned at the start state
    values: Factors
    asked: np.ndarray  # a record: the probe's last problem, and its gain if a slower solver has supplied it


class Mixes(NamedTuple):
    """For each of some frames: the optimum, its price, and how to earn it if the arrays have columns."""

    gain: np.ndarray
    price: np.ndarray
    share: np.ndarray  # of the lavish policy's occupancy
    overlap: np.ndarray  # the share of time that the two policies spend in the same states
    thrifty: np.ndarray  # (n, S) actions
    lavish: np.ndarray
    chance: np.ndarray  # (n, S) that the policy of the mixed occupancy takes the lavish action


def new_search(tables: Tables, ordering: Ordering, start: int, n_numbers: int, reward_terms: int) -> Search:
    """A cold start on the states in `ordering`, for frames with so many weights and coefficients."""
    n_states, n_actions = tables.row_of.shape
    return Search(
        ordering.order,
        reward_terms,
        np.zeros((3, n_states), np.int64),
        zeros(3, len(ordering.order), LANES),
        reward=np.zeros((3, LANES)),
        excess=np.zeros((3, LANES)),
        share=np.zeros(LANES),
        price=np.zeros(LANES),
        gain=np.zeros(LANES),
        unit=np.zeros(LANES),
        priced=np.zeros((n_numbers, LANES)),
        h=zeros(n_states + 1, LANES),
        advantage=zeros(n_states * n_actions, LANES),
        future=zeros(tables.n_rows, LANES),
        scratch=zeros(2, n_states, LANES),
        reaches=np.ones((3, n_states), bool),
        chain=make_factors(ordering, n_states, np.array([start]), LANES),
        values=make_factors(ordering, n_states, np.array([start]), LANES),
        asked=scalars(reward_weight=float, price=float, gain=float, supplied=bool),
    )


def new_mixes(n: int, width: int) -> Mixes:
    actions = np.zeros((2, n, width), np.int32)
    return Mixes._make([*np.zeros((4, n)), *actions, np.zeros((n, width), np.float32)])


def mixed_policy(thrifty: np.ndarray, lavish: np.ndarray, chance: np.ndarray, n_actions: int) -> np.ndarray:
    """The (S, A) action probabilities of one frame's mix."""
    sure, chance = np.eye(n_actions), chance[:, None].astype(np.float64)
    return (1 - chance) * sure[thrifty] + chance * sure[lavish]


@kernel
def advance(
    tables: Tables, path: FramePath, unit: np.ndarray, search: Search, t: int, stop: int, out: Mixes
) -> tuple[int, int]:
    """Fill `out` from frame `t` to at least `stop`. Give the frame reached, and what `settle` last gave."""
    numbers, count = np.empty((len(path.numbers), LANES)), 1
    while t < stop and count > 0:
        last = path.run_end[t] - 1
        for lane in range(LANES):
            frame = t + lane if t + lane < last else last
            search.unit[lane] = unit[frame]
            for number in range(len(numbers)):
                numbers[number, lane] = path.numbers[number, frame]
        count = settle(tables, LaneFrames(path.component[t], path.term[t], numbers), search)
        for lane in range(count if t + count <= last else last + 1 - t):
            write_mix(search, lane, out, t)
            t += 1
    return t, count


@kernel
def settle(tables: Tables, mix: LaneFrames, search: Search) -> int:
    """Solve the first frame, and say how many frames from there its policies solve.

    Set `search.unit` first. STUCK leaves its problem in `search.asked`. SPLIT means that the best mix is of
    two policies between which no run can go to and fro.
    """
    asked, excess = search.asked[0], search.excess
    for policy in range(PROBE):
        _occupy(tables, mix, search, policy)
    if excess[THRIFTY, 0] > SLACK >= excess[LAVISH, 0]:
        _copy(search, LAVISH, THRIFTY)
    for _ in range(MOST_ROUNDS):
        feasible = excess[THRIFTY, 0] <= SLACK
        _mix(search)
        weight, price = (1.0, search.price[0]) if feasible else (0.0, 1.0)  # or else seek the least cost
        if asked.supplied and asked.reward_weight == weight and asked.price == price:
            rounding = ROUNDING * (price + abs(asked.gain))
            count = int(asked.gain - search.gain[0] <= TOLERANCE * search.unit[0] + rounding)
        else:
            asked.reward_weight, asked.price = weight, price
            count = _probe(tables, mix, search, feasible)
            if count < 0:
                return STUCK
        asked.supplied = False
        if feasible and count:
            return SPLIT if 0 < search.share[0] < 1 and not search.reaches[:PROBE].all() else count
        _occupy(tables, mix, search, np.int64(PROBE))
        if not feasible and excess[PROBE, 0] > SLACK:
            return INFEASIBLE
        _copy(search, PROBE, LAVISH if excess[PROBE, 0] > SLACK else THRIFTY)
    return STUCK


@kernel
def write_mix(search: Search, lane: int, out: Mixes, row: int) -> None:
    """Write one settled frame's answer."""
    share, overlap = search.share[lane], 0.0
    out.gain[row], out.price[row], out.share[row] = search.gain[lane], search.price[lane], share
    for i in range(len(search.states) if out.chance.shape[1] else 0):
        state, thrifty, lavish = (
            search.chain.order[i],
            search.visits[THRIFTY, i, lane],
            search.visits[LAVISH, i, lane],
        )
        out.thrifty[row, state], out.lavish[row, state] = (
            search.policies[THRIFTY, state],
            search.policies[LAVISH, state],
        )
        mixed = share * lavish + (1 - share) * thrifty
        out.chance[row, state] = share * lavish / mixed if mixed > 1e-200 else share > 0.5
        overlap += lavish if lavish < thrifty else thrifty
    out.overlap[row] = overlap


@hot
def _mix(search: Search) -> None:
    for lane in range(LANES):
        rise = search.reward[LAVISH, lane] - search.reward[THRIFTY, lane]
        spare, over = -search.excess[THRIFTY, lane], search.excess[LAVISH, lane]
        spare = spare if spare > 0 else 0.0
        binds = rise > 0 and over > SLACK
        search.share[lane] = spare / (spare + over) if binds else 1.0 * (rise > 0)
        search.price[lane] = rise / (spare + over) if binds else 0.0
        search.gain[lane] = search.reward[THRIFTY, lane] + search.share[lane] * rise


@hot
def _copy(search: Search, source: int, target: int) -> None:
    for state in range(search.policies.shape[1]):
        search.policies[target, state] = search.policies[source, state]
        search.reaches[target, state] = search.reaches[source, state]
    for i in range(len(search.states)):
        store(search.visits[target], i, load(search.visits[source], i))
    store(search.reward, target, load(search.reward, source))
    store(search.excess, target, load(search.excess, source))


@kernel
def _probe(tables: Tables, mix: LaneFrames, search: Search, feasible: bool) -> int:
    """Policy iteration at the first frame. Give the number of frames with U near L, or -1 if it fails."""
    policy, states, h, advantage = search.policies[PROBE], search.states, search.h, search.advantage
    first_cost, n_actions = len(mix.component) + search.reward_terms, tables.row_of.shape[1]
    for number in range(len(mix.numbers)):
        scale = 1.0 if feasible or not len(mix.component) <= number < first_cost else 0.0
        for lane in range(LANES):
            price = search.price[lane] if feasible and number >= first_cost else 1.0
            search.priced[number, lane] = mix.numbers[number, lane] * scale * price
    priced = LaneFrames(mix.component, mix.term, search.priced)
    for _ in range(MOST_ROUNDS):
        if not evaluate_by_elimination(tables, priced, states, policy, h, search.scratch, search.values, 1):
            return -1
        sweep(tables, priced, states, h, search.future, advantage)
        size = error = filled(0.0)
        for state in states:
            size = maximum(size, magnitude(load(h, state)))
            error = maximum(error, 0.0 - load(advantage, state * n_actions + policy[state]))
            for action in range(n_actions):
                error = maximum(error, load(advantage, state * n_actions + action))
        store(search.scratch[0], 0, size)
        store(search.scratch[1], 0, error)
        for lane in range(LANES):
            unit, rounding = search.unit[lane] if feasible else 1.0, ROUNDING * search.scratch[0, 0, lane]
            allowed = AIM * unit + rounding + ROUNDING * search.price[lane] * feasible
            if lane == 0 and _improve(states, advantage, allowed / 4, policy):
                break
            if not (search.scratch[1, 0, lane] <= allowed and rounding <= TOLERANCE * unit / 2):
                return lane if lane else -1
            if (
                search.excess[THRIFTY, lane] > SLACK
                or not h[len(policy), lane] - search.gain[lane] <= allowed
            ):
                return lane
        else:
            return LANES
    return -1


@hot
def _improve(states: np.ndarray, advantage: np.ndarray, margin: float, policy: np.ndarray) -> bool:
    n_actions, changed = len(advantage) // len(policy), False
    for state in states:
        best = advantage[state * n_actions + policy[state], 0] + margin
        for action in range(n_actions):
            if advantage[state * n_actions + action, 0] > best:
                best, policy[state], changed = advantage[state * n_actions + action, 0], action, True
    return changed


@kernel
def _occupy(tables: Tables, mix: LaneFrames, search: Search, which: int) -> None:
    """Find a policy's shares of time, R and E. It is first given a single recurrent class, if it can be."""
    policy, visits, chain, n = search.policies[which], search.visits[which], search.chain, len(search.states)
    for attempt in range(2):
        if not factorise(tables, policy, mix.component, mix.numbers, 1, LEAK, chain):
            raise MemoryError(
                "The model is too large to solve under a cost limit. Use fewer states or moves."
            )
        for i in range(n):
            store(visits, i, 1.0 * (i == n - 1))
        count_visits(chain, visits)
        total, home = filled(0.0), 0
        for i in range(n):
            total += load(visits, i)
            home = i if visits[i, 0] > visits[home, 0] else home
        if attempt or not _steer(
            tables, mix, search.states, chain.order[home], policy, search.reaches[which]
        ):
            break
    reward = excess = filled(0.0)
    for i in range(n):
        store(visits, i, load(visits, i) / total)
        state, earned, spared = chain.order[i], filled(0.0), filled(0.0)
        for v in range(len(mix.term)):
            amount = (
                load(mix.numbers, len(mix.component) + v) * tables.terms[mix.term[v], state, policy[state]]
            )
            if v < search.reward_terms:
                earned += amount
            else:
                spared += amount
        reward, excess = reward + load(visits, i) * earned, excess - load(visits, i) * spared
    store(search.reward, which, reward)
    store(search.excess, which, excess)


@kernel
def _steer(
    tables: Tables, mix: LaneFrames, states: np.ndarray, home: int, policy: np.ndarray, reaches: np.ndarray
) -> bool:
    """Change the actions of states that never reach `home` in the first frame, and say whether any did."""
    left, changed, free = len(states) - 1, False, False
    for state in states:
        reaches[state] = state == home
    while left:
        before = left
        for i in range(2 * len(states)):  # up and then down, since chains run both ways
            state = states[i if i < len(states) else 2 * len(states) - 1 - i]
            for action in range(0 if reaches[state] else tables.row_of.shape[1]):
                if (free or action == policy[state]) and _may_enter(tables, mix, state, action, reaches):
                    changed |= action != policy[state]
                    policy[state], reaches[state], left = action, True, left - 1
                    break
        if free and left == before:
            break
        free |= left == before
    return changed


@hot
def _may_enter(tables: Tables, mix: LaneFrames, state: int, action: int, targets: np.ndarray) -> bool:
    for w in range(len(mix.component)):
        at = mix.component[w] * tables.n_rows + tables.row_of[state, action]
        for entry in range(tables.first_entry[at], tables.first_entry[at + 1]):
            if targets[tables.successor[entry]] and tables.probability[entry] * mix.numbers[w, 0] > 0:
                return True
    return False
