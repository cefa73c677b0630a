"""Softmax weights for kernels."""

import numpy as np

from ns_agents.parts.greedy import largest
from ns_envs.kernels.jit import hot

WIDEST_GAP = 40.0  # a logit this far below the top has a weight below the resolution of a uniform draw
KNOTS_PER_UNIT = 64
_DECAY_AT_KNOT = np.exp(-np.arange(WIDEST_GAP * KNOTS_PER_UNIT + 1) / KNOTS_PER_UNIT)


@hot
def exponentiate(logits: np.ndarray) -> float:
    """Turn logits into softmax weights in place, and give their sum."""
    top, total = largest(logits), 0.0
    for action in range(len(logits)):
        gap = top - logits[action]
        weight = _decay(gap if gap < WIDEST_GAP else WIDEST_GAP)  # NaN must not index the table
        logits[action] = weight
        total += weight
    return total


@hot
def _decay(gap: float) -> float:
    """exp(-gap) to rounding, from a knot and a Taylor series. Calls to libm took a quarter of a step."""
    knot = np.int32(gap * KNOTS_PER_UNIT)
    x = knot / KNOTS_PER_UNIT - gap
    square = x * x
    high = (1 / 24 + x * (1 / 120)) + square * (1 / 720)
    return _DECAY_AT_KNOT[np.uint32(knot)] * (
        (1 + x) + square * (1 / 2 + x * (1 / 6)) + square * square * high
    )
