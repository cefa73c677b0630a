"""Turning a user's arrays into valid tables, or into an error that names the bad row."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.model.tables import Tables, check_size, make_tables

ROUNDING = 1e-6  # a row may miss 1 by this much, which float32 rounding stays within
BARRED = (
    " To bar an action in a state, give it the transitions and the reward of an action that is allowed there."
)
ACTION_FIRST = (
    "pymdptoolbox puts the action first: pass its dense (A, S, S) array as np.transpose({0}, (1, 0, 2))."
)


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


def numbers(name: str, value: Any) -> np.ndarray:
    try:
        if getattr(value, "dtype", None) in (np.complex64, np.complex128):
            raise TypeError("it is complex; take its real part if the rest is rounding")
        return np.asarray(value, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers ({error}).") from error


def is_sparse_list(value: Any) -> bool:
    """Whether `value` is in pymdptoolbox's sparse layout, with an (S, S) matrix for each action."""
    listed = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object)
    return listed and any(map(is_sparse, value))


def copied(value: Any) -> Any:
    if is_sparse_list(value):
        return [copied(matrix) for matrix in value]
    return value.copy() if hasattr(value, "copy") else value


def normalised(
    probability: np.ndarray, first: np.ndarray, name_of: Callable[[int], str], if_empty: str = ""
) -> np.ndarray:
    """Flat rows, which start at the offsets `first`, each divided by its sum."""
    lengths = np.diff(first)
    row = np.repeat(np.arange(len(lengths)), lengths)
    invalid = np.flatnonzero(~(probability >= -1e-12))
    if len(invalid):
        raise ValueError(
            f"{name_of(int(row[invalid[0]]))} holds {probability[invalid[0]]:g}. "
            "Probabilities must be numbers from 0 to 1."
        )
    probability = np.maximum(probability, 0)
    sums = np.bincount(row, probability, len(lengths))
    invalid = np.flatnonzero(np.abs(sums - 1) > ROUNDING)
    if len(invalid):
        raise ValueError(
            f"{name_of(int(invalid[0]))} sums to {sums[invalid[0]]:.10g}, not 1. "
            f"Each row must be a probability distribution.{'' if sums[invalid[0]] else if_empty}"
        )
    return probability / sums[row]


def distributions(rows: np.ndarray, name_of: Callable[[int], str]) -> np.ndarray:
    """`normalised`, for the rows of a matrix."""
    return normalised(rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1], name_of).reshape(rows.shape)


def policy_table(name: str, policy: Any, n_states: int, n_actions: int) -> np.ndarray:
    """(S, A) probabilities, from those or from an action for each state."""
    given, shape = numbers(name, policy), (n_states, n_actions)
    if given.shape == shape:
        return distributions(given, lambda state: f"{name}[{state}]")
    if given.shape != shape[:1]:
        raise ValueError(f"{name} has shape {given.shape}: give {n_states} actions or {shape} probabilities.")
    actions = [checks.integer(f"{name}[{s}]", a, 0, n_actions - 1) for s, a in enumerate(given.tolist())]
    return (np.array(actions)[:, None] == np.arange(n_actions)) * 1.0


def weight_rows(weights: Any, n_components: int, start: int, stop: int | None) -> np.ndarray:
    """Mixture weights for the times from `start`, up to `stop` if it is known."""
    rows = numbers("weights", weights)
    wrong_length = rows.ndim != 2 or len(rows) == 0 or (stop is not None and len(rows) != stop - start)
    if wrong_length or rows.shape[1] != n_components:
        raise ValueError(
            f"weights has shape {rows.shape}; it needs ({'T' if stop is None else stop - start}, "
            f"{n_components}): a row for each step and a column for each component."
        )
    return distributions(rows, lambda row: f"weights[{start + row}]")


def snapshot_times(times: Any, n_snapshots: int) -> np.ndarray:
    knots = numbers("times", times)
    rising = knots.ndim == 1 and np.all(np.diff(knots) > 0) and np.all(np.isfinite(knots))
    if not rising or len(knots) != n_snapshots or knots[0] != 0:
        raise ValueError(
            f"times={times!r} is not allowed: give {n_snapshots} rising times, "
            "one for each snapshot, starting at 0."
        )
    return knots


