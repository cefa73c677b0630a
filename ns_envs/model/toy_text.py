"""Gymnasium's toy-text environments, switched or blended through their transition tables."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ns_envs import checks
from ns_envs.model import inputs, sources
from ns_envs.model.tables import Tables, make_tables

DEFAULT_EPISODES = 1000
DEFAULT_EPISODE_LENGTH = 100
_HARMLESS_WRAPPERS = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)

Table = dict[int, dict[int, list[tuple[float, int, float, bool]]]]  # P[s][a]: (chance, s', reward, done)


def model_arguments(
    envs: Sequence[gym.Env | str],
    times: Any = None,
    horizon: int | None = None,
    *,
    interpolate: bool = False,
    episode_length: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The arguments of the model that `NonStationaryMDP.from_gymnasium` describes."""
    if not isinstance(envs, list | tuple) or not envs:
        raise ValueError(f"envs={envs!r} is not allowed: give a list of toy-text environments or IDs.")
    made = [gym.make(env) if isinstance(env, str) else env for env in envs]
    bare = [_bare(env, f"envs[{k}]") for k, env in enumerate(made)]
    for k, env in enumerate(bare):
        if (env.observation_space, env.action_space) != (bare[0].observation_space, bare[0].action_space):
            raise ValueError(
                f"envs[{k}] has {env.observation_space.n} states and {env.action_space.n} actions, unlike "
                f"envs[0] with {bare[0].observation_space.n} and {bare[0].action_space.n}. Make them equal."
            )
    if episode_length is None:
        episode_length = getattr(made[0].spec, "max_episode_steps", None) or DEFAULT_EPISODE_LENGTH
    length = checks.integer("episode_length", episode_length, 1)
    horizon = checks.integer("horizon", DEFAULT_EPISODES * length if horizon is None else horizon, 1)
    if times is None:
        times = np.linspace(0, horizon - length * bool(interpolate), len(bare), endpoint=bool(interpolate))

    start = options.pop("start") if "start" in options else _common_start(bare)
    tables, terminal = _tables([env.P for env in bare], np.flatnonzero(start) if np.ndim(start) else [start])
    if np.ndim(start) and len(start) + 1 == len(tables.row_of):
        start = np.append(start, 0)
    source = sources.Snapshots(tables, inputs.snapshot_times(times, len(bare)), bool(interpolate))
    return dict(
        source=source, horizon=horizon, start=start, terminal=terminal, episode_length=length, **options
    )


def _bare(env: Any, name: str) -> Any:
    while isinstance(env, gym.Wrapper):
        if not isinstance(env, _HARMLESS_WRAPPERS):
            raise ValueError(
                f"{name} is wrapped in {type(env).__name__}, whose effect is not in the transition table. "
                "Pass env.unwrapped, and wrap the environment that you make from this model."
            )
        env = env.env
    if not isinstance(getattr(env, "P", None), dict):
        raise ValueError(
            f"{name} ({type(env).__name__}) has no transition table P. "
            "For other environments use ns_envs.wrappers.DriftParameters, which has no oracles."
        )
    if getattr(env, "fickle_passenger", False):
        raise ValueError(f"{name} has fickle_passenger=True, which its table leaves out. Turn it off.")
    return env


def _common_start(envs: list[Any]) -> np.ndarray:
    starts: list[Any] = [getattr(env, "initial_state_distrib", None) for env in envs]
    if starts[0] is None or not all(np.array_equal(start, starts[0]) for start in starts):
        raise ValueError(
            "The environments do not share one initial_state_distrib. "
            "Give start=, a state or a distribution over states."
        )
    return starts[0]


def _tables(given: list[Table], start_states: Any) -> tuple[Tables, list[int]]:
    """Each outcome stays an entry of its own, since two may share a next state and differ in reward."""
    terminal = _terminal_states(given, start_states)
    if terminal is None:
        end = len(given[0])
        given, terminal = [_ending_in(end, table) for table in given], [end]
    n_states, n_actions = len(given[0]), len(given[0][0])
    rows = [table[s][a] for table in given for s in range(n_states) for a in range(n_actions)]
    chance, successor, reward, _ = np.array([outcome for row in rows for outcome in row], float).T
    lengths = np.array([len(row) for row in rows])
    shape = (len(given), n_states, n_actions)
    chance = inputs.normalised(
        chance,
        np.append(0, lengths.cumsum()),
        lambda row: "envs[{}].P[{}][{}]".format(*np.unravel_index(row, shape)),
    )
    if not (np.isin(successor, range(n_states)).all() and np.isfinite(reward).all()):
        raise ValueError(f"Each table needs finite rewards, and next states from 0 to {n_states - 1}.")
    row_of = np.arange(n_states * n_actions).reshape(n_states, n_actions)
    tables = make_tables(row_of, successor, chance, payoff=reward, row_lengths=lengths.reshape(shape[0], -1))
    return tables, terminal


def _terminal_states(given: list[Table], start_states: Any) -> list[int] | None:
    """The states in which episodes end, or None if an episode can also go on from one of them."""
    going_on, ending = set(start_states), set()
    frontier = list(going_on)
    while frontier:
        state = frontier.pop()
        for row in (row for table in given for row in table.get(state, {}).values()):
            for _, successor, _, done in row:
                if done:
                    ending.add(int(successor))
                elif successor not in going_on:
                    going_on.add(successor)
                    frontier.append(successor)
    return None if going_on & ending else sorted(ending)


def _ending_in(end: int, table: Table) -> Table:
    rerouted = {
        state: {a: [(p, end if done else s, r, done) for p, s, r, done in row] for a, row in rows.items()}
        for state, rows in table.items()
    }
    return rerouted | {end: {action: [(1.0, end, 0.0, True)] for action in table[0]}}
