"""The source code behind a result: found, fingerprinted for its key, and replayed in a worker."""

import ast
import dis
import hashlib
import importlib.abc
import importlib.machinery
import importlib.metadata
import importlib.util
import io
import json
import sys
import types
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

OWN_PACKAGES = ("ns_envs", "ns_agents", "ns_bench")
CORE = ("ns-envs", "gymnasium", "numba", "numpy", "scipy")
DEEP = ("stable-baselines3", "torch")


@cache
def versions(packages: tuple[str, ...]) -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in packages}


def installation() -> dict[str, str]:
    """What must agree between a command and another machine that works for it."""
    code = Code()
    found = versions(CORE) | {name: code.package(name) for name in ("ns_envs", "ns_agents")}
    return found | {"ns_bench": code.file("ns_bench.execution.measure")}


def digest(value: Any) -> str:
    """A fingerprint of bytes or of JSON data."""
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:32]


@dataclass(frozen=True)
class ModuleText:
    path: str
    text: bytes

    @property
    def is_package(self) -> bool:
        return Path(self.path).name == "__init__.py"

    @property
    def is_installed(self) -> bool:
        return not {"site-packages", "dist-packages"}.isdisjoint(Path(self.path).parts)


class Code:
    """Reads each source file once, so that keys and workers see one version even if it is edited later."""

    def __init__(self) -> None:
        self.users: dict[str, ModuleText] = {}
        """The user's own modules among those fingerprinted so far."""
        self._read: dict[str, ModuleText | None] = {}
        self._packages: dict[str, str] = {}
        self._states: dict[type, dict[str, Any]] = {}

    def package(self, name: str) -> str:
        """The fingerprint of a whole package of ours."""
        if name not in self._packages:
            root = Path(str(importlib.import_module(name).__file__)).parent
            self._packages[name] = digest(
                {p.relative_to(root).as_posix(): _parse(p.read_bytes())[0] for p in root.rglob("*.py")}
            )
        return self._packages[name]

    def file(self, name: str) -> str:
        """The fingerprint of one module alone."""
        source = self._source(name)
        return _parse(source.text if source else b"")[0]

    def module(self, name: str) -> str:
        """The fingerprint of a module and of what it imports from its own package or the user's files."""
        home = name.partition(".")[0]
        found: dict[str, str] = {}
        pending = [name]
        while pending:
            current = pending.pop()
            top = current.partition(".")[0]
            if current in found or top in sys.stdlib_module_names - {home}:
                continue
            if top in OWN_PACKAGES and top != home:
                if top != "ns_bench":
                    found[top] = self.package(top)
                continue
            source = self._source(current)
            if source is None or (source.is_installed and top != home):
                continue
            found[current] = _parse(source.text)[0]
            pending.extend(_imports(current, source))
            if top not in OWN_PACKAGES:
                pending.append(current.rpartition(".")[0] or current)
                if not source.is_installed and current != "__main__":
                    self.users[current] = source
        return digest(found)

    def plain(self, value: Any) -> Any:
        """`value` as JSON data, with a fingerprint standing in for whatever JSON cannot hold."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            return [self.plain(item) for item in value]
        if isinstance(value, dict):
            return {str(name): self.plain(item) for name, item in value.items()}
        return f"<{getattr(value, '__name__', type(value).__name__)} {self.of(value)}>"

    def of(self, value: Any) -> str:
        """The fingerprint of any object: its state, and the source of its classes and functions."""
        if isinstance(value, type):
            if "<locals>" in value.__qualname__ or self._source(value.__module__) is None:
                return uuid.uuid4().hex  # Its file, if any, does not decide what it does: never reuse.
            if value.__module__ == "__main__" and value not in self._states:
                self._states[value] = {}  # Its state may hold the class itself.
                self._states[value] = self._script_state(value)
            return digest([value.__qualname__, self.module(value.__module__), self._states.get(value)])
        modules: set[str] = set()
        fingerprint = self.of

        class Pickler(cloudpickle.Pickler):
            def reducer_override(self, item: Any) -> Any:
                if isinstance(item, type) and item.__module__ == "__main__":
                    return str, (fingerprint(item),)  # Its pickle would differ in every process.
                if isinstance(item, type | types.FunctionType):
                    modules.add(item.__module__ or "builtins")
                return super().reducer_override(item)

        pickled = io.BytesIO()
        Pickler(pickled).dump(value)
        users = [name for name in sorted(modules) if self._is_users(name)]
        return digest([digest(pickled.getvalue()), [self.module(name) for name in users]])

    def _script_state(self, cls: type) -> dict[str, Any]:
        """The data that a script's class holds or reads. It reaches workers as it is now, not as written."""
        source, namespace = self._source("__main__"), vars(sys.modules["__main__"])
        assert source is not None
        definitions = _nested(compile(source.text, source.path, "exec"))
        names = {base.__name__ for base in cls.__mro__ if base.__module__ == "__main__"}
        while read := {n for code in definitions if code.co_name in names for n in _names_read(code)} - names:
            names |= read
        values = {name: namespace[name] for name in names & namespace.keys()}
        values |= {f".{name}": getattr(cls, name, None) for name in dir(cls) if not name.startswith("_")}
        return {
            name: self.plain(value)
            for name, value in values.items()
            if not (callable(value) or isinstance(value, types.ModuleType) or hasattr(value, "__get__"))
        }

    def _is_users(self, name: str) -> bool:
        if name.partition(".")[0] in (*OWN_PACKAGES, *sys.stdlib_module_names):
            return False
        source = self._source(name)
        return source is not None and not source.is_installed

    def _source(self, name: str) -> ModuleText | None:
        if name not in self._read:
            path = _locate(name)
            self._read[name] = ModuleText(str(path), path.read_bytes()) if path else None
        return self._read[name]


