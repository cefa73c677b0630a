"""A step of a game against an opponent, which draws its action from a held policy and then learns."""

from typing import NamedTuple

import numpy as np

from ns_envs.games.solving import Seat, best_reply, mean_under
from ns_envs.kernels.jit import Record, hot, record
from ns_envs.kernels.rng import uniform, weighted_index
from ns_envs.kernels.sampling import Rules, take_step
from ns_envs.model.tables import Block

FIXED, BEST_RESPONSE, Q_LEARNING, LEARNER = range(4)
EXPLORATION, FREQUENCY_STEP, Q_STEP, Q_DISCOUNT = 0.05, 0.05, 0.1, 0.9
FORGOTTEN = 1e-12  # a smaller frequency is 0

STATUS = record(
    kind=np.int64,
    period=np.int64,
    due=np.int64,  # when the policy is next renewed
    end=np.int64,  # when the world must next be asked for
    n_unheard=np.int64,
    best_gain=float,  # the agent's against the policy; NaN once either that or the game has changed
)
STEP = record(
    state=np.int64, action=np.int64, reply=np.int64, reward=float, next_state=np.int64, truncated=np.bool_
)


class Mind(NamedTuple):
    """All that a run changes, apart from the cursor."""

    status: np.ndarray
    last_action: np.ndarray  # (1,) the opponent's
    policy: np.ndarray  # (S, B)
    table: np.ndarray  # the agent's (S, A) frequencies, or the opponent's (S, B) action values
    unheard: np.ndarray  # the steps that a `LEARNER` has yet to observe
    bias: np.ndarray  # (2, S): where the agent's and the opponent's next best reply is sought from
    choice: np.ndarray  # (2, S): their last best replies


class World(NamedTuple):
    block: Block  # one frame of the joint model
    agent: Seat
    opponent: Seat
    mind: Mind
    best_gains: np.ndarray  # at the latest times, modulo its length; empty if no scorer asks


@hot
def opposed_step(
    rules: Rules, world: World, frame: int, cursor: Record, action: int
) -> tuple[float, float, bool, bool]:
    mind, t, state = world.mind, cursor.t, cursor.state
    status, chances = mind.status[0], mind.policy[state]
    if t >= status.due:
        _renew(world, state)
        status.due = t - t % status.period + status.period
    if len(world.best_gains):
        if np.isnan(status.best_gain):
            status.best_gain = best_reply(world.agent, mind.policy, mind.bias[0], mind.choice[0], state)
        world.best_gains[t % len(world.best_gains)] = status.best_gain
    reply = weighted_index(chances, uniform(cursor))
    reward, _, _, truncated = take_step(rules, world.block, 0, cursor, action * len(chances) + reply)
    cursor.action, mind.last_action[0] = action, reply
    if status.kind == BEST_RESPONSE:
        _count(mind.table[state], action)
    elif status.kind == Q_LEARNING:
        target = 1 - 2 * reward + Q_DISCOUNT * _largest(mind.table[cursor.state])
        mind.table[state, reply] += Q_STEP * (target - mind.table[state, reply])
    elif status.kind == LEARNER:
        step = mind.unheard[status.n_unheard]
        step.state, step.action, step.reply = state, action, reply
        step.reward, step.next_state, step.truncated = 1 - reward, cursor.state, truncated
        status.n_unheard += 1
    return reward, mean_under(chances, world.agent.reward[state, action]), False, truncated


@hot
def _renew(world: World, state: int) -> None:
    mind = world.mind
    status, (S, B) = mind.status[0], mind.policy.shape
    if status.kind == BEST_RESPONSE:
        best_reply(world.opponent, mind.table, mind.bias[1], mind.choice[1], state)
        for s in range(S):
            for b in range(B):
                _set_share(mind, s, b, 1.0 * (b == mind.choice[1, s]))
    elif status.kind == Q_LEARNING:
        for s in range(S):
            top, ties = _largest(mind.table[s]), 0
            for b in range(B):
                ties += mind.table[s, b] == top
            for b in range(B):
                _set_share(mind, s, b, (mind.table[s, b] == top) / ties)


@hot
def _set_share(mind: Mind, state: int, action: int, share: float) -> None:
    chance = (1 - EXPLORATION) * share + EXPLORATION / mind.policy.shape[1]
    if chance != mind.policy[state, action]:
        mind.policy[state, action], mind.status[0].best_gain = chance, np.nan


@hot
def _count(frequencies: np.ndarray, action: int) -> None:
    frequencies[action], others = 0.0, 0.0
    for a in range(len(frequencies)):
        frequencies[a] *= (1 - FREQUENCY_STEP) * (frequencies[a] > FORGOTTEN)
        others += frequencies[a]
    frequencies[action] = 1 - others


@hot
def _largest(values: np.ndarray) -> float:
    top = -np.inf
    for value in values:
        top = max(top, value)
    return top
