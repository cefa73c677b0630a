"""`LinearQuadraticMDP`: x' = A_t x + B_t u + w at the cost x'Q_t x + u'R_t u, bounded by a rescue."""

import functools
import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ns_envs import checks, variation
from ns_envs.control.blocks import Block, Matrices, solved
from ns_envs.control.scorer import GapScorer
from ns_envs.control.sources import Source, Stored
from ns_envs.control.stepping import Rules, new_copies, optimal_rescues
from ns_envs.model import inputs
from ns_envs.model.memos import Recent
from ns_envs.model.sourced import SourcedModel
from ns_envs.model.sources import time_blocks
from ns_envs.model.task import MAX_HORIZON

COST_UNITS = 10  # a reward of -1 is this many times the nominal plant's optimal cost
FEW_NUMBERS, MANY_NUMBERS = 2**18, 2**23  # 2 MB and 64 MB of solved blocks
TRIED_TIMES, TRIED_STEPS = 32, 1000  # of the optimal controller, when a model is made
OFTEN = 0.01  # a share of steps


class LinearQuadraticMDP(SourcedModel):
    """An immutable time-varying plant. Build one with `from_functions`.

    Play starts from x = 0, and actions are clipped to [-1, 1]. `A(t)`, `B(t)`, `Q(t)` and `R(t)` are the
    matrices of step t. Each solution of the Riccati equation is certified by its residual.

    Attributes:
        noise (np.ndarray): Entry i of the noise is uniform within plus or minus entry i of this.
        box (np.ndarray): The half-widths of the safe states. An observation is x / box.
        cost_unit (float): The reward is -cost / `cost_unit`. It is ten times the optimal mean cost of the
            nominal plant, which for a plant of your own is that at t = 0.
    """

    environment = "ns_envs.control.env:LinearQuadraticEnv"
    vector_environment = "ns_envs.control.vector:LinearQuadraticVectorEnv"
    agents = {
        "oracle": "ns_agents.control.reference:OptimalController",
        "random": "ns_agents.control.reference:RandomControl",
    }
    scorer = GapScorer
    setting = "linear-quadratic"
    source: Source

    def __init__(
        self,
        source: Source,
        horizon: int,
        noise: Any,
        box: Any,
        *,
        extremes: Matrices,
        nominal: Matrices | None = None,
        family: str | None = None,
        names: list[str] | None = None,
    ) -> None:
        """`extremes` bound what A and B can do to a state. `nominal` is by default the plant at t = 0."""
        super().__init__(source, horizon)
        self.state_size, self.action_size = n, m = extremes.B.shape[1:]
        self.noise, self.box = _half_widths("noise", noise, n), _half_widths("box", box, n)
        if not self.box.all():
            raise ValueError(f"box={box!r} is not allowed: every entry must be above 0.")
        if not self.noise.any():
            raise ValueError(f"noise={noise!r} is not allowed: with none, the plant rests at 0 for nothing.")
        self.family, self.names = family, names or [f"x{i}" for i in range(n)]
        moved = (np.abs(extremes.A) @ self.box).max(axis=0) + np.abs(extremes.B).sum(axis=2).max(axis=0)
        # Rounded up, so that a family's tasks mostly share one space, and a saved agent loads on them all.
        self.observation_bound = float(np.ceil(((moved + self.noise) / self.box).max() + 0.01))
        zero = np.zeros(1, np.int64)
        usual = solved(zero, nominal, zero) if nominal else self.block(zero)
        self.cost_unit = COST_UNITS * float(self._costs(usual)[0])
        self._warn_if_tight()

    @classmethod
    def from_functions(cls, A: Any, B: Any, Q: Any, R: Any, horizon: int, *, noise: Any, box: Any) -> Self:
        """Your own plant. Each matrix is a function of t, a constant, or an array with one for each step.

        They are all read, checked and solved now. You are warned if the optimal controller would be rescued
        on over 1% of steps.

        Args:
            A: How the state moves by itself.
            B: How the action moves the state.
            Q: The cost of the state, symmetric and positive definite.
            R: The cost of the action, symmetric and positive definite.
            horizon: The number of steps.
            noise: The half-width of the uniform noise: one number, or one for each entry of the state.
            box: The half-width of the safe states, likewise. Observations are x / box.
        """
        horizon = checks.integer("horizon", horizon, 1, MAX_HORIZON)
        source = Stored({"A": A, "B": B, "Q": Q, "R": R}, horizon)
        knots = source.knots()
        for places in time_blocks(0, len(knots), source.block_steps):
            solved(*source.frames(knots[places]), knots[places])
        return cls(source, horizon, noise, box, extremes=Matrices(*source.stacks))

    def A(self, t: int) -> np.ndarray:
        return self._matrices(t).A[0]

    def B(self, t: int) -> np.ndarray:
        return self._matrices(t).B[0]

    def Q(self, t: int) -> np.ndarray:
        return self._matrices(t).Q[0]

    def R(self, t: int) -> np.ndarray:
        return self._matrices(t).R[0]

    @property
    def W(self) -> np.ndarray:
        """The covariance of the noise."""
        return np.diag(self.noise**2 / 3)

    def controller(self, t: int) -> np.ndarray:
        """K, such that u = -Kx is optimal for the model frozen at t."""
        return self.block([checks.integer("t", t)]).K[0]

    def cost_to_go(self, t: int) -> np.ndarray:
        """The stabilising solution P of the Riccati equation at t. A rescue costs x'Px."""
        return self.block([checks.integer("t", t)]).P[0]

    def optimal_gains(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """J*_t, the best long-run mean reward of the model frozen at t: -trace(PW) / `cost_unit`."""
        start = checks.integer("start", start)
        stop = max(self.horizon, start) if stop is None else checks.integer("stop", stop, start)
        checks.fits_in_memory(f"{stop - start:,} gains", 8 * (stop - start), "Ask for a range at a time.")
        gains, t = np.empty(stop - start), start
        while t < stop:
            first, block = self.block_around(t)
            costs = self._costs(block)[t - first : stop - first]
            gains[t - start :][: len(costs)] = -costs / self.cost_unit
            t += len(costs)
        return gains

    def raw_reward(self, reward: Any) -> Any:
        """A reward or a gain in the plant's own units, in which costs are negative."""
        return self.cost_unit * reward

    def variation_budget(self) -> variation.Budget:
        """The sums over time of the one-step changes in (Q, R) and in (A, B), each in Frobenius norm."""
        return variation.variation_budget(self, functools.partial(changes, self.source))

    def lipschitz_constants(self) -> variation.LipschitzConstants:
        """The largest of those changes."""
        return variation.lipschitz_constants(self, functools.partial(changes, self.source))

    def change_points(self) -> np.ndarray:
        """The first step after each jump in a matrix. Gradual change has none."""
        stated: Any = self.source.jumps()
        times = np.unique(np.ceil(stated[(stated > 0) & (stated < self.horizon)])).astype(np.int64)
        sizes = np.sum(changes(self.source, np.column_stack([times - 1, times]).ravel()), axis=0)
        return times[sizes[::2] > 0]

    def curves(self, times: np.ndarray) -> dict[str, np.ndarray]:
        """What `ns_envs.plot` draws below the parameters."""
        block = self.block(times)
        controllers = block.K[block.frame_of].reshape(len(times), -1)
        return {
            "optimal\ngain J*": -self._costs(block) / self.cost_unit,
            "entries of\noptimal K": controllers,
        }

    def content(self) -> Iterator[Any]:
        for times in time_blocks(0, self.horizon, self.source.block_steps):
            frame_of, matrices = self.source.frames(times)
            yield from (frame_of, *matrices)

    @property
    def rules(self) -> Rules:
        return Rules(self.horizon, self.box, self.noise, self.cost_unit)

    def block(self, times: Any) -> Block:
        """The solved model at some times."""
        held = self.model_times(times)
        return solved(*self.source.frames(held), held)

    def block_around(self, t: int) -> tuple[int, Block]:
        """(first time, block) for a block of consecutive times that includes t. Recent ones are kept."""
        steps = self.source.block_steps
        first = t - t % steps
        kept = self.cache.setdefault("blocks", Recent(FEW_NUMBERS))
        # Fresh memory costs as much as solving, so much is kept only once the clock has been turned back.
        if kept.arrays and first < next(iter(kept.arrays)) and first not in kept.arrays:
            kept.limit = MANY_NUMBERS
        return first, kept.get(first, lambda: self.block(np.arange(first, first + steps)))

    def __repr__(self) -> str:
        sizes = f"state_size={self.state_size}, action_size={self.action_size}, horizon={self.horizon}"
        return f"<LinearQuadraticMDP {self.family + ': ' if self.family else ''}{sizes}>"

    def _matrices(self, t: int) -> Matrices:
        return self.source.frames(self.model_times([checks.integer("t", t)]))[1]

    def _costs(self, block: Block) -> np.ndarray:
        """trace(PW) at each step."""
        return (np.diagonal(block.P, axis1=1, axis2=2) * self.W.diagonal()).sum(axis=1)[block.frame_of]

    def _warn_if_tight(self) -> None:
        block = self.block(np.linspace(0, self.horizon - 1, TRIED_TIMES, dtype=np.int64))
        copies = new_copies(1, self.state_size, self.action_size)
        if (share := optimal_rescues(self.rules, block, copies, TRIED_STEPS)) > OFTEN:
            self.note = (
                f"The optimal controller is rescued on {share:.0%} of steps, so this task is far from "
                "ordinary linear-quadratic control. Widen the box or lower the noise. If the optimal action "
                "leaves [-1, 1], raise R."
            )
            warnings.warn(self.note, stacklevel=4)


def changes(source: Source, times: np.ndarray) -> variation.Changes:
    """How far (Q, R) and (A, B) move, in Frobenius norm, from each of `times` to the next of them."""
    result = variation.Changes(*np.zeros((2, max(len(times) - 1, 0))))
    for first in range(0, len(times) - 1, source.block_steps):
        part = slice(first, first + source.block_steps)
        frame_of, matrices = source.frames(times[first : part.stop + 1])
        A, B, Q, R = (np.square(np.diff(stack, axis=0)).sum(axis=(1, 2)) for stack in matrices)
        moves = np.diff(frame_of) > 0
        result.reward[part][moves], result.transition[part][moves] = np.sqrt(Q + R), np.sqrt(A + B)
    return result


def given_mdp(mdp: LinearQuadraticMDP | None = None, **others: Any) -> LinearQuadraticMDP:
    """`LinearQuadratic-v0`: the environment of your own plant. It takes only `mdp` and `render_mode`."""
    if others or not isinstance(mdp, LinearQuadraticMDP):
        raise ValueError(
            f"ns_envs/LinearQuadratic-v0 takes only mdp=, not {', '.join(others) or f'mdp={mdp!r}'}. "
            "Build the model with LinearQuadraticMDP.from_functions."
        )
    return mdp


def _half_widths(name: str, given: Any, size: int) -> np.ndarray:
    widths = inputs.numbers(name, given)
    if widths.shape not in ((), (size,)) or not np.all((widths >= 0) & (widths <= checks.LARGEST)):
        raise ValueError(f"{name}={given!r} is not allowed: give one finite half-width, or {size} of them.")
    return widths * np.ones(size)
