"""What every built-in agent shares: what it is told, its tuned constants, and SB3's `predict`."""

import abc
import sys
from typing import Any, ClassVar, Literal, NamedTuple

import gymnasium as gym
import numpy as np

from ns_envs import NonStationaryMDP, checks
from ns_envs.model.task import TaskModel, model_of
from ns_envs.variation import Budget
from ns_envs.wrappers.stack import stated_horizon

Told = Literal[
    "nothing", "costs", "impact", "opponent's action", "budget", "local variation", "snapshot", "future"
]
Kind = Literal["learner", "deep", "planner", "reference"]

DWARFING = 1e6  # a penalty this many times the spread of the other rewards leaves a learner blind to them


class Tunable(NamedTuple):
    """A constant that was set once by tuning. An agent's class lists its own in the dict `tunable`.

    Attributes:
        default: The tuned value.
        low: The lowest value that `ns-bench tune` tries.
        high: The highest value that it tries.
        log: Whether it searches on a logarithmic scale.
        paper: A tabular agent's value under `preset="paper"`.
        whole: Whether it tries only whole numbers.
    """

    default: float
    low: float
    high: float
    log: bool = True
    paper: float = 1.0
    whole: bool = False


class Agent(abc.ABC):
    """The base of the built-in tabular agents, all of which take the parameters below.

    An agent of your own in Python needs only `act` and `observe`, and no base.

    Args:
        env: The environment to be played. The agent keeps no reference to it.
        seed: Fixes the agent's random choices.
        preset: None for the tuned defaults, or "paper" for the published constants, if the class has
            `has_paper_preset`. A parameter that you pass overrides both.
        horizon: The number of steps in a run. It is read from our environments and from `DriftParameters`.
        reward_range: The lowest and the highest reward, read from our environments. An agent that relies on
            it refuses a reward outside it, so pass it if a wrapper changes the rewards. Under
            `preset="paper"`, rewards that lie within [0, 1] keep that range. A learner refuses a model with a
            penalty a million times the spread of the other rewards, which the penalty would hide.
        budget: For an agent that is told it, the variation budget: (reward, transition), or a total, which
            is split equally. It is read from our environments. A change of reward counts as a share of the
            model's own range of rewards, whatever a wrapper pays.
        **constants: Any name in the class's `tunable`, to override that constant.

    Attributes:
        told: What the class is given beyond the sizes of the spaces, the horizon and the reward range.
        kind: "learner", "deep", "planner" or "reference".
        tunable: The class's tuned constants, each a `Tunable`.
        constants: The value of each of those in this agent.
        n_states: The number of states.
        n_actions: The number of actions.
        generator: A NumPy generator made from the seed.
    """

    told: ClassVar[Told] = "nothing"
    kind: ClassVar[Kind] = "learner"
    tunable: ClassVar[dict[str, Tunable]] = {}
    has_paper_preset: ClassVar[bool] = False
    constrained: ClassVar[bool] = False  # whether `observe` takes the keywords `cost` and `cost_limit`
    sees_opponent: ClassVar[bool] = False  # and whether it takes `opponent_action`

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        preset: str | None = None,
        horizon: int | None = None,
        reward_range: tuple[float, float] | None = None,
        budget: float | tuple[float, float] | None = None,
        **constants: float,
    ) -> None:
        given = [*constants, *([] if budget is None else ["budget"])]
        checks.known_names(f"{type(self).__name__} parameter", given, self.parameter_names())
        if preset is not None and not self.has_paper_preset:
            raise ValueError(f"{type(self).__name__} has no preset: leave out preset={preset!r}.")
        self.paper = checks.choice(f"{type(self).__name__} preset", preset, [None, "paper"]) == "paper"
        self.constants = {
            name: checks.number(name, constants[name], 0, above=constant.log)
            if name in constants
            else (constant.paper if self.paper else constant.default)
            for name, constant in self.tunable.items()
        }
        self.seed = checks.integer("seed", seed)
        # Spawned, so that the streams differ from that of an environment given the same seed.
        self.generator, self._predict_generator = np.random.default_rng(self.seed).spawn(2)
        self.spaces = env.observation_space, env.action_space
        self.n_states, self.n_actions = self.table_shape()

        mdp, tables = model_of(env), tabular_model_of(env)
        self.episode_length = mdp.episode_length if mdp else None
        self.may_terminate = mdp is None or mdp.may_terminate
        self._horizon = stated_horizon(env) if horizon is None else checks.integer("horizon", horizon, 1)
        self.relies_on_reward_range = reward_range is not None
        self._reward_range = self._known_reward_range(mdp, reward_range)
        self._dwarfed = reward_range is None and tables is not None and _has_dwarfing_penalty(tables)
        self._budget = self._known_budget(mdp, budget) if self.told == "budget" else None

    @classmethod
    def parameter_names(cls) -> list[str]:
        """Every keyword that the constructor takes."""
        names = [name for name in checks.keywords(cls) if name not in ("env", "seed", "**")]
        return [
            name for name in dict.fromkeys([*names, *cls.tunable]) if name != "budget" or cls.told == "budget"
        ]

    def table_shape(self) -> tuple[int, int]:
        """The numbers of states and of actions."""
        return discrete_size(self.spaces[0], "observations"), discrete_size(self.spaces[1], "actions")

    @property
    def horizon(self) -> int:
        return self._needed("horizon", self._horizon, "100_000")

    @property
    def reward_range(self) -> tuple[float, float]:
        """Bounds on the rewards. An agent that has asked for them refuses a reward outside them."""
        self.relies_on_reward_range = True
        if self._dwarfed:
            raise ValueError(
                f"The model's reward_range={self._reward_range} is set by a penalty so large that "
                f"{type(self).__name__} could not tell the other rewards apart. Use a smaller one, or bar an "
                "action by giving it the transitions and the reward of an allowed one."
            )
        return self._needed("reward_range", self._reward_range, "(0, 1)")

    @property
    def budget(self) -> Budget:
        """The variation budget, with changes of reward as shares of the rewards' range."""
        return self._needed("budget", self._budget, "10")

    @abc.abstractmethod
    def act(self, state: int, t: int | None = None) -> int:
        """The action to play. Only planners use the clock `t`."""

    @abc.abstractmethod
    def observe(
        self,
        state: int,
        action: int,
        reward: float,
        next_state: int,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Learn from one step."""

    def compiles_on(self, core: Any) -> bool:
        """Whether `advance(core, stop)` plays this bare environment up to `stop`, and gives the `Chunk`."""
        return False

    def prepare(self, t: int) -> int:
        """Prepare compiled play from step t, and give the first later step that it is not ready for."""
        return sys.maxsize

    def policy(self) -> np.ndarray:
        """The (S, A) action probabilities now. Asking changes nothing."""
        raise NotImplementedError(
            f"{type(self).__name__} has no policy(), which checkpoints and predict need. "
            "Give it one that returns the (S, A) action probabilities."
        )

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """Stable-Baselines3's interface to `policy`, for one observation or a batch. It learns nothing."""
        policy, states = self.policy(), np.asarray(observation)
        if states.dtype.kind not in "iu" or np.any((states < 0) | (states >= self.n_states)):
            raise ValueError(
                f"observation={observation!r} is not allowed: give integers from 0 to {self.n_states - 1}."
            )
        probabilities = policy[states]
        if deterministic:
            return np.asarray(probabilities.argmax(axis=-1)), state
        return np.asarray(self._predict_generator.multinomial(1, probabilities).argmax(axis=-1)), state

    def model_reward_range(self, mdp: TaskModel) -> tuple[float, float]:
        """The default `reward_range`. Like the model's variation, it is not in a wrapper's units."""
        low, high = mdp.reward_range
        if self.paper and low >= 0 and high <= 1:  # what the papers assume
            return 0.0, 1.0
        if low == high:  # all that it can differ from is the 0 that follows a termination
            return (min(low, 0.0), max(high, 0.0)) if low else (0.0, 1.0)
        return low, high

    def _needed(self, name: str, value: Any, example: str) -> Any:
        if value is None:
            raise ValueError(
                f"{type(self).__name__} needs the {name}, which this environment does not state. "
                f"Pass it, as in {name}={example}."
            )
        return value

    def _known_reward_range(self, mdp: TaskModel | None, given: Any) -> tuple[float, float] | None:
        if given is not None:
            if np.shape(given) != (2,):
                raise ValueError(f"reward_range={given!r} is not allowed: give (lowest, highest).")
            low = checks.number("reward_range[0]", given[0])
            return low, checks.number("reward_range[1]", given[1], low, above=True)
        return self.model_reward_range(mdp) if mdp and mdp.reward_range else None

    def _known_budget(self, mdp: Any, given: Any) -> Budget | None:
        if given is None:
            if not hasattr(mdp, "variation_budget"):
                return None
            low, high = self.model_reward_range(mdp)
            budget = mdp.variation_budget()
            return Budget(budget.reward / (high - low), budget.transition)
        if np.shape(given) == (2,):
            return Budget(checks.number("budget[0]", given[0], 0), checks.number("budget[1]", given[1], 0))
        half = checks.number("budget", given, 0) / 2
        return Budget(half, half)


def tabular_model_of(env: gym.Env) -> NonStationaryMDP | None:
    """The environment's model, if it has P(t) and r(t)."""
    mdp = model_of(env)
    return mdp if isinstance(mdp, NonStationaryMDP) else None


def _has_dwarfing_penalty(mdp: NonStationaryMDP) -> bool:
    """Whether a reward such as -1e15, the mark of a barred action, lies far below the first step's."""
    if mdp.reward_range[0] > -DWARFING:
        return False
    rewards = np.union1d(mdp.r(0), mdp.reward_range)
    gaps = np.diff(rewards, prepend=rewards[0])
    rest = rewards[gaps.argmax() :]
    return 1e-9 * np.abs(rest).max() < np.ptp(rest) < gaps.max() / DWARFING  # a smaller spread is rounding


def is_tabular(space: gym.Space) -> bool:
    return isinstance(space, gym.spaces.Discrete) and space.start == 0


def discrete_size(space: Any, what: str) -> int:
    if not is_tabular(space):
        raise ValueError(
            f"A tabular agent needs Discrete {what} that start at 0, not {space}. "
            'Remove the wrapper that changes them, or use a deep agent such as "ppo".'
        )
    return int(space.n)
