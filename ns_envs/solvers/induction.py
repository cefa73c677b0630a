"""Undiscounted backward induction, on eight problems at once."""

import numpy as np

from ns_envs.kernels.jit import kernel
from ns_envs.model.tables import Tables
from ns_envs.solvers.bellman import LaneFrames, sweep
from ns_envs.solvers.lanes import LANES, add_to, filled, load, maximum, unfilled, zeros
from ns_envs.solvers.paths import FramePath

WORK_PER_CALL = 5e7  # table entries read between chances for Ctrl-C


class Induction:
    """Optimal values with more and more steps to go.

    `values` has a row of lanes for each state, then a row of zeros in place of a gain.
    """

    def __init__(self, terminal: np.ndarray, n_actions: int) -> None:
        self.states = np.flatnonzero(~terminal)
        self.values = zeros(len(terminal) + 1, LANES)
        self._advantage = unfilled(len(terminal) * n_actions, LANES)

    def prepend(
        self, tables: Tables, path: FramePath, frames: np.ndarray, keep: bool = False
    ) -> tuple[np.ndarray, ...]:
        """Put steps before those so far: step i uses `frames[i, lane]`, which share their components.

        With `keep`, return each new step's values and best actions, of shape (steps, S, lanes).
        """
        shape = (len(frames), (len(self.values) - 1) * keep, LANES)
        values, actions = np.zeros(shape), np.zeros(shape, np.int32)
        scratch = unfilled(len(path.numbers), LANES), unfilled(tables.n_rows, LANES), self._advantage
        steps = 1 + int(WORK_PER_CALL // (len(tables.successor) + len(path.numbers) * tables.row_of.size))
        for stop in range(len(frames), 0, -steps):
            part = slice(max(stop - steps, 0), stop)
            kept = values[part], actions[part]
            _back_up(tables, path, frames[part].copy(), self.states, self.values, *kept, *scratch)
        return values, actions


@kernel
def _back_up(
    tables: Tables,
    path: FramePath,
    frames: np.ndarray,
    states: np.ndarray,
    values: np.ndarray,
    kept_values: np.ndarray,
    kept_actions: np.ndarray,
    numbers: np.ndarray,
    future: np.ndarray,
    advantage: np.ndarray,
) -> None:
    n_actions = tables.row_of.shape[1]
    for step in range(len(frames) - 1, -1, -1):
        for number in range(len(numbers)):
            for lane in range(LANES):
                numbers[number, lane] = path.numbers[number, frames[step, lane]]
        mix = LaneFrames(path.component[frames[step, 0]], path.term[frames[step, 0]], numbers)
        sweep(tables, mix, states, values, future, advantage)
        for state in states:
            first = state * n_actions
            rise = filled(-np.inf)
            for action in range(n_actions):
                rise = maximum(rise, load(advantage, first + action))
            add_to(values, state, rise)
            if kept_values.shape[1]:
                for lane in range(LANES):
                    best = 0
                    for action in range(1, n_actions):
                        if advantage[first + action, lane] > advantage[first + best, lane]:
                            best = action
                    kept_values[step, state, lane], kept_actions[step, state, lane] = (
                        values[state, lane],
                        best,
                    )
