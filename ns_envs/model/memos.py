"""How the oracles keep answers in a model's cache."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

from ns_envs.model.tables import Tables

CACHED_NUMBERS = 2**22  # 32 MB
OVERHEAD = 40  # numbers that take as much room as an empty array and its key


class Recent:
    """The arrays that were used last, or anything else with a `size`, up to `limit` numbers in all."""

    def __init__(self, limit: int | None = None) -> None:
        self.arrays: OrderedDict[Hashable, Any] = OrderedDict()
        self.numbers, self.limit = 0, limit or CACHED_NUMBERS

    def get(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if key not in self.arrays:
            self.arrays[key] = compute()
            self.numbers += self.arrays[key].size + OVERHEAD
        self.arrays.move_to_end(key)
        while self.numbers > self.limit and len(self.arrays) > 1:
            self.numbers -= self.arrays.popitem(last=False)[1].size + OVERHEAD
        return self.arrays[key]


def of_tables(cache: dict[str, Any], name: str, tables: Tables, compute: Callable[[], Any]) -> Any:
    """`compute()`, kept for as long as the model's tables stay the same object."""
    if cache.get(name, (None,))[0] is not tables:
        cache[name] = tables, compute()
    return cache[name][1]
