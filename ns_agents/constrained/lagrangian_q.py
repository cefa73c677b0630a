"""Q-learning on the reward less a price for the cost, with a price that follows the excess.

Q-learning sees  r - price * (c - b)
price = max(0, price + price_lr * (c - b))

The scheme is credited to Borkar (2005; unverified). The price moves as OmniSafe's does, but at every step.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import compile_agent
from ns_agents.model_free.q_learning import QLearning, act
from ns_agents.model_free.q_learning import observe as learn
from ns_envs.kernels.jit import hot


class LagrangianMemory(NamedTuple):
    step_size: float
    gain_ratio: float
    epsilon: float
    q: np.ndarray
    status: np.ndarray
    price_step: float
    price: np.ndarray  # one number


@hot
def observe(
    memory: LagrangianMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
    cost: float,
    cost_limit: float,
) -> None:
    price, excess = memory.price[0], cost - cost_limit
    learn(memory, state, action, reward - price * excess, next_state, terminated, truncated)
    price += memory.price_step * excess
    memory.price[0] = price if price > 0 else 0.0


class LagrangianQ(QLearning):
    """Q-learning that pays a learnt price for the cost.

    The scheme is credited to Borkar (2005; unverified). The price moves as OmniSafe's does, but at every
    step. It also takes the parameters of `QLearning`, for which tuning found nothing better than their own
    defaults.

    Keyword Args:
        price_lr (float): A tuned constant: the price's step, as a share of the rewards' range.
    """

    constrained = True
    kernels = compile_agent(act, observe)
    tunable = {
        "step_size": Tunable(0.36, 0.005, 1),
        "gain_ratio": Tunable(0.0033, 0.0001, 1),
        "epsilon": Tunable(0.042, 0, 0.2, log=False),
        "price_lr": Tunable(0.001, 0.0001, 0.1),
    }

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        low, high = self.reward_range
        price_step = self.constants["price_lr"] * (high - low)
        self.memory = LagrangianMemory(**self.memory._asdict(), price_step=price_step, price=np.zeros(1))

    @property
    def price(self) -> float:
        """What a unit of cost is now charged, in the rewards' units."""
        return float(self.memory.price[0])

    def diagnostics(self) -> dict[str, float]:
        return {"price": self.price}
