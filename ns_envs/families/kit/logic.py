"""A family as plain step logic, and the tables that it comes to.

Each event is a component. A reward is a weighted sum of atoms, and each atom becomes a term, or a term for
each event if its weight depends on the event.
"""

import array
import functools
import itertools
import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.families.kit import formulas
from ns_envs.families.kit.description import Description, Mix, Values, level_features
from ns_envs.model import inputs
from ns_envs.model.tables import check_size, make_tables

MOST_VALUES = 2**22  # states or actions; an endless iterator stops here
RECHECKED_CALLS = 20_000  # about this many calls of `step` are repeated, to catch chance and memory in it
WIDEST_RANGE = 1e7  # times the spread of the rewards that matter; past it they lose digits in [0, 1]
PIECES = 256  # a leg is measured in this many, since a formula may be sharply curved
BARRED = " To bar an action in a state, let it do what an allowed action does there."


@dataclass(frozen=True, eq=False)
class Logic:
    """The rules of a family of your own, which its `describe` function returns.

    Nothing is approximated, so logic that cannot be tabulated exactly is refused:

    - A parameter's symbol may not be compared, rounded, put into a state, or given to `math` or
      `scipy.stats`. Make it the chance of an event and test the event, or write out the formula.
    - `step` may not draw random numbers or remember earlier calls. About 20,000 calls are repeated to check.
    - Chances must not be negative, and must sum to 1 at all times. Give the last event `1 - sum(others)`.
    - Rewards must be bounded, and no penalty may be over 10^7 times the spread of the ordinary rewards.
    - A formula may not be so flat or so sharply bent that `switches=`, `budget=` or `lipschitz=` would be
      missed. Narrow the swing of its parameters.

    A step pays the drawn event's reward, scaled to [0, 1]. `mdp.raw_range` bounds the reward over each
    parameter's `swing` and `usual`, or over the values that were given.

    Args:
        states: Distinct hashable values, numbered in this order unless `shuffle=True`. Numbers, or equally
            long tuples of numbers, get the Manhattan metric and level features. Others get the 0/1 metric.
        actions: Distinct hashable values, numbered likewise. Every action is legal in every state.
        events: The chance of each outside event, as a number or a formula of the parameters. One is drawn at
            each step, whatever the state and the action.
        step: From a state, an action and an event, the next state and the reward. It is called for every
            combination when the task is made, and never afterwards.
        start: The start state; by default the first.
        cost: For a constrained task, a function from a state and an action to a cost from 0 to 1.
        cost_limit: The default limit on the long-run mean of that cost.
    """

    states: Iterable[Hashable]
    actions: Iterable[Hashable]
    events: Mapping[Any, Any]
    step: Callable[[Any, Any, Any], tuple[Any, Any]]
    start: Hashable = None
    cost: Callable[[Any, Any], float] | None = None
    cost_limit: Any = None


def tabulate(logic: Logic, name: str, ranges: Mapping[str, tuple[float, float]]) -> Description:
    """`ranges` bounds each parameter."""
    states, actions = _numbered("states", logic.states), _numbered("actions", logic.actions)
    if not isinstance(logic.events, Mapping) or not logic.events:
        raise ValueError(f"events={logic.events!r} is not allowed: give a dict of each event's chance.")
    if logic.start is not None and logic.start not in states:
        raise ValueError(f"start={logic.start!r} is not one of the states.")
    chances = [formulas.weights_of(chance) for chance in logic.events.values()]
    shape = len(logic.events), len(states), len(actions)
    successor, weights = _outcomes(logic, states, actions)
    weights = {atom: weight.reshape(shape) for atom, weight in weights.items() if weight.any()}
    drawn = [atom for atom, weight in weights.items() if (weight != weight[0]).any()]
    certain = [atom for atom in weights if atom not in drawn]
    terms = [weights[atom][event] for event in range(shape[0]) for atom in drawn]
    terms += [weights[atom][0] for atom in certain]
    row_of = np.arange(len(states) * len(actions)).reshape(shape[1:])
    tables = make_tables(
        row_of, successor.reshape(shape[0], -1, 1), terms=np.reshape(terms, (-1, *shape[1:]))
    )
    raw_range, unit = _reward_range(weights, ranges, shape)
    return Description(
        tables._replace(event_terms=len(drawn)),
        functools.partial(_mix, chances, drawn, certain),
        raw_range,
        options={
            "family": name,
            "start": 0 if logic.start is None else states[logic.start],
            "layout": {"actions": [str(action) for action in actions]},
            **_geometry(list(states)),
            **_constraint(logic, states, actions),
        },
        reward_unit=unit,
        pieces=PIECES,
    )


def _constraint(logic: Logic, states: Any, actions: Any) -> dict[str, Any]:
    if logic.cost is None and logic.cost_limit is None:
        return {}
    if not callable(logic.cost) or logic.cost_limit is None:
        raise ValueError("Give Logic both cost=, a function of a state and an action, and cost_limit=.")
    cost = [
        [checks.number(f"cost({s!r}, {a!r})", 1 * logic.cost(s, a), 0, 1) for a in actions] for s in states
    ]
    return {"cost": np.array(cost), "cost_limit": logic.cost_limit}


