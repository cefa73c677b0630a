"""Stand-ins that let kernels run as Python under NUMBA_DISABLE_JIT=1, where a debugger can follow them."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Fields(np.void):  # type: ignore[misc]  # final only in the stubs
    """A record whose fields are attributes. Unlike `np.record`, it lets a field be called `mean`."""

    def __getattribute__(self, name: str) -> Any:
        return (
            self[name] if name in super().__getattribute__("dtype").names else super().__getattribute__(name)
        )

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def interpreted(function: Callable[..., Any]) -> Any:
    """`function`, with integers that wrap around in silence as compiled ones do."""
    quiet: Any = np.errstate(all="ignore")(function)
    quiet.py_func = function
    return quiet


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function`, and give Python's numbers for NumPy's as compiled code does."""
    return _plain(function(*arguments))


def _plain(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_plain, result))
    return result.item() if isinstance(result, np.generic) else result
