"""The series last read from files. Each seed of an experiment builds its task anew, from the same file."""

import hashlib
import pickle
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

MOST_BYTES = 2**27  # of all the series together

Reading = tuple[np.ndarray, str]  # the series, and the line that says what was read


class Request(NamedTuple):
    """All that a reading depends on. A file is known by its content, so an edit never goes unseen."""

    digest: bytes
    name: str
    options: frozenset[tuple[str, bytes]]  # with each value pickled


readings: dict[Request, Reading] = {}  # the least recently used comes first
_lock = threading.Lock()


def request(content: bytes, name: str, options: dict[str, Any]) -> Request | None:
    """None if the options cannot be pickled, and so cannot be compared with earlier ones."""
    given = [item for item in options.items() if item[0] != "trace" and item[1] is not None]
    try:
        return Request(_digest(content), name, frozenset((key, pickle.dumps(x)) for key, x in given))
    except (pickle.PicklingError, TypeError, AttributeError):
        return None


def recall(wanted: Request | None, read: Callable[[], Reading]) -> Reading:
    if wanted is None:
        return read()
    with _lock:
        readings[wanted] = found = readings.pop(wanted, None) or read()
        while sum(series.nbytes for series, _ in readings.values()) > MOST_BYTES:
            del readings[next(iter(readings))]
    return found


def readings_of(contents: Iterable[bytes]) -> dict[Request, Reading]:
    """What was read from these files, for another process to add to its `readings`."""
    digests = set(map(_digest, contents))
    return {known: reading for known, reading in readings.items() if known.digest in digests}


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