def tables_from(
    P: Sequence[Any],
    r: Sequence[Any],
    *,
    coin_rewards: bool = False,
    drawn_rewards: bool = False,
    successors: Any = None,
    times: np.ndarray | None = None,
) -> Tables:
    """Tables with a component for each element of `P`, in any layout that `_sizes` names.

    Rewards of shape (S, A) become terms, or payoffs if `drawn_rewards`; those of shape (S, A, S) become
    payoffs. `times` makes errors speak of P(t) instead of P[k].
    """

    def label(name: str, k: int) -> str:
        return f"{name}[{k}]" if times is None else f"{name}({times[k]})"

    for name, parts in (("P", P), ("r", r)):
        if is_sparse(parts) or not hasattr(parts, "__len__") or len(parts) == 0:
            raise ValueError(f"{name} must be a sequence with an array for each component, as in [{name}0].")
    if len(r) != len(P):
        raise ValueError(
            f"P has {len(P)} components but r has {len(r)}. Give one of each for every component. "
            "A list with a sparse matrix for each action is one component: pass it as [P]."
        )

    kernels = [_array(part, label("P", k)) for k, part in enumerate(P)]
    S, A = _sizes(kernels[0], label("P", 0))
    for k, part in enumerate(kernels):
        if _sizes(part, label("P", k)) != (S, A):
            raise ValueError(
                f"{label('P', k)} has shape {part.shape}, unlike {label('P', 0)}. Make them equal."
            )
    check_size(sum(part.nnz if is_sparse(part) else int(np.count_nonzero(part)) for part in kernels))
    rewards = [_rewards(part, S, A, label("r", k), coin_rewards) for k, part in enumerate(r)]
    for k, part in enumerate(rewards):
        if S == A > 1 and part.ndim == 3 and is_sparse_list(P[k]):
            raise ValueError(
                f"{label('P', k)} is listed by action, and {label('r', k)} of shape {part.shape} could be by "
                "action or by state. Give it as a list of sparse matrices too, or give (S, A) mean rewards."
            )
    entries = [_entries(part) for part in kernels]
    by_next_state = any(part.ndim == 3 or is_sparse(part) for part in rewards)
    if by_next_state:
        entries = _with_all_successors(entries, S, A, successors)

    row_lengths = np.array([np.bincount(rows, minlength=S * A) for rows, _, _ in entries])
    probability = normalised(
        np.concatenate([values for _, _, values in entries]),
        np.concatenate([[0], np.cumsum(row_lengths)]),
        lambda row: f"{label('P', row // (S * A))}[state {row // A % S}, action {row % A}]",
        if_empty=BARRED,
    )
    as_payoffs = drawn_rewards or by_next_state
    return make_tables(
        np.arange(S * A).reshape(S, A),
        np.concatenate([columns for _, columns, _ in entries]),
        probability,
        payoff=np.concatenate(list(map(_payoffs, rewards, entries))) if as_payoffs else 0.0,
        terms=None if as_payoffs else rewards,
        row_lengths=row_lengths,
    )


def successor_matrix(successors: Any, n_states: int) -> Any:
    """A boolean (S, S) CSR array, from such a matrix or from a list of states for each state."""
    from scipy import sparse

    remedy = f"Give a boolean ({n_states}, {n_states}) matrix, or a list of next states for each state."
    if is_sparse(successors) or (len(successors) and np.asarray(successors[0]).dtype == bool):
        matrix = sparse.csr_array(successors, dtype=bool, copy=True)
    else:
        lists = [state_list("successors", states, n_states) for states in successors]
        first = np.cumsum([0, *map(len, lists)])
        matrix = sparse.csr_array(
            (np.ones(first[-1], bool), np.concatenate(lists), first), (len(lists), n_states)
        )
    if matrix.shape != (n_states, n_states):
        raise ValueError(f"successors has shape {matrix.shape}. {remedy}")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def state_list(name: str, states: Any, n_states: int) -> np.ndarray:
    """State indices, from indices or a boolean mask."""
    given = np.atleast_1d(list(states) if isinstance(states, set | frozenset) else states)
    if given.dtype == bool and given.shape == (n_states,):
        return np.flatnonzero(given)
    whole = given.ndim == 1 and (given.dtype.kind in "iu" or len(given) == 0)
    if not whole or np.any((given < 0) | (given >= n_states)) or len(np.unique(given)) < len(given):
        raise ValueError(
            f"{name}={states!r} is not allowed: give distinct states from 0 to {n_states - 1}, "
            f"or {n_states} booleans."
        )
    return given.astype(np.int64)


