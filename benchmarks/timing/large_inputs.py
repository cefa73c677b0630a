"""Large files for the survey to read: traces, and a folder of stored runs."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import ns_bench
from ns_bench.results import manifest
from ns_bench.results.store import PACK_SIZE, Store

START = np.datetime64("2023-01-01T00:00:00")
SALES_ROWS, METER_ROWS = 5_400_000, 7_400_000  # each makes about 200 MB
AGENTS, TASKS = 10, 20


def write_sales(path: Path, rows: int) -> None:
    """A till's log of 20 stores, with a sale about every six seconds."""
    rng = np.random.default_rng(0)
    columns = {"id": 10**7 + np.arange(rows), "at": START + rng.integers(12, size=rows).cumsum()}
    columns |= {"store": rng.integers(20, size=rows), "paid": rng.integers(100, 10_000, rows) / 100}
    pyarrow.csv.write_csv(pa.table(columns), path)


def write_meter(path: Path, rows: int) -> None:
    """A reading for every second, so that no two rows share a time."""
    load = np.random.default_rng(0).integers(100_000, size=rows) / 1000
    pyarrow.csv.write_csv(pa.table({"at": START + np.arange(rows), "load": load}), path)


def write_runs(folder: Path, tasks: int, seeds: int) -> None:
    """Ten agents each play two seeds of one task. Those runs are stored again for every task and seed."""
    agents = {"name": "q-learning", "sweep": {"epsilon": [(1 + i) / 50 for i in range(AGENTS)]}}
    played = folder / "played"
    ns_bench.run(
        envs="Queue-Piecewise", agents=agents, seeds=2, horizon=4000, out=played, workers=1, report=False
    )
    records, store, pairs = Store(played / "store").records, Store(folder / "store"), []
    for task, pair in itertools.product(range(tasks), manifest.read(played)):
        keys = {}
        for seed in range(seeds):
            run, references = (f"{key}-{task}-{seed}" for key in pair.keys[seed % 2])
            store.records[run], store.records[references] = (records[key] for key in pair.keys[seed % 2])
            keys[seed] = run, references
        env = pair.env | dict.fromkeys(["label", "series"], f"Task {task}")
        pairs.append(dataclasses.replace(pair, env=env, keys=keys))
    stored = list(store.records)
    for first in range(0, len(stored), PACK_SIZE):  # `add` would write a file for each run first
        store._write("many", stored[first : first + PACK_SIZE], sync=False)
    manifest.write(folder, pairs)
