"""Generated parts of the manual: where they stand in a page, and which code they came from."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks_of(page: str) -> list[str]:
    """The names of the page's generated blocks."""
    return re.findall("<!-- generated:(.+?) -->", page)


def with_block(page: str, name: str, block: str) -> str:
    """`page` with `block` in place of what stands between the two marker comments of that name."""
    first, last = f"<!-- generated:{name} -->", f"<!-- end:{name} -->"
    before, _, rest = page.partition(first)
    _, found, after = rest.partition(last)
    if not found:
        raise ValueError(f"The page needs the line {first}, then {last}.")
    return f"{before}{first}\n\n{block}\n{last}{after}"


def code_version() -> str:
    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    edited = git("status", "--porcelain", "ns_envs", "ns_agents", "benchmarks/ns_bench")
    return f"commit {git('rev-parse', '--short', 'HEAD')}" + " with uncommitted changes" * bool(edited)
