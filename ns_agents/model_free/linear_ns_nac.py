"""NS-NAC with linear function approximation, on state features x(s).

The policy is softmax(x(s) theta) and the critic's weights are w, both with a column for each action:

    w     += critic_lr * (r - gain + phi(s', a') . w - phi(s, a) . w) * phi(s, a), then projected
    theta += actor_lr * w

The compatible form takes phi = the gradient of log pi(a | s). That has mean zero under the policy in every
state, so its TD target cannot tell good next states from bad ones. By default phi(s, a) is therefore x(s) in
column a, and one-hot features give exactly the tabular agent. With `sharing`, the other columns move by that
fraction of column a's change, so the state's value is learnt once and not once for each action.

w and theta are the tabular agent's tables with a row for each feature, so a step costs O(A) for each
feature that is not zero.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import model_of
from ns_agents.core.compiled import compile_agent
from ns_agents.model_free.nac_tables import NacMemory, add_to_q, empty_tables, settle
from ns_agents.model_free.ns_nac import (
    NO_STATE,
    NSNAC,
    project_critic,
    restart_if_due,
    take_drawn_action,
    update_actor,
    update_gain,
)
from ns_agents.parts.endings import baseline, return_ends
from ns_agents.parts.softmax import exponentiate
from ns_envs import checks
from ns_envs.kernels.jit import hot
from ns_envs.kernels.rng import uniform, weighted_index
from ns_envs.model import inputs

SHARING = 0.7


class LinearNacMemory(NamedTuple):
    nac: NacMemory
    compatible: bool
    sharing: float
    first_entry: np.ndarray  # these three are the (S, d) features in CSR form
    feature: np.ndarray
    value: np.ndarray


@hot
def act(memory: LinearNacMemory, state: int, t: int) -> int:
    action = take_drawn_action(memory.nac, state)
    return action if action >= 0 else _draw(memory, state)


@hot
def observe(
    memory: LinearNacMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    nac = memory.nac
    status = nac.status[0]
    status.next_state, future = NO_STATE, 0.0
    if not return_ends(status, terminated, truncated):
        status.next_state, status.next_action = next_state, _draw(memory, next_state)
        future = _estimate(memory, next_state, status.next_action)
    if memory.compatible:
        _load_policy(memory, state)
    change = status.critic_lr * (reward - baseline(status) + future - _estimate(memory, state, action))
    update_gain(nac, reward)
    update_actor(nac)
    for entry in range(memory.first_entry[state], memory.first_entry[state + 1]):
        row, amount = memory.feature[entry], change * memory.value[entry]
        add_to_q(nac, row, action, (1 - memory.sharing) * amount)
        if memory.compatible or memory.sharing:
            for other in range(len(nac.weights)):
                share = -nac.weights[other] if memory.compatible else memory.sharing
                add_to_q(nac, row, other, share * amount)
    project_critic(nac)
    restart_if_due(nac)


@hot
def _draw(memory: LinearNacMemory, state: int) -> int:
    _load_policy(memory, state)
    return weighted_index(memory.nac.weights, uniform(memory.nac.status[0]))


@hot
def _load_policy(memory: LinearNacMemory, state: int) -> None:
    """Put the state's action probabilities in `weights`."""
    nac, weights = memory.nac, memory.nac.weights
    for action in range(len(weights)):
        weights[action] = 0.0
    for entry in range(memory.first_entry[state], memory.first_entry[state + 1]):
        settle(nac, memory.feature[entry])
        for action in range(len(weights)):
            weights[action] += memory.value[entry] * nac.logits[memory.feature[entry], action]
    total = exponentiate(weights)
    for action in range(len(weights)):
        weights[action] /= total


@hot
def _estimate(memory: LinearNacMemory, state: int, action: int) -> float:
    """phi(s, a) . w. The compatible form needs the state's policy loaded."""
    nac, total = memory.nac, 0.0
    for entry in range(memory.first_entry[state], memory.first_entry[state + 1]):
        row = memory.feature[entry]
        total += memory.value[entry] * nac.critic[row, action]
        if memory.compatible:
            for other in range(len(nac.weights)):
                total -= memory.value[entry] * nac.weights[other] * nac.critic[row, other]
    return nac.status[0].scale * total


class LinearNSNAC(NSNAC):
    """NS-NAC with an actor and a critic that are linear in features of the state.

    A step costs O(A) for each feature that is not zero. The default `critic_lr` is that of `NSNAC`, divided
    by the largest squared norm of a state's features.

    Args:
        features: An (S, d) array, dense or SciPy sparse. By default the model's `features`, or else one-hot
            ones, with which the default agent plays exactly as `NSNAC` does.
        compatible: Whether the critic's features are the gradient of the log policy. It is true only under
            `preset="paper"`, and is unverified: the authors' slides only mention a linear version.
        sharing: The share of a critic's update, from 0 to 1, that the other actions also get. It is ours.
            The default, 0.7, was the best of 0, 0.5, 0.7 and 0.85 on the tuning tasks. With one-hot or
            compatible features the default is 0.
        **common: The parameters and the constants of `NSNAC`.
    """

    kernels = compile_agent(act, observe)

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        features: Any = None,
        compatible: bool | None = None,
        sharing: float | None = None,
        **common: Any,
    ) -> None:
        super().__init__(env, seed, **common)
        if features is None and getattr(mdp := model_of(env), "n_states", None) == self.n_states:
            features = getattr(mdp, "features", None)
        self.features = _sparse_features(features, self.n_states)
        one_hot = self.features.nnz == self.n_states == len(np.unique(self.features.indices))
        self.compatible = (
            self.paper if compatible is None else bool(checks.choice("compatible", compatible, [False, True]))
        )
        if sharing is None:
            sharing = 0.0 if self.compatible or one_hot else SHARING
        self.sharing = checks.number("sharing", sharing, 0, 1)
        if self.compatible and self.sharing:
            raise ValueError(f"sharing={sharing!r} is not allowed with the compatible critic: leave it out.")
        status = self.memory.status
        if common.get("critic_lr") is None:
            self.critic_lr /= self.features.power(2).sum(axis=1).max()
            status["critic_lr"] = self.critic_lr
        self.memory = LinearNacMemory(
            empty_tables(self.features.shape[1], self.n_actions, status),
            self.compatible,
            self.sharing,
            self.features.indptr.astype(np.int64),
            self.features.indices.astype(np.int64),
            self.features.data,
        )

    def _nac(self) -> NacMemory:
        return self.memory.nac

    def _per_state(self, rows: np.ndarray) -> np.ndarray:
        return self.features @ rows


def _sparse_features(features: Any, n_states: int) -> Any:
    from scipy import sparse

    if features is None:
        return sparse.eye_array(n_states, format="csr")
    given = features if sparse.issparse(features) else inputs.numbers("features", features)
    if given.ndim != 2 or given.shape[0] != n_states:
        raise ValueError(f"features has shape {given.shape}: give a row for each of the {n_states} states.")
    table = sparse.csr_array(given, dtype=np.float64, copy=True)
    if not np.isfinite(table.data).all() or not table.data.any():
        raise ValueError("features must be finite numbers, not all of them zero.")
    return table
