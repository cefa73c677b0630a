"""The one description of an MDP that stepping, the run loop and every oracle read.

`Tables` hold what never changes: K transition components and J reward terms. `Frames` say how they
are mixed at each of some times. In frame i, with row = row_of[s, a] and k = component[i, w]:

    P(s' | s, a) = sum_w weight[i, w] * P_k(s' | row)
    reward paid  = sum_v coefficient[i, v] * terms[term[i, v], s, a] + price[i] * payoff(k, row, s')

A step draws w, then s'. Pairs (s, a) with the same future may share a row.

The first K * `event_terms` terms, if any, belong to the components in turn, and their coefficients include
that component's weight. A step pays only those of the drawn component, without the weight: the same mean.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy import uintp
from numpy.typing import ArrayLike

from ns_envs import checks
from ns_envs.kernels.jit import hot, kernel

BYTES_PER_ENTRY = 64  # half stays in the tables; half is needed while they are built


class Tables(NamedTuple):
    """Row u of component k is the entries `first_entry[k * n_rows + u]` up to the next row's first."""

    n_rows: int
    row_of: np.ndarray  # (S, A) int32
    first_entry: np.ndarray  # (K * n_rows + 1,) int64
    successor: np.ndarray  # (entries,) int32; may repeat within a row
    probability: np.ndarray  # (entries,); may be zero
    payoff: np.ndarray  # (entries,)
    keep: np.ndarray  # (entries,) Walker's alias method: the chance of keeping a uniformly drawn entry,
    alias: np.ndarray  # (entries,) int32: and the position in the row to take otherwise
    mean_payoff: np.ndarray  # (K * n_rows,)
    terms: np.ndarray  # (J, S, A)
    event_terms: int = 0


class Frames(NamedTuple):
    component: np.ndarray  # (n, W) int32
    weight: np.ndarray  # (n, W); each row sums to 1
    term: np.ndarray  # (n, V) int32
    coefficient: np.ndarray  # (n, V)
    price: np.ndarray  # (n,)


class Block(NamedTuple):
    """The MDP at some times, a frame for each."""

    tables: Tables
    frames: Frames


def check_size(entries: float, term_cells: float = 0) -> None:
    """Refuse a model that is too large. Call it before building anything of that size."""
    checks.fits_in_memory(
        f"A model with {entries:,.0f} transition entries",
        entries * BYTES_PER_ENTRY + term_cells * 16,
        "Use fewer states, actions or regimes, or sparser transitions.",
    )


def make_tables(
    row_of: np.ndarray,
    successor: np.ndarray,
    probability: ArrayLike = 1.0,
    *,
    payoff: ArrayLike = 0.0,
    terms: ArrayLike | None = None,
    row_lengths: np.ndarray | None = None,
) -> Tables:
    """Tables from valid rows.

    `successor` has shape (K, n_rows, entries in a row), or is flat with `row_lengths` of shape
    (K, n_rows). `probability` and `payoff` broadcast against it. `terms` has shape (J, S, A).
    """
    if row_lengths is None:
        row_lengths = np.full(successor.shape[:2], successor.shape[2])
    check_size(successor.size)
    first_entry = np.concatenate([[0], np.cumsum(row_lengths)]).astype(np.int64)
    probabilities = _filled(probability, successor.shape, np.float64).ravel()
    payoffs = _filled(payoff, successor.shape, np.float64).ravel()
    keep = np.ones(successor.size)
    alias = np.zeros(successor.size, np.int32)
    longest = int(row_lengths.max())
    if longest > 1:
        _fill_aliases(first_entry, probabilities, keep, alias, np.empty(longest, np.int64))
    return Tables(
        n_rows=int(row_lengths.shape[1]),
        row_of=_filled(row_of, row_of.shape, np.int32),
        first_entry=first_entry,
        successor=_filled(successor, successor.shape, np.int32).ravel(),
        probability=probabilities,
        payoff=payoffs,
        keep=keep,
        alias=alias,
        mean_payoff=_means(payoffs, probabilities, first_entry[:-1]),
        terms=np.zeros((0, *row_of.shape)) if terms is None else np.array(terms, np.float64, order="C"),
    )


def make_frames(
    weight: np.ndarray,
    coefficient: np.ndarray | None = None,
    price: ArrayLike = 1.0,
    *,
    component: ArrayLike | None = None,
    term: ArrayLike | None = None,
) -> Frames:
    """Frames in the layout that kernels expect. By default column j refers to component or term j."""
    if coefficient is None:
        coefficient = np.zeros((len(weight), 0))
    return Frames(
        component=_indices(component, weight.shape),
        weight=np.require(weight, np.float64, ["C", "W"]),
        term=_indices(term, coefficient.shape),
        coefficient=np.require(coefficient, np.float64, ["C", "W"]),
        price=_filled(price, (len(weight),), np.float64),
    )


@functools.lru_cache(maxsize=8)
def column_numbers(shape: tuple[int, int]) -> np.ndarray:
    """The column number of each entry. Frames share the array, so it must not be changed."""
    return np.tile(np.arange(shape[1], dtype=np.int32), (shape[0], 1))