class Replay(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Imports the user's modules from the text that was fingerprinted, with no need for their files."""

    def __init__(self, modules: dict[str, ModuleText]) -> None:
        self.modules = modules

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> Any:
        if fullname in self.modules:
            return importlib.util.spec_from_loader(fullname, self)
        if any(name.startswith(f"{fullname}.") for name in self.modules):  # A folder with no __init__.py.
            on_disk = importlib.machinery.PathFinder.find_spec(fullname, path)
            return on_disk or importlib.machinery.ModuleSpec(fullname, None, is_package=True)
        return None

    def get_filename(self, fullname: str) -> str:
        return self.modules[fullname].path

    def get_data(self, path: str) -> bytes:
        texts = {source.path: source.text for source in self.modules.values()}
        return texts[path] if path in texts else Path(path).read_bytes()


def _locate(name: str) -> Path | None:
    """A module's Python file, found without running any of it."""
    top, *parts = name.split(".")
    loaded = getattr(sys.modules.get(name), "__file__", None)
    if loaded or name == "__main__":
        origin = loaded
    else:
        try:
            spec = importlib.util.find_spec(top)
        except ValueError:  # Made at run time.
            return None
        for part in parts:
            folders = list(spec.submodule_search_locations or []) if spec else []
            spec = importlib.machinery.PathFinder.find_spec(part, folders)
        origin = spec.origin if spec else None
    return Path(origin).resolve() if origin and origin.endswith(".py") and Path(origin).is_file() else None


def _nested(code: types.CodeType) -> list[types.CodeType]:
    return [item for item in code.co_consts if isinstance(item, types.CodeType)]


def _names_read(code: types.CodeType) -> Iterator[str]:
    """The global names that a function or class body reads."""
    yield from (op.argval for op in dis.get_instructions(code) if op.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for inner in _nested(code):
        yield from _names_read(inner)


def _imports(name: str, source: ModuleText) -> Iterator[str]:
    package = name if source.is_package else name.rpartition(".")[0]
    for node in _parse(source.text)[1]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif package or not node.level:
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


@lru_cache(maxsize=1024)
def _parse(text: bytes) -> tuple[str, list[ast.Import | ast.ImportFrom]]:
    """A file's fingerprint, which comments, docstrings and layout leave alone, and its imports."""
    try:
        tree = ast.parse(text)
    except SyntaxError:  # Importing it reports this, if anything does.
        return digest(text), []
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports.append(node)
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                s for s in node.body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
            ]
    return digest(ast.dump(tree).encode()), imports
