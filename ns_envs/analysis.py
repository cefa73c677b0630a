"""Exact quantities that regret bounds and their proofs speak of.

A policy is an action for each state, or an (S, A) array of probabilities. Functions that take `t` describe
the model frozen at that step, and refuse a model with terminal states. A run is what `ns_agents.run` returns.
"""

from typing import Any, NamedTuple

import numpy as np

from ns_envs import checks
from ns_envs.episodic import optimal_values
from ns_envs.gains import optimal_mixes, optimal_plans, refuse_terminal_states
from ns_envs.games.solving import exact_reply
from ns_envs.model import inputs
from ns_envs.model.mdp import NonStationaryMDP, check_tabular
from ns_envs.model.sources import time_blocks
from ns_envs.solvers import diameter as travel
from ns_envs.solvers.average_reward import Snapshot
from ns_envs.solvers.induction import Induction
from ns_envs.solvers.lanes import LANES
from ns_envs.solvers.paths import path_of
from ns_envs.solvers.propagation import propagate

SETTLING_STEP, MOST_SETTLING_STEPS = 0.3, 1000


class PolicyValue(NamedTuple):
    """What `evaluate_policy` returns.

    Attributes:
        gain: The long-run mean reward from each state.
        bias: For each state, with mean zero under every stationary distribution of the policy.
        q: The (S, A) action values, r - gain + P bias.
        stationary: The long-run share of time in each state, from the model's start.
    """

    gain: np.ndarray
    bias: np.ndarray
    q: np.ndarray
    stationary: np.ndarray


class RegretSplit(NamedTuple):
    """What `regret_split` returns, with an entry for each checkpoint of a run.

    Attributes:
        times: The first recorded step at or after each checkpoint.
        gap: The optimal gain at the checkpoint, less the gain there of the agent's policy.
        policy_error: The gaps summed up to each of `times`, each held until the next checkpoint.
        rest: The regret up to each of `times`, less `policy_error`.
    """

    times: np.ndarray
    gap: np.ndarray
    policy_error: np.ndarray
    rest: np.ndarray


class Settled(NamedTuple):
    """What `settle` returns.

    Attributes:
        exposure: The exposure at which the task comes to rest.
        gain: The policy's long-run mean reward there.
    """

    exposure: float
    gain: float


def evaluate_policy(mdp: NonStationaryMDP, policy: Any, t: int = 0) -> PolicyValue:
    """A policy's gain, bias, action values and stationary distribution.

    Waiting times are cut short near 1e250 steps. The bias is capped there, and regions that take longer
    still to leave are not weighed correctly against each other.
    """
    snapshot, policy = _snapshot(mdp, t), _probabilities(mdp, policy)
    chain, reward = snapshot.chain(policy), (policy * snapshot.r).sum(axis=1)
    gain, bias = chain.gain(reward), chain.bias(reward)
    q = snapshot.r - gain[:, None] + (snapshot.rows @ bias)[snapshot.row_of]
    return PolicyValue(gain, bias, q, chain.limit(mdp.start))


def mixing_rate(mdp: NonStationaryMDP, policy: Any, t: int = 0) -> float:
    """The second largest modulus of an eigenvalue of the policy's chain, on the states that can be reached.

    It is the infimum of the rho for which the law after n steps is within `m * rho**n` of the stationary one,
    and is 1 for a periodic or multichain policy. It needs a dense spectrum, and is refused past about 5,000
    states.
    """
    snapshot, states = _snapshot(mdp, t), np.flatnonzero(mdp.reachable)
    return snapshot.within(states).chain(_probabilities(mdp, policy)[states]).mixing_rate()


def diameter(mdp: NonStationaryMDP, t: int = 0) -> float:
    """The longest of the least expected travel times between two states that the model can reach.

    It is infinite if one cannot reach another at t, and past 1e240. Where the way to a state passes two
    separate regions that each take over 1e14 steps to leave, it is only an upper bound.

    At least one chain is solved for each state, which is slow on a large model with random moves.
    """
    return travel.diameter(_snapshot(mdp, t).within(np.flatnonzero(mdp.reachable)))


