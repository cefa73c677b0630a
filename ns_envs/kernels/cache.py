"""A disk cache of compiled code that any number of processes can share, without a lock.

numba's own keeps an index of numbered files, and two processes can give one number to different code.
Here each signature has a file of its own, which is named after its key and replaced in one step.
"""

import contextlib
import hashlib
import itertools
import pickle
import secrets
from pathlib import Path
from typing import Any

import numba
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


class SharedCache(FunctionCache):
    """Takes the place of a dispatcher's cache. Raises RuntimeError if it finds no writable folder."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Entries(Path(self.cache_path), self._impl.filename_base)

    def load_part(self, args: tuple, context: Any) -> Any:
        """The `linking.Part` for these types of argument, or None."""
        return self._cache_file.load(("part", self._index_key(args, context.codegen())))

    def save_part(self, args: tuple, context: Any, part: Any) -> None:
        with contextlib.suppress(OSError):
            self._impl.locator.ensure_cache_path()
        self._cache_file.save(("part", self._index_key(args, context.codegen())), part)


class _Entries:
    """A file holds a checksum, then the pickled key and code."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name

    def load(self, key: Any) -> Any:
        with contextlib.suppress(Exception):  # whatever cannot be read is compiled again
            content = self._path(key).read_bytes()
            if content[:32] == hashlib.sha256(content[32:]).digest():
                saved_key, code = pickle.loads(content[32:])
                if saved_key == key:
                    return code
        # numba tells the symbols of compiled code apart by counters that start alike in every process.
        # If two processes gave one symbol to different code, a third would link the wrong one.
        FunctionIdentity._unique_ids = itertools.count(secrets.randbits(60))
        return None

    def save(self, key: Any, code: Any) -> None:
        content = dumps((key, code))
        draft = self.folder / f"{secrets.token_hex(8)}.tmp"
        try:
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(self._path(key))
        except OSError:  # a full disk, or a reader on Windows, costs only the next compilation
            draft.unlink(missing_ok=True)

    def flush(self) -> None:
        for path in self.folder.glob(f"{self.name}.*.nbc"):
            path.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(f"{numba.__version__} {key}".encode()).hexdigest()
        return self.folder / f"{self.name}.{digest[:16]}.nbc"
