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
    chosen, total = 0, 0.0
    for index in range(len(weights)):
        total += weights[index]
        chosen += total <= level
        if index % 8 == 7 and total > level:  # a test after every weight could not be predicted
            break
    if chosen == len(weights):  # the sum fell short of `level`
        chosen -= 1
        while chosen and weights[chosen] <= 0:
            chosen -= 1
    return chosen
