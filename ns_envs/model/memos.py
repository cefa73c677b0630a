"""How the oracles keep answers in a model's cache."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ns_envs.model.tables import Tables

CACHED_NUMBERS = 2**22  # 32 MB
OVERHEAD = 40  # numbers that take as much room as an empty array and its key


class Recent:
    """The arrays that were used last, up to `CACHED_NUMBERS` numbers in all."""

    def __init__(self) -> None:
        self.arrays: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self.numbers = 0

    def get(self, key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if key not in self.arrays:
            self.arrays[key] = compute()
            self.numbers += self.arrays[key].size + OVERHEAD
        self.arrays.move_to_end(key)
        while self.numbers > CACHED_NUMBERS and len(self.arrays) > 1:
            self.numbers -= self.arrays.popitem(last=False)[1].size + OVERHEAD
        return self.arrays[key]


def of_tables(cache: dict[str, Any], name: str, tables: Tables, compute: Callable[[], Any]) -> Any:
    """`compute()`, kept for as long as the model's tables stay the same object."""
    if cache.get(name, (None,))[0] is not tables:
        cache[name] = tables, compute()
    return cache[name][1]
