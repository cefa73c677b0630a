"""Time ns-envs through every interface, beside its peers, on one core. Prints Markdown. Needs Linux."""

import argparse
import datetime
import importlib.metadata
import os
import pkgutil
import platform
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from timing.findings import Comparison, Table, Target, comparison_table, target_table
from timing.pages import blocks_of, code_version, with_block
from timing.stopwatch import ALL_CORES, Setup

# Imported once the process is pinned, so that no library starts a thread for each core.
SECTIONS = {
    "step": "timing.stepping",
    "vector": "timing.stepping",
    "rivals": "timing.rivals",
    "rats": "timing.rivals",
    "agents": "timing.playing",
    "python": "timing.stepping",
    "methods": "timing.playing",
    "deep": "timing.training",
    "twins": "timing.training",
    "oracles": "timing.solving",
    "whole": "timing.solving",
    "large": "timing.solving",
    "survey": "timing.survey",
    "horizon": "timing.scaling",
    "memory": "timing.scaling",
    "start": "timing.starting",
    "command": "timing.starting",
}


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parse(arguments)
    setup = Setup(options.peers, options.tiny)
    conditions = _conditions(setup)
    version = options.out and code_version()
    print(conditions)
    tables: list[Table] = []
    targets: list[Target] = []
    comparisons: list[Comparison] = []
    for name in options.sections or SECTIONS:
        began = time.perf_counter()
        for result in pkgutil.resolve_name(f"{SECTIONS[name]}:{name}")(setup):
            if isinstance(result, Target):
                targets.append(result)
            elif isinstance(result, Comparison):
                comparisons.append(result)
                targets.append(result.target())
            else:
                tables.append(result)
                print(result, flush=True)
        print(f"{name} took {time.perf_counter() - began:.0f} s\n", file=sys.stderr)
    if comparisons:
        tables.append(comparison_table(comparisons))
        print(tables[-1])
    print(target_table(targets))
    if options.out:
        blocks = {"Conditions": f"{conditions}The code is that of {version}.\n"}
        _rewrite(options.out, blocks | {table.title: str(table) for table in tables})


def _rewrite(path: Path, blocks: dict[str, str]) -> None:
    """The page's markers choose which tables it shows."""
    page = path.read_text("utf-8")
    for name in blocks_of(page):
        page = with_block(page, name, blocks[name])
    path.write_text(page, "utf-8")


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {' '.join(SECTIONS)}; by default all")
    parser.add_argument(
        "--peers", metavar="PYTHON", help="the Python that `make speed` installs the peers for"
    )
    parser.add_argument("--out", type=Path, metavar="PAGE", help="a page whose results to replace")
    parser.add_argument("--tiny", action="store_true", help="only check that the sections run")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}. Choose from: {' '.join(SECTIONS)}")
    if options.out:
        if options.sections or options.tiny:
            parser.error("--out replaces all of a page's results, so it takes no sections and no --tiny")
        try:
            with_block(options.out.read_text("utf-8"), "Conditions", "")
        except (OSError, ValueError) as error:
            parser.error(f"--out {options.out}: {error}")
    return options


def _conditions(setup: Setup) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text("utf-8"))
    packages = (f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "numba", "gymnasium"))
    peers = "" if setup.peers else " The peers were not run: give `--peers`."
    return (
        f"Measured on {datetime.date.today()} on one of {len(ALL_CORES)} cores of "
        f"{models[0] if models else platform.machine()}, with a load average of {os.getloadavg()[0]:.1f} "
        f"at the start. Python {platform.python_version()}, {', '.join(packages)}.{peers}\n"
    )


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(ALL_CORES)})
    main()
