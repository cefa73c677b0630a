"""Agents whose rules are kernels, and the one compiled loop that plays any of them.

An agent keeps its state in `memory`, usually a named tuple of arrays and constants. It hands two kernels
to `compile_agent`:

    act(memory, state, t) -> action         Of our own agents, only planners read t.
    observe(memory, state, action, reward, next_state, terminated, truncated)

The `observe` of a `constrained` agent also takes `cost` and `cost_limit`, at the end.
The methods `act` and `observe` and the loop all call these, so they give the same trajectory.
"""

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, NoReturn

import numba
import numpy as np
from numba.extending import overload

from ns_agents.core.agent import Agent
from ns_agents.core.user_kernels import Copier, seed_global_generators
from ns_envs import checks
from ns_envs.env import checked_index
from ns_envs.kernels.jit import Box, Kernel, bind, hot, is_ours, kernel, packer, specialise
from ns_envs.kernels.sampling import Rules, restart, take_step
from ns_envs.model.costs import Costs, cost_of
from ns_envs.scoring import Chunk

BAD_ACTION, BAD_REWARD = -1, -2  # in place of the loop's count of steps
NOT_AN_INTEGER = -sys.maxsize  # in place of an action
ROUNDING = 1e-6  # how far a reward may pass a bound, relative to the bounds: enough for float32
CHUNK_TYPES: list[Any] = [np.int64, np.int64, np.int64, float, float, bool]
PARAMETERS = {
    "act": ["memory", "state", "t"],
    "observe": ["memory", "state", "action", "reward", "next_state", "terminated", "truncated"],
}
CHARGES = ("cost", "cost_limit")

act: Kernel = None  # each agent's copy of the templates below sees its own kernels here
observe: Kernel = None


class EntryPoints(NamedTuple):
    """Each is compiled when it is first called."""

    pack: Kernel
    act: Kernel
    observe: Kernel
    loop: Callable[[Kernel], Kernel]  # gives the loop over an environment's `step_kernel`


class Kernels:
    """An agent's two kernels, and the entry points that call them."""

    def __init__(self, act: Kernel, observe: Kernel) -> None:
        self._hooks = act, observe
        self._copier = Copier()
        self.are_ours = is_ours(act) and is_ours(observe)
        self.takes_costs = _count_parameters(observe) > len(PARAMETERS["observe"])
        self._entry: EntryPoints | None = None

    def entry_points(self) -> EntryPoints:
        """Those of the last call, unless a global that a user's kernel reads has since changed."""
        copier = Copier()
        act, observe = map(copier.kernel, self._hooks)
        if self._entry is None or not copier.read_the_same(self._copier):
            self._copier = copier
            self._entry = EntryPoints(
                pack=packer(act, observe),
                act=specialise(kernel, _act, act=act, observe=observe),
                observe=specialise(kernel, _observe, act=act, observe=observe),
                loop=functools.cache(
                    lambda step: specialise(hot, _play, act=act, observe=observe, take_step=step)
                ),
            )
        return self._entry

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernels, self._hooks


def compile_agent(act: Callable[..., Any], observe: Callable[..., None]) -> Kernels:
    """The `kernels` of a `CompiledAgent`, from two functions that numba can compile, decorated or not."""
    for (name, parameters), hook in zip(PARAMETERS.items(), (act, observe), strict=True):
        if _count_parameters(hook) - len(parameters) not in (0, len(CHARGES) * (name == "observe")):
            raise ValueError(f"{name}={hook!r} is not allowed: give a function of ({', '.join(parameters)}).")
    return Kernels(act, observe)


def _count_parameters(hook: Any) -> int:
    function = getattr(hook, "py_func", hook)
    return function.__code__.co_argcount if inspect.isfunction(function) else 0


class RewardMap(NamedTuple):
    """The `observe` kernel is given (reward - offset) / width, for rewards from `lowest` to `highest`."""

    offset: float
    width: float
    lowest: float
    highest: float


