"""A worker's state from job to job. Nothing that one run leaves behind may reach the next."""

import contextlib
import copy
import functools
import gc
import importlib.abc
import importlib.machinery
import importlib.util
import json
import logging
import pickle
import sys
import uuid
import warnings
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym

import ns_agents
from ns_agents.core.agent import model_of
from ns_agents.core.traits import traits
from ns_bench.execution import compiling, measure
from ns_bench.execution.jobs import Context, Job, Record
from ns_bench.execution.opened import Watcher
from ns_bench.experiment import catalogue
from ns_bench.experiment.code import OWN_PACKAGES, ModuleText
from ns_bench.experiment.fingerprints import Reader, model_digest
from ns_envs.traces import recent

REHEARSALS = ("ns_envs/Queue-Lipschitz-v0", "ns_envs/Spring-Lipschitz-v0")  # finite, and continuous


class Lab:
    """Keeps the models that it built last, with whatever they have solved."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._envs: OrderedDict[str, gym.Env] = OrderedDict()
        self._met_a_class = False
        self._watcher = Watcher(context.modules)
        sys.path[:0] = [folder for folder in context.path if folder not in sys.path]
        sys.meta_path.insert(0, Replay(context.modules))
        recent.readings.update(context.traces)
        logging.getLogger("ns_envs").setLevel(logging.ERROR)  # the command has said what was read
        warnings.filterwarnings("ignore", ".*Overriding environment")  # by a module that is imported again

    def do(self, message: bytes, counting: Callable[[bool], None]) -> Record:
        """The record of a pickled job. `counting` is told when the agent's own work starts and pauses.

        In place of a job, the name of a built-in agent asks for a rehearsal.
        """
        if self._met_a_class:  # cloudpickle would reuse a script's class, as the last run left it
            gc.collect()
        self._watcher.begin()
        job: Job | str = pickle.loads(message)
        if isinstance(job, str):
            _rehearse(job)
            return Record({}, {})
        self._met_a_class = isinstance(job.agent, type)
        if job.task.module:
            importlib.import_module(job.task.module)
        home = {_load(job.agent)} if job.agent is not None else set()  # it may be installed
        watched = {n for n in {*self._context.modules, *home} if _top(n) not in (*OWN_PACKAGES, "__main__")}
        before, self._watcher.renewable = _state_of(watched), watched
        try:
            env = self._env_for(job)
            if job.agent is None:
                return self._with_files(job, measure.references(job, env))
            if job.folder:
                self._watcher.made.add(Path(job.folder))
                _make_empty(Path(job.folder))
            with compiling.pausing(counting) as pauses:
                record = measure.play(job, env)
            record.facts["seconds"] -= pauses.seconds
            return self._with_files(job, record)
        finally:
            # Import them afresh if one holds a generator, say, or data that the next job must open too.
            if self._watcher.read_on_import or _state_of(watched) != before:
                self._watcher.read_on_import = False
                tops = set(map(_top, watched))
                for name in [name for name in sys.modules if _top(name) in tops]:
                    del sys.modules[name]

    def _with_files(self, job: Job, record: Record) -> Record:
        opened = self._watcher.read
        if job.agent is None:
            opened = {"task": opened["task"] | opened["agent"]}
        elif not catalogue.is_built_in(job.agent) or job.wrappers or job.task.spec.namespace != "ns_envs":
            opened["agent"] |= self._watcher.lasting
        if not any(opened.values()):
            return record
        return record._replace(settings=json.dumps({"opened": opened, "cwd": str(self._watcher.home)}))

    def _env_for(self, job: Job) -> gym.Env:
        env = self._envs.pop(job.task_key, None)
        if env is None:
            env = job.task.build(self._context.files)
            if job.model and job.model != model_digest(model_of(env)):  # type: ignore[arg-type]
                raise ValueError(
                    "A worker built another model for this seed than the command did. Draw the model from "
                    "drift_seed, inside the entry point, and change no file that it reads while runs go on."
                )
        if not (mdp := model_of(env)):
            return env
        self._watcher.read["task"].clear()  # the key holds the model that was built from them
        self._envs[job.task_key] = env
        while len(self._envs) > self._context.kept_mdps:
            self._envs.popitem(last=False)
        twin = copy.copy(mdp)
        twin.cache = mdp.cache
        return copy.deepcopy(env, {id(mdp): twin})


def _load(agent: str | type) -> str:
    """Import an agent, so that this is not timed, and give the module that defines it."""
    if catalogue.is_built_in(agent) and traits(catalogue.agent_class(agent)).packages:
        _rehearse(agent)
    return catalogue.agent_class(agent).__module__


@functools.cache
def _rehearse(name: str) -> None:
    """A tiny run, in which the agent's libraries do what they leave until their first use."""
    for task in REHEARSALS:
        env = gym.make(task, horizon=300)
        with contextlib.suppress(ValueError):  # it does not play this kind of task
            ns_agents.run(ns_agents.make(name, env), env, regret=False)
            return


def _state_of(names: set[str]) -> str:
    modules = [sys.modules[name] for name in sorted(names) if name in sys.modules]
    return Reader([{k: v for k, v in vars(m).items() if not k.startswith("__")} for m in modules]).digest


def _top(module: str) -> str:
    return module.partition(".")[0]


def _make_empty(folder: Path) -> None:
    """What an unfinished attempt left is set aside, so that no log or checkpoint carries over."""
    if folder.exists() and any(folder.iterdir()):
        folder.rename(folder.with_name(f"{folder.name}-earlier-{uuid.uuid4().hex[:6]}"))
    folder.mkdir(parents=True, exist_ok=True)


class Replay(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Imports the user's modules from the text that was fingerprinted, with no need for their files."""

    def __init__(self, modules: dict[str, ModuleText]) -> None:
        self.modules = modules

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> Any:
        if fullname in self.modules:
            return importlib.util.spec_from_loader(fullname, self)
        if any(name.startswith(f"{fullname}.") for name in self.modules):  # a folder with no __init__.py
            on_disk = importlib.machinery.PathFinder.find_spec(fullname, path)
            return on_disk or importlib.machinery.ModuleSpec(fullname, None, is_package=True)
        return None

    def get_filename(self, fullname: str) -> str:
        return self.modules[fullname].path

    def get_data(self, path: str) -> bytes:
        texts = {source.path: source.text for source in self.modules.values()}
        return texts[path] if path in texts else Path(path).read_bytes()
