"""Playing a job. This file decides the stored numbers, so it is part of every key."""

import contextlib
import copy
import functools
import time
from typing import Any

import gymnasium as gym
import numpy as np

import ns_agents
from ns_agents.core.agent import model_of
from ns_agents.core.run import alters_play
from ns_agents.core.traits import traits
from ns_agents.planning.returns import ReturnDistribution
from ns_bench.execution import payments
from ns_bench.execution.jobs import DIAGNOSTIC, Job, Record
from ns_bench.execution.tasks import noise_seeds, seed_generators
from ns_bench.experiment import catalogue
from ns_envs.scoring import scorer_of
from ns_envs.wrappers.stack import layers, stated_horizon

CURVE_POINTS = 400
POINTS_PER_SEGMENT = 50
MAX_CURVE_POINTS = 5000
REFERENCE_RUNS = 8
EPISODES = 200
CVAR_LEVEL = 0.05


def make_agent(job: Job, env: gym.Env, seed: int) -> Any:
    assert job.agent is not None
    given: dict[str, Any] = {"folder": job.folder} if job.folder else {}
    if stated_horizon(env) is None and "horizon" in catalogue.agent_keywords(job.agent):
        given["horizon"] = job.task.horizon
    agent = job.agent if catalogue.is_built_in(job.agent) else catalogue.agent_class(job.agent)
    seen = job.task.wrap(env, job.wrappers)
    return ns_agents.make(agent, seen, seed=seed, **given | copy.deepcopy(job.params))


def play(job: Job, env: gym.Env) -> Record:
    """The run of the job's agent."""
    seed_generators(job.seed, stream=1)  # so that an agent that draws from a shared one is repeatable too
    env.action_space.seed(noise_seeds(job.seed, 3, stream=1)[2])
    start, mdp, env = time.perf_counter(), model_of(env), payments.checked(env)
    curves: dict[str, Any] = {}
    if mdp and mdp.setting == "one episode":
        law, exact = _return_law(job, env)
        kept = {"law_values": law.values, "law_chances": law.probabilities, "law_is_exact": exact}
        facts = _return_statistics(law) | kept
    else:
        curves, facts = _one_run(job, env)
    return Record(curves, facts | {"seconds": time.perf_counter() - start})


def references(job: Job, env: gym.Env) -> Record:
    """The series of the scorer's reference agents on the bare task, each averaged over noise."""
    start, scorer, bare = time.perf_counter(), scorer_of(env), env.unwrapped
    steps, switches = _steps(job, env), _switches(env)
    gathered: dict[str, list[np.ndarray]] = {}
    for name in scorer.references:
        for noise in noise_seeds(job.seed, REFERENCE_RUNS):
            solve = not (scorer.optimum_is_shared and gathered)
            agent = ns_agents.make(name, bare, seed=noise)
            run = ns_agents.run(agent, bare, seed=noise, record_every=int(steps[1]), regret=solve)
            curves = _sums(run, steps)
            if "regret" in curves:
                gathered.setdefault("optimal", []).append(curves["earned"] + curves["regret"])
            elif not solve:
                curves["regret"] = gathered["optimal"][0] - curves["earned"]
            for series in curves.keys() - {"earned"}:
                gathered.setdefault(f"{name}_{series}", []).append(curves[series])
    means = {name: np.mean(curves, axis=0) for name, curves in sorted(gathered.items())}
    facts = scorer.facts(means) | {"steps": steps, "change_points": switches}
    return Record(means, facts | {"seconds": time.perf_counter() - start})


def _play(job: Job, agent: Any, env: gym.Env, seed: int, **options: Any) -> ns_agents.Run:
    wrap = functools.partial(job.task.wrap, wrappers=job.wrappers) if job.wrappers else None
    return ns_agents.run(agent, env, seed, horizon=_horizon(job, env), wrap=wrap, **options)


