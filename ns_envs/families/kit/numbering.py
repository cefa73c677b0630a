"""`shuffle=True`: the same task, with its states and actions in an order drawn from `drift_seed`."""

from typing import Any, NamedTuple

import numpy as np

from ns_envs.families.kit.parameters import NUMBERING_STREAM, generator
from ns_envs.model.tables import Tables


class Numbering(NamedTuple):
    """State i is the family's state `states[i]`, and action j its action `actions[j]`."""

    states: np.ndarray
    actions: np.ndarray

    def tables(self, tables: Tables) -> Tables:
        """Rows and entries stay where they are, so a seed gives the same luck in any numbering."""
        states, actions = np.ix_(self.states, self.actions)
        return tables._replace(
            row_of=np.ascontiguousarray(tables.row_of[states, actions]),
            successor=np.argsort(self.states).astype(np.int32)[tables.successor],
            terms=np.ascontiguousarray(tables.terms[:, states, actions]),
        )

    def options(self, options: dict[str, Any]) -> dict[str, Any]:
        """A description's options, with all that is listed by state or by action in the new order."""
        layout = dict(options.get("layout", {}))
        for name, order in (("cells", self.states), ("actions", self.actions)):
            if name in layout:
                layout[name] = [layout[name][place] for place in order]
        vectors: dict[str, Any] = {
            name: options[name][self.states] for name in ("coordinates", "features") if name in options
        }
        if "cost" in options:
            vectors["cost"] = options["cost"][np.ix_(self.states, self.actions)]
        start = int(np.argmax(self.states == options.get("start", 0)))
        return {**options, **vectors, "start": start, "layout": layout}


def shuffled(shape: tuple[int, ...], drift_seed: int) -> Numbering:
    rng = generator(drift_seed, NUMBERING_STREAM)
    return Numbering(*(rng.permutation(count) for count in shape))