def swaps_in(index: np.ndarray) -> np.ndarray:
    """For each frame but the first, whether its row of `index` names other parts than the one before."""
    swaps = np.zeros(len(index) - 1, bool)
    swaps[np.flatnonzero(index[1:] != index[:-1]) // max(index.shape[1], 1)] = True  # `any` is far slower
    return swaps


def n_components(tables: Tables) -> int:
    return len(tables.mean_payoff) // tables.n_rows


def reward_parts(tables: Tables) -> np.ndarray:
    """The (S, A) arrays that mean rewards combine: the terms, then the components' mean payoffs, if any."""
    if not tables.mean_payoff.any():
        return tables.terms
    return np.concatenate([tables.terms, tables.mean_payoff.reshape(-1, tables.n_rows)[:, tables.row_of]])


def reward_mix(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, which of the `reward_parts` it combines, and how much of each."""
    tables, frames = block
    if not tables.mean_payoff.any():
        return frames.term, frames.coefficient
    value = np.hstack([frames.coefficient, frames.weight * frames.price[:, None]])
    in_order = all(part is column_numbers(part.shape) for part in (frames.term, frames.component))
    if in_order and frames.term.shape[1] == len(tables.terms):
        return column_numbers(value.shape), value
    return np.hstack([frames.term, frames.component + len(tables.terms)]), value


def mixed_rows(tables: Tables, component: np.ndarray, weight: np.ndarray) -> Any:
    """The weighted sum of some components, as a scipy CSR array of shape (n_rows, S)."""
    from scipy import sparse

    shape = (tables.n_rows, len(tables.row_of))
    total = sparse.csr_array(shape)
    for k, w in zip(component[weight > 0].tolist(), weight[weight > 0], strict=True):
        first = tables.first_entry[k * tables.n_rows : (k + 1) * tables.n_rows + 1]
        entries = slice(first[0], first[-1])
        part = (w * tables.probability[entries], tables.successor[entries], first - first[0])
        total = total + sparse.csr_array(part, shape)
    total.sum_duplicates()
    total.eliminate_zeros()
    return total


@hot
def certain_reward(block: Block, frame: int, state: int, action: int) -> float:
    """The mean of the terms, which does not depend on the next state."""
    tables, frames = block
    i, total = uintp(frame), 0.0
    for v in range(frames.term.shape[1]):
        total += (
            frames.coefficient[i, v] * tables.terms[uintp(frames.term[i, v]), uintp(state), uintp(action)]
        )
    return total


@hot
def drawn_reward(block: Block, frame: int, component: int, state: int, action: int) -> float:
    """What the terms pay once a component is drawn."""
    tables, frames = block
    if not tables.event_terms:
        return certain_reward(block, frame, state, action)
    own = shared = 0.0
    for v in range(component * tables.event_terms, (component + 1) * tables.event_terms):
        own += frames.coefficient[frame, v] * tables.terms[v, state, action]
    for v in range(frames.weight.shape[1] * tables.event_terms, len(tables.terms)):
        shared += frames.coefficient[frame, v] * tables.terms[v, state, action]
    return own / frames.weight[frame, component] + shared


@hot
def expected_payoff(block: Block, frame: int, row: int) -> float:
    """The mean of the rest of the reward."""
    tables, frames = block
    i, total = uintp(frame), 0.0
    if frames.price[i] == 0:
        return total
    for w in range(frames.component.shape[1]):
        total += frames.weight[i, w] * tables.mean_payoff[uintp(frames.component[i, w] * tables.n_rows + row)]
    return frames.price[i] * total


@hot
def fill_rewards(block: Block, frame: int, out: np.ndarray) -> None:
    """Write the mean rewards of one frame into `out`, of shape (S, A)."""
    for state in range(out.shape[0]):
        for action in range(out.shape[1]):
            payoff = expected_payoff(block, frame, block.tables.row_of[state, action])
            out[state, action] = certain_reward(block, frame, state, action) + payoff


@kernel
def _fill_aliases(
    first_entry: np.ndarray, probability: np.ndarray, keep: np.ndarray, alias: np.ndarray, queue: np.ndarray
) -> None:
    """Vose's construction. `queue` holds the light entries at its front and the heavy at its back."""
    for row in range(len(first_entry) - 1):
        first = first_entry[row]
        length = first_entry[row + 1] - first
        n_light, first_heavy = 0, length
        for position in range(length):
            keep[first + position] = probability[first + position] * length
            alias[first + position] = position
            if keep[first + position] < 1:
                queue[n_light] = position
                n_light += 1
            else:
                first_heavy -= 1
                queue[first_heavy] = position
        # A heavy entry that turns light is already next in line.
        next_light = 0
        while next_light < first_heavy < length:
            light, heavy = queue[next_light], queue[first_heavy]
            alias[first + light] = heavy
            keep[first + heavy] -= 1 - keep[first + light]
            next_light += 1
            if keep[first + heavy] < 1:
                first_heavy += 1


def _means(payoff: np.ndarray, probability: np.ndarray, first: np.ndarray) -> np.ndarray:
    """A sure payoff is its own mean. Rounded, a huge one would seem to differ between components."""
    possible = np.where(probability > 0, payoff, np.nan)
    least, greatest = np.fmin.reduceat(possible, first), np.fmax.reduceat(possible, first)
    return np.where(least == greatest, least, np.add.reduceat(probability * payoff, first))


def _indices(given: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    return column_numbers(shape) if given is None else _filled(given, shape, np.int32)


def _filled(values: ArrayLike, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    out: np.ndarray = np.empty(shape, dtype)
    out[...] = values
    return out
