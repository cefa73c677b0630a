"""NS-NAC: natural actor-critic with restarts (Jali, Pathak, Sharma, Qu and Joshi, arXiv:2504.16415).

Each of N segments starts from a uniform policy, Q = 0 and gain = 0. After (s, a, r, s') it draws a' from
the policy and then, with old values on every right-hand side:

    gain     += gain_lr * (r - gain)
    Q(s, a)  += critic_lr * (r - gain + Q(s', a') - Q(s, a)), then Q is projected onto a ball
    logits   += actor_lr * Q, in every state

The last two touch the whole table. `nac_tables` stores it so that they cost O(A).
"""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.model_free.nac_tables import (
    NacMemory,
    add_q_to_logits,
    add_to_q,
    empty_tables,
    limit_norm,
    q_difference,
    settle,
    whole_logits,
    whole_q,
    zero_tables,
)
from ns_agents.parts import endings
from ns_agents.parts.endings import baseline, return_ends
from ns_agents.parts.softmax import exponentiate
from ns_envs import checks
from ns_envs.kernels.jit import hot, scalars
from ns_envs.kernels.rng import stream_from, uniform, weighted_index

NO_STATE = -1


class NacSteps(NamedTuple):
    critic_lr: float
    actor_lr: float
    gain_lr: float
    restarts: int


@hot
def act(memory: NacMemory, state: int, t: int) -> int:
    action = take_drawn_action(memory, state)
    return action if action >= 0 else draw_action(memory, state)


