"""Which moves a model ever makes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from ns_envs.model.tables import Block, Tables, mixed_rows, n_components


def possible_moves(n_states: int, blocks: Iterable[Block], tables_change: bool) -> Any:
    """A boolean (S, S) CSR array: whether some action at some time can lead from one state to another."""
    moves = sparse.csr_array((n_states, n_states), dtype=bool)
    tables, used = None, np.zeros(0, bool)
    for block in blocks:
        if block.tables is not tables:
            tables, used = block.tables, np.zeros(n_components(block.tables), bool)
        mixed = np.zeros_like(used)
        mixed[block.frames.component[block.frames.weight > 0]] = True
        if (mixed & ~used).any():
            moves = moves + _moves_of(tables, np.flatnonzero(mixed & ~used))
            used |= mixed
        if used.all() and not tables_change:
            break
    moves.sort_indices()
    return moves


def rows_of_states(row_of: np.ndarray, n_rows: int) -> Any:
    """An (S, n_rows) CSR array that is positive at the rows of each state's actions."""
    n_states, n_actions = row_of.shape
    pairs = (np.repeat(np.arange(n_states), n_actions), row_of.ravel())
    return sparse.csr_array((np.ones(row_of.size), pairs), (n_states, n_rows))


def _moves_of(tables: Tables, components: np.ndarray) -> Any:
    rows = mixed_rows(tables, components, np.ones(len(components)))
    return (rows_of_states(tables.row_of, tables.n_rows) @ rows).astype(bool)
