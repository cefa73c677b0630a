"""Turns an experiment into keyed jobs, and checks them before any work starts."""

import contextlib
import dataclasses
import inspect
import logging
import re
import sys
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from ns_agents.core.agent import model_of
from ns_agents.core.recorded import CUT_SHORT
from ns_agents.core.traits import check_supported, is_sb3, traits
from ns_bench.execution import measure, payments, tasks
from ns_bench.execution.jobs import Context, Job
from ns_bench.execution.tasks import File, Task, Wrapping
from ns_bench.experiment import catalogue
from ns_bench.experiment.code import CORE, digest, is_users, package_digest, versions
from ns_bench.experiment.description import Entry, Experiment
from ns_bench.experiment.fingerprints import Fingerprints, Reader, model_digest
from ns_bench.results.manifest import Pair
from ns_envs import checks
from ns_envs.scoring import scorer_of
from ns_envs.traces import recent
from ns_envs.wrappers.guards import refuse_time_limit
from ns_envs.wrappers.stack import layers, stated_horizon


class Built(NamedTuple):
    """What building a task for one seed showed."""

    task: Task
    key: str
    model: str | None
    facts: dict[str, Any]  # for the task's record
    reveals: set[str]


class Plan:
    """Keys a run by the task as it was built, by the agent's code and values, and by versions."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self.prints = Fingerprints()
        self._files: dict[str, bytes] = {}
        self._envs: dict[str, tuple[Entry, dict[str, Any], dict[str, Any]]] = {}  # with options and a record
        self._built: dict[tuple[str, int], Built] = {}
        self._agents: dict[str, Entry] = {}
        self._classes: dict[Any, dict[str, Any]] = {}
        self._reveals: dict[tuple[str, str], set[str]] = {}
        loop = [self.prints.code.module(name) for name in ("ns_envs", "ns_agents.core.run")]
        self._core = digest([loop, package_digest(measure.__name__), package_digest(tasks.__name__)])

    def pairs(self, experiment: Experiment, command: str = "") -> list[Pair]:
        agents = [(agent, self._agent(agent)) for agent in experiment.agents]
        pairs = []
        for env in experiment.envs:
            self._add_env(env)
            for agent, record in (item for item in agents if item[0].runs_on(env)):
                built = {
                    seed: self._build(env.label, seed) for seed in sorted(agent.seeds or experiment.seeds)
                }
                keys = {seed: (digest([b.key, record["digest"]]), b.key) for seed, b in built.items()}
                first = next(iter(built.values()))
                reveals = first.reveals | self._revealed_to(agent, env.label, first.task)
                told = {"told": _told(record["told"], reveals)}
                pairs.append(Pair(self._envs[env.label][2] | first.facts, record | told, keys, [command]))
        return pairs

    def task_key(self, label: str, seed: int) -> str | None:
        """The key that a task of this plan has for any seed; None if it cannot be built for that seed."""
        with contextlib.suppress(ValueError):
            return self._build(label, seed).key
        return None

    def jobs(self, pairs: list[Pair], folder: Path, done: Container[str] = ()) -> list[Job]:
        """A job for each run and each MDP's references not yet `done`, with an MDP's jobs together."""
        by_task: dict[str, dict[str, Job]] = {}
        for pair in pairs:
            for seed, (run, references) in pair.keys.items():
                for key in (references, run):
                    if key not in done and key not in by_task.setdefault(references, {}):
                        by_task[references][key] = self._job(pair, seed, key, folder)
        return [job for jobs in by_task.values() for job in jobs.values()]

    def context(self, timeout: float | None, kept_mdps: int = 1) -> Context:
        timeout = timeout if timeout is None else checks.number("timeout", timeout, 0, 1e6, above=True)
        path = [str(Path(folder).resolve()) for folder in sys.path]
        traces = recent.readings_of(self._files.values())
        return Context(dict(self.prints.code.users), self._files, path, kept_mdps, timeout, traces=traces)

    def validate(self, jobs: list[Job]) -> None:
        """Build each task again, and each agent on it. Only the signature of a user's own agent is tried."""
        by_task: dict[str, dict[str, Job]] = {}
        for job in jobs:
            label = job.settings.get("agent", {}).get("label")
            by_task.setdefault(job.settings["env"]["label"], {}).setdefault(label, job)
        for task, firsts in by_task.items():
            with _blaming(task):
                env = self._rebuilt(next(iter(firsts.values())))
            for label, job in firsts.items():
                with _blaming(f"{label} on {task}"):
                    _check_agent(job, env)
            with _blaming(task):
                payments.try_out(env)

    def _rebuilt(self, job: Job) -> gym.Env:
        env = job.task.build(self._files)
        if mdp := model_of(env):
            refuse_time_limit(env)
            if model_digest(mdp) != job.model:
                raise ValueError("it builds another model each time. Draw the model from drift_seed.")
        return env

    def _job(self, pair: Pair, seed: int, key: str, folder: Path) -> Job:
        built = self._built[pair.env["label"], seed]
        settings: dict[str, Any] = {"env": pair.env, "seed": seed, "versions": versions(CORE)}
        if key == pair.keys[seed][1]:
            return Job(key, built.key, built.task, built.model, seed, settings)
        agent = self._agents[pair.agent["digest"]]
        settings |= {"agent": pair.agent, "versions": self._class(agent.target)["versions"]}
        own = None
        if "folder" in catalogue.agent_keywords(agent.target) and "folder" not in agent.options:
            task, name = (re.sub(r"[^\w=]+", "-", catalogue.short(x))[:60].strip("-") for x in pair.labels)
            settings["folder"] = Path("runs", task, name, f"seed-{seed}-{key[:8]}").as_posix()
            own = str((folder / settings["folder"]).resolve())
        player = agent.target, agent.options, _wrappings(agent), own
        return Job(key, built.key, built.task, built.model, seed, settings, *player)

    def _add_env(self, env: Entry) -> None:
        if env.label in self._envs:
            return
        options, shown = dict(env.options), dict(env.options)
        if isinstance(trace := options.get("trace"), Path):
            if not trace.is_file():
                raise ValueError(f"{env.label}: there is no trace file {trace}.")
            content = trace.read_bytes()
            options["trace"] = file = File(trace.name, digest(content))
            self._files[file.digest], shown["trace"] = content, " ".join(file)
        if not catalogue.has_own_horizon(catalogue.env_spec(env.target)):
            with _blaming(env.label):
                horizon = checks.integer("horizon", options.get("horizon", self.horizon), 1)
            options["horizon"] = shown["horizon"] = horizon
        self._envs[env.label] = env, options, self._record(env, env.target, shown) | {"group": env.group}

    def _build(self, label: str, seed: int) -> Built:
        if (label, seed) not in self._built:
            entry, options, record = self._envs[label]
            with _blaming(label):
                task = _task(entry, options, seed, self.horizon)
                with contextlib.closing(task.build(self._files)) as env:
                    mdp, stack = model_of(env), list(layers(env))
                    model = model_digest(mdp) if mdp else None
                    simulators = [type(value) for value in vars(env.unwrapped).values()]  # for their versions
                    state = self.prints.of([env, simulators], {id(mdp): str(model)})
            if not any(label == known for known, _ in self._built):
                # What these modules do is in `state`, but the workers need their text.
                for name in filter(is_users, [task.module, *Reader(vars(task.spec)).modules]):
                    self.prints.code.module(name)
            players = [*scorer_of(env).references, *(mdp.agents.values() if mdp else ())]
            references = [self._class(name)["code"] for name in players]
            given = [record["options"], record.get("wrappers"), task.horizon]
            key = digest([entry.target, given, seed, state, references, self._core, versions(CORE)])
            facts = {"horizon": stated_horizon(env) or task.horizon, "note": mdp.note if mdp else ""}
            if facts["horizon"] != entry.options.get("horizon", facts["horizon"]):
                raise ValueError(f"{label}: it has a horizon of its own, {facts['horizon']}. Give no other.")
            self._built[label, seed] = Built(task, key, model, facts, _revealed(stack))
        return self._built[label, seed]

    def _revealed_to(self, agent: Entry, label: str, task: Task) -> set[str]:
        """What an agent's wrappers reveal once they are built: one of them may apply others."""
        if not (wrappings := _wrappings(agent)):
            return set()
        if (key := (label, digest(self.prints.plain(agent.wrappers)))) not in self._reveals:
            with _blaming(f"{agent.label} on {label}"), contextlib.closing(task.build(self._files)) as env:
                stack = list(layers(task.wrap(env, wrappings)))
            self._reveals[key] = _revealed([*stack, *(wrapping.wrapper for wrapping in wrappings)])
        return self._reveals[key]

    def _agent(self, agent: Entry) -> dict[str, Any]:
        facts = self._class(agent.target)
        record = self._record(agent, facts["name"], agent.options) | facts["declared"]
        record["per_task"] = agent.envs is not None
        given = [agent.options, [(w.wrapper, w.options) for w in _wrappings(agent)]]
        ours = catalogue.is_built_in(agent.target) or is_sb3(catalogue.agent_class(agent.target))
        settings = [{} if ours else agent.options, *(wrapping.options for wrapping in _wrappings(agent))]
        paths = self.prints.named_paths([list(table.values()) for table in settings])
        record["digest"] = digest([facts, self.prints.of(given), paths])
        self._agents[record["digest"]] = agent
        return record

    def _record(self, entry: Entry, name: str, options: dict[str, Any]) -> dict[str, Any]:
        given = {"swept": entry.swept, "options": options, "wrappers": entry.wrappers}
        return {"label": entry.label, "name": name, "series": entry.series} | self.prints.plain(given)

    def _class(self, target: str | type) -> dict[str, Any]:
        if target not in self._classes:
            cls = catalogue.agent_class(target)
            found = traits(cls)
            classes = [cls, catalogue.agent_class("ppo")] if is_sb3(cls) else [cls]
            modules = {
                base.__module__ for c in classes for base in c.__mro__ if base.__module__ != "builtins"
            }
            if isinstance(target, str) and not catalogue.is_built_in(target):
                modules.add(target.rpartition(":")[0])  # It may only import the class.
            self._classes[target] = {
                "name": target if isinstance(target, str) else f"{cls.__module__}:{cls.__qualname__}",
                "declared": {
                    "told": "reference" if found.kind == "reference" else found.told,
                    "kind": found.kind,
                    "gradual": found.assumes_gradual_change,
                },
                "versions": versions(CORE + found.packages),
                "code": digest([self.prints.of(cls), [self.prints.code.module(m) for m in sorted(modules)]]),
            }
        return self._classes[target]