def metric_matrix(metric: Any, n_states: int) -> np.ndarray:
    distance = numbers("metric", metric).copy()
    if distance.shape != (n_states, n_states):
        raise ValueError(f"metric has shape {distance.shape}; it needs ({n_states}, {n_states}).")
    valid = np.where(np.eye(n_states, dtype=bool), distance == 0, (distance > 0) & np.isfinite(distance))
    invalid = np.argwhere(~(valid & np.isclose(distance, distance.T, rtol=1e-9, atol=0)))
    if len(invalid):
        i, j = invalid[0]
        raise ValueError(
            f"metric[{i}, {j}] is {distance[i, j]:g} and metric[{j}, {i}] is {distance[j, i]:g}. "
            "A metric is symmetric, zero on the diagonal and positive elsewhere."
        )
    # Every detour is tried up to about 600 states; beyond that, a spread of them.
    for via in range(0, n_states, 1 + n_states**3 // 2**28):
        invalid = np.argwhere(distance > (distance[:, via, None] + distance[via]) * (1 + 1e-9))
        if len(invalid):
            i, j = invalid[0]
            raise ValueError(
                f"metric[{i}, {j}] is {distance[i, j]:g}, more than the way through state {via}. "
                "W1 needs the triangle inequality: give shortest-path distances."
            )
    return distance


def _array(value: Any, name: str) -> Any:
    """A dense array, or a CSR matrix. A list by action becomes one matrix, whose row s*A + a is (s, a)."""
    if not is_sparse_list(value):
        return value.tocsr() if is_sparse(value) else numbers(name, value)
    from scipy import sparse

    matrices = [sparse.csr_array(matrix) for matrix in value]
    shapes, S = {matrix.shape for matrix in matrices}, matrices[0].shape[0]
    if shapes != {(S, S)}:
        raise ValueError(
            f"{name} lists matrices of shapes {sorted(shapes)}. Give one (S, S) for each action."
        )
    return sparse.vstack(matrices, format="csr")[np.arange(len(matrices) * S).reshape(-1, S).T.ravel()]


def _sizes(P: Any, name: str) -> tuple[int, int]:
    shape = P.shape
    if is_sparse(P) and len(shape) == 2 and min(shape) > 0 and shape[0] % shape[1] == 0:
        return shape[1], shape[0] // shape[1]
    if len(shape) == 3 and min(shape) > 0 and shape[0] == shape[2]:
        return shape[0], shape[1]
    raise ValueError(
        f"{name} has shape {shape}. Give an (S, A, S) array, a sparse (S*A, S) matrix whose row s*A + a is "
        f"the pair (s, a), or a list of A sparse (S, S) matrices. {ACTION_FIRST.format('P')}"
    )


def _rewards(r: Any, S: int, A: int, name: str, coin_rewards: bool) -> Any:
    r = _array(r, name)
    if is_sparse(r) and r.shape == (S * A, S):
        values = r.data
    else:
        values = r = numbers(name, r.toarray() if is_sparse(r) else r)
        if r.shape not in ((S, A), (S, A, S)):
            remedies: dict[tuple[int, ...], str] = {
                (A, S, S): ACTION_FIRST.format("r"),
                (A, S): "Pass its transpose, r.T.",
                (S,): f"Pass a reward for each state as np.tile(r[:, None], {A}).",
            }
            raise ValueError(
                f"{name} has shape {r.shape}; it needs {(S, A)}, or {(S, A, S)} to depend on the next state. "
                f"{remedies.get(r.shape, '')}".strip()
            )
    invalid = ~((values >= 0) & (values <= 1) if coin_rewards else np.isfinite(values))
    if invalid.any():
        where = "" if is_sparse(r) else str(np.argwhere(invalid)[0].tolist())
        rule = 'from 0 to 1 under reward_noise="bernoulli"' if coin_rewards else "finite"
        found = values[invalid][0]
        raise ValueError(
            f"{name}{where} holds {found:g}. Rewards must be {rule}.{BARRED * math.isinf(found)}"
        )
    return r


Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows in rising order, columns, values


def _entries(P: Any) -> Entries:
    if is_sparse(P):
        return np.repeat(np.arange(P.shape[0]), np.diff(P.indptr)), P.indices, P.data.astype(np.float64)
    matrix = P.reshape(-1, P.shape[2])
    rows, columns = np.nonzero(matrix)
    return rows, columns, matrix[rows, columns]


def _with_all_successors(entries: list[Entries], S: int, A: int, successors: Any) -> list[Entries]:
    """Entries of probability zero keep the rewards of the moves that only an adversary can force."""
    pairs = [rows // A * S + columns for rows, columns, _ in entries]
    if successors is not None:
        states, targets = successor_matrix(successors, S).nonzero()
        pairs.append(states.astype(np.int64) * S + targets)
    states, targets = np.divmod(np.unique(np.concatenate(pairs)), S)
    check_size(len(entries) * len(states) * A)
    keys = np.sort(((states[:, None] * A + np.arange(A)) * S + targets[:, None]).ravel())
    return [
        (keys // S, keys % S, np.bincount(np.searchsorted(keys, rows * S + columns), values, len(keys)))
        for rows, columns, values in entries
    ]


def _payoffs(r: Any, entries: Entries) -> np.ndarray:
    rows, columns, _ = entries
    if is_sparse(r):
        return np.asarray(r[rows, columns]).ravel()
    return r.ravel()[rows] if r.ndim == 2 else r.reshape(-1, r.shape[2])[rows, columns]
