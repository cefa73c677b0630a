"""Optimistic planning: each pair's reward with its bonuses, its hope, and value iteration on those."""

import math

import numpy as np

from ns_agents.tracker.memory import TrackerMemory, slots_of
from ns_agents.tracker.regimes import recall_reward, recall_row
from ns_agents.tracker.rewards import estimate_payoffs
from ns_agents.tracker.transitions import estimate_row
from ns_envs.kernels.jit import hot

REFRESH_WORK, SWEEP_WORK = 8, 100  # pairs and outcomes that a step pays to estimate, and to sweep
DAMPING = 0.8  # undamped sweeps never settle on a periodic model
LEAST_DOUBT = 0.05  # the share of a level's variance that no regime can remove


@hot
def plan(memory: TrackerMemory, s: np.uintp, a: np.uintp, all_are_stale: bool) -> None:
    """Estimate the pair just played and others in turn, since hopes grow stale slowly. Then sweep, if due."""
    now, (_, n_actions) = memory.now[0], memory.pairs.shape
    whole = now.n_outcomes + memory.pairs.size
    now.refresh_work += REFRESH_WORK + whole * all_are_stale
    while True:
        _set_hope(memory, s, a)  # called in one place, since each is compiled in full
        if now.refresh_work <= 0:
            break
        now.next_pair = (now.next_pair + 1) % memory.pairs.size
        s, a = np.uintp(now.next_pair // n_actions), np.uintp(now.next_pair % n_actions)
        now.refresh_work -= 1 + memory.pairs[s, a].n_outcomes
    now.sweep_work += SWEEP_WORK
    if now.sweep_work >= whole:
        now.sweep_work = 0
        _sweep(memory)


@hot
def _set_hope(memory: TrackerMemory, s: int, a: int) -> None:
    """The reward that planning uses: the estimate, plus bonuses for what is uncertain and what is unseen."""
    now, settings, pair = memory.now[0], memory.settings, memory.pairs[s, a]
    if pair.visits == 0:
        return
    evidence = recall_row(memory, s, a, estimate_row(memory, s, a))
    level_variance, shared_variance = estimate_payoffs(memory, s, a)
    reward = worth = square = 0.0
    for slot in slots_of(pair):
        chance, payoff = memory.probability[slot], memory.payoff[slot]
        value = payoff + memory.values[memory.successor[slot]]
        reward += chance * payoff
        worth += chance * value
        square += chance * value**2
    correction, doubt, between_regimes = recall_reward(memory, s, a, level_variance + shared_variance)
    # The shared variance stays whole: one probe settles it, and it reveals a switch that play cannot see.
    uncertainty = (
        settings.level_optimism**2 * level_variance * max(doubt, LEAST_DOUBT)
        + settings.shared_optimism**2 * shared_variance
        + settings.transition_optimism**2 * max(square - worth**2, 0.0) / evidence
        + between_regimes
    )
    # An outcome not yet seen may pay 1 and lead to the best state, or to an unvisited one that is better.
    best_case = 1 + settings.frontier * (1 - now.n_visited / len(memory.pairs))
    # Where repeated visits have seldom shown a new outcome, as in a deterministic task, few are expected.
    novelty = min(settings.novelty, (1 + 4 * (now.n_outcomes - now.n_tried)) / (1 + now.repeats))
    unseen = novelty / (pair.visits + novelty) * max(best_case - worth, 0.0)
    neglect = (settings.curiosity * (now.steps - pair.step)) ** 2
    pair.hope = min(max(reward + correction, 0.0), 1.0) + math.sqrt(uncertainty) + unseen + neglect


@hot
def best_action(memory: TrackerMemory, state: int) -> tuple[int, float]:
    """The first best action and its value. An untried pair pays 1 and leads to the best state."""
    s, chosen, best = np.uintp(state), 0, -math.inf
    for action in range(memory.pairs.shape[1]):
        pair, future = memory.pairs[s, action], 0.0
        for slot in slots_of(pair):
            future += memory.probability[slot] * memory.values[memory.successor[slot]]
        value = pair.hope + memory.now[0].discount * future if pair.visits > 0 else 1.0
        if value > best:
            chosen, best = action, value
    return chosen, best


@hot
def _sweep(memory: TrackerMemory) -> None:
    """One damped sweep of relative value iteration."""
    values, backed_up, ended = memory.values, memory.backed_up, len(memory.pairs)
    top = -math.inf
    for state in range(ended + 1):
        if memory.visited[state]:
            if state < ended:
                target = best_action(memory, state)[1]
            else:
                target = memory.settings.ended_reward + memory.now[0].discount * values[state]
            backed_up[state] = values[state] + DAMPING * (target - values[state])
            top = max(top, backed_up[state])
    for state in range(ended + 1):
        if memory.visited[state]:
            values[state] = backed_up[state] - top
