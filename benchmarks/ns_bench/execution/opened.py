"""The user's files that a worker's jobs open for reading, as Python's audit events report them."""

import contextlib
import functools
import importlib.util
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from ns_agents.core.recorded import Recorded
from ns_bench.execution.tasks import Task
from ns_bench.experiment.code import OWN_PACKAGES, ModuleText, content_digest, is_installed, is_users

Files = dict[str, str | None]  # by name, a digest, or None if nothing was there
_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "os.mkdir"})
_TASK_CODE = (Task.build.__code__, Recorded.reset.__code__, Recorded.step.__code__)
_IMPORTER = "importlib._bootstrap_external"
_LOOKING_FOR_CODE = ("linecache", "importlib.metadata", "importlib_metadata")


class Watcher:
    """An audit hook lasts as long as its process, so only a worker may make one."""

    def __init__(self, modules: dict[str, ModuleText]) -> None:
        self.read: dict[str, Files] = {"task": {}, "agent": {}}  # in this job, by who opened them
        self.renewable = set(modules)  # the modules that are imported afresh if a job leaves data in them
        self.lasting: Files = {}  # read through the user's other modules, which may hold them for later jobs
        self.read_on_import = False
        self.home = Path.cwd()
        self._sources = {Path(module.path) for module in modules.values()}
        self._written: set[Path] = set()
        self.made: set[Path] = set()  # the job's own folders
        self._thread = threading.local()
        sys.addaudithook(self._hear)

    def begin(self) -> None:
        self.read, self._written, self.made = {"task": {}, "agent": {}}, set(), set()

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and not isinstance(arguments[0], int) and not vars(self._thread):
            self._thread.busy = True  # hashing a file opens it too
            try:
                with contextlib.suppress(OSError, ValueError):  # the caller will meet the same error
                    self._sort(event, os.fsdecode(arguments[0] or "."), arguments[-1])
            finally:
                del self._thread.busy

    def _sort(self, event: str, given: str, flags: Any) -> None:
        """What a job has made for itself is no input."""
        path = Path(os.path.abspath(given))  # noqa: PTH100
        if path.suffix == ".pyc":
            path = Path(importlib.util.source_from_cache(str(path)))
        if _is_ignored(path.parent) or path in self._sources or path in self._written:
            return
        if event == "os.mkdir":
            self.made |= set() if path.exists() else {path}
        elif event == "open" and flags & (os.O_TRUNC | os.O_EXCL):
            self._written.add(path)
        elif event == "open" and (flags & os.O_WRONLY or path.is_dir()):
            return
        elif self.made.isdisjoint([path, *path.parents]):
            self._note(path, str(path) if Path(given).is_absolute() else os.path.relpath(path, self.home))

    def _note(self, path: Path, name: str) -> None:
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(3))]
        modules = [str(frame.f_globals.get("__name__")) for frame in frames]
        is_code = modules[0] == _IMPORTER
        if path.is_dir() and (is_code or _is_ignored(path)):
            return
        if any(module.startswith(_LOOKING_FOR_CODE) for module in modules[:4]):
            return
        files = self.read["task" if any(frame.f_code in _TASK_CODE for frame in frames) else "agent"]
        if name not in files:
            files[name] = content_digest(path)
        theirs = [(f, module) for f, module in zip(frames, modules, strict=True) if module != "__main__"]
        self.read_on_import |= any(frame.f_code.co_name == "<module>" for frame, _ in theirs)
        tops = {module.partition(".")[0] for module in self.renewable}
        others = {module for _, module in theirs} - self.renewable
        if is_code or any(is_users(module) or module.partition(".")[0] in tops for module in others):
            self.lasting.setdefault(name, files[name])


@functools.cache
def _is_ignored(folder: Path) -> bool:
    """Whether a folder belongs to the system, to a library, to our packages or to a cache."""
    ours = [place for name in OWN_PACKAGES for place in sys.modules[name].__path__]
    caches = filter(None, map(os.environ.get, ["NUMBA_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR"]))
    libraries = [place for place in sys.path if any(Path(place).glob("*.dist-info"))]
    places = [Path(x).expanduser().absolute() for x in ("/proc", "/sys", "/etc", "~/.cache", *ours, *caches)]
    places = [place for place in [*places, *map(Path, libraries)] if not Path.cwd().is_relative_to(place)]
    return is_installed(folder) or folder.name == "__pycache__" or any(map(folder.is_relative_to, places))
