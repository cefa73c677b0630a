import ast
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = "\n".join(PROJECT["dependencies"])


def versions(text, relation):
    pairs = re.findall(rf"^([\w-]+){relation}([\d.]+)", text, re.MULTILINE)
    return {name: re.sub(r"(\.0)+$", "", version) for name, version in pairs}


def test_the_oldest_versions_tested_are_the_floors():
    assert versions((ROOT / "constraints-oldest.txt").read_text(), "==") == versions(REQUIRED, ">=")


def test_the_core_imports_only_what_it_declares():
    imported = set()
    for path in [*ROOT.glob("ns_envs/**/*.py"), *ROOT.glob("ns_agents/**/*.py")]:
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add((getattr(node, "module", None) or node.names[0].name).split(".")[0])
    third_party = imported - sys.stdlib_module_names - {"ns_envs", "ns_agents"}
    assert {name.replace("PIL", "pillow") for name in third_party} <= set(versions(REQUIRED, ">="))


def test_the_citation_and_the_changelog_have_the_version():
    assert f"\nversion: {PROJECT['version']}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert f"\n## {PROJECT['version']}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