def clairvoyant_optimum(mdp: NonStationaryMDP) -> float:
    """The highest expected total reward over the horizon, for an agent that knows the model at every step.

    It is found by backward induction. Rewards are not discounted. Without `episode_length`, a terminal state
    ends the sum. A model with a cost limit is refused.
    """
    check_tabular(mdp, "clairvoyant_optimum")
    if mdp.constraint:
        raise ValueError("clairvoyant_optimum knows no cost limit. Ask it of the model without its cost.")
    if mdp.episode_length:
        states = np.flatnonzero(mdp.start)
        total = 0.0
        for episodes in time_blocks(0, mdp.horizon // mdp.episode_length, 1 + 2**16 // len(states)):
            pairs = np.broadcast_arrays(episodes[:, None] * mdp.episode_length, states)
            total += optimal_values(mdp, *pairs).sum(axis=0) @ mdp.start[states]
        return float(total)
    induction, steps = Induction(mdp.terminal, mdp.n_actions), mdp.source.block_steps
    for stop in range(mdp.horizon, 0, -steps):
        block = mdp.block(np.arange(max(stop - steps, 0), stop))
        place, path = path_of(block)
        induction.prepend(block.tables, path, np.repeat(place[:, None], LANES, axis=1))
    return float(induction.values[:-1, 0] @ mdp.start)


def expected_rewards(mdp: NonStationaryMDP, policy: Any, stop: int | None = None) -> np.ndarray:
    """The expected reward at each step before `stop` (the horizon) of one policy, followed from the start."""
    stop = mdp.horizon if stop is None else checks.integer("stop", stop, 0, mdp.horizon)
    checks.fits_in_memory(f"{stop:,} rewards", 8 * stop, "Give an earlier stop.")
    policy = _probabilities(mdp, policy) * ~mdp.terminal[:, None]
    rewards, law = np.empty(stop), mdp.start.copy()
    for first, block in mdp.blocks(0, stop):
        out = rewards[first : first + len(block.frames.price)]
        propagate(block, policy, law, mdp.start, first, mdp.episode_length or mdp.horizon, out)
    return rewards


def static_regret(mdp: NonStationaryMDP, policy: Any, run: Any) -> np.ndarray:
    """What one fixed policy is expected to earn up to each of `run.times`, minus `run.earned`."""
    return np.cumsum(expected_rewards(mdp, policy, run.times[-1] + 1))[run.times] - run.earned


def regret_split(mdp: NonStationaryMDP, run: Any) -> RegretSplit:
    """Split a run's regret into what its policies lose in the long run, and the rest.

    This is the decomposition in the analysis of NS-NAC (Jali et al., 2026). Each gap is exact. Their sum
    holds a gap until the next checkpoint, so it is exact only with a checkpoint at every step. A multichain
    policy's gain is that of the run's state at the checkpoint.

    Args:
        mdp: The model of a continuing task.
        run: A run on it with regret, and with checkpoints from step 0 on.
    """
    check_tabular(mdp, "regret_split")
    if mdp.episode_length:
        raise ValueError(
            "The split is of regret against the long-run gain: build the model without episodes."
        )
    if run.regret is None or not len(run.checkpoints) or run.checkpoints[0] != 0:
        raise ValueError("The run needs regret and checkpoints from t=0 on, as in run(..., checkpoints=100).")
    records = np.searchsorted(run.times, run.checkpoints)
    gap = _gains_at(mdp, run.checkpoints)
    for i, (t, policy) in enumerate(zip(run.checkpoints, run.policies, strict=True)):
        gap[i] -= evaluate_policy(mdp, policy, t).gain[run.states[records[i]]]
    times = run.times[records]
    policy_error = _held_sums(gap, run, times)
    return RegretSplit(times, gap, policy_error, run.regret[records] - policy_error)


def strong_violation(mdp: NonStationaryMDP, run: Any) -> np.ndarray:
    """Up to each of `run.times`, the sum of max(0, C_t - b_t), where thrift cancels no excess.

    C_t is the long-run cost of the agent's policy in the model frozen at t, from the run's state. Each term
    is held until the next checkpoint. After Efroni, Mannor and Pirotta (2020); the formula is unverified.
    """
    if not len(run.checkpoints) or run.checkpoints[0] != 0:
        raise ValueError("The run needs checkpoints from t=0 on, as in run(..., checkpoints=100).")
    excess, states = [], run.states[np.searchsorted(run.times, run.checkpoints)]
    for t, policy, state in zip(run.checkpoints, run.policies, states, strict=True):
        chain = _snapshot(mdp, t).chain(_probabilities(mdp, policy))
        excess.append(chain.gain((policy * mdp.c(t)).sum(axis=1))[state] - mdp.cost_limit(t))
    return _held_sums(np.maximum(excess, 0), run, run.times)


def _gains_at(mdp: NonStationaryMDP, times: np.ndarray) -> np.ndarray:
    if not mdp.constraint:
        return optimal_plans(mdp, times).gain
    solved = (optimal_mixes(mdp, times[part]) for part in time_blocks(0, len(times), mdp.source.block_steps))
    return np.concatenate([mixes.gain[rows] for rows, mixes in solved])


def _held_sums(terms: np.ndarray, run: Any, times: np.ndarray) -> np.ndarray:
    """Up to each of `times`, the sum over steps of the last checkpoint's term."""
    edges = np.append(run.checkpoints, times[-1] + 1)
    return np.interp(times + 1, edges, np.append(0, np.cumsum(terms * np.diff(edges))))


def settle(mdp: Any, policy: Any, x: float = 0, t: int = 0) -> Settled:
    """Where a held policy brings a performative task to rest, from the exposure `x`, and its gain there."""
    if not hasattr(mdp, "performative_optimum"):
        raise ValueError(f"Settling needs a PerformativeMDP, not {mdp!r}. Use evaluate_policy on the others.")
    policy, step, last = _probabilities(mdp.snapshot(x, t), policy), SETTLING_STEP, 0.0
    for _ in range(MOST_SETTLING_STEPS):
        snapshot = _snapshot(mdp.snapshot(x, t), 0)
        occupancy = snapshot.chain(policy).limit(mdp.start)[:, None] * policy
        pull = np.vdot(occupancy, mdp.impact) - x
        if abs(pull) <= 1e-11:
            return Settled(float(x), float(np.vdot(occupancy, snapshot.r)))
        step /= 1 + (pull * last < 0)  # the exposure itself moves too slowly to overshoot
        x, last = x + step * pull, pull
    raise ArithmeticError(
        f"The policy has not come to rest near exposure {x:.6g}, where its mean impact is {x + pull:.6g}."
    )


def stability_gap(mdp: Any, policy: Any, x: float = 0, t: int = 0) -> float:
    """The optimal gain where a policy settles, less its own. It is 0 for a stable one."""
    exposure, gain = settle(mdp, policy, x, t)
    return max(float(optimal_plans(mdp.snapshot(exposure, t), [0]).gain[0]) - gain, 0.0)


def exploitability(game: Any, policy: Any, t: int = 0, player: str = "agent") -> float:
    """What a player can make sure of in the game at t, less what `policy` earns against its best reply.

    It is 0 only for a max-min policy, and the sum over "agent" and "opponent" is NashConv. Play begins at the
    game's start.
    """
    if not hasattr(game, "equilibrium"):
        raise ValueError(f"game={game!r} is not a MarkovGame. Give env.unwrapped.game.")
    view, t = game.seen_by(player), checks.integer("t", t)
    policy = inputs.policy_table("policy", policy, view.n_states, view.n_actions)
    replying = exact_reply(view.seat(t, of_opponent=True), policy, np.zeros(view.n_states, np.int64))
    return max(float(view.value_at(t) - (1 - replying @ view.start)), 0.0)


def _snapshot(mdp: NonStationaryMDP, t: int) -> Snapshot:
    check_tabular(mdp, "ns_envs.analysis")
    refuse_terminal_states(mdp)
    return Snapshot.of(mdp.block([checks.integer("t", t)]))


def _probabilities(mdp: NonStationaryMDP, policy: Any) -> np.ndarray:
    check_tabular(mdp, "ns_envs.analysis")
    return inputs.policy_table("policy", policy, mdp.n_states, mdp.n_actions)
