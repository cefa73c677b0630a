"""How the average-reward TD learners treat the end of an episode.

Reward per step is the wrong aim on a task that terminates: where every step costs 1, nothing would draw
the agent to the goal. So on such a task they subtract no gain, and learn episode returns.
"""

import gymnasium as gym

from ns_agents.core.agent import model_of
from ns_envs.kernels.jit import Record, hot

FIELDS = {"episodic": bool, "terminates": bool, "gain": float}  # what these kernels need of a record


def known_to_terminate(env: gym.Env) -> bool:
    """True of a model with terminal states, and of all of Gymnasium's own tabular environments."""
    if mdp := model_of(env):
        return mdp.may_terminate
    return type(env.unwrapped).__module__.startswith("gymnasium.envs.")


@hot
def return_ends(status: Record, terminated: bool, truncated: bool) -> bool:
    """Whether nothing follows this step. A continuing task goes on, in thought, past its horizon."""
    status.terminates |= terminated
    return terminated or (truncated and (status.episodic or status.terminates))


@hot
def baseline(status: Record) -> float:
    """What a TD target subtracts from the reward."""
    return 0.0 if status.terminates else status.gain
