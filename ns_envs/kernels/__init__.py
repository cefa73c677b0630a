"""The toolkit for compiled code: decorators, mutable numbers and random draws."""

from ns_envs.kernels.jit import hot, kernel, record, scalars
from ns_envs.kernels.rng import stream_from, uniform, weighted_index

__all__ = ["hot", "kernel", "record", "scalars", "stream_from", "uniform", "weighted_index"]
