"""Dynamic regret for any training code."""

import traceback
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym

from ns_envs.env import ModelEnv
from ns_envs.scoring import RegretScorer, scorer_of
from ns_envs.wrappers import guards

FORGIVEN_RESTARTS = 3  # environment checkers make a few, and each costs no more than the start does


class Violation(NamedTuple):
    """What `CostScorer` sums, a step at a time: as numbers, or as arrays with an entry for each copy."""

    total: Any = 0.0
    stretch: Any = 0.0  # the excess of the worst stretch that ends now
    peak: Any = 0.0

    def after(self, info: dict[str, Any]) -> "Violation":
        excess = info["cost"] - info["cost_limit"]
        stretch = _positive_part(self.stretch + excess)
        return Violation(self.total + excess, stretch, self.peak + _positive_part(stretch - self.peak))

    def info(self) -> dict[str, Any]:
        return {"violation": self.total, "peak_violation": self.peak}


def _positive_part(x: Any) -> Any:
    return x * (x > 0)


class RecordRegret(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Puts the cumulative dynamic regret in `info["regret"]`, and keeps it as `regret`.

    The sum starts again whenever a reset rewinds or sets the clock. In the episodic setting it moves when an
    episode ends. Under a cost limit, `info` also has "violation" and "peak_violation" over the same steps.

    Restarts would change the MDP. So a `TimeLimit` is refused, inside this wrapper or outside it, and so is a
    loop that cuts play short with `reset()` more than three times.
    """

    _violation: Violation | None = None

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        if not isinstance(env.unwrapped, ModelEnv):
            raise ValueError(f"{env} has no model to measure regret on. Use an ns_envs environment.")
        self._core = env.unwrapped
        self._scorer = regret_scorer(env)
        self.regret = self._running = 0.0
        self._restarts = 0
        self._violation = Violation() if self._core.mdp.constraint else None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        cut_short = guards.under_way(self._core.mdp, self._core.cursors)[0]
        observation, info = self.env.reset(seed=seed, options=options)
        if self._core.t == 0 or options:
            self._running, self._restarts = 0.0, 0
            self._violation = self._violation and Violation()
        elif cut_short:
            self._restarts += 1
            check_restarts(self._restarts)
        self.regret = self._running
        return observation, {
            **info,
            "regret": self.regret,
            **(self._violation.info() if self._violation else {}),
        }

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        t, state, _ = self._core.position()
        best = self._scorer.optimum_at(t, state)
        observation, reward, terminated, truncated, info = self.env.step(action)
        guards.check_step(self._core, t, info, terminated, truncated)
        self._running += best - info["expected_reward"]
        if terminated or truncated or not self._scorer.has_episodes:
            self.regret = self._running
        info["regret"] = self.regret
        if self._violation:
            self._violation = self._violation.after(info)
            info |= self._violation.info()
        return observation, reward, terminated, truncated, info


def regret_scorer(env: Any) -> RegretScorer:
    scorer = scorer_of(env)
    if not isinstance(scorer, RegretScorer):
        raise ValueError("Regret is not defined on a model with terminal states. Give it an episode_length.")
    guards.refuse_time_limit(env)
    return scorer


def check_restarts(count: int) -> None:
    """A wrapper cannot see a limit that sits outside it, only the resets that the limit causes."""
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    if count > FORGIVEN_RESTARTS or any(isinstance(caller, gym.wrappers.TimeLimit) for caller in callers):
        raise ValueError(
            "reset() cuts play short, as under a TimeLimit (max_episode_steps) or in "
            f"SB3's learn without reset_num_timesteps=False. {guards.RESTARTS}"
        )
