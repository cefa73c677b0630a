"""Tracking transitions: a pair's recent counts, shrunk toward its tilted lifetime frequencies.

Counts are kept at each time scale. The scale and the shrinkage that have predicted best are used.
"""

import math

import numpy as np

from ns_agents.tracker.memory import N_TRUSTS, TrackerMemory, slots_of
from ns_agents.tracker.tilts import TINY, elapsed, expose, fill_rates, rescale, weigh_tilts
from ns_envs.kernels.jit import Record, hot


@hot
def find_outcome(memory: TrackerMemory, s: int, a: int, next_state: int) -> int:
    """The slot of an outcome, which is given one if it is new."""
    now, pair, outcomes = memory.now[0], memory.pairs[s, a], memory.outcomes
    for slot in slots_of(pair):
        if memory.successor[slot] == next_state:
            return slot
    if pair.n_outcomes == pair.room < now.full_block:
        _move_to_full_block(memory, pair)
    if pair.n_outcomes < pair.room:
        slot = np.uintp(pair.first + pair.n_outcomes)
        pair.n_outcomes += 1
        now.n_outcomes += 1
    else:  # the newcomer takes over the counts of the rarest, so that they still sum to the pair's
        slot = np.uintp(pair.first)
        for other in slots_of(pair):
            if outcomes[other].visits < outcomes[slot].visits:
                slot = other
    memory.successor[slot] = next_state
    return slot


@hot
def _move_to_full_block(memory: TrackerMemory, pair: Record) -> None:
    now = memory.now[0]
    for place in range(pair.n_outcomes):
        old, new = np.uintp(pair.first + place), np.uintp(now.free_slot + place)
        memory.outcomes[new], memory.successor[new] = memory.outcomes[old], memory.successor[old]
        memory.probability[new] = memory.probability[old]
        memory.transitions.rates[new] = memory.transitions.rates[old]
        for k in range(len(memory.rewards.filters)):
            memory.rewards.offsets[k, new] = memory.rewards.offsets[k, old]
            memory.transitions.recent[k, new] = memory.transitions.recent[k, old]
        for m in range(len(memory.regimes.tallies)):
            memory.regimes.tallies[m, new] = memory.regimes.tallies[m, old]
    pair.first, pair.room = now.free_slot, now.full_block
    now.free_slot += now.full_block


@hot
def estimate_row(memory: TrackerMemory, s: int, a: int) -> float:
    """Set a visited pair's probabilities. Give the visits that they are worth."""
    now, pair, transitions = memory.now[0], memory.pairs[s, a], memory.transitions
    k = np.uintp(now.row_scale)
    kept, lifetime = _kept(memory, pair, k), worth_of(pair.visits, now.trust)
    evidence = kept * transitions.recent_total[s, a, k] + lifetime
    per_count = kept * transitions.unit[s, a, k] / evidence
    per_rate = lifetime / evidence / fill_rates(memory, s, a)
    chances, counts = memory.probability, transitions.recent[k]
    for slot in slots_of(pair):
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
    if memory.outcomes[seen].visits > 0 and pair.n_outcomes > 1:
        share = 1 / fill_rates(memory, s, a)
        frequency, lifetime = share * memory.probability[seen], worth_of(pair.visits, now.trust)
        chance, evidence = _shrunk(memory, s, a, np.uintp(now.row_scale), seen, frequency, lifetime)
        expose(memory, s, a, seen, share)
        # A sample of the steps is enough to weigh so few candidates.
        if now.steps % 2 == 0:
            _weigh_memories(memory, s, a, seen, frequency)
        if now.steps % 4 == 0:
            weigh_tilts(memory, s, a, seen)
    else:
        for slot in slots_of(pair):
            known = memory.outcomes[slot].visits > 0
            transitions.rates[slot].exposure += 1 if known else pair.visits + 1
    for slot in slots_of(pair):
        rate = transitions.rates[slot]
        rate.base = (memory.outcomes[slot].visits + (slot == seen)) / rate.exposure
    for k in range(np.uintp(len(transitions.tilts))):
        transitions.recent_total[s, a, k] += 1
        transitions.recent[k, seen] += 1 / transitions.unit[s, a, k]
    return chance, evidence


@hot
def worth_of(visits: float, cap: float) -> float:
    """Old frequencies count for at most `cap` visits, and for no more than they rest on."""
    return cap * visits / (cap + visits)


@hot
def _discount_counts(memory: TrackerMemory, s: int, a: int) -> None:
    pair, transitions = memory.pairs[s, a], memory.transitions
    for k in range(np.uintp(len(transitions.tilts))):
        kept, counts = _kept(memory, pair, k), transitions.recent[k]
        transitions.recent_total[s, a, k] *= kept
        transitions.unit[s, a, k] *= kept
        if transitions.unit[s, a, k] < 1e-50:
            for slot in slots_of(pair):
                counts[slot] = counts[slot] * transitions.unit[s, a, k] + TINY
            transitions.unit[s, a, k] = 1.0


@hot
def _shrunk(
    memory: TrackerMemory, s: int, a: int, k: int, slot: int, frequency: float, worth: float
) -> tuple[float, float]:
    """An outcome's chance from the counts of scale k and a `frequency` worth some visits, and their sum."""
    transitions = memory.transitions
    evidence = transitions.recent_total[s, a, k] + worth
    count = transitions.recent[k, slot] * transitions.unit[s, a, k]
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