def _one_run(job: Job, env: gym.Env) -> tuple[dict[str, Any], dict[str, Any]]:
    steps, scorer = _steps(job, env), scorer_of(env)
    solve = not scorer.optimum_is_shared or bool(job.folder)  # an agent that keeps logs can log its regret
    options = {"record_every": int(steps[1]), "diagnostics": len(steps), "regret": solve}
    run = _play(job, make_agent(job, env, job.seed), env, job.seed, **options)
    curves, facts = _sums(run, steps), {"steps": steps}
    if scorer.optimum_is_shared:
        curves.pop("regret", None)  # it follows from the references' `optimal`
    for name, values in run.diagnostics.items():
        curves[DIAGNOSTIC + name] = curve = np.full(len(steps), np.nan)
        curve[np.searchsorted(steps, run.diagnostic_steps, "right") - 1] = values
    if run.returns is not None:
        returns, ends = run.returns, run.episode_ends + 1
        if not len(returns):  # one episode outlasted the run
            returns, ends = run.earned[-1:], steps[-1:]
        elif not scorer.mdp and len(returns) > 1 and ends[-1] == steps[-1]:  # the horizon may have cut it
            returns, ends = returns[:-1], ends[:-1]
        place = np.searchsorted(steps[:-1], ends)
        with np.errstate(invalid="ignore"):
            curves["return"] = np.bincount(place, returns, len(steps)) / np.bincount(place, None, len(steps))
        facts |= _return_statistics(_sampled(returns))
    return curves, facts


def _return_law(job: Job, env: gym.Env) -> tuple[ReturnDistribution, bool]:
    """The law, and whether it is exact. Where a run is a single episode, one is too few for a tail mean."""
    agent = make_agent(job, env, job.seed)
    if traits(type(agent)).deterministic and not job.wrappers and not alters_play(env):
        with contextlib.suppress(ValueError):  # no planner of ours, or too many outcomes to list
            return ns_agents.return_distribution(agent, env), True
    runs = (_play(job, make_agent(job, env, seed), env, seed) for seed in noise_seeds(job.seed, EPISODES))
    returns: list[Any] = [run.returns for run in runs]
    return _sampled(np.concatenate(returns)), False


def _horizon(job: Job, env: gym.Env) -> int:
    return stated_horizon(env) or job.task.horizon


def _switches(env: gym.Env) -> np.ndarray:
    """The change points, unless they are too many for a stored curve to show a recovery between them."""
    clocks = [layer for layer in layers(env) if getattr(layer, "keeps_clock", False)]
    drifting = model_of(env) or next((clock for clock in clocks if not clock.always_rewinds), None)
    points = np.asarray(drifting.change_points() if drifting else [], dtype=float)
    return points if len(points) <= MAX_CURVE_POINTS // 10 else points[:0]


def _steps(job: Job, env: gym.Env) -> np.ndarray:
    """The numbers of steps after which curves are stored, from 0 to the horizon."""
    horizon = _horizon(job, env)
    points = np.clip(POINTS_PER_SEGMENT * (len(_switches(env)) + 1), CURVE_POINTS, MAX_CURVE_POINTS)
    return np.append(np.arange(0, horizon, max(1, horizon // int(points))), horizon).astype(float)


def _sums(run: ns_agents.Run, steps: np.ndarray) -> dict[str, np.ndarray]:
    """Each running sum at `steps`. Regret in the episodic setting is known only where episodes end."""
    known: dict[str, Any] = {name: (run.times, values) for name, values in run.series.items()}
    if run.regret is not None:
        known["regret"] = run.regret_times, run.regret
    return {name: np.interp(steps, np.append(0, t + 1), np.append(0.0, x)) for name, (t, x) in known.items()}


def _sampled(returns: Any) -> ReturnDistribution:
    return ReturnDistribution(np.sort(returns), np.full(len(returns), 1 / len(returns)))


def _return_statistics(law: ReturnDistribution) -> dict[str, Any]:
    return {"mean_return": law.mean, "cvar_return": law.cvar(CVAR_LEVEL)}
