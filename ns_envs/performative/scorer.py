"""Regret against the performative optimum, and against the models that the run itself brought about."""

from typing import Any

import numpy as np

from ns_envs.performative.stepping import exposures_after
from ns_envs.scoring import Chunk, RegretScorer


class PerformativeScorer(RegretScorer):
    """`regret` sums F*_t - r, and `snapshot_regret` sums J*(x_t) - r. It follows x from the run's steps."""

    has_episodes = False
    _exposure = 0.0
    _first, _stop, _gain = 0, 0, 0.0

    def optimum(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        self.optimum_at(int(times.min()), None)
        if times.max() < self._stop:
            return np.full(len(times), self._gain)
        phases = self.mdp.source.phase_at(times)
        _, firsts, places = np.unique(phases, return_index=True, return_inverse=True)
        return np.array([self.mdp.performative_optimum(t).gain for t in times[firsts]])[places]

    def optimum_at(self, t: int, state: Any) -> float:
        if not self._first <= t < self._stop:
            self._first, self._stop = self.mdp.source.segment_around(t)
            self._gain = self.mdp.performative_optimum(t).gain
        return self._gain

    def series(self, chunk: Chunk, regret: bool = True) -> dict[str, np.ndarray]:
        from ns_envs.gains import optimal_gains  # it loads scipy

        found, mdp = super().series(chunk, regret), self.mdp
        if not regret:
            return found
        path = exposures_after(self._exposure, mdp.impact[chunk.state, chunk.action], mdp.response_rate)
        self._exposure = path[-1]
        met = mdp.source.along(mdp.source.phase_at(chunk.time), path[:-1])
        return found | {"snapshot_regret": optimal_gains(met, 0, met.horizon) - chunk.mean}
