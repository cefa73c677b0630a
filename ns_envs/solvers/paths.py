"""A block's frames with the repeats removed, in the layout that the solvers read."""

from typing import NamedTuple

import numpy as np

from ns_envs.model.tables import Block, swaps_in


class FramePath(NamedTuple):
    """Frames, each unlike the one before."""

    component: np.ndarray  # (n, W)
    term: np.ndarray  # (n, V)
    run_end: np.ndarray  # (n,) the next frame with other components or terms
    numbers: np.ndarray  # (numbers in a LaneFrames, n)
    reach: np.ndarray  # the most that a unit of each number can add to a mean reward


def path_of(block: Block) -> tuple[np.ndarray, FramePath]:
    """For each frame its place in the path, and the path."""
    tables, frames = block
    n, priced = len(frames.price), frames.price.any() and tables.mean_payoff.any()
    parts = [frames.weight.T, frames.coefficient.T, *([frames.weight.T] if priced else [])]
    numbers = np.concatenate(parts, out=np.empty((sum(map(len, parts)), n)))
    starts_run = np.append(True, swaps_in(frames.component) | swaps_in(frames.term))
    is_new = starts_run.copy()
    is_new[1:] |= (numbers[:, 1:] != numbers[:, :-1]).any(axis=0) | (frames.price[1:] != frames.price[:-1])

    reach = [np.zeros(frames.weight.shape[1]), _largest(tables.terms, frames.term[starts_run])]
    if priced:
        numbers[-frames.weight.shape[1] :] *= frames.price
        reach.append(_largest(tables.mean_payoff.reshape(-1, tables.n_rows), frames.component[starts_run]))
    component, term = frames.component, frames.term
    if not is_new.all():
        component, term, numbers = component[is_new], term[is_new], numbers.compress(is_new, axis=1)
    runs = np.append(np.flatnonzero(starts_run[is_new]), len(term))
    run_end = np.repeat(runs[1:], np.diff(runs))
    return np.cumsum(is_new) - 1, FramePath(component, term, run_end, numbers, np.concatenate(reach))


def _largest(parts: np.ndarray, index: np.ndarray) -> np.ndarray:
    """For each column of `index`, the largest magnitude in the parts that it names."""
    named, sizes = np.flatnonzero(np.bincount(index.ravel())), np.zeros(len(parts))
    sizes[named] = np.abs(parts[named]).max(axis=tuple(range(1, parts.ndim)))
    return sizes[index].max(axis=0)
