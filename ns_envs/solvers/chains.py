"""The long-run behaviour of one Markov chain, which may be periodic, slow or have several closed classes."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from ns_envs import checks
from ns_envs.model.tables import make_tables
from ns_envs.solvers import elimination

LEAK = 1e-250  # keeps waiting times finite in float64


class PinnedChains:
    """Linear equations of the chains that policies make from CSR `rows`, with a row for each (s, a)."""

    def __init__(self, rows: Any, row_of: np.ndarray, moves: Any) -> None:
        self._tables = make_tables(row_of, rows.indices, rows.data, row_lengths=np.diff(rows.indptr)[None])
        self._ordering = elimination.good_ordering(moves, np.arange(len(row_of)))

    def pin(self, policy: np.ndarray, pins: Any) -> None:
        """Choose the chain, and the states where it is stopped."""
        self._pins = np.asarray(pins)
        self._factors = elimination.make_factors(self._ordering, len(policy), self._pins)
        mix = np.zeros(1, np.int32), np.ones(1)
        if not elimination.factorise(
            self._tables, policy.astype(np.int64), *mix, len(pins), LEAK, self._factors
        ):
            raise ValueError(
                f"Solving a chain on these {len(policy):,} states exactly would need more than "
                f"{elimination.MAX_BYTES / 2**30:g} GB of memory. Use fewer states or moves."
            )

    def visits(self, seeds: np.ndarray) -> np.ndarray:
        """With a seed of 1 at the pins and 0 elsewhere: the visits to each state between those to a pin."""
        return self._through(elimination.count_visits, seeds)

    def totals(self, reward: np.ndarray, at_pins: Any) -> np.ndarray:
        """The expected reward before a pin is reached, plus that pin's value."""
        totals = self._through(elimination.accumulate, reward)
        totals[self._pins] = at_pins
        return self._through(elimination.substitute, totals)

    def _through(self, step: Any, values: np.ndarray) -> np.ndarray:
        ordered = values[self._factors.order].astype(np.float64)
        step(self._factors, ordered)
        return ordered[self._factors.position]


class Chain:
    """The chain with the sparse (S, S) transition matrix `P`.

    `classes` numbers each state's recurrent class, and is -1 for a transient state. `stationary` holds each
    class's own stationary distribution.
    """

    def __init__(self, P: Any) -> None:
        self.P = P = sparse.csr_array(P, copy=True)
        P.eliminate_zeros()
        n_parts, self._part = csgraph.connected_components(P, connection="strong")
        origin, target = (self._part[states] for states in P.nonzero())
        closed = np.ones(n_parts, bool)
        closed[origin[origin != target]] = False
        self.classes = np.where(closed, np.cumsum(closed) - 1, -1)[self._part]
        self.recurrent = self.classes >= 0
        self.n_classes = int(closed.sum())

        states = np.arange(P.shape[0])
        self._equations = PinnedChains(P, states[:, None], P)
        visits = np.ones(len(states))
        for _ in range(3):  # a bias is accurate only if each class is pinned at an often visited state
            by_class = np.lexsort((visits, self.classes))
            pins = by_class[np.searchsorted(self.classes[by_class], np.arange(self.n_classes), "right") - 1]
            self._equations.pin(0 * states, pins)
            visits = self._equations.visits(np.isin(states, pins))
            if visits.max() <= 4:
                break
        self._pins = pins
        self.stationary = np.where(self.recurrent, visits / self._class_sums(visits)[self.classes], 0)

    def gain(self, reward: np.ndarray) -> np.ndarray:
        """The long-run mean reward from each state."""
        gains = self._class_sums(self.stationary * reward)
        if self.n_classes == 1:
            return np.full(len(reward), gains[0])
        return np.where(self.recurrent, gains[self.classes], self._equations.totals(0 * reward, gains))

    def bias(self, reward: np.ndarray) -> np.ndarray:
        """The h with gain + h = reward + P h whose mean is zero under every stationary distribution."""
        pinned = self._equations.totals(reward - self.gain(reward), 0)
        return pinned - self.gain(pinned)

    def sizes(self, reward: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The size of the sums behind each state's gain and its bias. Their rounding is a share of that."""
        mean = self.gain(np.abs(reward)) + 1e-100 * np.abs(reward).max()  # a gain of 0 still feels the leak
        return mean, mean + self._equations.totals(np.abs(reward) + mean, 0)

    def local_bias(self, reward: np.ndarray, near: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bias less its value at a much visited state of the mask `near`, and the size of its terms.

        In a rarely left region away from the pin, `bias` is so large that its differences are rounded away.
        """
        excess = reward - self.gain(reward)
        pinned = self._equations.totals(excess, 0)
        shift = self.gain(pinned)
        centre = np.argmax(self._equations.visits(np.ones(len(near))) * near)
        pins, equations = np.union1d(self._pins, centre), copy.copy(self._equations)
        equations.pin(np.zeros(len(near)), pins)
        offsets = (pinned[pins] - pinned[centre]) - (shift[pins] - shift[centre])
        return equations.totals(excess, offsets), equations.totals(np.abs(excess), np.abs(offsets))

    def limit(self, start: np.ndarray) -> np.ndarray:
        """The long-run share of time in each state, from the distribution `start`."""
        if self.n_classes == 1:
            return self.stationary
        # A chain that is sent back to `start` from every closed class enters each in the right proportion.
        transient = sparse.diags_array(~self.recurrent * 1.0) @ self.P
        returning = Chain(
            sparse.block_array([[transient, self.recurrent[:, None] * 1.0], [start[None], None]])
        )
        entries = self._class_sums(returning.stationary[:-1])
        return self.stationary * entries[self.classes] / entries.sum()

    def mixing_rate(self) -> float:
        """The second largest modulus of an eigenvalue."""
        parts = np.split(np.argsort(self._part), np.cumsum(np.bincount(self._part))[:-1])
        size = max(map(len, parts))
        checks.fits_in_memory(f"The spectrum of {size:,} states", 160 * size**2, "Use fewer states.")
        spectra = [np.linalg.eigvals(_balanced(self.P[part][:, part])) for part in parts if len(part) > 1]
        alone = np.bincount(self._part)[self._part] == 1
        moduli = np.sort(np.abs(np.concatenate([[0], self.P.diagonal()[alone], *spectra])))
        return min(float(moduli[-2]), 1.0)

    def _class_sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.classes[self.recurrent], values[self.recurrent])


def _balanced(P: Any) -> np.ndarray:
    """The dense matrix D P / D of least Frobenius norm over diagonal D, by Newton's method on log D.

    A chain with a drift is so far from normal that, unbalanced, rounding moves its eigenvalues visibly.
    """
    matrix = P.tocoo(copy=True)
    rows, columns = matrix.coords
    moving = rows != columns
    for _ in range(100):
        squares = sparse.csr_array((matrix.data**2 * moving, (rows, columns)), P.shape)
        hessian = csgraph.laplacian(squares + squares.T)
        ridge = sparse.diags_array(1e-12 * hessian.diagonal() + 1e-300)
        step = linalg.spsolve((hessian + ridge).tocsc(), (squares.sum(axis=0) - squares.sum(axis=1)) / 2)
        stretch = step[rows] - step[columns]
        largest = np.abs(stretch).max()
        matrix.data *= np.exp(stretch / max(1, 2 * largest))
        if largest < 1e-6:
            break
    return matrix.toarray()
