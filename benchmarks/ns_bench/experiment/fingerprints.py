"""Fingerprints of values: models, settings, and all that a user's class or function holds or reads."""

import contextlib
import functools
import hashlib
import os
import sys
import types
import uuid
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numba.extending import is_jitted

from ns_bench.experiment.code import Code, content_digest, digest, is_users
from ns_envs.model.task import TaskModel

NOT_CONTENT = ("source", "cache", "layout", "note")  # attributes of a model
SAMPLED_TIMES = 64  # at which its named parameters are read


def model_digest(mdp: TaskModel) -> str:
    """The fingerprint of a model's rules, and of its transitions and rewards at every step."""
    hasher = hashlib.sha256()
    for part in mdp.content():
        _add_array(hasher, np.asarray(part))
    return hasher.hexdigest()


def _add_array(hasher: Any, array: np.ndarray) -> None:
    hasher.update(f"{array.dtype}{array.shape}".encode())
    hasher.update(array.ravel().view(np.uint8).data)


def _rest_of(mdp: TaskModel) -> list[Any]:
    """What else an agent or a measure can read of a model."""
    derived = [
        name for name in vars(mdp) if isinstance(getattr(type(mdp), name, 0), functools.cached_property)
    ]
    settings = {name: value for name, value in vars(mdp).items() if name not in (*NOT_CONTENT, *derived)}
    parameters = mdp.parameters(np.linspace(0, mdp.horizon - 1, SAMPLED_TIMES, dtype=int))
    return [type(mdp), settings, parameters, mdp.change_points()]


class Reader(cloudpickle.Pickler):
    """Pickles a value into a hash: the user's classes, functions and modules by value, a library's by name.

    It notes the `modules` and the `texts` that it met. `doubt` says why it failed, if it did, and `digest`
    is then one that never comes again.
    """

    def __init__(self, value: Any, models: dict[int, str] | None = None) -> None:
        self._hasher = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=self._hasher.update))
        self.modules: set[str] = set()
        self.texts: set[str] = set()
        self.doubt = ""
        self._models = models or {}
        try:
            self.dump(value)
        except Exception as error:  # whatever an object's own __reduce__ raises
            self.doubt = f"{type(error).__name__}: {error}"
        self.digest = uuid.uuid4().hex if self.doubt else self._hasher.hexdigest()

    def persistent_id(self, item: Any) -> int | None:
        """Hashes text and arrays directly: a pickle shows which are one object, and the order of a set."""
        if type(item) is np.ndarray and not item.dtype.hasobject:
            _add_array(self._hasher, item)
            return 0
        if type(item) in (set, frozenset) and all(type(member) is str for member in item):
            self.texts |= item
            item = repr(sorted(item))
        if isinstance(item, os.PathLike):
            item = os.fspath(item)
        if type(item) is not str:
            return None
        self.texts.add(item)
        if not item.endswith((".py", ".pyc")):  # where code lies does not matter
            self._hasher.update(repr(item).encode(errors="replace"))
        return 0

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, TaskModel):
            return str, (self._models.get(id(item)) or model_digest(item),), _rest_of(item)
        if isinstance(item, EnvSpec):  # it only says how the environment was made
            return str, ()
        if is_jitted(item):
            return list, ([item.py_func],)
        if hasattr(type(item), "cache_info"):  # functools.cache
            return list, ([item.__wrapped__, item.cache_info().currsize],)
        if isinstance(item, types.ModuleType):
            self.modules.add(item.__name__)
            own = {k: v for k, v in vars(item).items() if not k.startswith("__")}
            return str, (item.__name__,), own if is_users(item.__name__) else None
        if not isinstance(item, type | types.FunctionType):
            return NotImplemented
        self.modules.add(item.__module__ or "builtins")
        with contextlib.ExitStack() as stack:
            module = sys.modules.get(item.__module__)
            if (
                is_users(item.__module__)
                and item.__module__ not in cloudpickle.list_registry_pickle_by_value()
            ):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            reduced = super().reducer_override(item)
        if reduced is NotImplemented or len(reduced) < 3:
            return reduced
        # cloudpickle adds what differs between processes: an identifier, and notes on what is loaded.
        noise = ("__slotnames__", "_cloudpickle_submodules")
        state = [{k: v for k, v in part.items() if k not in noise} for part in reduced[2]]
        return str, (item.__qualname__,), (item.__bases__ if isinstance(item, type) else item.__code__, state)


class Fingerprints:
    """One command's view of code and data files."""

    def __init__(self) -> None:
        self.code = Code()
        self.doubts: dict[str, str] = {}  # what could not be fingerprinted, and why

    def of(self, value: Any, models: dict[int, str] | None = None) -> str:
        """The fingerprint of a value, of the code behind it, and of the files and variables it names."""
        reader = Reader(value, models)
        if reader.doubt:
            self.doubts[getattr(value, "__name__", type(value).__name__)] = reader.doubt
        users = sorted(filter(is_users, reader.modules))
        libraries = {name.partition(".")[0] for name in reader.modules.difference(users)}
        homes = {
            Path(file).parent for name in users if (file := getattr(sys.modules[name], "__file__", None))
        }
        # A library in C opens files unseen by the workers, so those that are named whole count here.
        named = (home / text for home in {Path.cwd(), *homes} for text in reader.texts)
        files = [path for path in filter(os.path.isfile, named) if path.suffix not in (".py", ".pyc")]
        data = {str(content_digest(path)) for path in files}
        variables = {name: os.environ[name] for name in reader.texts & os.environ.keys() if name.isupper()}
        releases = {top: str(vars(sys.modules.get(top, sys)).get("__version__")) for top in libraries}
        return digest([reader.digest, list(map(self.code.module, users)), releases, sorted(data), variables])

    def named_paths(self, settings: Any) -> str:
        """The fingerprint of what settings name on disk: a file, with or without its suffix, or a folder."""
        found: list[Any] = []
        for text in sorted(Reader(settings).texts):
            path = Path(os.path.expanduser(text))  # noqa: PTH111
            if path.name and os.path.isdir(path.parent):  # noqa: PTH112
                named = (x for x in sorted(path.parent.iterdir()) if f"{x.name}.".startswith(f"{path.name}."))
                for item in named:
                    files = sorted(filter(Path.is_file, item.rglob("*")))  # too many, maybe, to read them all
                    found += [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
                    found += [content_digest(item)] if item.is_file() else []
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
