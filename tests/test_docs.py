import re
import subprocess
import sys
from pathlib import Path

import pytest

import ns_envs

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(ROOT))


# What a tutorial's prose says of its results. An assert in the page would fail on a reader's own data.
CLAIMS = {
    "real-demand.md": """
mean = profits.mean()
assert mean["tracker"] < mean["fixed"] < 0.95 * best < mean["weekly"] < best
""",
    "new-algorithm.md": """
from pathlib import Path
assert (runs["status"] == "ok").all() and len(ns_bench.exponents(growth)) == 2
for file in "report.html", "leaderboard.tex", "results.tex", "runs.csv", "../growth/sweep_exponents.tex":
    assert Path("comparison", file).exists(), file
""",
    "deep-rl.md": """
loss = np.diff(run.regret, prepend=0)
after = np.searchsorted(run.times, mdp.change_points())
assert loss[after].mean() > 2 * loss[after - 1].mean() and (runs["status"] == "ok").all()
""",
}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name)
def test_the_examples_run(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text("\n".join([*examples(page), CLAIMS.get(page.name, "")]), encoding="utf-8")
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_has_every_public_name():
    """The other packages' names are listed by the site's hooks, from `__all__`."""
    text = "\n".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.md"))
    shown = {*re.findall(r"^::: ns_envs\.(\w+)$", text, re.MULTILINE)}
    for module in re.findall(r"<!-- exports: ns_envs\.(\w+) -->", text):
        shown |= {module, *getattr(ns_envs, module).__all__}
    assert set(ns_envs.__all__) - shown == set()


def test_the_architecture_names_files_that_exist():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    packages = [ROOT / "ns_envs", ROOT / "ns_agents", ROOT / "benchmarks/ns_bench", ROOT]
    for package, section in zip(packages, text.split("\n## ")[1:], strict=True):
        files = re.findall(r"`([\w/]+\.py)`", section)
        assert files
        assert [file for file in files if not (package / file).exists() and not (ROOT / file).exists()] == []


TOML = re.findall(r"^```toml\n(.*?)^```", (ROOT / "docs/experiments.md").read_text("utf-8"), re.M | re.S)
MY_MODULE = """
class MyAgent:
    def __init__(self, env, seed, step_size): ...
    def act(self, state): return 0
    def observe(self, *step): ...
"""


@pytest.mark.parametrize("text", TOML, ids=range(len(TOML)))
def test_the_experiment_files_run(text, tmp_path):
    for file, content in {
        "study.toml": text,
        "sales.csv": "day,sold\n1,1\n2,4\n",
        "my_module.py": MY_MODULE,
    }.items():
        (tmp_path / file).write_text(content, encoding="utf-8")
    options = ["--horizon", "400", "--seeds", "1", "--workers", "1", "--no-report"]
    command = [sys.executable, "-m", "ns_bench", "run", "study.toml", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
