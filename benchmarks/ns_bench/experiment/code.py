"""The source files behind a result, hashed whole for its key. The user's are also sent to the workers."""

import contextlib
import hashlib
import importlib.metadata
import json
import re
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

OWN_PACKAGES = ("ns_envs", "ns_agents", "ns_bench")
CORE = ("ns-envs", "gymnasium", "numba", "numpy", "scipy")
# These only draw a model or build one, and a key holds what was built.
NOT_IN_PLAY = ("rendering", "families", "traces")
_IMPORTS = re.compile(rb".*import\s*\([^)]*\)|.*import(?:.*\\\r?\n)*.*")


class ModuleText(NamedTuple):
    path: str
    text: bytes


def digest(value: Any) -> str:
    """A fingerprint of bytes or of JSON data."""
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:32]


def content_digest(path: Path) -> str | None:
    """The fingerprint of a file, or of the names in a folder; None if neither can be read."""
    with contextlib.suppress(OSError):
        if path.is_dir():
            return digest(sorted(entry.name for entry in path.iterdir() if entry.name != "__pycache__"))
        if path.is_file():
            status = path.stat()
            return _file_digest(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return None


@cache
def _file_digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def versions(packages: tuple[str, ...]) -> dict[str, str]:
    try:
        return {name: importlib.metadata.version(name) for name in packages}
    except importlib.metadata.PackageNotFoundError as error:
        raise ModuleNotFoundError(f"This needs {error.name}. {install_hint(str(error.name))}") from error


def install_hint(package: str) -> str:
    """How to get a package: through the first of our extras that brings it, if one does."""
    needs = "\n".join(importlib.metadata.requires("ns-envs") or []).replace("_", "-")
    extras = set(re.findall(rf"(?m)^{re.escape(package.replace('_', '-'))}\b.*extra == .(\w+)", needs))
    if extra := min(extras - {"all", "dev"}, default=None):
        return f'Install it with: pip install "ns-envs[{extra}]" (in a checkout: pip install ".[{extra}]")'
    return f"Install it with: pip install {package}"


def package_digest(name: str, without: tuple[str, ...] = ()) -> str:
    """The fingerprint of every file in an imported package, or of an imported module."""
    module = sys.modules[name]
    if not hasattr(module, "__path__"):
        return digest(Path(str(module.__file__)).read_bytes())
    files = [(path.relative_to(root), path) for root in module.__path__ for path in Path(root).rglob("*.py")]
    return digest({n.as_posix(): digest(path.read_bytes()) for n, path in files if n.parts[0] not in without})


def installation() -> dict[str, str]:
    """What must agree between a command and another machine that works for it."""
    names = ("ns_envs", "ns_agents", "ns_bench.execution")
    return versions(CORE) | {name: package_digest(name) for name in names if importlib.import_module(name)}


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or any(
        path.is_relative_to(sysconfig.get_path(place)) for place in ("stdlib", "platstdlib")
    )


def is_users(module_name: str | None) -> bool:
    """Whether a module is a script, a notebook or one of the user's files, rather than a library."""
    top = str(module_name).partition(".")[0]
    if top in OWN_PACKAGES or top in sys.stdlib_module_names:
        return False
    path = getattr(sys.modules.get(str(module_name)), "__file__", None)
    return top == "__main__" or (bool(path) and not is_installed(Path(str(path))))


class Code:
    """Reads each file once, so that keys and workers see one version even if it is edited later."""

    def __init__(self) -> None:
        self.users: dict[str, ModuleText] = {}  # the user's modules among those hashed so far
        self._files: dict[str, tuple[str, list[tuple[str, Path]]]] = {}
        self._digests: dict[str, str] = {}

    def module(self, name: str) -> str:
        """The fingerprint of an imported module, and of the files that its imports mention.

        A library counts as its whole package. Ours and the user's are followed by the words on the lines
        that say "import", which also finds late imports, at the price of a few files that are not needed.
        """
        if name not in self._digests:
            top, file = name.partition(".")[0], getattr(sys.modules.get(name), "__file__", None)
            if not file or not Path(file).is_file():  # a notebook: its values say all there is
                self._digests[name] = name
            elif top == "ns_agents" or is_users(name):
                self._digests[name] = digest(self._followed(name, Path(file).resolve()))
            else:
                self._digests[name] = package_digest(top, NOT_IN_PLAY if top == "ns_envs" else ())
        return self._digests[name]

    def _followed(self, name: str, path: Path) -> dict[str, str]:
        found: dict[str, str] = {}
        pending = [(name, path)]
        while pending:
            name, path = pending.pop()
            if name not in found:
                if name not in self._files:
                    self._files[name] = self._read(name, path)
                found[name], mentioned = self._files[name]
                pending += mentioned
        return found

    def _read(self, name: str, path: Path) -> tuple[str, list[tuple[str, Path]]]:
        """One file's fingerprint, and the files that it mentions."""
        text, ours = path.read_bytes(), name.partition(".")[0] == "ns_agents"
        lines = b" ".join(_IMPORTS.findall(text)).decode(errors="replace")
        words = {*re.findall(r"\w+", lines), *name.split(".")}
        if not ours and name != "__main__":
            self.users[name] = ModuleText(str(path), text)
        # The user's code may make any of our agents by name.
        agents = package_digest("ns_agents") if "ns_agents" in words and not ours else ""
        tops = {"ns_agents"} if ours else words - {*OWN_PACKAGES, *sys.stdlib_module_names}
        mentioned = [item for root in _roots(tops, ours) for item in _mentioned(root, "", tops, words)]
        return digest([digest(text), agents]), mentioned


def _roots(tops: set[str], installed_too: bool) -> list[Path]:
    """The folders to import from, the one that wins a name last. Editable installs are not on the path."""
    modules = [sys.modules[top] for top in sorted(tops) if getattr(sys.modules.get(top), "__file__", None)]
    homes = [Path(str(module.__file__)).parents[hasattr(module, "__path__")] for module in modules]
    folders = homes if installed_too else [*map(Path, reversed(sys.path)), *homes]
    return [f.resolve() for f in folders if f.is_dir() and (installed_too or not is_installed(f.resolve()))]


def _mentioned(folder: Path, package: str, names: set[str], words: set[str]) -> Iterator[tuple[str, Path]]:
    for entry in folder.iterdir():
        if package and entry.name == "__init__.py":
            yield package[:-1], entry
        elif entry.suffix == ".py" and entry.stem in names:
            yield package + entry.stem, entry
        elif entry.name in names and entry.is_dir():
            yield from _mentioned(entry, f"{package}{entry.name}.", words, words)
