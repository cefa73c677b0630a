"""Turns an experiment into keyed jobs, and checks them before any work starts."""

import contextlib
import inspect
import sys
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, get_args

import gymnasium as gym

from ns_agents.core.agent import Told, model_of
from ns_agents.core.traits import is_sb3
from ns_bench.execution import measure
from ns_bench.execution.jobs import Context, File, Job
from ns_bench.experiment import catalogue
from ns_bench.experiment.description import Entry, Experiment
from ns_bench.experiment.fingerprints import CORE, DEEP, Code, digest, versions
from ns_bench.results.manifest import Pair
from ns_envs import NonStationaryMDP, checks


class Plan:
    """Fingerprints all that decides a task's or an agent's numbers: settings, data, code and versions."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self._code = Code()
        self._files: dict[str, bytes] = {}
        self._envs: dict[str, tuple[dict[str, Any], Entry, dict[str, Any]]] = {}
        self._agents: dict[str, Entry] = {}
        self._classes: dict[Any, dict[str, Any]] = {}
        self._references = digest([self._class(name)["code"] for name in ("random", "oracle")])

    def pairs(self, experiment: Experiment, command: str = "") -> list[Pair]:
        agents = [(agent, self._agent(agent)) for agent in experiment.agents]
        return [
            Pair(self._env(env), record, self._references, sorted(agent.seeds or experiment.seeds), [command])
            for env in experiment.envs
            for agent, record in agents
            if agent.runs_on(env)
        ]

    def jobs(self, pairs: list[Pair], done: Container[str] = ()) -> list[Job]:
        """A job for each run and each MDP's references not yet `done`, with an MDP's jobs together."""
        by_mdp: dict[str, dict[str, Job]] = {}
        for pair in pairs:
            for seed in pair.seeds:
                mdp = pair.reference_key(seed)
                for key in (mdp, pair.key(seed)):
                    if key not in done and key not in by_mdp.setdefault(mdp, {}):
                        by_mdp[mdp][key] = self._job(pair, seed, key, mdp)
        return [job for jobs in by_mdp.values() for job in jobs.values()]

    def context(self, kept_mdps: int = 1) -> Context:
        path = [str(Path(folder).resolve()) for folder in sys.path]
        return Context(dict(self._code.users), self._files, path, kept_mdps)

    def validate(self, jobs: list[Job]) -> None:
        """Build each task once, and each agent on it. Only the signature of a user's own agent is tried."""
        envs: dict[str, gym.Env] = {}
        tried = set()
        for job in sorted(jobs, key=lambda job: job.settings["env"]["label"]):
            task = job.settings["env"]["label"]
            if task not in envs:
                with _blaming(task):
                    envs = {task: measure.make_env(job, self._files)}
                    _model(envs[task])
            if job.agent is not None and (pair := (task, job.settings["agent"]["label"])) not in tried:
                tried.add(pair)
                cls = catalogue.agent_class(job.agent)
                with _blaming(f"{pair[1]} on {task}"):
                    if catalogue.is_built_in(job.agent) or is_sb3(cls):
                        measure.make_agent(job, envs[task], job.seed)
                    else:
                        _check_signature(cls, job.params)

    def _job(self, pair: Pair, seed: int, key: str, mdp: str) -> Job:
        _, env, options = self._envs[pair.env["label"]]
        if catalogue.takes_horizon(env.target):
            options = {"drift_seed": seed} | options
        settings = {"env": pair.env, "seed": seed}
        if key == mdp:
            return Job(key, mdp, env.target, options, seed, None, {}, settings | {"versions": versions(CORE)})
        agent = self._agents[pair.agent["digest"]]
        settings |= {"agent": pair.agent, "versions": self._class(agent.target)["versions"]}
        return Job(key, mdp, env.target, options, seed, agent.target, agent.options, settings)

    def _env(self, env: Entry) -> dict[str, Any]:
        if env.label not in self._envs:
            options = dict(env.options)
            if isinstance(trace := options.get("trace"), Path):
                if not trace.is_file():
                    raise ValueError(f"{env.label}: there is no trace file {trace}.")
                content = trace.read_bytes()
                self._files[digest(content)] = content
                options["trace"] = File(trace.name, digest(content))
            with _blaming(env.label):
                if catalogue.takes_horizon(env.target):
                    options["horizon"] = horizon = checks.integer(
                        "horizon", options.get("horizon", self.horizon), 1
                    )
                else:
                    horizon = _model(gym.make(env.target, **options)).horizon
            shown = options | (
                {"trace": f"{trace.name} {digest(content)}"} if isinstance(trace, Path) else {}
            )
            record = self._record(env, env.target, shown) | {"horizon": horizon}
            module = env.target.rpartition(":")[0]
            code = [self._code.package("ns_envs"), module and self._code.module(module), versions(CORE)]
            record["digest"] = digest([env.target, record["options"], code])
            self._envs[env.label] = record, env, options
        return self._envs[env.label][0]

    def _agent(self, agent: Entry) -> dict[str, Any]:
        facts = self._class(agent.target)
        record = self._record(agent, facts["name"], agent.options)
        record |= {"told": facts["told"], "kind": facts["kind"], "per_task": agent.envs is not None}
        record["digest"] = digest([facts, record["options"]])
        self._agents[record["digest"]] = agent
        return record

    def _record(self, entry: Entry, name: str, options: dict[str, Any]) -> dict[str, Any]:
        plain = self._code.plain
        return {"label": entry.label, "name": name, "series": entry.series} | plain(
            {"swept": entry.swept, "options": options}
        )

    def _class(self, target: str | type) -> dict[str, Any]:
        if target not in self._classes:
            cls, kind = catalogue.agent_class(target), catalogue.kind(target)
            told = checks.choice(f"{cls.__name__}.told", getattr(cls, "told", "nothing"), get_args(Told))
            code = [
                self._code.of(cls),
                self._code.module("ns_agents.core.run"),
                self._code.module(measure.ReturnDistribution.__module__),
                self._code.file(measure.__name__),
            ]
            if isinstance(target, str) and not catalogue.is_built_in(target):
                code.append(self._code.module(target.rpartition(":")[0]))  # It may only import the class.
            self._classes[target] = {
                "name": target if isinstance(target, str) else f"{cls.__module__}:{cls.__qualname__}",
                "told": "reference" if kind == "reference" else told,
                "kind": kind,
                "code": digest(code),
                "versions": versions(CORE + DEEP if catalogue.uses_sb3(target) else CORE),
            }
        return self._classes[target]


@contextlib.contextmanager
def _blaming(label: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, AssertionError, gym.error.Error) as error:  # SB3 checks by assertion.
        raise ValueError(f"{label}: {error}") from error


def _check_signature(cls: type, params: dict[str, Any]) -> None:
    signature = inspect.signature(cls)
    if not any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
        checks.known_names(
            "parameter", params, [name for name in list(signature.parameters)[1:] if name != "seed"]
        )
    try:
        signature.bind(None, seed=0, **params)
    except TypeError as error:
        raise ValueError(
            f"it cannot be built as {cls.__name__}(env, seed=..., **params): {error}."
        ) from error


def _model(env: gym.Env) -> NonStationaryMDP:
    if mdp := model_of(env):
        return mdp
    raise ValueError("it has no `mdp`, so no exact regret. See NonStationaryMDP.from_gymnasium.")
