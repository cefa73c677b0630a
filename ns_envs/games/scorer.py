"""Regret against the game's value, and against the best reply to what the opponent played."""

from typing import Any

import numpy as np

from ns_envs.scoring import Chunk, RegretScorer


class GameScorer(RegretScorer):
    """`regret` sums v_t - r, and `snapshot_regret` sums J* - r against the opponent's present policy."""

    references = ("oracle",)  # random play may lose nothing, so it sets no scale
    has_episodes = False
    _best_gains = np.zeros(0)

    def follow(self, core: Any, regret: bool) -> None:
        self._best_gains = core.keep_best_gains(regret)

    def optimum(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self.mdp.value_at(times)

    def optimum_at(self, t: int, state: Any) -> float:
        return float(self.mdp.value_at(t))

    def series(self, chunk: Chunk, regret: bool = True) -> dict[str, np.ndarray]:
        found = super().series(chunk, regret)
        if regret and len(self._best_gains):
            found["snapshot_regret"] = self._best_gains.take(chunk.time % len(self._best_gains)) - chunk.mean
        return found
