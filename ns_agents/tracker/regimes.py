"""Remembering models that come back: a hidden Markov model whose states, the regimes, are learned in play.

A regime is a table of counts and mean rewards. A new one starts when the filters explain the latest
steps much better than any regime does. Under gradual drift, regimes become stretches of its path.
What the regimes recall is weighed against the filters by how well it has predicted.
"""

import math

import numpy as np

from ns_agents.tracker.memory import DELAY, N_CAPS, TrackerMemory, slots_of
from ns_agents.tracker.noise import noise_of
from ns_agents.tracker.tilts import rescale
from ns_agents.tracker.transitions import worth_of
from ns_envs.kernels.jit import Record, hot

ROW_PRIOR = 10.0  # visits that a guess counts for, in a regime's row
HANDICAP, STRANGE = (
    0.07,
    15.0,
)  # the filters' lead in log likelihood: ignored a step, and that starts a regime
SURE = 0.9  # the belief that another regime needs to become the current one
UNLIKELY = 0.02  # a regime with less belief is not consulted
COARSENING = 1.05  # of the resolution, whenever a regime has to make room
ABSENCE = 200  # steps; a pair's visit counts by about how much of this has passed
MISFIT_MEMORY = 200.0


@hot
def recognise(
    memory: TrackerMemory,
    s: int,
    a: int,
    slot: int,
    reward: float,
    error: float,
    chance: float,
    evidence: float,
) -> bool:
    """Update the belief in each regime with an outcome seen before, and say whether the current one changed.

    The filters missed its reward by `error`, and gave it a `chance` that rested on `evidence` visits.
    """
    regimes, now = memory.regimes, memory.regimes.now[0]
    outcome, lag = memory.outcomes[slot], memory.now[0].steps - memory.pairs[s, a].step
    noise, weight = noise_of(memory.now[0], outcome), lag / (lag + ABSENCE)
    now.between_sum += weight * ((reward - outcome.mean_reward) ** 2 - noise)
    now.between_weight += weight
    lead, likeliest = _update_belief(memory, s, a, slot, reward, noise, error, chance)
    now.strangeness = max(0.0, now.strangeness + lead - HANDICAP)
    _weigh_caps(memory, s, a, slot, chance, evidence)

    tally, before = regimes.tallies[np.uintp(now.current), slot], now.current
    miss = (reward - tally.mean) ** 2 - noise * (1 + 1 / max(tally.count, 1))
    weight *= tally.count > 0
    if now.strangeness > STRANGE:
        _start_regime(memory)
    elif regimes.belief[likeliest] >= SURE:
        now.current = likeliest
    if now.current != before:
        now.n_switches += now.n_waiting >= DELAY
        now.n_waiting, weight = 0, 0.0  # the steps that were waiting may belong to either

    step = regimes.waiting[now.n_waiting % DELAY]
    if now.n_waiting >= DELAY:
        _credit(memory, step)
    step.state, step.action, step.place = s, a, np.int64(slot) - memory.pairs[s, a].first
    step.reward, step.miss, step.weight = reward, miss, weight
    now.n_waiting += 1
    return now.current != before


@hot
def recall_row(memory: TrackerMemory, s: int, a: int, evidence: float) -> float:
    """Add the current regime's counts to probabilities worth `evidence` visits. Give their new worth."""
    regimes, now = memory.regimes, memory.regimes.now[0]
    tallies, visits = regimes.tallies[np.uintp(now.current)], regimes.totals[s, a, now.current]
    if visits == 0:
        return evidence
    worth, chances = worth_of(visits, now.cap), memory.probability
    kept, per_count = evidence / (evidence + worth), worth / (evidence + worth) / visits
    for slot in slots_of(memory.pairs[s, a]):
        chances[slot] = kept * chances[slot] + per_count * tallies[slot].count
    return evidence + worth


@hot
def recall_reward(memory: TrackerMemory, s: int, a: int, variance: float) -> tuple[float, float, float]:
    """What the regimes add to `payoff`, whose mean has this variance, averaged by their belief.

    Gives the correction to the mean, the share of the variance left, and the variance between regimes.
    """
    regimes, now = memory.regimes, memory.regimes.now[0]
    misfit = (2 * max(now.misfit_sum, 0.0) + 0.1 * memory.now[0].reward_variance) / (now.misfit_weight + 1)
    total = mean = square = left = 0.0
    for m in range(np.uintp(now.n_regimes)):
        belief = regimes.belief[m]
        if belief < UNLIKELY:
            continue
        covered = difference = error = gain = 0.0
        for slot in slots_of(memory.pairs[s, a]):
            tally, chance = regimes.tallies[m, slot], memory.probability[slot]
            chance *= tally.count > 0
            covered += chance
            difference += chance * (tally.mean - memory.payoff[slot])
            error += chance**2 * tally.variance
        if covered > 1e-6:
            gain = variance / (variance + misfit + error / covered**2)
            difference *= gain / covered
        total += belief
        mean += belief * difference
        square += belief * difference**2
        left += belief * (1 - gain)
    return mean / total, left / total, max(square / total - (mean / total) ** 2, 0.0)