class CompiledAgent(Agent):
    """An agent that `run` plays without leaving compiled code. Its constructor sets `memory`."""

    kernels: ClassVar[Kernels]
    scales_rewards: ClassVar[bool] = False  # whether its kernel sees `reward_range` mapped onto [0, 1]
    _steps = 0  # observed so far

    @property
    def memory(self) -> Any:
        return self._memory

    @memory.setter
    def memory(self, memory: Any) -> None:
        if self.constrained != self.kernels.takes_costs:
            raise ValueError(
                f"{type(self).__name__} has constrained={self.constrained}. It must be True exactly if its "
                "observe kernel ends with the parameters cost and cost_limit."
            )
        if "_memory" not in vars(self) and not self.kernels.are_ours:
            seed_global_generators(self.seed % 2**32)
        self._memory = memory
        self._entry = self._entry  # the first reading fixes a user's globals as they are now
        zero, one = self.unit_range()
        low, high = self.reward_range if self.relies_on_reward_range else (-checks.LARGEST, checks.LARGEST)
        slack = ROUNDING * max(abs(low), abs(high))
        self._rewards = RewardMap(zero, one - zero, low - slack, high + slack)
        for name in _BINDINGS:
            vars(self).pop(name, None)

    def unit_range(self) -> tuple[float, float]:
        """The rewards that the `observe` kernel is given as 0 and as 1."""
        return self.reward_range if self.scales_rewards else (0.0, 1.0)

    @property
    def ended_reward(self) -> float:
        """What each step after a termination is worth to the kernel. Without any, offsets must not matter."""
        zero, one = self.unit_range()
        return -zero / (one - zero) if self.may_terminate else 0.0

    def act(self, state: int, t: int | None = None) -> int:
        if type(state) is not int or not 0 <= state < self.n_states:
            state = checked_index("state", state, self.n_states)
        if type(t) is not int:
            t = self._steps if t is None else checks.integer("t", t)
        action = self._act(state, t)
        return action if 0 <= action < self.n_actions else self._refuse_action(action)

    def observe(
        self,
        state: int,
        action: int,
        reward: float,
        next_state: int,
        terminated: bool = False,
        truncated: bool = False,
        cost: float | None = None,
        cost_limit: float | None = None,
    ) -> None:
        if type(state) is not int or not 0 <= state < self.n_states:
            state = checked_index("state", state, self.n_states)
        if type(action) is not int or not 0 <= action < self.n_actions:
            action = checked_index("action", action, self.n_actions)
        if type(next_state) is not int or not 0 <= next_state < self.n_states:
            next_state = checked_index("next_state", next_state, self.n_states)
        reward, rewards = float(reward), self._rewards
        if not rewards.lowest <= reward <= rewards.highest:
            self._refuse_reward(reward)
        told = _checked_charges(cost, cost_limit) if self.constrained else ()
        self._observe(state, action, reward, next_state, terminated, truncated, told)
        self._steps += 1

    def compiles_on(self, core: Any) -> bool:
        return bool(getattr(core, "step_kernel", None))

    def advance(self, core: Any, stop: int) -> Chunk:
        out = Chunk._make(np.empty(stop - core.t, dtype) for dtype in CHUNK_TYPES)
        n = self.play(core, stop, out)
        return Chunk._make(column[:n] for column in out)

    def play(self, core: Any, stop: int, out: Chunk) -> int:
        """Play a `ModelEnv` until its clock reaches `stop` or the end of its world; count the steps."""
        first, end, world = core.world_around(core.t)
        costs = core.mdp.costs_around(core.t) if self.constrained else None
        task = core.mdp.rules, world, costs, first, core.cursors, min(stop, end)
        n = self._entry.loop(core.step_kernel)(self._memory, self._rewards, self.n_actions, *task, out)
        if n == BAD_ACTION:
            self._refuse_action(int(out.action[0]))
        if n == BAD_REWARD:
            self._refuse_reward(float(out.reward[0]))
        self._steps += n
        return n

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in (*_BINDINGS, "_entry")}

    def _refuse_action(self, action: int) -> NoReturn:
        given = "an action that is not an integer" if action == NOT_AN_INTEGER else f"the action {action}"
        raise ValueError(
            f"The act kernel of {type(self).__name__} gave {given}. "
            f"Return an integer from 0 to {self.n_actions - 1} on every path."
        )

    def _refuse_reward(self, reward: float) -> NoReturn:
        if not abs(reward) <= checks.LARGEST:
            raise ValueError(f"reward={reward!r} is not allowed: give a finite number.")
        raise ValueError(
            f"reward={reward!r} is outside the reward_range={self.reward_range} of {type(self).__name__}. "
            "Make the agent with reward_range=(lowest, highest), in the units that any wrapper pays."
        )

    @functools.cached_property
    def _entry(self) -> EntryPoints:
        return self.kernels.entry_points()

    @functools.cached_property
    def _box(self) -> Box:
        return self._entry.pack((self._memory, self._rewards))

    @functools.cached_property
    def _act(self) -> Callable[[int, int], int]:
        return bind(self._entry.act, self._box, 0, 0)

    @functools.cached_property
    def _observe(self) -> Callable[..., None]:
        return bind(self._entry.observe, self._box, 0, 0, 0.0, 0, False, False, (0.0, 0.0) * self.constrained)


