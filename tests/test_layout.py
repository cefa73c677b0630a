import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = [ROOT / "ns_envs", ROOT / "ns_agents", ROOT / "benchmarks" / "ns_bench"]
FILES = {
    ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in package.rglob("*.py")
}


def imported_by(path):
    """Late imports and those for type checkers count too."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (member if member in FILES else node.module for member in members)


IMPORTS = {name: set(imported_by(path)) & FILES.keys() - {name} for name, path in FILES.items()}


def test_no_files_import_each_other_in_a_circle():
    assert sorted(graphlib.TopologicalSorter(IMPORTS).static_order()) == sorted(FILES)


def test_imports_point_one_way():
    rank = {package.name: i for i, package in enumerate(PACKAGES)}
    pairs = [(name, other) for name, others in IMPORTS.items() for other in others]
    assert [(a, b) for a, b in pairs if rank[a.partition(".")[0]] < rank[b.partition(".")[0]]] == []
