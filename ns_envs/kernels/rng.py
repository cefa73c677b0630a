"""Random numbers for kernels: SplitMix64 (Steele, Lea and Flood 2014) on a record's `rng` field.

Handing a NumPy Generator to a kernel costs several whole steps; a uint64 costs nothing and pickles.
"""

import numpy as np

from ns_envs.kernels.jit import Record, hot

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def stream_from(generator: np.random.Generator) -> np.uint64:
    """The starting value of an `rng` field."""
    return generator.integers(2**64, dtype=np.uint64)


@hot
def uniform(holder: Record) -> float:
    """The next draw from [0, 1)."""
    holder.rng += _INCREMENT
    return uniform_at(holder.rng, 0)


@hot
def uniform_at(stream: np.uint64, offset: int) -> float:
    """The draw `offset` places along a stream, without making those between."""
    z = stream + np.uint64(offset) * _INCREMENT
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return np.int64(z >> np.uint64(11)) * 2.0**-53


@hot
def weighted_index(weights: np.ndarray, level: float) -> int:
    """Where the running sum of `weights` passes `level`. Rounding never selects a zero weight."""
    chosen = 0
    below = 0.0
    for index in range(len(weights)):
        if (below <= level) & (weights[index] > 0):
            chosen = index
        below += weights[index]
        if len(weights) > 8 and below > level:  # on a short list, the branch costs more than it saves
            break
    return chosen
