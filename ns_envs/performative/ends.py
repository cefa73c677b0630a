"""The two ends of a performative model through time, and the ordinary models that lie between them."""

import copy
import sys

import numpy as np

from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.model.sources import Source, Timeline
from ns_envs.model.tables import Block, Frames
from ns_envs.performative.stepping import blended


class Listed(Source):
    """Frame t is that of time t, and the last holds from then on."""

    def __init__(self, block: Block, like: Source, named: dict[str, float]) -> None:
        self.listed, self.named = block, named
        self.blends, self.block_steps = like.blends, like.block_steps

    def block(self, times: np.ndarray) -> Block:
        tables, frames = self.listed
        rows = np.minimum(times, len(frames.price) - 1)
        return Block(tables, Frames._make(part.take(rows, axis=0) for part in frames))

    def parameters(self, times: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.full(len(times), value) for name, value in self.named.items()}

    def jumps(self) -> np.ndarray:
        return self.knots()[1:]

    def knots(self) -> np.ndarray:
        return np.arange(len(self.listed.frames.price))


def with_frames(model: NonStationaryMDP, block: Block, horizon: int, **named: float) -> NonStationaryMDP:
    """A model with the settings of `model` and the frames of `block`."""
    other = copy.copy(model)
    other.source, other.horizon = Listed(block, model.source, named), horizon
    vars(other).pop("rules", None)
    return other


class Ends(Timeline):
    """From two models on the same tables, which jump at stated times and have the same prices.

    Segment i starts at `starts[i]` and is in phase `phases[i]`. Segments with equal ends share a phase.
    """

    def __init__(self, unexposed: NonStationaryMDP, exposed: NonStationaryMDP) -> None:
        self.models, self.block_steps = (unexposed, exposed), unexposed.source.block_steps
        self.starts = np.union1d(0, np.append(unexposed.change_points(), exposed.change_points()))
        (self.tables, zero), (_, one) = unexposed.block(self.starts), exposed.block(self.starts)
        if not (np.array_equal(zero.component, one.component) and np.array_equal(zero.term, one.term)):
            zero, one = _side_by_side(zero, one, 1, 0), _side_by_side(zero, one, 0, 1)
        rows = np.column_stack([*zero, *one])
        _, self.first_segments, phases = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        self.phases = phases.ravel()
        self.frames = Frames._make(part[self.first_segments] for part in zero)
        self.weight = np.stack([zero.weight, one.weight], axis=1)[self.first_segments]
        self.coefficient = np.stack([zero.coefficient, one.coefficient], axis=1)[self.first_segments]

        # Every blend can make the moves of both ends, so all of them share one set of reachable states.
        both = np.repeat(np.arange(len(self.first_segments)), 2)
        self.usual = with_frames(unexposed, self.block(both, np.arange(len(both)) % 2), len(both))
        self.usual.reachable  # noqa: B018  # found now, so that copies have it

    def parameters(self, times: np.ndarray) -> dict[str, np.ndarray]:
        return self.models[0].source.parameters(times)

    def phase_at(self, times: np.ndarray | int) -> np.ndarray:
        return self.phases[np.searchsorted(self.starts, times, "right") - 1]

    def segment_around(self, t: int) -> tuple[int, int]:
        """The first time of t's segment, and that of the next."""
        i = int(np.searchsorted(self.starts, t, "right"))
        return int(self.starts[i - 1]), int(self.starts[i]) if i < len(self.starts) else sys.maxsize

    def block(self, phases: np.ndarray, exposures: np.ndarray) -> Block:
        """A frame for each phase and exposure."""
        component, _, term, _, price = (part.take(phases, axis=0) for part in self.frames)
        weight, coefficient = (blended(x, phases, 1.0 * exposures) for x in (self.weight, self.coefficient))
        return Block(self.tables, Frames(component, weight, term, coefficient, price))

    def along(self, phases: np.ndarray, exposures: np.ndarray) -> NonStationaryMDP:
        """The model whose step t has `phases[t]` and `exposures[t]`."""
        return with_frames(self.usual, self.block(phases, exposures), len(phases))


def _side_by_side(zero: Frames, one: Frames, first: float, second: float) -> Frames:
    """The columns of both, with each one's weights and coefficients scaled."""
    return Frames(
        np.hstack([zero.component, one.component]),
        np.hstack([first * zero.weight, second * one.weight]),
        np.hstack([zero.term, one.term]),
        np.hstack([first * zero.coefficient, second * one.coefficient]),
        zero.price,
    )
