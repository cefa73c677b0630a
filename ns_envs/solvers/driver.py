"""Sets up and drives the kernel of `ns_envs.solvers.windows` on one block."""

import numpy as np

from ns_envs.kernels.jit import scalars
from ns_envs.model.tables import Block
from ns_envs.solvers.elimination import Ordering, make_factors
from ns_envs.solvers.interpolation import grids
from ns_envs.solvers.lanes import LANES, zeros
from ns_envs.solvers.paths import path_of
from ns_envs.solvers.windows import Plans, Workspace, advance

FEWEST_SWEEPS = 20  # iteration is not tried where elimination costs fewer


class GainSolver:
    """Solves a block's frames in turn, starting cold, on the states in `ordering`.

    Tolerances are shares of each frame's `unit`.
    `plans` has a row for each run of equal frames, and `row_of_frame` says which.
    """

    def __init__(self, block: Block, unit: np.ndarray, ordering: Ordering, policy: bool, bias: bool) -> None:
        self.tables = tables = block.tables
        n_states, n_actions = tables.row_of.shape
        self.row_of_frame, self.path = path_of(block)
        n = len(self.path.run_end)
        row_unit = np.empty(n)
        row_unit[self.row_of_frame] = unit
        self.plans = Plans(
            np.empty(n), np.empty((n, n_states * policy), np.int32), np.empty((n, n_states * bias))
        )
        self.factors = make_factors(ordering, n_states, ordering.order[:1], LANES)
        entries = len(tables.successor) / len(tables.mean_payoff) * self.path.component.shape[1]
        sweep_cost = len(ordering.order) * (entries + len(self.path.numbers))
        patience = int(3 * ordering.operations / sweep_cost)  # its operations also write, and cost more
        self.patience = patience if patience >= FEWEST_SWEEPS else None  # sweeps that cost one elimination
        settings = {
            "frame": 0,
            "level": 4,  # of the next window, if the frames allow it
            "top": 4,  # the highest level that seems accurate enough
            "streak": 0.0,  # windows' worth of steps accepted at that level
            "usual": 32.0,  # steps from one change of policy to the next, as a moving mean
            "failures": 2,  # windows since a step was accepted; a cold start counts as two
            "sweeps": 0,  # of iteration since it last converged
            "rest": 0,  # evaluations until iteration is tried again
            "last_rest": 0,  # their number the last time, if it has not converged since
            "work": 0.0,  # in this call of the kernel
            "sensitivity": 0.0,  # of the last window's advantages to a weight
            "sweep_cost": sweep_cost,  # on a policy's rows
            "elimination_cost": ordering.operations + 4 * sweep_cost,
        }
        self.progress = scalars(**{name: type(value) for name, value in settings.items()})
        self.progress[0] = tuple(settings.values())
        self.space = Workspace(
            states=np.sort(ordering.order),
            order=ordering.order,
            unit=row_unit,
            policy=np.zeros(n_states, np.int64),
            numbers=zeros(2, len(self.path.numbers), LANES),
            h=zeros(2, n_states + 1, LANES),
            advantage=zeros(2, n_states * n_actions, LANES),
            future=zeros(tables.n_rows, LANES),
            scratch=zeros(2, n_states, LANES),
            progress=self.progress,
        )

    def run(self) -> int | None:
        """Go on to the end, or to a row that cannot be certified, which is returned."""
        while self.progress["frame"][0] < len(self.plans.gain):
            if not advance(
                self.tables, self.path, grids(), self.factors, self.space, self.plans, self.patience
            ):
                return int(self.progress["frame"][0])
        return None

    def supply(self, gain: float, policy: np.ndarray, bias: np.ndarray) -> None:
        """Take the answer for the row where `run` stopped."""
        row = self.progress["frame"][0]
        self.plans.gain[row] = gain
        self.plans.policy[row] = policy[: self.plans.policy.shape[1]]
        self.plans.bias[row] = bias[: self.plans.bias.shape[1]]
        self.space.policy[:] = policy
        self.progress["frame"] += 1
        self.progress["failures"] = 0
