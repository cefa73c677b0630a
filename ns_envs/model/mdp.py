"""`NonStationaryMDP`: a finite MDP whose transitions P_t and mean rewards r_t depend on the step t."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from ns_envs import checks, variation
from ns_envs.model import inputs, sources, toy_text
from ns_envs.model.base import Model
from ns_envs.model.tables import n_components


class NonStationaryMDP(Model):
    """A finite MDP whose transitions and mean rewards depend on the step. It never changes once it is built.

    Build one with `mixture`, `from_snapshots`, `from_functions` or `from_gymnasium`. Every environment of a
    family has one as `env.unwrapped.mdp`. Past the horizon, the last step's model holds.

    With S states and A actions, transitions are an (S, A, S) array, a sparse (S*A, S) matrix whose row
    s*A + a is the pair (s, a), or a list of A sparse (S, S) matrices. Rewards are an (S, A) array. Rewards
    that depend on the next state take any layout of the transitions.

    Each of the four constructors takes the options below.

    Keyword Args:
        start: The start state, 0 by default, or a distribution over states.
        reward_noise: None, or "bernoulli" to pay a coin whose mean is the reward.
        metric: The (S, S) distance between states, which must obey the triangle inequality. By default
            different states are 1 apart.
        coordinates: (S, d) points whose Manhattan distance is the metric. This needs no (S, S) array.
        terminal: The states that end an episode, as indices or a boolean mask.
        discount: Used by planners and for returns on tasks that end. Regret is never discounted.
        successors: Where RATS's adversary may put mass: a boolean (S, S) matrix or a list for each state.
        episode_length: H, for the episodic setting, in which the model changes only between episodes. It
            must divide the horizon.
        always_rewinds: Whether every reset rewinds the clock, for a model that drifts within an episode.
        features: (S, d) numbers that describe each state, for function approximation.
        cost: c(s, a) from 0 to 1, as an (S, A) array or one for each element of P. In `from_functions`, an
            array or a function of t.
        cost_limit: The most that the long-run mean cost may be: a number or a schedule.
        family: The name of a family, for drawing the model.
        layout: Plain data for drawing the model.
        note: One line about where the model came from, which a benchmark's report repeats.

    Attributes:
        n_states: S.
        n_actions: A.
        horizon: The number of steps.
        episode_length: H in the episodic setting, and otherwise None.
        start: The probability of starting in each state.
        terminal: A mask of the states that end an episode.
    """

    @classmethod
    def mixture(cls, P: Any, r: Any, weights: Any, *, horizon: int | None = None, **options: Any) -> Self:
        """Step t draws component k with probability `weights[t, k]`, moves by `P[k]` and pays `r[k]`.

        Args:
            P: The transitions of each of K components.
            r: The rewards of each component.
            weights: A (T, K) array whose rows sum to 1, or a function of (start, stop) that gives those rows.
            horizon: The number of steps. It is T by default, and a function of weights needs it.
            **options: Those of the class.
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
        """A model that switches or blends between stationary MDPs, called snapshots.

        Args:
            P: The transitions of each snapshot.
            r: The rewards of each snapshot.
            times: The rising steps from which the snapshots hold. The first is 0.
            horizon: The number of steps.
            interpolate: Whether each snapshot blends linearly into the next. A step then pays the blended
                reward. Rewards that depend on the next state blend only in the mean: a step draws one of the
                two snapshots, and pays its reward.
            **options: Those of the class.
        """
        tables = _tables(P, r, options)
        knots = inputs.snapshot_times(times, n_components(tables))
        return cls(sources.Snapshots(tables, knots, bool(interpolate)), horizon, **options)

    @classmethod
    def from_functions(
        cls, P: Callable[[int], Any], r: Callable[[int], Any], horizon: int, **options: Any
    ) -> Self:
        """A model given by any two functions of the step.

        They are called ahead of the clock and more than once, so they must depend on nothing but t.

        Args:
            P: Gives the transitions of step t.
            r: Gives the rewards of step t.
            horizon: The number of steps.
            **options: Those of the class.
        """
        if not callable(P) or not callable(r):
            raise ValueError("P and r must be functions of t. Wrap a constant array as `lambda t: array`.")
        return cls(sources.Functions(P, r, options.get("reward_noise") == "bernoulli"), horizon, **options)

    @classmethod
    def from_gymnasium(cls, envs: Sequence[Any], *args: Any, **options: Any) -> Self:
        """An episodic model that switches or blends between toy-text environments of one size.

        Rewards keep their own scale. If the environments end their episodes in different states, as lakes
        with different holes do, one last state is added, and every episode that terminates ends there. What
        a table leaves out is refused: wrappers that change behaviour, and Taxi's fickle passenger.

        Args:
            envs: Environments or IDs with a table `P`, such as FrozenLake, CliffWalking and Taxi.
            *args: `times`, and then `horizon`.
            **options: Those below, and those of the class.

        Keyword Args:
            times: The step from which each environment holds. By default they are evenly spaced, and a blend
                arrives in the last episode.
            horizon: The number of steps, by default that of 1,000 episodes.
            interpolate: Whether each environment blends linearly into the next.
            episode_length: By default the first environment's time limit, or 100 if it has none.
            start: By default the start distribution that the environments share.
        """
        return cls(**toy_text.model_arguments(envs, *args, **options))

    def optimal_gains(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The optimal gain at each step: the best long-run mean reward of the model frozen there.

        It covers the states that can be reached from the start, under any action at any time. With a
        `cost_limit`, it is the best among policies that keep the limit.

        Each gain is certified to 1e-8 units, or to 1e-15 times the span of the bias where rounding makes that
        larger. The unit is 1 on the built-in families. On other models it follows each step's rewards: it is
        at most the distance from the best reward down to the best reward of the median state, or the least
        step among the four best rewards if that is larger. An offset that all rewards share is taken out
        first. So rewards may have any scale and origin, and a huge penalty hides nothing, though it slows the
        solver.

        The same call always gives the same digits. Two ranges can differ at a shared step, within the
        tolerance.

        Args:
            start: The first step.
            stop: The step after the last, by default the horizon.

        Raises:
            ValueError: The model has terminal states, or at some step, which the message names, the optimal
                gain depends on the state.
            ArithmeticError: float64 cannot tell the policies apart, as when a region takes over 1e235 steps
                to leave.
        """
        from ns_envs import gains  # it loads scipy

        return gains.optimal_gains(self, *self._span(start, stop))

    def cost_prices(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """At each step, the Lagrange multiplier of the cost limit: what a unit more would add to the gain.

        Args:
            start: The first step.
            stop: The step after the last, by default the horizon.
        """
        from ns_envs import gains  # it loads scipy

        self._needed_costs([0])
        return gains.optimal_gains(self, *self._span(start, stop), prices=True)

    @property
    def agents(self) -> dict[str, str]:  # type: ignore[override]
        """The classes that stand in for registered agents on this model, as "module:Class" by name."""
        return (
            {"oracle": "ns_agents.reference.constrained_oracle:ConstrainedOracle"} if self.constraint else {}
        )

    def variation_budget(self) -> variation.Budget:
        """The sums over time of the largest one-step change in r and, in L1 norm, in a row of P.

        Every step is compared with the next, so the sums are exact up to rounding. Past 131,072 steps or
        episodes, a model that holds still or moves straight between known times is read only around them,
        which is as exact. That covers snapshots, toy-text models, RandomMDP's regimes, Stationary, Piecewise,
        Trace and stepwise schedules. Mixtures, functions and gradual schedules take time in proportion to the
        horizon.

        The one approximation is for Drift and Lipschitz on the other families, past 16 million steps. Each
        leg from one waypoint to the next is then measured in at least 64 pieces, unless there are over 65,536
        legs. On the built-in families at their default sizes, the relative error is at most about 1e-5.

        Returns:
            A named tuple of `reward` and `transition`, whose sum is its `total`.
        """
        return variation.variation_budget(self)

    def lipschitz_constants(self) -> variation.LipschitzConstants:
        """The largest one-step change in r and, in Wasserstein distance (W1) under `metric`, in a row of P.

        The steps are read as in `variation_budget`. W1 is half the L1 distance under the default metric, and
        the area between distribution functions on a line. Under any other metric, a transportation problem is
        solved for each distinct row, which is slow for dense rows on a path that is not piecewise linear.

        Returns:
            A named tuple of `reward` and `transition`.
        """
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
