"""A block's frames with the repeats removed, in the layout that the solvers read."""

from typing import NamedTuple

import numpy as np

from ns_envs.kernels.jit import kernel
from ns_envs.model.tables import Block, Frames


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
    news = np.full(len(frames.price), 2)
    _compare_frames(frames, news)
    if not news.all():
        frames = Frames._make(part[news > 0] for part in frames)
    runs = np.append(np.flatnonzero(news[news > 0] == 2), len(frames.price))
    numbers = [frames.weight.T, frames.coefficient.T]
    reach = [np.zeros(frames.weight.shape[1]), _largest(tables.terms, frames.term[runs[:-1]])]
    if frames.price.any() and tables.mean_payoff.any():
        numbers.append(frames.weight.T * frames.price)
        reach.append(_largest(tables.mean_payoff.reshape(-1, tables.n_rows), frames.component[runs[:-1]]))
    stacked = np.concatenate(numbers, out=np.empty((sum(map(len, numbers)), len(frames.price))))
    run_end = np.repeat(runs[1:], np.diff(runs))
    return np.cumsum(news > 0) - 1, FramePath(
        frames.component, frames.term, run_end, stacked, np.concatenate(reach)
    )


def _largest(parts: np.ndarray, index: np.ndarray) -> np.ndarray:
    """For each column of `index`, the largest magnitude in the parts that it names."""
    named, sizes = np.flatnonzero(np.bincount(index.ravel())), np.zeros(len(parts))
    sizes[named] = np.abs(parts[named]).max(axis=tuple(range(1, parts.ndim)))
    return sizes[index].max(axis=0)


@kernel
def _compare_frames(frames: Frames, news: np.ndarray) -> None:
    """From frame 1 on: 0 for a repeat, 1 for new numbers, 2 for new components or terms."""
    for i in range(1, len(news)):
        new_numbers, new_parts = frames.price[i] != frames.price[i - 1], False
        for w in range(frames.weight.shape[1]):
            new_numbers |= frames.weight[i, w] != frames.weight[i - 1, w]
            new_parts |= frames.component[i, w] != frames.component[i - 1, w]
        for v in range(frames.term.shape[1]):
            new_numbers |= frames.coefficient[i, v] != frames.coefficient[i - 1, v]
            new_parts |= frames.term[i, v] != frames.term[i - 1, v]
        news[i] = 2 if new_parts else new_numbers
