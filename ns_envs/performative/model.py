"""`PerformativeMDP`: a finite MDP that reacts to what is done in it, through one number."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ns_envs import checks, variation
from ns_envs.model import inputs
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.model.sourced import SourcedModel
from ns_envs.model.sources import Snapshots
from ns_envs.performative.ends import Ends, with_frames
from ns_envs.performative.scorer import PerformativeScorer
from ns_envs.performative.stepping import World

if TYPE_CHECKING:
    from ns_envs.performative.points import RestPoint

RESPONSE_RATE = 0.001
OPTIONS = ("start", "reward_noise", "coordinates", "features", "family", "layout", "note")


class PerformativeMDP(SourcedModel):
    """An immutable model with a hidden exposure x, which starts at 0. Build one with `from_snapshots`.

        step t uses (P, r) = (1 - x) * (P0, r0) + x * (P1, r1)
        then x += response_rate * (impact[s, a] - x)

    It has no P(t), since that depends on the run, and `parameters(t)` are those at x = 0.
    Tolerances are 1e-8 of the rewards' range.
    """

    environment = "ns_envs.performative.env:PerformativeEnv"
    vector_environment = "ns_envs.performative.env:PerformativeVectorEnv"
    agents = {"oracle": "ns_agents.performative.oracle:PerformativeOracle"}
    scorer = PerformativeScorer
    source: Ends

    def __init__(self, ends: Ends, impact: Any, response_rate: float = RESPONSE_RATE) -> None:
        model = ends.models[0]
        super().__init__(ends, model.horizon)
        self.rules, self.reward_range = model.rules, model.reward_range
        self.n_states, self.n_actions, self.start = model.n_states, model.n_actions, model.start
        self.family, self.layout, self.note = model.family, model.layout, model.note
        self.coordinates, self.features = model.coordinates, model.features
        self.response_rate = checks.number("response_rate", response_rate, 0, 1, above=True)
        self.impact = np.array(inputs.numbers("impact", impact), np.float64, order="C")
        if self.impact.shape != (self.n_states, self.n_actions):
            raise ValueError(
                f"impact has shape {self.impact.shape}: give {(self.n_states, self.n_actions)} numbers."
            )
        for state, action in np.argwhere(~((self.impact >= 0) & (self.impact <= 1)))[:1]:
            checks.number(f"impact[{state}, {action}]", self.impact.item(state, action), 0, 1)

    @classmethod
    def from_snapshots(
        cls,
        P: Sequence[Any],
        r: Sequence[Any],
        times: Any,
        horizon: int,
        *,
        impact: Any,
        response_rate: float = RESPONSE_RATE,
        **options: Any,
    ) -> Self:
        """Your own model, from a pair of arrays for each stretch of time, laid out as for `NonStationaryMDP`.

        Args:
            P: For each stretch, the pair (P0, P1) of transitions at exposures 0 and 1.
            r: For each stretch, the pair (r0, r1) of rewards.
            times: The first step of each stretch.
            horizon: The number of steps.
            impact: An (S, A) array of numbers from 0 to 1.
            response_rate: The share of the way to a step's impact that the exposure moves; 0.001 by default.
            **options: `start`, `reward_noise`, `coordinates`, `features`, `family`, `layout` and `note`, as
                for `NonStationaryMDP`.
        """
        checks.known_names("PerformativeMDP option", options, OPTIONS)
        coins = options.get("reward_noise") == "bernoulli"
        tables = inputs.tables_from(_unpaired("P", P), _unpaired("r", r), coin_rewards=coins)
        knots = inputs.snapshot_times(times, len(P))
        sources = (_End(tables, knots, False, 2 * np.arange(len(P)) + end) for end in (0, 1))
        models = (NonStationaryMDP(source, horizon, **options) for source in sources)
        return cls(Ends(*models), impact, response_rate)

    def snapshot(self, x: float, t: int = 0) -> NonStationaryMDP:
        """The ordinary stationary model in which the exposure stays at x, and the outside world as at t."""
        x, t, ends = checks.number("x", x, 0, 1), checks.integer("t", t), self.source
        zero, one = (model.parameters(t) for model in ends.models)
        named = {name: value + x * (one[name] - value) for name, value in zero.items()}
        block = ends.block(ends.phase_at(np.array([t])), np.array([x]))
        return with_frames(ends.usual, block, self.horizon, **named, exposure=x)

    def performative_optimum(self, t: int = 0) -> "RestPoint":
        """The held policy that earns most once the exposure has settled: `gain`, `exposure` and `policy`."""
        return self._point("optimum", t)

    def stable_point(self, t: int = 0) -> "RestPoint":
        """A policy that is optimal in the world that it causes. If there are several, this is one of them."""
        return self._point("stable_point", t)

    def variation_budget(self) -> variation.Budget:
        """What agents that need a budget are told, since the true one depends on the run.

        It counts a sweep of the exposure from 0 to 1 in each segment, and each switch at its worse end.
        """
        phases = self.source.phases

        def changes(phases: np.ndarray, exposures: np.ndarray) -> np.ndarray:
            return np.array(variation.changes(self.source.along(phases, exposures), np.arange(len(phases))))

        sweeps = changes(phases.repeat(2), np.arange(2 * len(phases)) % 2)[:, ::2]
        switches = np.maximum(*(changes(phases, np.full(len(phases), x)) for x in (0, 1)))
        return variation.Budget(*(sweeps.sum(axis=1) + switches.sum(axis=1)).tolist())

    def change_points(self) -> np.ndarray:
        """The first step after each switch in the outside world."""
        return self.source.starts[1:].copy()

    def curves(self, times: np.ndarray) -> dict[str, np.ndarray]:
        """What `ns_envs.plot` draws below the parameters."""
        points = {"optimum": self.performative_optimum, "stable point": self.stable_point}
        return {
            f"{name}:\n{field}": np.array([getattr(point(t), field) for t in times])
            for field in ("gain", "exposure")
            for name, point in points.items()
        }

    def raw_reward(self, reward: Any) -> Any:
        """A reward, mean reward or gain in the family's own units. A model from arrays has no others."""
        return getattr(self.source.usual, "raw_reward", lambda reward: reward)(reward)

    def world(self, times: np.ndarray) -> World:
        """What the step kernel reads at those times. It writes there too, so each environment has its own."""
        ends, every = self.source, np.arange(len(self.source.weight))
        phases, scratch = ends.phase_at(times), ends.block(every, 0 * every)
        return World(phases, ends.weight, ends.coefficient, scratch, self.impact, self.response_rate)

    def content(self) -> Iterator[Any]:
        ends = self.source
        yield from (self.impact, ends.starts, ends.phases, ends.weight, ends.coefficient)
        yield from (*self.rules, *ends.tables, *ends.frames)

    def __repr__(self) -> str:
        sizes = f"n_states={self.n_states}, n_actions={self.n_actions}, horizon={self.horizon}"
        return f"<PerformativeMDP {self.family + ': ' if self.family else ''}{sizes}>"

    def _point(self, kind: str, t: int) -> "RestPoint":
        from ns_envs.performative import points  # it loads scipy

        phase, known = (
            self.source.phase_at(np.array([checks.integer("t", t)])),
            self.cache.setdefault(kind, {}),
        )
        if phase.item() not in known:
            unit = np.ptp(self.reward_range) or 1.0
            solve = getattr(points, kind)
            known[phase.item()] = solve(lambda x: self.source.along(phase, np.array([x])), self.impact, unit)
        return known[phase.item()]


class _End(Snapshots):
    """Every second one of the snapshots."""

    def parameters(self, times: np.ndarray) -> dict[str, np.ndarray]:
        return {"snapshot": super().parameters(times)["snapshot"] // 2}


def given_mdp(mdp: PerformativeMDP | None = None, **others: Any) -> PerformativeMDP:
    """`Performative-v0`: the environment of your own model. It takes only `mdp` and `render_mode`."""
    if not isinstance(mdp, PerformativeMDP) or others:
        raise ValueError("ns_envs/Performative-v0 takes only mdp=, from PerformativeMDP.from_snapshots.")
    return mdp


def _unpaired(name: str, pairs: Any) -> list[Any]:
    if not np.iterable(pairs) or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError(f"{name} must list a pair for each time, as in [({name}0, {name}1)].")
    return [end for pair in pairs for end in pair]
