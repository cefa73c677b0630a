"""How play is scored: a task's scorer turns steps into series, and measures turn series into numbers."""

from ns_envs.scoring.measures import MEASURES, Measure, Scores, declare
from ns_envs.scoring.scorers import Chunk, RegretScorer, Scorer, scorer_of

__all__ = ["MEASURES", "Chunk", "Measure", "RegretScorer", "Scorer", "Scores", "declare", "scorer_of"]
