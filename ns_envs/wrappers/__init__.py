"""Gymnasium wrappers."""

from ns_envs.wrappers.drift import DriftParameters
from ns_envs.wrappers.observations import (
    ObserveChange,
    ObserveFeatures,
    ObserveParameters,
    ObserveStage,
    ObserveTime,
)
from ns_envs.wrappers.pixels import ObservePixels
from ns_envs.wrappers.record_regret import RecordRegret
from ns_envs.wrappers.rich import ObserveRich
from ns_envs.wrappers.vector_regret import VectorRecordRegret

__all__ = [
    "DriftParameters",
    "ObserveChange",
    "ObserveFeatures",
    "ObserveParameters",
    "ObservePixels",
    "ObserveRich",
    "ObserveStage",
    "ObserveTime",
    "RecordRegret",
    "VectorRecordRegret",
]