def _numbered(name: str, values: Any) -> dict[Any, int]:
    # A set of strings comes in another order in each process.
    if isinstance(values, set | frozenset) or not np.iterable(values):
        raise ValueError(
            f"{name} is of type {type(values).__name__}: give a list, a range or other ordered values."
        )
    listed = list(itertools.islice(values, MOST_VALUES + 1))
    if not 0 < len(listed) <= MOST_VALUES:
        raise ValueError(f"Give from 1 to {MOST_VALUES:,} {name}, not {'more' if listed else 'none'}.")
    try:
        places = {value: number for number, value in enumerate(listed)}
    except TypeError as error:
        raise ValueError(f"{name} must be hashable ({error}). Use tuples in place of lists.") from error
    if len(places) < len(listed):
        repeated = next(value for number, value in enumerate(listed) if places[value] != number)
        raise ValueError(f"{name} holds {repeated!r} twice. List each once.")
    return places


def _outcomes(logic: Logic, states: dict[Any, int], actions: Any) -> tuple[np.ndarray, dict[Any, Any]]:
    """For each (event, state, action): the next state, and each atom's weight in the reward."""
    n_calls = len(logic.events) * len(states) * len(actions)
    check_size(n_calls)
    successor, weights = array.array("i"), dict[Any, Any]()
    stride = n_calls // RECHECKED_CALLS | 1
    for call, (event, state, action) in enumerate(itertools.product(logic.events, states, actions)):
        try:
            next_state, reward = outcome = _outcome(logic, states, state, action, event)
            if call % stride == 0 and outcome != _outcome(logic, states, state, action, event):
                raise ValueError("step gave two answers to one question. Put all chance into the events.")
        except Exception as error:
            error.add_note(f"In step({state!r}, {action!r}, {event!r}).")
            raise
        successor.append(next_state)
        for atom, weight in reward.items():
            if atom not in weights:
                check_size(n_calls, 2 * n_calls * (len(weights) + 1))
                weights[atom] = np.zeros(n_calls)
            weights[atom][call] = weight
    return np.array(successor), weights


def _outcome(logic: Logic, states: dict[Any, int], *arguments: Any) -> tuple[int, dict[Any, float]]:
    outcome = logic.step(*arguments)
    if not isinstance(outcome, tuple | list) or len(outcome) != 2:
        raise ValueError(f"step returned {outcome!r}. Return the next state and the reward.")
    try:
        next_state = states[outcome[0]]
    except (KeyError, TypeError):
        raise ValueError(f"step led to {outcome[0]!r}, which is not one of the states.") from None
    reward = formulas.weights_of(outcome[1])
    if not math.isfinite(total := sum(reward.values())):
        raise ValueError(f"step paid {total}. Rewards must be finite.{BARRED}")
    return next_state, reward


def _reward_range(
    weights: dict[Any, np.ndarray], ranges: Mapping[str, tuple[float, float]], shape: tuple[int, ...]
) -> tuple[tuple[float, float], float]:
    """Bounds on the raw reward, and the share of them from the best reward to a typical state's best."""
    least, greatest, size = np.zeros(shape), np.zeros(shape), 0.0
    for atom, weight in weights.items():
        with np.errstate(all="ignore"):
            ends = formulas.bounds([(atom, 1.0)], ranges)
        if not np.isfinite(ends).all():
            raise ValueError(
                f"A reward has no finite bound while the parameters range over {dict(ranges)}. Keep divisors "
                "away from 0, and the arguments of logarithms and roots above it."
            )
        least += np.minimum(weight * ends[0], weight * ends[1])
        greatest += np.maximum(weight * ends[0], weight * ends[1])
        size += np.abs(weight).max() * np.abs(ends).max()
    low, high = least.min(), greatest.max()
    assured = np.quantile(least.min(axis=0).max(axis=1), 0.5, method="lower")
    spread = high - (assured if assured < high else np.max(least, where=least < high, initial=low))
    if high - low > WIDEST_RANGE * spread:
        raise ValueError(
            f"Rewards reach down to {low:g}, while those that matter lie within {spread:g} of {high:g}. "
            f"Scaled to [0, 1], these would be lost in rounding.{BARRED}"
        )
    margin = 1e-14 * size  # for terms that are far larger than their sum
    return (low - margin, high + margin), spread / (high - low) if spread else 1.0


def _geometry(states: list[Any]) -> dict[str, np.ndarray]:
    """States that are numbers, or equally long tuples of numbers, are their own coordinates."""
    points = [state if isinstance(state, tuple) else (state,) for state in states]
    numeric = all(isinstance(x, numbers.Real) and math.isfinite(x) for point in points for x in point)
    if not numeric or len(set(points)) < len(points) or {*map(len, points)} != {len(points[0]) or 1}:
        return {}
    coordinates = np.array(points, float)
    return {"coordinates": coordinates, "features": level_features(coordinates - coordinates.min(axis=0))}


def _mix(chances: list[Any], drawn: list[Any], certain: list[Any], values: Values) -> Mix:
    known = {**values, formulas.ONE: np.ones(len(next(iter(values.values()))))}
    with np.errstate(all="ignore"):  # a chance that is not a number is refused next
        weights = np.column_stack([formulas.evaluate(chance.items(), known) for chance in chances])

    def name_of(row: int) -> str:
        at = ", ".join(f"{name}={column[row]:g}" for name, column in values.items())
        return f"With {at}, the row of the events' chances"

    weights = inputs.distributions(weights, name_of)
    amounts = {atom: formulas.evaluate([(atom, 1.0)], known) for atom in drawn + certain}
    by_event = [weight * amounts[atom] for weight in weights.T for atom in drawn]
    return Mix(weights, by_event + [amounts[atom] for atom in certain])
