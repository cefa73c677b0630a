"""Regret on a linear-quadratic task."""

from typing import Any

import numpy as np

from ns_envs.control.stepping import gaps
from ns_envs.scoring import Chunk, GainScorer


class GapScorer(GainScorer):
    """Adds `rescues`, a count, and `gap`: what the actions lose to the optimal ones, free of luck."""

    def series(self, chunk: Chunk, regret: bool = True) -> dict[str, np.ndarray]:
        mdp, amounts = self.mdp, np.empty((2, len(chunk.time)))
        pages = chunk.time // mdp.source.block_steps
        edges = [0, *(np.flatnonzero(np.diff(pages)) + 1), len(pages)]
        for part in map(slice, edges, edges[1:]):
            first, block = mdp.block_around(int(chunk.time[part.start]))
            frames = block.frame_of[chunk.time[part] - first]
            amounts[:, part] = gaps(mdp.rules, block, frames, chunk.state[part], chunk.action[part])
        return super().series(chunk, regret) | {"gap": amounts[0], "rescues": amounts[1]}

    def facts(self, references: dict[str, np.ndarray]) -> dict[str, Any]:
        return {}