def _task(entry: Entry, options: dict[str, Any], seed: int, horizon: int) -> Task:
    """An environment gets `horizon` and `drift_seed` if it takes them; otherwise only its wrappers do."""
    spec, shared = catalogue.env_spec(entry.target), {"horizon": horizon, "drift_seed": seed}
    shared |= {name: checks.integer(name, options[name]) for name in shared.keys() & options.keys()}
    if not catalogue.has_own_horizon(spec):
        options = {name: value for name, value in options.items() if name not in shared}
    options = options | {name: shared[name] for name in sorted(catalogue.env_keywords(spec))}
    return Task(
        entry.target.rpartition(":")[0].removeprefix("__main__"), spec, options, _wrappings(entry), **shared
    )


def _wrappings(entry: Entry) -> tuple[Wrapping, ...]:
    return tuple(
        Wrapping(catalogue.wrapper(table["name"]), {k: v for k, v in table.items() if k != "name"})
        for table in entry.wrappers
    )


def _revealed(wrappers: list[Any]) -> set[str]:
    return {wrapper.reveals for wrapper in wrappers if getattr(wrapper, "reveals", None)}


def _told(declared: str, reveals: set[str]) -> str:
    if declared == "reference" or not reveals:
        return declared
    return ", ".join([declared] * (declared != "nothing") + sorted(reveals))


