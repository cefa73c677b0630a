"""Finished runs on disk. A file appears whole or not at all, so a crash costs only the runs under way.

A Parquet file has a row for each (run, name), with its `values`. A name is "curves/..." or "facts/...", so a
new series changes no format. Each row repeats its run's `settings` and `checksum`.
"""

import itertools
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ns_bench.execution.jobs import Record
from ns_bench.experiment.code import digest

FORMAT = 2
PACK_SIZE = 256
SCHEMA = pa.schema(
    {
        "format": pa.int32(),
        **dict.fromkeys(["run", "checksum", "settings", "name"], pa.string()),
        "values": pa.list_(pa.float64()),
    }
)
FORMAT_1_CURVES = ("earned", "regret", "optimal", "oracle_regret", "random_regret")
FORMAT_1_FACTS = ("steps", "change_points", "seconds", "mean_return", "cvar_return")


def write_atomically(path: Path, content: bytes | str, *, sync: bool = True) -> None:
    """Replace `path` in one step. Without `sync`, the content survives a crash but maybe not a power cut."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        try:
            draft.replace(path)
        except PermissionError as error:  # Windows will not replace a file that is open.
            raise PermissionError(f"Cannot replace {path}. Close the program that has it open") from error
    finally:
        draft.unlink(missing_ok=True)


class Store:
    """A file for each new run, merged into packs so that reading stays quick.

    Files of format 1, and damaged ones, are read where they lie and never changed.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.records: dict[str, Record] = {}
        self.damaged: list[Path] = []
        self._seen: set[Path] = set()
        self._loose: dict[Path, str] = {}  # files of one run, with its key
        self.refresh()

    def refresh(self) -> None:
        """Read the files that are new. Single runs go first, as another command may pack them meanwhile."""
        for kind, read in (
            ("one", _read),
            ("many", _read),
            ("run", _read_format_1),
            ("pack", _read_format_1),
        ):
            for path in sorted({*self.folder.glob(f"{kind}-*.parquet")} - self._seen):
                self._seen.add(path)
                try:
                    found = dict(
                        read(pq.ParquetFile(pa.BufferReader(path.read_bytes())).read(use_threads=False))
                    )
                except FileNotFoundError:
                    continue
                except (OSError, pa.ArrowException, ValueError, LookupError, TypeError, AttributeError):
                    found = {}
                self.records |= {key: record for key, record in found.items() if record}
                if not found or not all(found.values()):
                    self.damaged.append(path)
                elif kind == "one":
                    self._loose[path] = next(iter(found))

    def add(self, key: str, record: Record) -> None:
        self.records[key] = _record(record.settings, dict(_entries(record)))
        self._loose[self._write("one", [key], sync=False)] = key
        if len(self._loose) >= PACK_SIZE:
            self.pack()

    def pack(self) -> None:
        """Merge the single-run files seen so far. They are removed only once the pack is safely on disk."""
        if len(self._loose) > 1:
            self._write("many", list(dict.fromkeys(self._loose.values())), sync=True)
            for path in self._loose:
                path.unlink(missing_ok=True)
            self._loose.clear()

    def _write(self, kind: str, keys: list[str], *, sync: bool) -> Path:
        rows = [
            (FORMAT, key, checksum, self.records[key].settings, name, values)
            for key in keys
            for checksum in [_checksum(key, self.records[key])]
            for name, values in _entries(self.records[key])
        ]
        buffer = pa.BufferOutputStream()
        table = pa.table(list(map(list, zip(*rows, strict=True))), schema=SCHEMA)
        pq.write_table(table, buffer, use_dictionary=False, write_statistics=False, store_schema=False)
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{kind}-{uuid.uuid4().hex}.parquet"
        write_atomically(path, buffer.getvalue().to_pybytes(), sync=sync)
        self._seen.add(path)
        return path


def _entries(record: Record) -> Iterator[tuple[str, np.ndarray]]:
    for kind, part in (("curves", record.curves), ("facts", record.facts)):
        yield from ((f"{kind}/{name}", np.array(values, "<f8", ndmin=1)) for name, values in part.items())


def _record(settings: str, entries: dict[str, np.ndarray]) -> Record:
    record = Record({}, {}, settings)
    for name, values in entries.items():
        (record.curves if name.startswith("curves/") else record.facts)[name.partition("/")[2]] = values
    return record


def _checksum(key: str, record: Record) -> str:
    return digest([key, record.settings, [(name, digest(x.tobytes())) for name, x in _entries(record)]])


def _read(table: pa.Table) -> Iterator[tuple[str, Record | None]]:
    """None stands for a run that does not match its checksum."""
    table.validate(full=True)
    columns = [table[name].to_numpy() for name in ("run", "checksum", "settings", "name", "values")]
    for (key, checksum, settings), rows in itertools.groupby(zip(*columns, strict=True), lambda row: row[:3]):
        record = _record(settings, dict(row[3:] for row in rows))
        yield key, record if _checksum(key, record) == checksum else None


def _read_format_1(table: pa.Table) -> Iterator[tuple[str, Record | None]]:
    """It has a column for each series, and no checksum: only damage that breaks a run's shape shows."""
    table.validate(full=True)
    for row in table.to_pylist():
        curves, facts = (
            {name: np.array(row[name], float, ndmin=1) for name in names if row[name] is not None}
            for names in (FORMAT_1_CURVES, FORMAT_1_FACTS)
        )
        steps = facts.get("steps", np.zeros(0))
        whole = all(len(curve) == len(steps) for curve in curves.values()) and (np.diff(steps) > 0).all()
        yield (
            row["key"],
            Record(curves, facts, row["settings"]) if whole and json.loads(row["settings"]) else None,
        )
