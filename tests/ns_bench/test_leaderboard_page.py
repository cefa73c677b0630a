"""docs/make_leaderboards.py, on a copy of the page."""

import re
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import trim_mean

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "leaderboard.md").read_text("utf-8")
SCRIPT = runpy.run_path(str(DOCS / "make_leaderboards.py"))


def test_every_generated_table_has_its_place():
    assert re.findall(r"<!-- generated:(\w+) -->", PAGE) == list(SCRIPT["BOARDS"])
    assert re.findall(r"<!-- end:(\w+) -->", PAGE) == list(SCRIPT["BOARDS"])
    with pytest.raises(ValueError, match="generated:quick"):
        SCRIPT["with_block"](PAGE, "quick", "")


def test_a_suite_rewrites_only_its_own_table(home, monkeypatch):
    page = home / "page.md"
    page.write_text(PAGE, "utf-8")
    options = "--suites control --page page.md --out out --seeds 2 --horizon 2000 --workers 1"
    monkeypatch.setattr(sys, "argv", ["make_leaderboards.py", *options.split()])
    monkeypatch.setitem(SCRIPT["main"].__globals__, "code_version", lambda: "commit abc")  # needs no git
    SCRIPT["main"]()
    old, new = (re.split(r"<!-- \w+:control -->", text) for text in (PAGE, page.read_text("utf-8")))
    assert (new[0], new[2]) == (old[0], old[2])
    assert "`ns-bench run control --agents rls idle --seeds=2 --horizon=2000` at commit abc." in new[1]
    runs = pd.read_csv(home / "out/control/runs.csv").set_index("agent")
    for agent in ("rls", "idle"):
        assert f"| {agent} | {trim_mean(runs['relative_regret'][agent], 0.25):.3f} |" in new[1]
