"""JAX and optax, imported on first use, so that agents can be listed and described without them."""

import functools
from collections.abc import Callable
from typing import Any

from ns_envs import checks


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # a probe by pickle or inspect
            raise AttributeError(name)
        return getattr(checks.require(self._module, "jax"), name)


jax: Any = _Deferred("jax")
jnp: Any = _Deferred("jax.numpy")
optax: Any = _Deferred("optax")


@functools.lru_cache(maxsize=256)
def compiled(
    function: Callable[..., Any], *fixed: Any, donate: bool = False, rare: bool = False
) -> Callable[..., Any]:
    """`function` with its first arguments fixed, compiled once for all the agents that share them.

    With `donate`, the first remaining argument is updated in place, and cannot be used again.
    A `rare` call is not worth optimising, which takes half of the time to compile.
    """
    return jax.jit(
        functools.partial(function, *fixed),
        donate_argnums=(0,) if donate else (),
        compiler_options={"xla_backend_optimization_level": 0} if rare else None,
    )


def on_cpu(tree: Any) -> Any:
    """Arrays that keep every computation on them on the CPU, where one step at a time is quickest."""
    return jax.device_put(tree, jax.devices("cpu")[0])
