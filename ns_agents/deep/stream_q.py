"""Stream Q(lambda) (Elsayed, Vasan and Mahmood, 2024): Watkins's rule, with no replay or target network.

error = r - mean reward + gamma max Q(s', .) - Q(s, a)

The weights take an ObGD step along the trace of Q(s, a)'s gradient. An action that is not greedy ends it.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.deep.libraries import jax
from ns_agents.deep.plasticity import Learning
from ns_agents.deep.streaming import Plan, Step, StreamingAgent, cleared, obgd


def update(plan: Plan, nets: tuple[Learning], step: Step) -> tuple[tuple[Learning], Any]:
    (q,), (net,) = plan.heads, nets

    def taken(weights: Any) -> tuple[Any, Any]:
        values = q.apply(weights, step.state)[0]
        return values[step.action[0].astype(int)], values.max()

    (value, best), gradient = jax.value_and_grad(taken, has_aux=True)(net.weights)
    error = step.reward + step.discount * q.apply(net.weights, step.next_state).max() - value
    net = obgd(plan.remedy, net, gradient, error, step.constants["kappa"], step)
    return (cleared(net, step.last | (value < best)),), error


class StreamQ(StreamingAgent):
    """Epsilon-greedy Stream Q(lambda), for `Discrete` actions.

    It takes the parameters of `StreamingAgent`, and the settings below. The defaults are rounded from the
    best region of a search over 59 settings, on a faster copy of the rule.

    Keyword Args:
        epsilon (float): The chance of a random action.
        exploration_fraction (float): The share of the horizon over which that chance falls from 1 to
            `epsilon`.
        longest_hold (int): A random action is held for k steps or more with chance 1 / k, up to this many.
            That reaches states that single random steps do not (Dabney, Ostrovski and Barreto, ICLR 2021).
            `policy()` and `predict` leave the holds out.
    """

    tunable = {
        "gamma": Tunable(0.98, 0.6, 0.995, log=False),
        "trace_decay": Tunable(0.3, 0.0, 0.95, log=False),
        "kappa": Tunable(1.6, 0.1, 10),
        "epsilon": Tunable(0.011, 0.002, 0.2),
        "longest_hold": Tunable(20, 1, 150, whole=True),
    }
    defaults = StreamingAgent.defaults | {"exploration_fraction": 0.0}
    limits = StreamingAgent.limits | {"epsilon": (0, 1), "exploration_fraction": (0, 1)}
    presets = {
        "paper": {
            "centre": False,
            "gamma": 0.99,
            "trace_decay": 0.8,
            "kappa": 2.0,
            "epsilon": 0.01,
            "exploration_fraction": 0.05,
            "longest_hold": 1,
        }
    }

    def __init__(self, env: gym.Env, seed: int = 0, **options: Any) -> None:
        space = env.action_space
        if not isinstance(space, gym.spaces.Discrete):
            raise ValueError(f'Stream Q needs Discrete actions, not {space}. Use "stream-ac".')
        super().__init__(env, seed, **options)
        if self.settings["exploration_fraction"] and self.horizon is None:
            raise ValueError(
                "exploration_fraction is a share of the horizon. Pass it, as in horizon=100_000."
            )
        self._span = self.settings["exploration_fraction"] * (self.horizon or 0)
        self._n_actions, self._first_action = int(space.n), int(space.start)
        self._held = self._hold = 0  # a random action, and the steps for which it is still to be played
        self.start(update, [self._n_actions])

    @property
    def epsilon(self) -> float:
        """The chance of drawing a random action, unless one is being held."""
        end = self.settings["epsilon"]
        return end if self.steps >= self._span else end + (1 - end) * (1 - self.steps / self._span)

    def choose(self, state: Any, stage: int, generator: np.random.Generator | None) -> int:
        values = self.outputs(state, stage)
        playing = generator is self.generator  # `predict` neither starts nor follows a hold
        if playing and self._hold:
            return self._first_action + self._held
        if generator and generator.random() < self.epsilon:
            index = int(generator.random() * self._n_actions)
            if playing:
                self._held = index
                self._hold = min(int(1 / (1 - generator.random())), self.settings["longest_hold"])
            return self._first_action + index
        return self._first_action + values.index(max(values))

    def probabilities(self, state: Any, stage: int) -> np.ndarray:
        """As `predict` draws them, so without any hold."""
        greedy = np.arange(self._n_actions) == np.argmax(self.outputs(state, stage))
        return (1 - self.epsilon) * greedy + self.epsilon / self._n_actions

    def learn(self, state: Any, action: Any, reward: float, next_state: Any, final: bool, last: bool) -> None:
        self._hold = 0 if last else max(self._hold - 1, 0)
        super().learn(state, self.index_of(action), reward, next_state, final, last)
