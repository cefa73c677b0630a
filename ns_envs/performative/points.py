"""The performative optimum and the stable point of one phase.

F(x) = max { r_x.q : q an occupancy of P_x, impact.q = x } is the optimum under a cost limit, with the limit
met exactly. For any bias h and toll, F(x) <= max over (s, a) of  r_x + P_x h - h - toll * (impact - x).
With h and the toll interpolated between two exposures, each pair's expression is quadratic in x, which
bounds F between them. The interval with the highest bound is halved until no bound exceeds the best F.
"""

import copy
import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ns_envs.gains import optimal_mixes, optimal_plans
from ns_envs.model.costs import Constraint, lagrangian
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.performative.ends import with_frames
from ns_envs.solvers.average_reward import Snapshot

TOLERANCE = 1e-8  # of the rewards' range
LARGEST_TOLL = 100  # times that range; it stands in for the infinite toll of an x that cannot be sustained
MOST_EXPOSURES = 1000
PATIENCE = 10  # exposures, none of them sustainable, after which the stable point is taken as a start
HALVINGS = 44

Frozen = Callable[[float], NonStationaryMDP]  # the model at an exposure


class RestPoint(NamedTuple):
    """A policy that keeps the exposure where it is."""

    gain: float
    exposure: float
    policy: np.ndarray  # (S, A) probabilities
    toll: float  # the price of impact at which the policy is optimal there; 0 at a stable point


class Trial(NamedTuple):
    x: float
    gain: float  # F(x), or -inf
    policies: list[np.ndarray]  # two of actions, whose occupancies mix to earn it
    toll: float
    bias: np.ndarray
    snapshot: Snapshot


class Use(NamedTuple):
    """What holding a policy comes to at a frozen exposure."""

    x: float
    actions: np.ndarray
    occupancy: np.ndarray
    gain: float
    pull: float  # its mean impact, less x


def optimum(frozen: Frozen, impact: np.ndarray, unit: float) -> RestPoint:
    """The greatest F(x), to within `TOLERANCE * unit`."""
    reachable = frozen(0.0).reachable

    def interval(low: Trial, high: Trial) -> tuple[float, float, Trial, Trial]:
        return -_bounds(low, high, impact)[reachable].max(), low.x, low, high

    trials = [_try(frozen(x), impact, x, unit) for x in (0.0, 1.0)]
    intervals, best, stable = [interval(*trials)], max(trials, key=lambda trial: trial.gain), None
    for count in range(MOST_EXPOSURES):
        if count == PATIENCE and not best.policies:  # as when every action has the same impact
            stable = stable_point(frozen, impact, unit)
        bound, _, low, high = heapq.heappop(intervals)
        if stable and stable.gain >= max(best.gain, -bound - TOLERANCE * unit):
            return stable
        if best.gain >= -bound - TOLERANCE * unit:
            uses = (_use(frozen(best.x), impact, best.x, actions) for actions in best.policies)
            return _balanced(*uses)._replace(toll=best.toll)
        x = (low.x + high.x) / 2
        if not low.x < x < high.x:
            break
        middle = _try(frozen(x), impact, x, unit)
        best = middle if middle.gain > best.gain else best
        heapq.heappush(intervals, interval(low, middle))
        heapq.heappush(intervals, interval(middle, high))
    raise ArithmeticError(
        f"The performative optimum cannot be certified: near exposure {x:.6g} the gain may reach "
        f"{-bound:.9g}, but no policy was found to sustain it. Let every state reach the others, and give "
        "the actions clearly different impacts."
    )


