"""`TaskModel`: what `run`, the regret wrappers and the benchmark need of any task's ground truth."""

import abc
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from ns_envs import checks

MAX_HORIZON = 10**10


class TaskModel(abc.ABC):
    """The base of whatever stands at `env.unwrapped.mdp`. No run changes it.

    A subclass gives `content`, and states those of the attributes below whose defaults do not fit.
    """

    environment: ClassVar[str]  # "module:Class" of the `ModelEnv` that steps it, for `registration.register`
    vector_environment: ClassVar[str]  # likewise, of its batch
    agents: ClassVar[Mapping[str, str]] = {}  # the "module:Class" that plays here for a name such as "oracle"
    scorer: Any = None  # a subclass of `Scorer`; None scores by reward, or a finite model by its setting
    reward_range: Any = None  # bounds on the reward of a step, which tabular learners need
    episode_length: int | None = None
    constraint: Any = None  # with one, each step's info has "cost" and "cost_limit"
    always_rewinds = False
    discount = 1.0
    note = ""

    def __init__(self, horizon: int) -> None:
        self.horizon = checks.integer("horizon", horizon, 1, MAX_HORIZON)
        self.cache: dict[str, Any] = {}  # the oracles' bounded memos; never pickled

    @abc.abstractmethod
    def content(self) -> Iterable[Any]:
        """Arrays that fix the dynamics and rewards at every step. The benchmark keys its runs by them.

        It also reads the model's attributes, but not `source`, `cache`, `layout` or `note`.
        """

    @property
    def setting(self) -> str:
        """The name that an agent's `supports` must include."""
        return "continuing"

    @property
    def may_terminate(self) -> bool:
        return False

    def change_points(self) -> np.ndarray:
        """The first step after each jump in the model."""
        return np.zeros(0, np.int64)

    def parameters(self, t: Any) -> dict[str, Any]:
        """The named rates and costs in force at step t, or arrays of them for an array of steps."""
        return {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # immutable, and gym.make deep-copies its arguments

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cache": {}}


def model_of(env: Any) -> TaskModel | None:
    """The ground truth behind a single or vector environment; None if it has none."""
    mdp = getattr(env.unwrapped, "mdp", None)
    return mdp if isinstance(mdp, TaskModel) else None
