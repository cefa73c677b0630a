"""How play is scored: a task's scorer turns steps into series, and measures turn series into numbers."""

from ns_envs.scoring.measures import MEASURES, Measure, Scale, Scores, declare, final
from ns_envs.scoring.scorers import (
    Chunk,
    CostScorer,
    EpisodeScorer,
    GainScorer,
    RegretScorer,
    Scorer,
    scorer_of,
)

__all__ = [
    "MEASURES",
    "Chunk",
    "CostScorer",
    "EpisodeScorer",
    "GainScorer",
    "Measure",
    "RegretScorer",
    "Scale",
    "Scorer",
    "Scores",
    "declare",
    "final",
    "scorer_of",
]