@hot
def observe(
    memory: NacMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    status = memory.status[0]
    status.next_state = NO_STATE
    if not return_ends(status, terminated, truncated):
        status.next_state, status.next_action = next_state, draw_action(memory, next_state)
    error = td_error(memory, state, action, reward)
    update_gain(memory, reward)
    update_actor(memory)  # before the critic, since it takes the old Q
    update_critic(memory, state, action, error)
    project_critic(memory)
    restart_if_due(memory)


@hot
def draw_action(memory: NacMemory, state: int) -> int:
    """a ~ softmax(logits(s, .))"""
    row = np.uintp(state)
    settle(memory, row)
    for action in range(len(memory.weights)):
        memory.weights[action] = memory.logits[row, action]
    total = exponentiate(memory.weights)
    return weighted_index(memory.weights, uniform(memory.status[0]) * total)


@hot
def td_error(memory: NacMemory, state: int, action: int, reward: float) -> float:
    """r - gain + Q(s', a') - Q(s, a)"""
    status = memory.status[0]
    return (
        reward - baseline(status) + q_difference(memory, state, action, status.next_state, status.next_action)
    )


@hot
def update_gain(memory: NacMemory, reward: float) -> None:
    status = memory.status[0]
    status.gain += status.gain_lr * (reward - status.gain)


@hot
def update_actor(memory: NacMemory) -> None:
    """The natural gradient step: the policy is multiplied by exp(actor_lr * Q), in every state."""
    add_q_to_logits(memory)


@hot
def update_critic(memory: NacMemory, state: int, action: int, error: float) -> None:
    add_to_q(memory, np.uintp(state), np.uintp(action), memory.status[0].critic_lr * error)


@hot
def project_critic(memory: NacMemory) -> None:
    limit_norm(memory, memory.status[0].radius)


@hot
def restart_if_due(memory: NacMemory) -> None:
    """Segment i starts at step ceil(i T / N). What was learnt is kept at the horizon, for inspection."""
    status = memory.status[0]
    status.steps += 1
    status.phase += status.restarts
    if status.phase >= status.horizon:
        status.phase -= status.horizon
        if status.steps % status.horizon:
            restart(memory)


@hot
def restart(memory: NacMemory) -> None:
    """A uniform policy, Q = 0, and the first gain."""
    status = memory.status[0]
    zero_tables(memory)
    status.gain, status.next_state = status.first_gain, NO_STATE


@hot
def take_drawn_action(memory: NacMemory, state: int) -> int:
    """The a' of the last TD target, if that was drawn for this state and is not yet played; else -1."""
    status = memory.status[0]
    drawn = status.next_state == state
    status.next_state = NO_STATE
    return status.next_action if drawn else -1


class NacBase(CompiledAgent):
    """What the tabular, linear and BORL forms share. They all learn from unscaled rewards."""

    has_paper_preset = True

    def steps_for(self, budget: float) -> NacSteps:
        """The paper's settings for a total variation budget, times this agent's constants."""
        budget, scale = max(budget, 1), self.constants
        rate = budget / self.horizon
        low, high = self.reward_range
        restarts = round(scale["restart_scale"] * budget ** (5 / 6) * self.horizon ** (1 / 6))
        return NacSteps(
            critic_lr=min(scale["critic_scale"] * rate ** (1 / 3), 1),
            actor_lr=min(scale["actor_scale"] * rate ** (1 / 2), 1) / (high - low),
            gain_lr=min(scale["gain_scale"] * rate ** (1 / 3), 1),
            restarts=min(max(restarts, 1), self.horizon),
        )

    def new_memory(self, env: gym.Env, steps: NacSteps, radius: float | None, first_gain: float) -> NacMemory:
        if radius is None or radius == math.inf:
            self.radius = math.inf
        else:
            self.radius = checks.number("radius", radius, 0, above=True)
        settings = steps._asdict() | {
            "radius": self.radius,
            "horizon": self.horizon,
            "first_gain": float(first_gain),
            "gain": float(first_gain),
            "episodic": bool(self.episode_length),
            "terminates": endings.known_to_terminate(env),
            "next_state": NO_STATE,
            "rng": stream_from(self.generator),
        }
        status = scalars(
            **dict.fromkeys(["critic_lr", "actor_lr", "gain_lr", "radius", "first_gain"], float),
            **dict.fromkeys(["scale", "scale_sum", "squares"], float),
            **dict.fromkeys(["restarts", "horizon", "steps", "phase", "next_state", "next_action"], int),
            rng=np.uint64,
            **endings.FIELDS,
        )
        for name, value in settings.items():
            status[name] = value
        return empty_tables(self.n_states, self.n_actions, status)

    @property
    def q(self) -> np.ndarray:
        """The critic's (S, A) values now."""
        return self._per_state(whole_q(self._nac()))

    @property
    def gain(self) -> float:
        """The estimate of the average reward."""
        return float(self._nac().status["gain"][0])

    def policy(self) -> np.ndarray:
        from scipy.special import softmax

        return softmax(self._per_state(whole_logits(self._nac())), axis=1)

    def _nac(self) -> NacMemory:
        return self.memory

    def _per_state(self, rows: np.ndarray) -> np.ndarray:
        return rows


class NSNAC(NacBase):
    """A tabular natural actor-critic that restarts.

    Below, T is the horizon and B is the total variation budget, or 1 if that is less. Each default is the
    paper's formula times a constant in `tunable`, and `preset="paper"` sets those constants to 1.

    Rewards are not rescaled, so `q` and `gain` are in their units. The gain starts at the bottom of the
    reward range, or at 0 under the preset or with an explicit `actor_lr`. The agent does not restart at the
    horizon, so what it learnt can be inspected after a run.

    Args:
        critic_lr: The critic's step: `critic_scale` (B / T)^(1/3), and at most 1.
        actor_lr: The actor's step: `actor_scale` (B / T)^(1/2), at most 1, divided by the width of the
            reward range.
        gain_lr: The step of the average reward: `gain_scale` (B / T)^(1/3), and at most 1.
        restarts: The number N of segments: `restart_scale` B^(5/6) T^(1/6). Segment i starts once
            ceil(i T / N) steps have been played.
        radius: The radius of the Euclidean ball onto which the whole Q table is projected; infinite unless
            given. That the paper projects the whole table is unverified.
        **common: The parameters of `Agent`, and the constants named above.
    """

    told = "budget"
    kernels = compile_agent(act, observe)
    tunable = {
        "critic_scale": Tunable(6.0, 0.1, 30),
        "actor_scale": Tunable(3.6, 0.01, 100),
        "gain_scale": Tunable(0.84, 0.01, 30),
        "restart_scale": Tunable(0.42, 0.003, 10),
    }

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        critic_lr: float | None = None,
        actor_lr: float | None = None,
        gain_lr: float | None = None,
        restarts: int | None = None,
        radius: float | None = None,
        **common: Any,
    ) -> None:
        super().__init__(env, seed, **common)
        given: dict[str, Any] = {}
        for name, value, high in (
            ("critic_lr", critic_lr, 1),
            ("actor_lr", actor_lr, math.inf),
            ("gain_lr", gain_lr, 1),
        ):
            if value is not None:
                given[name] = checks.number(name, value, 0, high)
        if restarts is not None:
            given["restarts"] = checks.integer("restarts", restarts, 1, self.horizon)
        complete = len(given) == len(NacSteps._fields)
        steps = NacSteps(**given) if complete else self.steps_for(self.budget.total)._replace(**given)
        self.critic_lr, self.actor_lr, self.gain_lr, self.restarts = steps
        # Starting from the lowest reward makes the default agent indifferent to the rewards' units.
        first_gain = 0.0 if self.paper or actor_lr is not None else self.reward_range[0]
        self.memory = self.new_memory(env, steps, radius, first_gain)
