"""`NonStationaryMDP`: a finite MDP whose transitions P_t and mean rewards r_t depend on the step t."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from ns_envs import checks, variation
from ns_envs.model import inputs, sources, toy_text
from ns_envs.model.base import Model
from ns_envs.model.tables import n_components


class NonStationaryMDP(Model):
    """An immutable model. Build one with `mixture`, `from_snapshots`, `from_functions` or `from_gymnasium`.

    Transitions are an (S, A, S) array, a sparse (S*A, S) matrix whose row s*A + a is the pair (s, a), or a
    list of A sparse (S, S) matrices. Rewards are an (S, A) array, or in any of those layouts.

    Every constructor takes these options:

        start: The start state, or a distribution over states.
        reward_noise: None, or "bernoulli" to pay a coin whose mean is the reward.
        metric: The (S, S) distance behind W1; 0/1 by default.
        coordinates: (S, d) points whose Manhattan distance is the metric; this needs no (S, S) array.
        terminal: The states that end an episode, as indices or a boolean mask.
        discount: Used by planners and for returns on tasks that end. Regret is never discounted.
        successors: Where RATS's adversary may put mass: a boolean (S, S) matrix or a list for each state.
        episode_length: H, for the episodic setting, in which the model changes only between episodes.
        always_rewinds: Whether every reset rewinds the clock, for a model that drifts within an episode.
        features: (S, d) numbers that describe each state, for function approximation.
        cost: c(s, a) from 0 to 1, as an (S, A) array or one for each element of P. In `from_functions`, an
            array or a function of t.
        cost_limit: The most that the long-run mean cost may be: a number or a schedule.
        family, layout: A name and plain data for drawing the model.
        note: One line about where the model came from, which a benchmark's report repeats.
    """

    @classmethod
    def mixture(cls, P: Any, r: Any, weights: Any, *, horizon: int | None = None, **options: Any) -> Self:
        """A step draws component k with probability `weights[t, k]`, moves by `P[k]` and pays `r[k]`.

        `weights` is a (T, K) array, or a function of (start, stop) that gives those rows, with `horizon`.
        """
        tables = _tables(P, r, options, drawn_rewards=True)
        if not callable(weights):
            weights = inputs.weight_rows(weights, n_components(tables), 0, None)
            horizon = len(weights) if horizon is None else checks.integer("horizon", horizon, 1, len(weights))
        elif horizon is None:
            raise ValueError("weights is a function, so the horizon is unknown: give horizon=.")
        return cls(sources.Mixture(tables, weights), horizon, **options)

    @classmethod
    def from_snapshots(
        cls, P: Any, r: Any, times: Any, horizon: int, *, interpolate: bool = False, **options: Any
    ) -> Self:
        """Snapshot i holds from `times[i]`, or blends linearly into the next and pays the blended reward.

        Rewards that depend on the next state blend in the mean: a step pays the drawn snapshot's.
        """
        tables = _tables(P, r, options)
        knots = inputs.snapshot_times(times, n_components(tables))
        return cls(sources.Snapshots(tables, knots, bool(interpolate)), horizon, **options)

    @classmethod
    def from_functions(
        cls, P: Callable[[int], Any], r: Callable[[int], Any], horizon: int, **options: Any
    ) -> Self:
        """`P(t)` and `r(t)` give step t's arrays. They are called ahead of the clock, so must be pure."""
        if not callable(P) or not callable(r):
            raise ValueError("P and r must be functions of t. Wrap a constant array as `lambda t: array`.")
        return cls(sources.Functions(P, r, options.get("reward_noise") == "bernoulli"), horizon, **options)

    @classmethod
    def from_gymnasium(cls, envs: Sequence[Any], *args: Any, **options: Any) -> Self:
        """Switch or blend toy-text environments; `ns_envs.model.toy_text.model_arguments` has the options."""
        return cls(**toy_text.model_arguments(envs, *args, **options))

    def optimal_gains(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """J*_t, the best long-run mean reward of the model frozen at t, for each t, certified.

        With a `cost_limit`, it is the best among policies that keep it.
        """
        from ns_envs import gains  # it loads scipy

        return gains.optimal_gains(self, *self._span(start, stop))

    def cost_prices(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """For each t, the Lagrange multiplier of the cost limit: what a unit more of it would add to J*_t."""
        from ns_envs import gains  # it loads scipy

        self._needed_costs([0])
        return gains.optimal_gains(self, *self._span(start, stop), prices=True)

    @property
    def agents(self) -> dict[str, str]:  # type: ignore[override]
        return (
            {"oracle": "ns_agents.reference.constrained_oracle:ConstrainedOracle"} if self.constraint else {}
        )

    def variation_budget(self) -> variation.Budget:
        """The sums over time of the largest one-step change in r and, in L1 norm, in a row of P."""
        return variation.variation_budget(self)

    def lipschitz_constants(self) -> variation.LipschitzConstants:
        """The largest one-step change in r and, in W1 distance, in a row of P."""
        return variation.lipschitz_constants(self)

    def _span(self, start: int, stop: int | None) -> tuple[int, int]:
        start = checks.integer("start", start)
        return start, max(self.horizon, start) if stop is None else checks.integer("stop", stop, start)


def check_tabular(mdp: Any, user: str) -> None:
    """Refuse a model that has no P(t) and r(t) for `user` to read."""
    if not isinstance(mdp, NonStationaryMDP):
        raise ValueError(
            f"{user} needs a NonStationaryMDP, whose tables P(t) and r(t) are known before a run, "
            f"and this is a {type(mdp).__name__}."
        )


def _tables(P: Any, r: Any, options: dict[str, Any], drawn_rewards: bool = False) -> Any:
    coin_rewards = options.get("reward_noise") == "bernoulli"
    return inputs.tables_from(
        P, r, coin_rewards=coin_rewards, drawn_rewards=drawn_rewards, successors=options.get("successors")
    )
