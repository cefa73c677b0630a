"""Tracking transitions: a pair's recent counts, shrunk by a learned amount toward

    P(s' | s, a)  proportional to  base(s, a, s') * tilt(s' - s)

A base is a lifetime frequency. A tilt says how much commoner than usual a move is now, over all pairs,
so one state's news of a faster server reaches every state. Each is a count divided by what the other
led us to expect.
"""

import math

import numpy as np

from ns_agents.tracker.memory import N_TRUSTS, TrackerMemory
from ns_envs.kernels.jit import Record, hot

TRUST_SHARE = 1e-4  # the belief that moves back to uniform at each step, so that no candidate dies


@hot
def find_outcome(memory: TrackerMemory, state: int, action: int, next_state: int) -> int:
    """The slot of an outcome, which is given one if it is new."""
    pair, outcomes = memory.pairs[state, action], memory.outcomes[state, action]
    for slot in range(pair.n_outcomes):
        if memory.successor[state, action, slot] == next_state:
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
    memory.successor[state, action, slot] = next_state
    return slot


@hot
def estimate_row(memory: TrackerMemory, state: int, action: int) -> tuple[float, float]:
    """Set a visited pair's probabilities. Give the recent and the lifetime visits that they are worth."""
    pair = memory.pairs[state, action]
    kept = _kept(memory, pair)
    recent, lifetime = kept * pair.recent, _lifetime_worth(memory.now[0].trust, pair)
    per_recent = kept / (recent + lifetime)
    per_rate = lifetime / (recent + lifetime) / _fill_rates(memory, state, action)
    for slot in range(np.uintp(pair.n_outcomes)):
        from_lifetime = per_rate * memory.probability[state, action, slot]
        memory.probability[state, action, slot] = (
            from_lifetime + per_recent * memory.outcomes[state, action, slot].recent
        )
    return recent, lifetime


@hot
def count_transition(memory: TrackerMemory, state: int, action: int, seen: int) -> None:
    """Count the outcome in slot `seen`. The pair's probabilities are stale until `estimate_row`."""
    pair, outcome = memory.pairs[state, action], memory.outcomes[state, action, seen]
    kept, total = _kept(memory, pair), _fill_rates(memory, state, action)
    # Only a choice among known outcomes says anything about tilts.
    informative = outcome.visits > 0 and pair.n_outcomes > 1
    pair.recent *= kept
    for slot in range(np.uintp(pair.n_outcomes)):
        other, move = memory.outcomes[state, action, slot], _move(memory, state, action, slot)
        other.recent = other.recent * kept if other.recent > 1e-100 else 0.0  # subnormal numbers are slow
        if informative:
            other.exposure += move.tilt / total
            move.expected += other.base / total
        else:
            other.exposure += 1 if other.visits > 0 else pair.visits + 1
        other.base = (other.visits + (slot == seen)) / other.exposure
    if informative:
        _move(memory, state, action, seen).seen += 1
        if memory.settings.learns_trust:
            _learn_trust(memory, pair, outcome, memory.probability[state, action, seen] / total)
    pair.recent += 1
    pair.visits += 1
    outcome.recent += 1
    outcome.visits += 1


@hot
def update_tilts(memory: TrackerMemory, elapsed: float) -> None:
    """Forget for `elapsed` ages, and set how much commoner than usual each move is now."""
    kept = math.exp(-min(memory.settings.move_forgetting * elapsed, 200.0))
    for i in range(len(memory.moves)):
        move = memory.moves[i]
        if move.expected > 1e-100:
            move.seen *= kept
            move.expected *= kept
            move.tilt = (move.seen + memory.settings.move_prior) / (
                move.expected + memory.settings.move_prior
            )


@hot
def _move(memory: TrackerMemory, state: int, action: int, slot: int) -> Record:
    return memory.moves[np.uintp(len(memory.pairs) - state + memory.successor[state, action, slot])]


@hot
def _fill_rates(memory: TrackerMemory, state: int, action: int) -> float:
    """Put base * tilt in the place of a pair's probabilities, and give the sum."""
    total = 0.0
    for slot in range(np.uintp(memory.pairs[state, action].n_outcomes)):
        rate = memory.outcomes[state, action, slot].base * _move(memory, state, action, slot).tilt
        memory.probability[state, action, slot] = rate
        total += rate
    return total


@hot
def _kept(memory: TrackerMemory, pair: Record) -> float:
    return math.exp(-min(memory.settings.transition_forgetting * (memory.now[0].age - pair.age), 200.0))


@hot
def _lifetime_worth(trust: float, pair: Record) -> float:
    """Lifetime frequencies count for at most `trust` visits, and for no more than they rest on."""
    return trust * pair.visits / (trust + pair.visits)


@hot
def _learn_trust(memory: TrackerMemory, pair: Record, outcome: Record, frequency: float) -> None:
    """Weigh the candidates 1, 4, 16, ... by how well each predicted this outcome."""
    belief = memory.trust_belief
    total, candidate = 0.0, 1.0
    for i in range(N_TRUSTS):
        worth = _lifetime_worth(candidate, pair)
        belief[i] *= (outcome.recent + worth * frequency) / (pair.recent + worth)
        total += belief[i]
        candidate *= 4
    doubt, inverse = 0.0, 1.0
    for i in range(N_TRUSTS):
        belief[i] = belief[i] * ((1 - TRUST_SHARE) / total) + TRUST_SHARE / N_TRUSTS
        doubt += belief[i] * inverse
        inverse /= 4
    memory.now[0].trust = 2 / doubt
