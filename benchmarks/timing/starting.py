"""Whole processes: the first step, and the benchmark command. These figures are wall time."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from timing.findings import Section, Table, Target, duration
from timing.stopwatch import ALL_CORES, Setup, launch
from timing.tasks import HORIZON

FIRST_STEP = """
import gymnasium, ns_envs
env = gymnasium.make("ns_envs/Queue-Drift-v0")
env.reset(seed=0)
env.step(0)
"""
COMMAND = [sys.executable, "-m", "ns_bench", "run"]
README = Path(__file__).parents[2] / "README.md"
FOUR_AGENTS = "--agents ns-nac sw-ucrl2-cw rats tracker"


def start(setup: Setup) -> Section:
    example = README.read_text(encoding="utf-8").partition("```python")[2].partition("```")[0]
    programs = {"Import, make and one step": FIRST_STEP, "The README's example": example}
    times = {}
    for name, program in programs.items():
        with tempfile.TemporaryDirectory() as empty:
            cache: dict[str, Any] = {} if setup.tiny else {"NUMBA_CACHE_DIR": empty}
            times[name] = [launch([sys.executable, "-c", program], **cache).seconds for _ in range(2)]
    (cold, cached), (example_cold, _) = times.values()
    note = (
        "The wall time of a new Python process, which compiles its kernels on first use and then finds them."
    )
    rows = [[name, *map(duration, row)] for name, row in times.items()]
    yield Table("Starting", note, ["", "First use", "Later"], rows)
    yield Target("Import, make and first step, cached", cached, " s", at_most=1.5)
    yield Target("Import, make and first step, on first use", cold, " s", at_most=8)
    yield Target("The README's Python example, on first use", example_cold, " s", at_most=7)


def command(setup: Setup) -> Section:
    options = f"--envs Queue-Drift --agents ns-nac --seeds 2 --horizon {setup.steps(HORIZON)} --workers 1"
    with tempfile.TemporaryDirectory() as folder:
        small = [*COMMAND, *options.split(), "--out", f"{folder}/small"]
        first, again = launch(small).seconds, launch(small).seconds
    rows = [
        ["Two runs of ns-nac, on one core", duration(first)],
        ["The same, already stored", duration(again)],
    ]
    if not setup.tiny:
        quick, four = _first_use(""), _first_use(FOUR_AGENTS)
        rows.append([f"The quick suite on first use, on {len(ALL_CORES)} cores", duration(quick)])
        rows.append([f"The same, with {FOUR_AGENTS}", duration(four)])
        yield Target("The quick suite, compilation included", quick, " s", at_most=300)
        yield Target("Four compiled agents on its tasks, compilation included", four, " s", at_most=20)
    note = "The wall time of `ns-bench run`, the report included."
    yield Table("The command", note, ["", "Time"], rows)


def _first_use(options: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        whole = [*COMMAND, *options.split(), "--out", f"{folder}/results"]
        return launch(whole, all_cores=True, NUMBA_CACHE_DIR=f"{folder}/numba").seconds