def stable_point(frozen: Frozen, impact: np.ndarray, unit: float) -> RestPoint:
    """Bisect on the way that the optimal policy pulls the exposure: up at 0 and down at 1, if at all."""

    def best_use(x: float) -> Use:
        model = frozen(x)
        return _use(model, impact, x, optimal_plans(model, [0]).policy[0])

    low, high = best_use(0.0), best_use(1.0)
    for _ in range(HALVINGS if low.pull > 0 else 0):
        middle = best_use((low.x + high.x) / 2)
        low, high = (middle, high) if middle.pull > 0 else (low, middle)
    point = _balanced(low, high)
    best = optimal_plans(frozen(point.exposure), [0]).gain[0]
    if not abs(best - point.gain) <= 2 * TOLERANCE * unit:
        raise ArithmeticError(
            f"No stable point can be certified: the optimal gain jumps at exposure {point.exposure:.6g}. "
            "Let every state reach the others at every exposure."
        )
    return point


def _try(model: NonStationaryMDP, impact: np.ndarray, x: float, unit: float) -> Trial:
    """F(x) is the lesser of the optima with the mean impact at most x, and at least x."""
    sides = [_limited(model, impact, x), _limited(model, 1 - impact, 1 - x)]
    policies: list[np.ndarray] = []
    gain, toll = -np.inf, 0.0
    for sign, side in zip((1, -1), sides, strict=True):
        try:
            mix = optimal_mixes(side, [0], policies=True)[1]
        except ValueError:  # no run sustains x, so this trial is only a bound
            gain, policies, toll = -np.inf, [], sign * LARGEST_TOLL * unit
            break
        gain = mix.gain[0]
        if mix.price[0] > 0:
            policies, toll = [mix.thrifty[0], mix.lavish[0]], sign * mix.price[0]
            break
        policies.append(mix.lavish[0] if mix.share[0] else mix.thrifty[0])
    block, costs = model.block([0]), sides[0].costs([0])
    assert costs is not None
    bias = optimal_plans(with_frames(model, lagrangian(block, costs, toll), 1), [0], bias=True).bias[0]
    return Trial(x, float(gain), policies, float(toll), bias, Snapshot.of(block))


def _limited(model: NonStationaryMDP, cost: np.ndarray, limit: float) -> NonStationaryMDP:
    other = copy.copy(model)
    other.constraint = Constraint(model.source, model.horizon, cost, limit)
    return other


def _bounds(low: Trial, high: Trial, impact: np.ndarray) -> np.ndarray:
    """For each pair, the greatest value of its expression between two trials."""

    def expression(at: Trial, duals: Trial) -> np.ndarray:
        return at.snapshot.r + at.snapshot.drift(duals.bias)[0] - duals.toll * (impact - at.x)

    first, last = expression(low, low), expression(high, high)
    control = (expression(low, high) + expression(high, low)) / 2  # of the quadratic as a Bezier curve
    rise, fall = control - first, control - last
    peaks = (rise > 0) & (fall > 0)
    return np.where(peaks, control - rise * fall / np.where(peaks, rise + fall, 1), np.maximum(first, last))


def _use(model: NonStationaryMDP, impact: np.ndarray, x: float, actions: np.ndarray) -> Use:
    snapshot, policy = Snapshot.of(model.block([0])), np.eye(model.n_actions)[actions]
    occupancy = snapshot.chain(policy).limit(model.start)[:, None] * policy
    return Use(x, actions, occupancy, np.vdot(occupancy, snapshot.r), np.vdot(occupancy, impact) - x)


def _balanced(one: Use, other: Use) -> RestPoint:
    """The mix of two occupancies that pulls the exposure neither way."""
    share = np.clip(one.pull / (one.pull - other.pull), 0, 1) if one.pull != other.pull else 0.0
    occupancy = (1 - share) * one.occupancy + share * other.occupancy
    visits = occupancy.sum(axis=1, keepdims=True)
    elsewhere = np.eye(occupancy.shape[1])[(other if share > 0.5 else one).actions]
    policy = np.divide(occupancy, visits, out=elsewhere, where=visits > 1e-200)
    policy.flags.writeable = False
    gain, x = one.gain + share * (other.gain - one.gain), one.x + share * (other.x - one.x)
    return RestPoint(float(gain), float(x), policy, 0.0)
