"""The state as a small noisy picture: a grid of cells, each dark or bright.

`render` is of no use here, since its frames show the parameters in force.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from ns_envs import checks
from ns_envs.wrappers.emissions import CODE_STREAM, Emitting, distinct_codes, stream

DARK, MIDDLE, BRIGHT = 64, 128, 192
PATTERN_SIDE = 6
LARGEST_SIZE = 256
KEPT_BYTES = 2**22  # of pictures already drawn


class ObservePixels(Emitting):
    """Replaces the state's index with a grey picture of bytes, of shape (size, size, 1).

    On a map, the agent's cell is bright. Other models have a bar for each of their `coordinates`. Where there
    are none, or they have more levels than the picture has pixels along a side, each state has a random
    pattern of 6 by 6 cells. Before noise, a pixel is 64 or 192.

    Args:
        size: The side in pixels, from 6 to 256. SB3's `CnnPolicy` needs at least 36.
        noise: A pixel moves by up to 64 times this. It must be below 1, or two states could look alike.
        drift_seed: Fixes the patterns. The seed of `reset` fixes the noise.
    """

    def __init__(self, env: gym.Env, size: int = 36, noise: float = 0.5, drift_seed: int = 0) -> None:
        self.size = checks.integer("size", size, PATTERN_SIDE, LARGEST_SIZE)
        super().__init__(env, noise, drift_seed, size=self.size)
        cells = self._layout_cells()
        if cells is None:
            codes = distinct_codes(stream(self.drift_seed, CODE_STREAM), self._n_states, PATTERN_SIDE**2)
            cells = codes.reshape(-1, PATTERN_SIDE, PATTERN_SIDE)
        _, rows, columns = cells.shape
        self._codes = cells.reshape(self._n_states, -1)
        # The cell that each row and each column of pixels lies in, and the first of each cell.
        self._rows, self._columns = (np.arange(self.size) * n // self.size for n in (rows, columns))
        self._corners = np.ix_(*(np.unique(x, return_index=True)[1] for x in (self._rows, self._columns)))
        self._reach = int(self.noise * (MIDDLE - DARK))
        self._pictures: dict[int, np.ndarray] = {}
        self.observation_space = gym.spaces.Box(0, 255, (self.size, self.size, 1), np.uint8)

    def decode(self, observation: Any) -> int:
        """The state behind an observation."""
        return self._state_with(self._checked(observation)[self._corners] >= MIDDLE)

    def _emit(self, state: int, noise: np.ndarray, info: dict[str, Any]) -> np.ndarray:
        if state not in self._pictures:
            if len(self._pictures) * self.size**2 > KEPT_BYTES:
                self._pictures.clear()
            cells = self._codes[state].reshape(self._rows[-1] + 1, -1, 1)
            darkest = np.where(cells, BRIGHT - self._reach, DARK - self._reach).astype(np.uint8)
            self._pictures[state] = darkest.take(self._columns, axis=1).take(self._rows, axis=0)
        return self._pictures[state] + noise

    def _noise(self, steps: int) -> np.ndarray:
        """From 0 to twice the reach. Scaling raw bytes is several times as fast as `integers`."""
        count = steps * self.size**2
        raw = self._generator.bit_generator.random_raw(-(-count // 8)).view(np.uint8)[:count]
        scaled = raw * np.uint16(2 * self._reach + 1) >> 8
        return scaled.astype(np.uint8).reshape(steps, self.size, self.size, 1)

    def _layout_cells(self) -> np.ndarray | None:
        """(S, rows, columns) booleans from the model's coordinates, if they tell states apart and fit."""
        mdp: Any = getattr(self.env.unwrapped, "mdp", None)
        if getattr(mdp, "coordinates", None) is None or len(mdp.coordinates) != self._n_states:
            return None
        levels = np.column_stack([np.unique(x, return_inverse=True)[1] for x in mdp.coordinates.T])
        counts = levels.max(axis=0) + 1
        if max(*counts, len(counts)) > self.size or len(np.unique(levels, axis=0)) < len(levels):
            return None
        shape = counts if "map" in mdp.layout else (len(counts), counts.max())
        checks.fits_in_memory("ObservePixels", len(levels) * int(np.prod(shape)), "Use a smaller size.")
        if "map" not in mdp.layout:
            return np.arange(shape[1]) <= levels[:, :, None]
        cells = np.zeros((len(levels), *shape), bool)
        cells[np.arange(len(levels)), *levels.T] = True
        return cells