@hot
def _update_belief(
    memory: TrackerMemory, s: int, a: int, slot: int, reward: float, noise: float, error: float, chance: float
) -> tuple[float, np.uintp]:
    """A step of the forward algorithm. Give the filters' lead in log likelihood, and the best regime."""
    regimes, now, outcome = memory.regimes, memory.regimes.now[0], memory.outcomes[slot]
    between = max(now.between_sum / now.between_weight, 0.0)
    # Differences finer than the resolution do not tell regimes apart.
    blur = noise + now.resolution * between + 1e-4 * memory.now[0].reward_variance
    filtered, frequency = _density(error, blur), outcome.visits / memory.pairs[s, a].visits
    hazard = (now.n_switches + 1) / (memory.now[0].steps + 100)
    total, top, likeliest = 0.0, 0.0, np.uintp(0)
    for m in range(np.uintp(now.n_regimes)):
        tally, is_current = regimes.tallies[m, slot], m == now.current
        known = tally.count * between / (tally.count * between + noise)
        expected = outcome.mean_reward + known * (tally.mean - outcome.mean_reward)
        density = _density(reward - expected, blur + (1 - known) * between)
        if is_current and tally.count == 0:  # where it has no data, it stands for the present
            density = filtered
        guess = chance if is_current else frequency
        likelihood = density * (tally.count + ROW_PRIOR * guess) / (regimes.totals[s, a, m] + ROW_PRIOR)
        regimes.belief[m] = (regimes.belief[m] * (1 - hazard) + hazard / now.n_regimes) * likelihood
        total += regimes.belief[m]
        if regimes.belief[m] > top:
            top, likeliest = regimes.belief[m], np.uintp(m)
    for m in range(np.uintp(now.n_regimes)):
        regimes.belief[m] /= total
    return math.log(chance * filtered / total), likeliest


@hot
def _density(error: float, variance: float) -> float:
    """Student's, with 5 degrees of freedom and up to a constant."""
    spread = 1 + error**2 / (5 * variance)
    return 1 / (math.sqrt(variance) * spread * spread * spread)


@hot
def _weigh_caps(memory: TrackerMemory, s: int, a: int, slot: int, chance: float, evidence: float) -> None:
    """Choose how many visits a regime's counts can be worth, by how well each candidate predicts."""
    regimes, now = memory.regimes, memory.regimes.now[0]
    visits = regimes.totals[s, a, now.current]
    if visits == 0:
        return
    frequency, top, candidate = regimes.tallies[now.current, slot].count / visits, 0.0, 1.0
    for i in range(N_CAPS):
        worth = worth_of(visits, candidate)
        regimes.cap_belief[i] *= (worth * frequency + evidence * chance) / (worth + evidence)
        if regimes.cap_belief[i] > top:
            top, now.cap = regimes.cap_belief[i], candidate
        candidate *= 4
    rescale(regimes.cap_belief, top)


@hot
def _start_regime(memory: TrackerMemory) -> None:
    """Make an empty regime the current one. With no room left, the least used is forgotten."""
    regimes, now = memory.regimes, memory.regimes.now[0]
    new = now.n_regimes
    if new < len(regimes.belief):
        now.n_regimes += 1
    else:
        new, now.resolution = 0, min(now.resolution * COARSENING, 1.0)
        for m in range(now.n_regimes):
            if regimes.steps[m] < regimes.steps[new]:
                new = m
        for s in range(memory.pairs.shape[0]):
            for a in range(memory.pairs.shape[1]):
                if regimes.totals[s, a, new] > 0:
                    regimes.totals[s, a, new] = 0
                    for slot in slots_of(memory.pairs[s, a]):
                        regimes.tallies[new, slot].count = 0
    for m in range(now.n_regimes):
        regimes.belief[m] = m == new
    regimes.steps[new], now.current, now.strangeness = 0, new, 0.0


@hot
def _credit(memory: TrackerMemory, step: Record) -> None:
    """Add a step to the current regime, and note how far that regime had missed its reward."""
    regimes, now = memory.regimes, memory.regimes.now[0]
    s, a, m = np.uintp(step.state), np.uintp(step.action), np.uintp(now.current)
    slot = np.uintp(memory.pairs[s, a].first + step.place)
    tally = regimes.tallies[m, slot]
    count = tally.count + 1.0
    tally.count, tally.mean = count, tally.mean + (step.reward - tally.mean) / count
    tally.variance = noise_of(memory.now[0], memory.outcomes[slot]) / count
    regimes.totals[s, a, m] += 1
    regimes.steps[m] += 1
    now.misfit_sum += step.weight * (step.miss - now.misfit_sum / MISFIT_MEMORY)
    now.misfit_weight += step.weight * (1 - now.misfit_weight / MISFIT_MEMORY)
