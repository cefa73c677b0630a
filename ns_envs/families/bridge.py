"""The non-stationary bridge of Lecarpentier and Rachelson (NeurIPS 2019): ice that starts to slip."""

import numpy as np

from ns_envs import checks
from ns_envs.model.mdp import NonStationaryMDP

MAP = (
    "HHHHHHHH",
    "FFFFFHHH",
    "GFFFSFFG",
    "FFFFFHHH",
    "HHHHHHHH",
)
MOVES = {"left": (0, -1), "down": (1, 0), "right": (0, 1), "up": (-1, 0)}
DOWN, UP = 1, 3
MAX_ACTIONS = 9
DRIFT_TIMES = (0, 1, 2)  # every slip has reached its limit by the last of them


def bridge(epsilon: float = 0.5) -> NonStationaryMDP:
    """`Bridge-v0`: a near goal across a narrow bridge and a far one across a wide bridge, as the ground ices.

    The state is `8 * row + column`, and the start is 20. Actions 0 to 3 are left, down, right and up, and a
    move off the map stays in place. A goal pays 1, a hole pays -1, and both terminate. The ninth action
    truncates. The discount is 0.9, with the first reward undiscounted, and the metric is Manhattan distance.

    At step t a move slips with probability `min(limit, t / k)`, to the cell above or below with equal chance.
    k is the mean distance from the intended cell to those two: 2 for a move left or right, and 1 for a move
    up, down or into the edge. So a row of P moves by at most 1 in W1 distance each step.

    `lipschitz_constants().reward` is positive, because the mean reward moves with the slip. What a cell pays
    never changes, so RATS uses a reward constant of 0, as the paper does.

    `gym.make` takes only `epsilon` and `render_mode`.

    Args:
        epsilon: From 0 to 1. It moves the ice from the left half to the right: the limit is
            `0.9 - 0.8 epsilon` in the four left columns, and `0.1 + 0.8 epsilon` in the others.
    """
    epsilon = checks.number("epsilon", epsilon, 0, 1)
    shape = len(MAP), len(MAP[0])
    letters = np.array(list("".join(MAP)))
    cells = np.argwhere(np.ones(shape))
    states = np.arange(len(cells))
    terminal = np.isin(letters, ["G", "H"])

    intended = np.stack([np.ravel_multi_index((cells + move).T, shape, "clip") for move in MOVES.values()], 1)
    intended[terminal] = states[terminal, None]
    slipped = intended[:, [DOWN, UP]]
    # The W1 distance that a whole unit of slip moves a row. Dividing by it makes the drift 1-Lipschitz.
    length = np.abs(cells[intended][:, :, None] - cells[slipped][:, None]).sum(axis=-1).mean(axis=-1)
    limit = np.where(cells[:, 1] < shape[1] // 2, 0.9 - 0.8 * epsilon, 0.1 + 0.8 * epsilon)
    slips = [np.minimum(limit[:, None], t / np.maximum(length, 1))[..., None] for t in DRIFT_TIMES]

    point = np.eye(len(states))
    P = [(1 - slip) * point[intended] + slip * point[slipped].mean(axis=1)[:, None] for slip in slips]
    r = np.zeros_like(P[0])
    r[~terminal] = 1.0 * (letters == "G") - (letters == "H")
    return NonStationaryMDP.from_snapshots(
        P,
        [r] * len(P),
        DRIFT_TIMES,
        MAX_ACTIONS,
        interpolate=True,
        start=int(np.argmax(letters == "S")),
        terminal=terminal,
        discount=0.9,
        coordinates=cells,
        always_rewinds=True,
        family="Bridge",
        layout={"map": list(MAP), "cells": cells.tolist(), "actions": list(MOVES), "epsilon": epsilon},
    )
