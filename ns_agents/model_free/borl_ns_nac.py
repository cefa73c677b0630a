"""BORL-NS-NAC (Jali, Pathak, Sharma, Qu and Joshi, arXiv:2504.16415): NS-NAC without the budget.

Time is cut into epochs. In each, EXP3.P guesses the budget, NS-NAC plays with the settings for that guess,
and the epoch's mean reward is the bandit's feedback.
"""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import compile_agent
from ns_agents.model_free.nac_tables import NacMemory, settle_all
from ns_agents.model_free.ns_nac import NSNAC, NacBase, restart
from ns_agents.model_free.ns_nac import act as nac_act
from ns_agents.model_free.ns_nac import observe as nac_observe
from ns_agents.parts.exp3p import Exp3P, draw_arm, new_tuner, reward_arm
from ns_envs import checks
from ns_envs.kernels.jit import hot, scalars
from ns_envs.model import inputs


class BorlNacMemory(NamedTuple):
    nac: NacMemory
    tuner: Exp3P
    arms: np.ndarray  # a row of NacSteps for each guess
    epoch_length: int
    fresh: bool
    lowest_reward: float
    reward_width: float
    epoch: np.ndarray


@hot
def act(memory: BorlNacMemory, state: int, t: int) -> int:
    return nac_act(memory.nac, state, t)


@hot
def observe(
    memory: BorlNacMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    nac_observe(memory.nac, state, action, reward, next_state, terminated, truncated)
    epoch, status = memory.epoch[0], memory.nac.status[0]
    epoch.steps += 1
    epoch.rewards += reward
    if epoch.steps >= memory.epoch_length and status.steps != status.horizon:
        reward_arm(memory.tuner, (epoch.rewards / epoch.steps - memory.lowest_reward) / memory.reward_width)
        start_epoch(memory)


@hot
def start_epoch(memory: BorlNacMemory) -> None:
    epoch, status = memory.epoch[0], memory.nac.status[0]
    epoch.steps, epoch.rewards = 0, 0.0
    if memory.fresh:
        restart(memory.nac)
        status.phase = 0
    else:
        settle_all(memory.nac)  # at the old actor step
    arm = memory.arms[draw_arm(memory.tuner)]
    status.critic_lr, status.actor_lr, status.gain_lr, status.restarts = arm[0], arm[1], arm[2], int(arm[3])


class BORLNSNAC(NacBase):
    """NS-NAC with a budget that an EXP3.P bandit guesses anew in each epoch.

    Below, T is the horizon. Every constant of `preset="paper"` is unverified against the paper. Under that
    preset the bandit's feedback is the epoch's mean reward, and by default it is standardised too.

    Args:
        budgets: The guesses. By default there are four, from 1 to sqrt(T) and evenly spaced in logarithm,
            since a larger guess restarts too often to learn much. Under the preset they are T^(j / J), for
            j from 0 to J = floor(ln T).
        epoch_length: The steps in an epoch: `epoch_scale` T^(2/3).
        fresh: Whether each epoch starts NS-NAC anew, as under the preset. By default an epoch changes only
            the step sizes and the rate of restarts.
        radius: As in `NSNAC`.
        **common: The parameters of `Agent`, the constants of `NSNAC`, `epoch_scale`, and those below.

    Keyword Args:
        tuner_rate (float): Multiplies the bandit's learning rate.
        tuner_exploration (float): Multiplies the bandit's exploration.
    """

    kernels = compile_agent(act, observe)
    tunable = {
        **NSNAC.tunable,  # so that a right guess plays as the tuned NS-NAC does
        "epoch_scale": Tunable(0.86, 0.1, 5),
        "tuner_rate": Tunable(5.4, 0.2, 20),
        "tuner_exploration": Tunable(0.16, 0.01, 1),
    }

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        budgets: Any = None,
        epoch_length: int | None = None,
        fresh: bool | None = None,
        radius: float | None = None,
        **common: Any,
    ) -> None:
        super().__init__(env, seed, **common)
        horizon = self.horizon
        self.budgets = (
            self._default_budgets() if budgets is None else inputs.numbers("budgets", budgets).copy()
        )
        if self.budgets.ndim != 1 or not len(self.budgets):
            raise ValueError(f"budgets={budgets!r} is not allowed: give a list of one or more guesses.")
        arms = [self.steps_for(checks.number("budgets", guess, 0)) for guess in self.budgets.tolist()]
        if epoch_length is None:
            epoch_length = max(round(self.constants["epoch_scale"] * horizon ** (2 / 3)), 1)
        self.epoch_length = checks.integer("epoch_length", epoch_length, 1)
        n_epochs = -(-horizon // self.epoch_length)
        low, high = self.reward_range
        self.memory = BorlNacMemory(
            nac=self.new_memory(env, arms[0], radius, 0.0 if self.paper else low),
            tuner=new_tuner(len(arms), n_epochs, self.constants, self.paper, self.generator),
            arms=np.array(arms, np.float64),
            epoch_length=self.epoch_length,
            fresh=self.paper if fresh is None else bool(checks.choice("fresh", fresh, [False, True])),
            lowest_reward=float(low),
            reward_width=float(high - low),
            epoch=scalars(steps=int, rewards=float),
        )
        start_epoch(self.memory)

    @property
    def tuner(self) -> Exp3P:
        """The bandit: `.pulls` and `.probabilities` have an entry for each of `budgets`."""
        return self.memory.tuner

    def _default_budgets(self) -> np.ndarray:
        if self.paper:
            return np.geomspace(1, self.horizon, max(int(math.log(self.horizon)), 1) + 1)
        return np.geomspace(1, math.sqrt(self.horizon), 4)

    def _nac(self) -> NacMemory:
        return self.memory.nac
