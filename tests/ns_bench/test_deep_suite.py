import gymnasium as gym
import pytest

import ns_agents
from ns_bench.experiment.description import read
from ns_bench.experiment.fingerprints import Fingerprints
from ns_envs.wrappers import ObservePixels, ObserveRich

SUITE = read("deep")


def test_every_task_is_in_a_group_and_hides_its_states_index():
    assert {task.group for task in SUITE.envs} == {"Rich", "Large", "Shuffled"}
    assert all(task.wrappers for task in SUITE.envs)


@pytest.mark.parametrize("task", [x for x in SUITE.envs if "GridWorld" in x.target], ids=lambda x: x.group)
def test_a_short_memory_beats_a_long_one(task):
    """These two tasks have the same shapes, so the agent is compiled once."""
    (wrapper,) = task.wrappers
    bare = gym.make(task.target, horizon=30_000, **task.options)
    env = ObserveRich(bare, shuffle_every=wrapper.get("shuffle_every"))
    agents = [ns_agents.make("jax-dqn", env, buffer_size=size) for size in (1000, 30_000)]
    short, long = (ns_agents.run(agent, env, diagnostics=0).regret[-1] for agent in agents)
    chance = ns_agents.run(ns_agents.make("random", bare), bare).regret[-1]
    assert short < long - 0.1 * chance
    assert short < 0.7 * chance


@pytest.mark.parametrize("wrapper", [ObserveRich, ObservePixels])
def test_a_task_built_again_has_the_same_fingerprint_so_its_runs_resume(wrapper):
    first, second = (wrapper(gym.make("ns_envs/Queue-Drift-v0", horizon=100)) for _ in range(2))
    assert Fingerprints().of(first) == Fingerprints().of(second)
