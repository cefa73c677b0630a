"""What the transitions of all pairs share.

    P(s' | s, a)  is about proportional to  base(s, a, s') * tilt(s' - s)

A base is a lifetime frequency. A tilt says how much commoner than usual a move is now, so one state's
news of a faster server reaches every state. Each is a count divided by what the other led us to expect.
A tilt includes the lean, exp(slope * (s' - s)), which is how a Poisson law moves with its rate.
"""

import math

import numpy as np

from ns_agents.tracker.memory import TrackerMemory, slots_of
from ns_envs.kernels.jit import hot

LEAST_BELIEF = 1e-6  # of the greatest, added at each update so that no candidate dies
TINY = 1e-100  # keeps decayed counts clear of subnormal numbers, which are slow
STEEPEST_LEAN = 1e12


@hot
def expose(memory: TrackerMemory, s: int, a: int, seen: int, share: float) -> None:
    """Add to each move what the bases expected of it, and to each base what the tilts did."""
    transitions, k = memory.transitions, np.uintp(memory.now[0].tilt_scale)
    total = mean = square = 0.0
    for slot in slots_of(memory.pairs[s, a]):
        rate, move = transitions.rates[slot], _move(memory, s, a, slot)
        leaning = rate.base * transitions.leans[k, move]
        transitions.new_moves[move].expected += leaning * share
        rate.exposure += transitions.tilts[k, move] * share
        place = 1.0 * memory.successor[slot] - memory.successor[seen]
        total, mean, square = total + leaning, mean + leaning * place, square + leaning * place**2
    transitions.new_moves[_move(memory, s, a, seen)].seen += 1
    # One step of Fisher scoring: the next state's deviation from its mean, against its variance.
    information = max(square / total - (mean / total) ** 2, 0.0)
    transitions.slopes[-1].evidence += information * transitions.slopes[k].value - mean / total
    transitions.slopes[-1].information += information


@hot
def update_tilts(memory: TrackerMemory) -> None:
    """Take in the new moves, forget, and set how much commoner than usual each move is now."""
    now, transitions, settings = memory.now[0], memory.transitions, memory.settings
    prior, new_moves = settings.move_prior, transitions.new_moves
    for k in range(np.uintp(len(transitions.tilts))):
        kept = math.exp(-min(settings.move_forgetting * elapsed(memory, now.tilt_step, k), 50.0))
        _update_lean(memory, k, kept)
        for i in range(np.uintp(len(new_moves))):
            move, new, tilt = transitions.moves[k, i], new_moves[i], transitions.leans[k, i]
            if move.expected + new.expected > 1e-50:
                move.seen = (move.seen + new.seen) * kept + TINY
                move.expected = (move.expected + new.expected) * kept
                tilt *= (move.seen + prior) / (move.expected + prior)
            transitions.tilts[k, i] = tilt
    for i in range(np.uintp(len(new_moves))):
        new_moves[i].seen = new_moves[i].expected = 0.0
    transitions.slopes[-1].evidence = transitions.slopes[-1].information = 0.0
    now.tilt_step = now.steps


@hot
def weigh_tilts(memory: TrackerMemory, s: int, a: int, seen: int) -> None:
    """Update the belief in each time scale's tilts by the chance that they gave this outcome."""
    transitions, belief, top = memory.transitions, memory.transitions.tilt_belief, 0.0
    for k in range(np.uintp(len(belief))):
        total, tilts = 0.0, transitions.tilts[k]
        for slot in slots_of(memory.pairs[s, a]):
            total += transitions.rates[slot].base * tilts[_move(memory, s, a, slot)]
        belief[k] *= tilts[_move(memory, s, a, seen)] / total
        if belief[k] > top:
            top, memory.now[0].tilt_scale = belief[k], k
    rescale(belief, top)


@hot
def _move(memory: TrackerMemory, s: int, a: int, slot: int) -> np.uintp:
    return np.uintp(len(memory.pairs)) - np.uintp(s) + np.uintp(memory.successor[slot])


@hot
def fill_rates(memory: TrackerMemory, s: int, a: int) -> float:
    """Put base * tilt in the place of a pair's probabilities, and give the sum."""
    total, tilts = 0.0, memory.transitions.tilts[np.uintp(memory.now[0].tilt_scale)]
    for slot in slots_of(memory.pairs[s, a]):
        rate = memory.transitions.rates[slot].base * tilts[_move(memory, s, a, slot)]
        memory.probability[slot] = rate
        total += rate
    return total


@hot
def elapsed(memory: TrackerMemory, step: int, k: int) -> float:
    now = memory.now[0]
    return memory.rewards.filters[k].pace * (now.steps - step) + memory.settings.jump * (
        step < now.alarm_step
    )


@hot
def rescale(belief: np.ndarray, top: float) -> None:
    for i in range(np.uintp(len(belief))):
        belief[i] = belief[i] * (1 / top) + LEAST_BELIEF


@hot
def _update_lean(memory: TrackerMemory, k: int, kept: float) -> None:
    slope, new = memory.transitions.slopes[k], memory.transitions.slopes[-1]
    slope.evidence = (slope.evidence + new.evidence) * kept + TINY
    slope.information = (slope.information + new.information) * kept + TINY
    slope.value = slope.evidence / (slope.information + memory.settings.lean_prior)
    leans, still = memory.transitions.leans[k], np.uintp(len(memory.pairs))
    factor, lean = math.exp(min(max(slope.value, -20.0), 20.0)), 1.0
    for distance in range(still + np.uintp(1)):
        leans[still + distance], leans[still - distance] = lean, 1 / lean
        lean = min(max(lean * factor, 1 / STEEPEST_LEAN), STEEPEST_LEAN)
