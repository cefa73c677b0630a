"""What a worker does with a job. This file decides the stored numbers, so it is part of every key."""

import contextlib
import copy
import functools
import random
import sys
import tempfile
import time
from collections import OrderedDict
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import ns_agents
from ns_agents.planning.clock import ModelAgent
from ns_agents.planning.returns import ReturnDistribution
from ns_bench.execution.jobs import Context, File, Job
from ns_bench.experiment import catalogue

CURVE_POINTS = 400
POINTS_PER_SEGMENT = 50
MAX_CURVE_POINTS = 5000
REFERENCE_RUNS = 8
EPISODES = 200
CVAR_LEVEL = 0.05


class Lab:
    """Keeps the environments it built last, with whatever their models have cached."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._envs: OrderedDict[str, gym.Env] = OrderedDict()

    def do(self, job: Job) -> dict[str, Any]:
        env = self._envs.pop(job.mdp, None) or make_env(job, self._context.files)
        if job.agent is None:
            measured = _references(env, job.seed)
        elif catalogue.is_built_in(job.agent):
            _warm_up(job.agent)
            measured = _run(job, env)
        else:
            catalogue.agent_class(job.agent)  # Imported now: that is not timed, and it may bring in torch.
            measured = _run(job, _copied(env))
        self._envs[job.mdp] = env
        while len(self._envs) > self._context.kept_mdps:
            self._envs.popitem(last=False)
        return measured


def make_env(job: Job, files: dict[str, bytes]) -> gym.Env:
    options = dict(job.options)
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(trace := options.get("trace"), File):
            options["trace"] = Path(folder, trace.name)
            options["trace"].write_bytes(files[trace.digest])
        return gym.make(job.env, **options)


def make_agent(job: Job, env: gym.Env, seed: int) -> Any:
    assert job.agent is not None
    target = job.agent if catalogue.is_built_in(job.agent) else catalogue.agent_class(job.agent)
    return ns_agents.make(target, env, seed=seed, **copy.deepcopy(job.params))


@functools.cache
def _warm_up(name: str) -> None:
    """A tiny run, so that compiling and loading are not counted in the first real one's time."""
    env = gym.make("ns_envs/Queue-Lipschitz-v0", horizon=300)
    ns_agents.run(ns_agents.make(name, env), env, regret=False)


def _copied(env: gym.Env) -> gym.Env:
    """For a user's agent, so that nothing it sets reaches another run. What is solved stays shared."""
    twin = copy.deepcopy(env)
    twin.get_wrapper_attr("mdp").cache = env.get_wrapper_attr("mdp").cache
    return twin


def _run(job: Job, env: gym.Env) -> dict[str, Any]:
    mdp = env.get_wrapper_attr("mdp")
    _seed_globals(env, job.seed)
    start = time.perf_counter()
    if not mdp.has_regret:
        law = _return_law(job, env)
        return {"seconds": time.perf_counter() - start} | _return_statistics(law)
    steps, episodic = _steps(mdp), mdp.episode_length is not None
    agent = make_agent(job, env, job.seed)
    run = ns_agents.run(agent, env, seed=job.seed, record_every=_stride(mdp), regret=episodic)
    measured = {
        "seconds": time.perf_counter() - start,
        "steps": steps,
        "earned": _at(steps, run.times, run.earned),
    }
    if episodic:
        measured["regret"] = _at(steps, run.regret_times, run.regret)
        measured |= _return_statistics(_sampled(run.returns))
    return measured


def _return_law(job: Job, env: gym.Env) -> ReturnDistribution:
    """The returns on a task that has no regret."""
    agent = make_agent(job, env, job.seed)
    if not env.get_wrapper_attr("mdp").always_rewinds:
        return _sampled(ns_agents.run(agent, env, seed=job.seed).returns)
    # A run is a single episode, too few for a tail mean. A user's planner may be random, so it is sampled.
    if isinstance(agent, ModelAgent) and isinstance(job.agent, str) and catalogue.is_built_in(job.agent):
        with contextlib.suppress(ValueError):  # Too many outcomes to list.
            return ns_agents.return_distribution(agent, env)
    seeds = _noise_seeds(job.seed, EPISODES)
    returns: list[Any] = [ns_agents.run(make_agent(job, env, seed), env, seed=seed).returns for seed in seeds]
    return _sampled(np.concatenate(returns))


def _references(env: gym.Env, seed: int) -> dict[str, Any]:
    """The optimum's cumulative reward, and the regret of `random` and `oracle` averaged over noise."""
    mdp = env.get_wrapper_attr("mdp")
    if not mdp.has_regret:
        return {}
    start = time.perf_counter()
    steps, episodic = _steps(mdp), mdp.episode_length is not None
    optimal: list[np.ndarray] = []
    regrets: dict[str, list[np.ndarray]] = {"oracle": [], "random": []}
    for name, curves in regrets.items():
        for noise in _noise_seeds(seed, REFERENCE_RUNS):
            solve = (
                episodic or not optimal
            )  # Only an episode's optimum depends on the run, through its start.
            agent = ns_agents.make(name, env, seed=noise)
            run = ns_agents.run(agent, env, seed=noise, record_every=_stride(mdp), regret=solve)
            earned = _at(steps, run.times, run.earned)
            if solve:
                optimal.append(earned + _at(steps, run.regret_times, run.regret))
            curves.append(optimal[-1] - earned)
    return {
        "seconds": time.perf_counter() - start,
        "steps": steps,
        "optimal": np.mean(optimal, axis=0),
        "change_points": _switches(mdp),
    } | {f"{name}_regret": np.mean(curves, axis=0) for name, curves in regrets.items()}


def _seed_globals(env: gym.Env, seed: int) -> None:
    """So that an agent that draws from a shared generator is repeatable too."""
    for_python, for_numpy, for_space = _noise_seeds(seed, 3, stream=1)
    random.seed(for_python)
    np.random.seed(for_numpy)  # noqa: NPY002
    env.action_space.seed(for_space)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _noise_seeds(seed: int, n: int, stream: int = 0) -> list[int]:
    return np.random.SeedSequence(seed, spawn_key=[100 + stream]).generate_state(n).tolist()


def _switches(mdp: Any) -> np.ndarray:
    """The change points, unless they are too many for a stored curve to show a recovery between them."""
    points = np.asarray(mdp.change_points(), dtype=float)
    return points if len(points) <= MAX_CURVE_POINTS // 10 else points[:0]


def _stride(mdp: Any) -> int:
    points = np.clip(POINTS_PER_SEGMENT * (len(_switches(mdp)) + 1), CURVE_POINTS, MAX_CURVE_POINTS)
    return max(1, mdp.horizon // int(points))


def _steps(mdp: Any) -> np.ndarray:
    """The numbers of steps after which curves are stored, from 0 to the horizon."""
    return np.append(np.arange(0, mdp.horizon, _stride(mdp)), mdp.horizon).astype(float)


def _at(steps: np.ndarray, times: Any, cumulative: Any) -> np.ndarray:
    return np.interp(steps, np.append(0, times + 1), np.append(0.0, cumulative))


def _sampled(returns: Any) -> ReturnDistribution:
    return ReturnDistribution(np.sort(returns), np.full(len(returns), 1 / len(returns)))


def _return_statistics(law: ReturnDistribution) -> dict[str, float]:
    return {"mean_return": law.mean, "cvar_return": law.cvar(CVAR_LEVEL)}
