"""The origin and the unit in which to solve for gains, so that tolerances follow the rewards.

The largest reward would be a poor unit: an offset, a jackpot or a barred action would hide all the others.
"""

from typing import NamedTuple

import numpy as np

from ns_envs.model.tables import Block, Tables, reward_mix, reward_parts

TIE = 1e-14  # rewards that differ by less than this share are the same but for rounding
FAR = 1e3  # an origin is moved to rewards that lie this many times their spread away from 0
LEAST_UNIT = 1e-7  # of the origin; a tolerance is then a few of the gain's last digits
NO_SPREAD = 1e-280  # the unit of rewards that are all 0


class Levelled(NamedTuple):
    """Tables whose reward parts have lost their origins, and a number of each kind for each part."""

    tables: Tables
    origin: np.ndarray
    typical: np.ndarray  # from the best reward down to the best of a typical state
    fine: np.ndarray  # the least step between the few best rewards

    def of(self, block: Block) -> tuple[Block, np.ndarray, np.ndarray]:
        """The block without its origins, each frame's origin, and each frame's unit.

        The unit is the number nearest to 1 from the frame's fine spread to its typical one.
        """
        index, value = (part.T.copy() for part in reward_mix(block))  # NumPy sums long rows faster
        fine = np.where(value != 0, self.fine[index], np.inf).min(axis=0, initial=np.inf)
        typical = (np.abs(value) * self.typical[index]).sum(axis=0)
        unit = np.minimum(typical, np.maximum(fine, 1))
        origin = (value * self.origin[index]).sum(axis=0)
        return (
            Block(self.tables, block.frames),
            origin,
            np.maximum(unit, LEAST_UNIT * np.abs(origin) + NO_SPREAD),
        )


def levelled(tables: Tables, states: np.ndarray) -> Levelled:
    """Only the rewards of `states` count."""
    parts = reward_parts(tables)[:, states]
    falling = -np.sort(-parts.reshape(len(parts), parts.shape[1] * parts.shape[2]))
    steps = np.diff(-falling, append=-falling[:, -1:])
    steps[steps <= TIE * np.abs(falling)] = 0
    fine = np.where((steps > 0) & (np.cumsum(steps > 0, axis=1) <= 3), steps, np.inf).min(axis=1)
    top = falling[:, 0]
    typical = top - np.quantile(parts.max(axis=2), 0.5, axis=1, method="lower")
    typical = np.where(np.isfinite(fine), np.maximum(typical, fine), 0)
    origin = np.where(np.abs(top) > FAR * typical, top, 0)

    of_terms, of_payoffs = np.split(origin, [len(tables.terms)])
    # The solvers read no payoff but the means.
    mean_payoff = tables.mean_payoff - (np.repeat(of_payoffs, tables.n_rows) if len(of_payoffs) else 0)
    moved = tables._replace(terms=tables.terms - of_terms[:, None, None], mean_payoff=mean_payoff)
    return Levelled(moved, origin, typical, fine)
