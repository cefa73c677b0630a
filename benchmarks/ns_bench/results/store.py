"""Finished runs on disk. A file appears whole or not at all, so a crash costs only the runs under way."""

import os
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

FORMAT = 1
PACK_SIZE = 256

_CURVE = pa.list_(pa.float64())
SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "format": pa.int32(),
        "settings": pa.string(),
        "seconds": pa.float64(),
        "mean_return": pa.float64(),
        "cvar_return": pa.float64(),
        "steps": _CURVE,
        # A run's cumulative sums at `steps`. On a continuing task its regret is `optimal` less `earned`.
        "earned": _CURVE,
        "regret": _CURVE,
        # An MDP's references.
        "optimal": _CURVE,
        "random_regret": _CURVE,
        "oracle_regret": _CURVE,
        "change_points": _CURVE,
    }
)

Row = dict[str, Any]


def write_atomically(path: Path, content: bytes | str, *, sync: bool = True) -> None:
    """Replace `path` in one step. Without `sync`, the content survives a crash but maybe not a power cut."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Store:
    """A folder of Parquet files: one for each new run, merged into packs so that reading stays quick."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._loose: dict[Path, pa.Table] = {}

    def add(self, row: Row) -> None:
        table = pa.Table.from_pylist([{**row, "format": FORMAT}], SCHEMA)
        self._loose[self._write(f"run-{row['key']}", table, sync=False)] = table
        if len(self._loose) >= PACK_SIZE:
            self.pack()

    def pack(self) -> None:
        """Merge the single-run files seen so far. They are removed only once the pack is safely on disk."""
        if len(self._loose) > 1:
            merged = pa.concat_tables(self._loose.values()).combine_chunks()
            self._write(f"pack-{uuid.uuid4().hex}", merged, sync=True)
            for path in self._loose:
                path.unlink(missing_ok=True)
            self._loose.clear()

    def keys(self) -> set[str]:
        return {key for table in self._tables(["key"]) for key in table["key"].to_pylist()}

    def rows(self, keys: Collection[str]) -> dict[str, Row]:
        """The stored rows among `keys`, with curves as arrays."""
        rows = {}
        for table in self._tables(SCHEMA.names):
            columns = [column.to_numpy() for column in table.columns]
            for values in zip(*columns, strict=True):
                if values[0] in keys:
                    rows[values[0]] = dict(zip(SCHEMA.names, values, strict=True))
        return rows

    def _tables(self, columns: list[str]) -> Iterator[pa.Table]:
        # Single runs first: if another command packs them meanwhile, the pack is listed afterwards.
        for kind in ("run", "pack"):
            for path in sorted(self.folder.glob(f"{kind}-*.parquet")):
                try:
                    with pq.ParquetFile(path) as file:
                        table = file.read(None if kind == "run" else columns, use_threads=False)
                except (
                    FileNotFoundError,
                    pa.ArrowInvalid,
                ):  # Cut short by a power cut: it counts as missing.
                    continue
                if kind == "run":
                    self._loose[path] = table
                yield table

    def _write(self, name: str, table: pa.Table, *, sync: bool) -> Path:
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer, use_dictionary=False, write_statistics=False, store_schema=False)
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{name}.parquet"
        write_atomically(path, buffer.getvalue().to_pybytes(), sync=sync)
        return path