@contextlib.contextmanager
def _blaming(label: str) -> Iterator[None]:
    logger = logging.getLogger("ns_envs")
    level = logger.level
    logger.setLevel(logging.ERROR)  # a task's note is shown once, not for every seed
    try:
        yield
    except (ValueError, TypeError, AssertionError, gym.error.Error) as error:  # SB3 checks by assertion.
        raise ValueError(f"{label}: {error}") from error
    finally:
        logger.setLevel(level)


def _check_agent(job: Job, env: gym.Env) -> None:
    if job.agent is None:
        return
    cls, seen = catalogue.agent_class(job.agent), job.task.wrap(env, job.wrappers)
    if model_of(env):
        refuse_time_limit(seen)
    elif any(isinstance(x, gym.wrappers.TimeLimit) and x not in layers(env) for x in layers(seen)):
        raise ValueError(f"it has a TimeLimit among its wrappers. {CUT_SHORT}")
    if catalogue.is_built_in(job.agent) or is_sb3(cls):
        measure.make_agent(dataclasses.replace(job, folder=None), env, job.seed)
        return
    check_supported(cls, model_of(env))
    if "**" not in (taken := checks.keywords(cls)):
        checks.known_names("parameter", job.params, [name for name in list(taken)[1:] if name != "seed"])
    supplied = dict.fromkeys({"folder", "horizon"} & taken.keys())
    try:
        inspect.signature(cls).bind(None, seed=0, **supplied | job.params)
    except TypeError as error:
        raise ValueError(
            f"it cannot be built as {cls.__name__}(env, seed=..., **params): {error}."
        ) from error
