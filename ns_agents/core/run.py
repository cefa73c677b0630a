"""`run`: play an agent on an environment for one horizon."""

import pkgutil
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from ns_agents.core.agent import Agent
from ns_agents.core.compiled import CHARGES
from ns_agents.core.record import Observer, Recorder, Run
from ns_agents.core.recorded import Recorded, step_bytes
from ns_agents.core.traits import check_costs, is_sb3
from ns_envs import checks
from ns_envs.model.sources import BLOCK_STEPS
from ns_envs.model.task import model_of
from ns_envs.scoring import scorer_of
from ns_envs.wrappers import guards
from ns_envs.wrappers.stack import layers, stated_horizon

CHUNK_SECONDS = 0.02  # Ctrl-C is heard only between calls into compiled code
TOLD_KEYS = {"constrained": CHARGES, "sees_opponent": ("opponent_action",)}  # of info, by an agent's trait
TRANSPARENT_WRAPPERS = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


def run(
    agent: Any,
    env: gym.Env,
    seed: int = 0,
    *,
    record_every: int = 1,
    regret: bool = True,
    checkpoints: Any = 0,
    diagnostics: int = 400,
    horizon: int | None = None,
    wrap: Callable[[gym.Env], gym.Env] | None = None,
) -> Run:
    """Reset `env` with `seed` and play `agent` on it up to the horizon. The agent is never reset.

    Args:
        record_every: Keep every n-th step, and the last. Episodes are always all kept.
        regret: False skips J*_t. Environments without a model, and the bridge, have no regret.
        checkpoints: How many times, evenly spaced, or at which times to read `agent.policy()`.
        diagnostics: About how many times to read `agent.diagnostics()`, if there is one, at recorded steps.
        horizon: The number of steps on an environment without a model; by default the agent's, or else
            that of `DriftParameters`.
        wrap: Puts the agent's own wrappers around the environment. Play is scored beneath them.
    """
    seed, every = checks.integer("seed", seed), checks.integer("record_every", record_every, 1)
    if is_sb3(type(agent)):
        from ns_agents.deep.sb3 import adopt

        agent = adopt(agent)
    scorer = scorer_of(env)
    _check_agent(agent, env, scorer.mdp)
    horizon = _horizon_of(agent, env, scorer.mdp, horizon)
    recorder = Recorder(scorer, horizon, every, regret, step_bytes(env, scorer.mdp))
    scorer.follow(env.unwrapped, regret)
    readings = checks.integer("diagnostics", diagnostics)
    observer = Observer(agent, horizon, checkpoints, readings and every * max(recorder.slots // readings, 1))
    if wrap is None and _can_compile(agent, env):
        _check_spaces(agent, env)
        end = _play_compiled(agent, env, seed, recorder, observer)
    else:
        recorded = Recorded(env, seed, recorder, alters_play(env))
        seen = wrap(recorded) if wrap else recorded
        _check_spaces(agent, seen)
        (_train if hasattr(agent, "train_on") else _play_in_python)(agent, seen, recorded, observer)
        end = recorded.t
    observer.read(end, last=True)
    return recorder.result(observer)


def _play_compiled(agent: Any, env: Any, seed: int, recorder: Recorder, observer: Observer) -> int:
    env.reset(seed=seed)
    core, length = env.unwrapped, 8
    while core.cursors["live"][0] and (t := core.t) < core.mdp.horizon:
        if t >= observer.due:
            observer.read(t)
        _, end, _ = core.world_around(t)  # built here, so that it is not timed
        stop = min(end, core.mdp.horizon, t + length, agent.prepare(t), observer.due)
        began = time.perf_counter()
        chunk = agent.advance(core, stop)
        elapsed = time.perf_counter() - began
        length = min(1 + int(len(chunk.time) * CHUNK_SECONDS / (elapsed + 1e-7)), 4 * length, BLOCK_STEPS)
        recorder.add(chunk)
    return core.t


def _play_in_python(agent: Any, env: gym.Env, clock: Recorded, observer: Observer) -> None:
    takes_time = "t" in checks.keywords(agent.act)
    told = [name for trait, names in TOLD_KEYS.items() if getattr(agent, trait, False) for name in names]
    state, _ = env.reset()
    while not clock.finished:
        if clock.t >= observer.due:
            observer.read(clock.t)
        action = agent.act(state, t=clock.t) if takes_time else agent.act(state)
        next_state, reward, terminated, truncated, info = env.step(action)
        if told:
            agent.observe(state, action, reward, next_state, terminated, truncated, **_picked(info, told))
        else:
            agent.observe(state, action, reward, next_state, terminated, truncated)
        state = env.reset()[0] if (terminated or truncated) and not clock.finished else next_state


def _picked(info: dict[str, Any], names: list[str]) -> dict[str, Any]:
    if lacking := [name for name in names if name not in info]:
        raise ValueError(
            f"The agent asks for it, but a step's info has no {lacking[0]!r}. Add it in a wrapper."
        )
    return {name: info[name] for name in names}


def _train(agent: Any, env: Any, clock: Recorded, observer: Observer) -> None:
    """Hand control to an agent with its own loop, which must call `proceed` after each step."""

    def proceed() -> bool:
        if clock.t >= observer.due and not clock.finished:
            observer.read(clock.t)
        return not clock.finished

    env.totals = clock.totals  # wrappers forward no attribute
    proceed()
    agent.train_on(env, observer.horizon, proceed)
    if not clock.finished:
        raise RuntimeError(
            f"{type(agent).__name__} stopped training at step {clock.t} of {observer.horizon}. "
            "Step the environment that train_on is given until proceed() returns False."
        )


def _check_agent(agent: Any, env: gym.Env, mdp: Any) -> None:
    plays = hasattr(agent, "train_on") or (hasattr(agent, "act") and hasattr(agent, "observe"))
    if not plays or isinstance(agent, type):
        raise ValueError(f"{agent!r} is not an agent with act and observe. Build one with ns_agents.make.")
    check_costs(type(agent), mdp)
    if mdp:
        guards.refuse_time_limit(env)
    if hasattr(agent, "check_model"):
        agent.check_model(mdp)


def _check_spaces(agent: Any, env: gym.Env) -> None:
    compiled = isinstance(agent, Agent) and hasattr(agent, "advance")
    if compiled and agent.spaces != (env.observation_space, env.action_space):
        raise ValueError(
            f"The agent was made for the spaces {agent.spaces}, but the environment has "
            f"{(env.observation_space, env.action_space)}. Make the agent from this environment."
        )


def _horizon_of(agent: Any, env: gym.Env, mdp: Any, given: int | None) -> int:
    if mdp and given not in (None, mdp.horizon):
        raise ValueError(f"horizon={given} differs from the model's {mdp.horizon}. Pass it to gym.make.")
    horizon = mdp.horizon if mdp else given
    if horizon is None:
        horizon = getattr(agent, "horizon", None) or stated_horizon(env)
    if horizon is None:
        raise ValueError("This environment does not state a horizon. Pass horizon= to run.")
    return checks.integer("horizon", horizon, 1)


def _can_compile(agent: Any, env: gym.Env) -> bool:
    """Whether the compiled loop would skip no code of the user's."""
    if not isinstance(agent, Agent) or not agent.compiles_on(env.unwrapped):
        return False
    modules = (getattr(method, "__module__", "") for method in (agent.act, agent.observe))
    built_in = all(str(module).startswith("ns_agents.") for module in modules)
    return built_in and not alters_play(env)


def alters_play(env: gym.Env) -> bool:
    """Whether a wrapper or a subclass may make play differ from what the model says."""
    plain = all(type(layer) in TRANSPARENT_WRAPPERS for layer in layers(env))
    stepper = getattr(model_of(env), "environment", None)
    return not (plain and stepper and type(env.unwrapped) is pkgutil.resolve_name(stepper))
