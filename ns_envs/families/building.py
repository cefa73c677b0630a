"""From an ID's options to its model."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

from ns_envs import checks
from ns_envs.families.kit import kinds, regimes
from ns_envs.families.kit.description import Description, FamilyMDP, Route, Routed, Scheduled
from ns_envs.families.kit.numbering import shuffled
from ns_envs.families.kit.parameters import Parameters
from ns_envs.families.kit.traced import TRACE_OPTIONS, traced_rate
from ns_envs.model.base import checked_episode_length
from ns_envs.model.costs import bound_limit
from ns_envs.model.sources import Source
from ns_envs.model.task import MAX_HORIZON

DEFAULT_HORIZON = 100_000
COMMON_OPTIONS = [
    "horizon",
    "drift_seed",
    "episode_length",
    "reward_noise",
    "shuffle",
    "changes",
    "render_mode",
]
ROUTES: dict[str, Callable[..., Route]] = {
    "Piecewise": regimes.piecewise,
    "Drift": regimes.drift,
    "Lipschitz": regimes.lipschitz,
}


def build(
    family: str | Callable[..., Description],
    regime: str,
    horizon: int = DEFAULT_HORIZON,
    drift_seed: int = 0,
    episode_length: int | None = None,
    reward_noise: str | None = None,
    shuffle: bool = False,
    changes: str | None = None,
    **options: Any,
) -> FamilyMDP:
    """The options that `gym.make` takes for every finite family, your own included.

    It also takes `render_mode`, which is None, "ansi" or "rgb_array". An unknown option is refused by name.

    A model may need up to 4 GB while it is built, at 64 bytes for each transition entry, so it may have about
    65 million entries. A larger one is refused at once. Each family says how many entries it has. A dense
    `P(t)` has the same limit, so use `P(t, sparse=True)` on large models.

    Args:
        family: Set by the ID. The function that describes the family, or its "module:name".
        regime: Set by the ID.
        horizon: The number of steps, up to 10^10; 100,000 by default. It takes no memory, though each switch
            or leg takes a little, and a gradual schedule is checked at every step when the task is made.
        drift_seed: Makes every random choice about the model. The seed of `reset` fixes only the noise.
        episode_length: Truncates an episode after this many steps, which must divide `horizon`. The model
            then changes only between episodes, and a schedule is read at each episode's first step.
        reward_noise: With "bernoulli", a step pays 0 or 1 with the same mean. The oracles are unchanged.
        shuffle: Renumbers the states and actions by `drift_seed`. State i is then the unshuffled task's
            `mdp.numbering.states[i]`, and likewise for `.actions`. The start, metric, features and
            pictures follow.
        changes: With "transitions" or "rewards", only that kind changes, and the other's variation budget
            is exactly 0. A parameter that would move the other kind stays at its usual value, and a schedule
            for it is refused. Demand, arrival rates and Routing's speeds move both kinds, since they decide
            what is sold or admitted, so Inventory and Routing refuse "transitions".
        **options: The options of the regime, and the family's own options and parameters.
    """
    horizon = checks.integer("horizon", horizon, 1, MAX_HORIZON)
    episode_length = checked_episode_length(episode_length, horizon)
    drift_seed = checks.integer("drift_seed", drift_seed)
    checks.choice("shuffle", shuffle, [False, True])
    checks.choice("reward_noise", reward_noise, [None, "bernoulli"])
    describe = pkgutil.resolve_name(family) if isinstance(family, str) else family
    plan = ROUTES.get(regime)
    parameters = Parameters(
        options,
        horizon,
        drift_seed,
        episode_length,
        takes_schedules=regime in ("Custom", "Trace"),
        traced_rate=functools.partial(traced_rate, options, drift_seed) if regime == "Trace" else None,
        changes=checks.choice("changes", changes, [None, *kinds.KINDS]),
    )
    description = describe(parameters, **taken_by(describe, options))
    description.options.setdefault("note", parameters.note)
    of_regime = option_names(plan) if plan else TRACE_OPTIONS if regime == "Trace" else []
    allowed = [*option_names(describe), *parameters.declared, *of_regime, *COMMON_OPTIONS]
    if "cost" in description.options:
        allowed.append("cost_limit")
        limit = (
            description.options["cost_limit"] if options.get("cost_limit") is None else options["cost_limit"]
        )
        description.options["cost_limit"] = bound_limit(limit, horizon, drift_seed)
    checks.known_names(f"{description.options['family']} option", options, allowed)

    description.options["reward_noise"] = reward_noise
    if changes:
        description.held = kinds.other_kind(changes)
        kinds.hold_other_kind(kinds.gaps_in(description), parameters, must_move=regime != "Stationary")
    source = _source(description, parameters, plan)
    numbering = shuffled(description.tables.row_of.shape, drift_seed) if shuffle else None
    mdp = FamilyMDP(source, horizon, description, episode_length, numbering)
    if changes:
        kinds.check_held(mdp, changes)
    return mdp


def _source(description: Description, parameters: Parameters, plan: Callable[..., Route] | None) -> Source:
    if plan is None:
        still = description.snapshots(regimes.STILL) if description.snapshots else None
        return still or Scheduled(description, parameters.all_paths())
    follow = description.snapshots or functools.partial(_routed, description, parameters)
    tick = parameters.episode_length or 1
    terrain = regimes.Terrain(
        ticks=parameters.horizon // tick,
        drift_seed=parameters.drift_seed,
        curved=description.snapshots is None,
        pieces=description.pieces,
        model=lambda route, ticks: FamilyMDP(follow(route), ticks, description),
    )
    route = plan(terrain, **taken_by(plan, parameters.given))
    return follow(route._replace(times=route.times * tick))


def _routed(description: Description, parameters: Parameters, route: Route) -> Source:
    return Routed(description, parameters.waypoints(route.n_waypoints), route)


def option_names(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)[1:]


def taken_by(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in option_names(function) if name in options}
