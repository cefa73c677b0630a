"""Whole processes: the first step, and the benchmark command. These figures are wall time."""

import sys
import tempfile
from pathlib import Path

from timing.findings import Section, Table, Target, duration
from timing.stopwatch import ALL_CORES, Setup, launch
from timing.tasks import HORIZON, SIZED, drift_id

FIRST_STEP = 'import gymnasium, ns_envs; env = gymnasium.make("{}"); env.reset(seed=0); env.step(0)'
COMMAND = [sys.executable, "-m", "ns_bench", "run"]
README = Path(__file__).parents[2] / "README.md"
FOUR_AGENTS = "--agents ns-nac sw-ucrl2-cw rats tracker"


def start(setup: Setup) -> Section:
    rows, cached, cold = [], [], []
    for family in list(SIZED)[: 1 if setup.tiny else None]:
        command = [sys.executable, "-c", FIRST_STEP.format(drift_id(family))]
        with tempfile.TemporaryDirectory() as empty:
            cache = {} if setup.tiny else {"NUMBA_CACHE_DIR": empty}
            cold.append(launch(command, all_cores=False, **cache).seconds)
            cached.append(min(launch(command, all_cores=False, **cache).seconds for _ in range(2)))
        rows.append([family, duration(cached[-1]), duration(cold[-1])])
    note = "A new Python process that imports, makes, resets and steps, with numba's cache full and empty."
    yield Table("The first step", note, ["", "Cached", "First use"], rows)
    yield Target("Import, make and first step, cached", max(cached), " s", at_most=1.5)
    yield Target("Import, make and first step, on first use", max(cold), " s", at_most=8)
    example = README.read_text(encoding="utf-8").partition("```python")[2].partition("```")[0]
    with tempfile.TemporaryDirectory() as empty:
        cache = {} if setup.tiny else {"NUMBA_CACHE_DIR": empty}
        seconds = launch([sys.executable, "-c", example], all_cores=False, **cache).seconds
    yield Target("The README's Python example, on first use", seconds, " s", at_most=7)


def command(setup: Setup) -> Section:
    options = f"--envs Queue-Drift --agents ns-nac --seeds 2 --horizon {setup.steps(HORIZON)} --workers 1"
    with tempfile.TemporaryDirectory() as folder:
        small = [*COMMAND, *options.split(), "--out", f"{folder}/small"]
        first, again = launch(small).seconds, launch(small).seconds
        rows = [
            [f"ns-bench run {options}", duration(first)],
            ["The same again, all runs stored", duration(again)],
        ]
        if not setup.tiny:
            quick, four = _first_use(""), _first_use(FOUR_AGENTS)
            rows.append([f"ns-bench run on {len(ALL_CORES)} cores, numba's cache empty", duration(quick)])
            rows.append([f"The same, with {FOUR_AGENTS}", duration(four)])
            yield Target("The quick suite, compilation included", quick, " s", at_most=300)
            yield Target("Four compiled agents on its tasks, compilation included", four, " s", at_most=20)
    yield Table("The command", "From launch to exit, the report included.", ["", "Time"], rows)


def _first_use(options: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        whole = [*COMMAND, *options.split(), "--out", f"{folder}/results"]
        return launch(whole, all_cores=True, NUMBA_CACHE_DIR=f"{folder}/numba").seconds
