"""Tracking transitions: a pair's recent counts, shrunk toward its tilted lifetime frequencies.

Counts are kept at each time scale. The scale and the shrinkage that have predicted best are used.
"""

import math

import numpy as np

from ns_agents.tracker.memory import N_TRUSTS, TrackerMemory
from ns_agents.tracker.tilts import TINY, elapsed, expose, fill_rates, rescale, weigh_tilts
from ns_envs.kernels.jit import Record, hot


@hot
def find_outcome(memory: TrackerMemory, s: int, a: int, next_state: int) -> int:
    """The slot of an outcome, which is given one if it is new."""
    pair, outcomes = memory.pairs[s, a], memory.outcomes[s, a]
    for slot in range(pair.n_outcomes):
        if memory.successor[s, a, slot] == next_state:
            return slot
    slot = pair.n_outcomes
    if slot < len(outcomes):
        pair.n_outcomes += 1
        memory.now[0].n_outcomes += 1
    else:  # the newcomer takes over the counts of the rarest, so that they still sum to the pair's
        slot = 0
        for other in range(len(outcomes)):
            if outcomes[other].visits < outcomes[slot].visits:
                slot = other
    memory.successor[s, a, slot] = next_state
    return slot


@hot
def estimate_row(memory: TrackerMemory, s: int, a: int) -> float:
    """Set a visited pair's probabilities. Give the visits that they are worth."""
    now, pair, transitions = memory.now[0], memory.pairs[s, a], memory.transitions
    k = np.uintp(now.row_scale)
    kept, lifetime = _kept(memory, pair, k), worth_of(pair.visits, now.trust)
    evidence = kept * transitions.recent_total[s, a, k] + lifetime
    per_count = kept * transitions.unit[s, a, k] / evidence
    per_rate = lifetime / evidence / fill_rates(memory, s, a)
    chances, counts = memory.probability[s, a], transitions.recent[s, a, k]
    for slot in range(np.uintp(pair.n_outcomes)):
        chances[slot] = per_rate * chances[slot] + per_count * counts[slot]
    return evidence


@hot
def count_transition(memory: TrackerMemory, s: int, a: int, seen: int) -> tuple[float, float]:
    """Count the outcome in slot `seen`. Give the chance that it had, and the visits which that rested on.

    The pair's probabilities are stale until `estimate_row`.
    """
    now, pair, transitions = memory.now[0], memory.pairs[s, a], memory.transitions
    _discount_counts(memory, s, a)
    chance = evidence = 1.0
    # Only a choice among known outcomes says anything about tilts.
    if memory.outcomes[s, a, seen].visits > 0 and pair.n_outcomes > 1:
        share = 1 / fill_rates(memory, s, a)
        frequency, lifetime = share * memory.probability[s, a, seen], worth_of(pair.visits, now.trust)
        chance, evidence = _shrunk(memory, s, a, np.uintp(now.row_scale), seen, frequency, lifetime)
        expose(memory, s, a, seen, share)
        # A sample of the steps is enough to weigh so few candidates.
        if now.steps % 2 == 0:
            _weigh_memories(memory, s, a, seen, frequency)
        if now.steps % 4 == 0:
            weigh_tilts(memory, s, a, seen)
    else:
        for slot in range(np.uintp(pair.n_outcomes)):
            known = memory.outcomes[s, a, slot].visits > 0
            transitions.rates[s, a, slot].exposure += 1 if known else pair.visits + 1
    for slot in range(np.uintp(pair.n_outcomes)):
        rate = transitions.rates[s, a, slot]
        rate.base = (memory.outcomes[s, a, slot].visits + (slot == seen)) / rate.exposure
    for k in range(np.uintp(len(transitions.tilts))):
        transitions.recent_total[s, a, k] += 1
        transitions.recent[s, a, k, seen] += 1 / transitions.unit[s, a, k]
    return chance, evidence


@hot
def worth_of(visits: float, cap: float) -> float:
    """Old frequencies count for at most `cap` visits, and for no more than they rest on."""
    return cap * visits / (cap + visits)


@hot
def _discount_counts(memory: TrackerMemory, s: int, a: int) -> None:
    pair, transitions = memory.pairs[s, a], memory.transitions
    for k in range(np.uintp(len(transitions.tilts))):
        kept, counts = _kept(memory, pair, k), transitions.recent[s, a, k]
        transitions.recent_total[s, a, k] *= kept
        transitions.unit[s, a, k] *= kept
        if transitions.unit[s, a, k] < 1e-50:
            for slot in range(np.uintp(pair.n_outcomes)):
                counts[slot] = counts[slot] * transitions.unit[s, a, k] + TINY
            transitions.unit[s, a, k] = 1.0


@hot
def _shrunk(
    memory: TrackerMemory, s: int, a: int, k: int, slot: int, frequency: float, worth: float
) -> tuple[float, float]:
    """An outcome's chance from the counts of scale k and a `frequency` worth some visits, and their sum."""
    transitions = memory.transitions
    evidence = transitions.recent_total[s, a, k] + worth
    count = transitions.recent[s, a, k, slot] * transitions.unit[s, a, k]
    return (count + worth * frequency) / evidence, evidence


@hot
def _kept(memory: TrackerMemory, pair: Record, k: int) -> float:
    return math.exp(-min(memory.settings.transition_forgetting * elapsed(memory, pair.step, k), 100.0))


@hot
def _weigh_memories(memory: TrackerMemory, s: int, a: int, seen: int, frequency: float) -> None:
    """Update the belief in each time scale's counts, with each candidate for the trust in `frequency`."""
    now, belief = memory.now[0], memory.transitions.belief
    top, candidate = 0.0, 1.0
    for i in range(N_TRUSTS):
        worth = worth_of(memory.pairs[s, a].visits, candidate)
        for k in range(np.uintp(belief.shape[1])):
            belief[i, k] *= _shrunk(memory, s, a, k, seen, frequency, worth)[0]
            if belief[i, k] > top:
                top, now.row_scale = belief[i, k], k
        candidate *= 4
    total, doubt, inverse = 0.0, 0.0, 1.0
    for i in range(N_TRUSTS):
        rescale(belief[i], top)
        total += belief[i, now.row_scale]
        doubt += belief[i, now.row_scale] * inverse
        inverse /= 4
    if memory.settings.learns_trust:
        now.trust = 1.5 * total / doubt
