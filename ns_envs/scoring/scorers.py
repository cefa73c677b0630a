"""A scorer for each setting. `run`, both regret wrappers and the benchmark all score through these."""

import abc
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ns_envs.kernels.jit import kernel
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.model.task import model_of

ORACLE_SHORTFALL = 0.1  # of random play's regret; an oracle that loses more is too weak to stand for 0


class Chunk(NamedTuple):
    """Some steps: consecutive ones of a run, or one of each copy in a batch.

    Attributes:
        time: The clock at each step.
        state: The state that the step started from.
        action: The action taken.
        reward: The reward that was paid.
        mean: The mean reward r_t(s, a), or the reward itself on a task with no model.
        ended: Whether the step ended an episode.
    """

    time: np.ndarray
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    mean: np.ndarray
    ended: np.ndarray


class Scorer:
    """Scores by reward alone. A subclass adds series, and a model names it as its attribute `scorer`."""

    references: ClassVar[tuple[str, ...]] = ()  # the agents whose series set the scale of the measures
    has_episodes: ClassVar[bool] = True
    optimum_is_shared: ClassVar[bool] = False  # whether regret plus earnings is the same for every run

    def __init__(self, mdp: Any = None) -> None:
        self.mdp = mdp

    def follow(self, core: Any, regret: bool) -> None:
        """`run` names the bare environment first, for a scorer that needs more of it than chunks hold."""

    def series(self, chunk: Chunk, regret: bool = True) -> dict[str, np.ndarray]:
        """What each step adds to each running sum. Without `regret`, nothing need be solved."""
        return {"earned": chunk.mean}

    def facts(self, references: dict[str, np.ndarray]) -> dict[str, Any]:
        """What else the measures need to know of the task, given series such as "random_regret"."""
        return {}


class RegretScorer(Scorer, abc.ABC):
    """Dynamic regret: what the optimum is credited with, less the mean rewards."""

    references: ClassVar[tuple[str, ...]] = ("oracle", "random")

    @abc.abstractmethod
    def optimum(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The optimum's credit for each step."""

    def optimum_at(self, t: int, state: Any) -> float:
        return float(self.optimum(np.array([t]), np.array([state]))[0])

    def series(self, chunk: Chunk, regret: bool = True) -> dict[str, np.ndarray]:
        found = super().series(chunk, regret)
        return found | {"regret": self.optimum(chunk.time, chunk.state) - chunk.mean} if regret else found


class GainScorer(RegretScorer):
    """On a continuing task, every step is measured against J*_t."""

    has_episodes = False
    optimum_is_shared = True
    _first, _gains = 0, np.zeros(0)

    def optimum(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        self._cover(int(times.min()), int(times.max()))
        return self._gains.take(times - self._first)

    def optimum_at(self, t: int, state: Any) -> float:
        if not 0 <= t - self._first < len(self._gains):
            self._cover(t, t)
        return self._gains.item(t - self._first)

    def facts(self, references: dict[str, np.ndarray]) -> dict[str, Any]:
        """Under fast drift J*_t is out of any agent's reach, and one that looks ahead beats the oracle."""
        from ns_envs import analysis  # it loads scipy

        if references["oracle_regret"][-1] <= ORACLE_SHORTFALL * references["random_regret"][-1]:
            return {}
        return {"clairvoyant_regret": references["optimal"][-1] - analysis.clairvoyant_optimum(self.mdp)}

    def _cover(self, t: int, last: int) -> None:
        """Whole blocks are what the model's cache holds, and they make the digits independent of who asks."""
        if t < self._first or last >= self._first + len(self._gains):
            steps, horizon = self.mdp.source.block_steps, self.mdp.horizon
            first, stop = t - t % steps, last - last % steps + steps
            self._gains = self.mdp.optimal_gains(first, min(stop, horizon) if last < horizon else stop)
            self._first = first


class CostScorer(GainScorer):
    """Under a cost limit, `violation` sums c_t - b_t, and `peak_violation` is its greatest rise so far."""

    def __init__(self, mdp: Any = None) -> None:
        super().__init__(mdp)
        self._stretch = np.zeros(2)

    def series(self, chunk: Chunk, regret: bool = True) -> dict[str, np.ndarray]:
        excess = self.mdp.excess_costs(chunk.time, chunk.state, chunk.action)
        rises = _rises_of_peak(excess, self._stretch)
        return super().series(chunk, regret) | {"violation": excess, "peak_violation": rises}

    def facts(self, references: dict[str, np.ndarray]) -> dict[str, Any]:
        return {}  # the clairvoyant optimum knows no limit, so the oracle always stands for 0


class EpisodeScorer(RegretScorer):
    """An episode's first step is credited with the optimal H-step value of its state, the rest with 0."""

    def optimum(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        from ns_envs import episodic  # it loads scipy

        credit, starts = np.zeros(len(times)), times % self.mdp.episode_length == 0
        if starts.any():
            credit[starts] = episodic.optimal_values(self.mdp, times[starts], states[starts])
        return credit

    def optimum_at(self, t: int, state: Any) -> float:
        return 0.0 if t % self.mdp.episode_length else super().optimum_at(t, state)


SCORERS: dict[str, type[Scorer]] = {
    "continuing": GainScorer,
    "episodic": EpisodeScorer,
    "terminating": Scorer,
    "one episode": Scorer,
}


def scorer_of(env: Any) -> Scorer:
    """The scorer of a single or vector environment: its model's own, or the one for its setting."""
    mdp = model_of(env)
    if mdp is None:
        return Scorer()
    if mdp.scorer or not isinstance(mdp, NonStationaryMDP):
        return (mdp.scorer or Scorer)(mdp)
    return (CostScorer if mdp.constraint else SCORERS[mdp.setting])(mdp)


@kernel
def _rises_of_peak(excess: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """`stretch` carries over the excess of the worst stretch that ends now, and of the worst of all."""
    rises, now, peak = np.zeros(len(excess)), stretch[0], stretch[1]
    for i in range(len(excess)):
        now = now + excess[i] if now + excess[i] > 0 else 0.0
        if now > peak:
            rises[i], peak = now - peak, now
    stretch[0], stretch[1] = now, peak
    return rises
