"""Observations as a network sees them."""

import dataclasses
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from ns_agents.deep.libraries import jax, jnp


@dataclasses.dataclass(frozen=True)
class Encoding:
    """An observation is stored as a short float32 *row*, and expanded into a network's input when used.

    A row holds a state's index or a flattened observation, and then the stage if there are `stages`.
    In the input an index is one-hot, and an image lies in [0, 1].
    """

    space: Any = dataclasses.field(compare=False)  # equal encodings share compiled code
    size: int
    one_hot: bool
    scale: float
    stages: int | None

    @classmethod
    def of(cls, space: gym.Space, stages: int | None = None) -> "Encoding":
        if not space.is_np_flattenable:
            raise ValueError(
                f"A network needs observations of a fixed size, not {space}. "
                "Turn them into a Box with gymnasium.wrappers.TransformObservation."
            )
        image = isinstance(space, gym.spaces.Box) and space.dtype == np.uint8 and len(space.shape) > 1
        one_hot = isinstance(space, gym.spaces.Discrete)
        return cls(space, gym.spaces.flatdim(space), one_hot, 1 / 255 if image else 1.0, stages)

    @property
    def width(self) -> int:
        """The length of a row."""
        return (1 if self.one_hot else self.size) + bool(self.stages)

    @property
    def inputs(self) -> int:
        """The length of a network's input."""
        return self.size + bool(self.stages)

    def write(self, row: np.ndarray, observation: Any, stage: int, at: int = 0) -> None:
        """Store an observation in `row`, from position `at`."""
        if self.one_hot:
            row[at] = self._index(observation)
        else:
            row[at : at + self.size] = self._flat(observation)
        if self.stages:
            row[at + self.width - 1] = stage / self.stages

    def expand(self, rows: Any) -> Any:
        """The inputs for one row or a batch, in JAX."""
        if not self.one_hot:
            return rows
        return jnp.concatenate([jax.nn.one_hot(rows[..., 0].astype(int), self.size), rows[..., 1:]], axis=-1)

    def input(self, observation: Any, stage: int) -> np.ndarray:
        """The input for one observation, in NumPy."""
        x = np.zeros(self.inputs, np.float32)
        if self.one_hot:
            x[self._index(observation)] = 1
        else:
            x[: self.size] = self._flat(observation)
        if self.stages:
            x[-1] = stage / self.stages
        return x

    def unbatched(self, observation: Any) -> list[Any] | None:
        """The observations in a vector environment's batch; None if this is a single one."""
        part, space = observation, self.space
        while isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
            first: Any = next(iter(space.spaces)) if isinstance(space, gym.spaces.Dict) else 0
            part, space = part[first], space[first]
        if np.ndim(part) == len(space.shape):
            return None
        return list(iterate(batch_space(self.space, len(part)), observation))

    def _index(self, state: Any) -> int:
        index = int(state) - int(self.space.start)
        if not 0 <= index < self.size:
            raise ValueError(f"state={state!r} is not allowed: give one in {self.space}.")
        return index

    def _flat(self, observation: Any) -> np.ndarray:
        box = isinstance(self.space, gym.spaces.Box)
        flat: Any = np.asarray(observation).ravel() if box else gym.spaces.flatten(self.space, observation)
        if len(flat) != self.size:
            raise ValueError(
                f"An observation of {len(flat)} numbers is not allowed: give one in {self.space}."
            )
        return flat if self.scale == 1 else flat * self.scale