_BINDINGS = ("_box", "_act", "_observe")


def _checked_charges(cost: Any, cost_limit: Any) -> tuple[float, float]:
    if type(cost) is type(cost_limit) is float and 0 <= cost <= 1 and 0 <= cost_limit <= 1:
        return cost, cost_limit
    if cost is None or cost_limit is None:
        raise ValueError('This agent needs observe(..., cost=info["cost"], cost_limit=info["cost_limit"]).')
    return checks.number("cost", cost, 0, 1), checks.number("cost_limit", cost_limit, 0, 1)


def _as_integer(action: Any) -> int:
    return operator.index(action) if hasattr(action, "__index__") else NOT_AN_INTEGER


@overload(_as_integer)
def _compiled_as_integer(action):  # type: ignore[no-untyped-def]  # numba wants the signature of the lambdas
    if isinstance(action, numba.types.Integer | numba.types.Boolean):
        return lambda action: np.int64(action)
    return lambda action: NOT_AN_INTEGER


def _charges(costs: Any, frame: int, state: int, action: int) -> tuple[float, ...]:
    """The last arguments of an `observe` kernel."""
    return () if costs is None else (cost_of(costs, frame, state, action), costs.limit[frame])


@overload(_charges, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[typeddict-unknown-key]
def _compiled_charges(costs, frame, state, action):  # type: ignore[no-untyped-def]
    if isinstance(costs, numba.types.NoneType):
        return lambda costs, frame, state, action: ()
    return lambda costs, frame, state, action: (cost_of(costs, frame, state, action), costs.limit[frame])


def _act(box: Box, state: int, t: int) -> int:
    return _as_integer(act(box.value[0], state, t))


def _observe(
    box: Box,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
    told: tuple[float, ...],
) -> None:
    memory, (offset, width, _, _) = box.value
    observe(memory, state, action, (reward - offset) / width, next_state, terminated, truncated, *told)


def _play(
    memory: Any,
    rewards: RewardMap,
    n_actions: int,
    rules: Rules,
    world: Any,
    costs: Costs | None,
    first: int,
    cursors: np.ndarray,
    stop: int,
    out: Chunk,
) -> int:
    offset, width, lowest, highest = rewards
    cursor = cursors[0]
    n = 0
    while cursor.live and cursor.t < stop:
        t, state = cursor.t, cursor.state
        action = _as_integer(act(memory, state, t))
        if not 0 <= action < n_actions:
            out.action[0] = action
            return BAD_ACTION
        reward, mean, terminated, truncated = take_step(rules, world, t - first, cursor, action)
        if not lowest <= reward <= highest:
            out.reward[0] = reward
            return BAD_REWARD
        told = _charges(costs, t - first, state, action)
        observe(memory, state, action, (reward - offset) / width, cursor.state, terminated, truncated, *told)
        i = np.uintp(n)
        out.time[i], out.state[i], out.action[i] = t, state, action
        out.reward[i], out.mean[i], out.ended[i] = reward, mean, terminated or truncated
        n += 1
        if not cursor.live and cursor.t < rules.horizon and not rules.always_rewinds:
            restart(rules, cursor)
    return n
