"""A model with no P(t) is scored, wrapped and benchmarked through what it declares."""

import importlib
import sys

import gymnasium as gym
import numpy as np
import pytest

import ns_agents
import ns_bench
from ns_envs import analysis
from ns_envs.wrappers import ObserveTime, RecordRegret

LEVERS = """
import gymnasium as gym
import numpy as np

from ns_envs.env import ModelEnv
from ns_envs.model.task import TaskModel
from ns_envs.scoring import RegretScorer


class BestLever(RegretScorer):
    has_episodes = False

    def optimum(self, times, states):
        return np.full(len(times), self.mdp.source.max())


class Levers(TaskModel):
    setting = "levers"
    scorer = BestLever
    agents = {"oracle": "levers:Knowing"}
    reward_range = (0, 1)

    def __init__(self, horizon, prizes):
        super().__init__(horizon)
        self.source = np.array(prizes)

    def content(self):
        return [self.source]


class LeversEnv(ModelEnv):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, horizon):
        super().__init__(Levers(horizon, PRIZES))

    def reset(self, *, seed=None, options=None):
        clock = self._begin_reset(seed, options)
        t = self.t % self.mdp.horizon if clock is None else clock
        self.cursors[["t", "action", "live"]] = t, -1, True
        return 0, {"t": t}

    def step(self, action):
        self.cursors[["t", "action"]] = self.t + 1, action
        prize = self.mdp.source[action]
        return 0, prize, False, self.t >= self.mdp.horizon, {"t": self.t, "expected_reward": prize}


class Knowing:
    def __init__(self, env, seed):
        self.best = int(env.unwrapped.mdp.source.argmax())

    def act(self, state):
        return self.best

    def observe(self, *step):
        pass


PRIZES = [0.25, 0.75]
gym.register("lab/Levers-v0", LeversEnv)
"""


@pytest.fixture
def env(home):
    (home / "levers.py").write_text(LEVERS)
    sys.path.insert(0, str(home))
    importlib.invalidate_caches()
    return gym.make("levers:lab/Levers-v0", horizon=200)


def test_run_and_the_wrapper_score_it(env):
    assert ns_agents.run(ns_agents.make("oracle", env), env).regret[-1] == 0
    watched = RecordRegret(env)
    run = ns_agents.run(ns_agents.make("q-learning", watched), watched)
    assert 0 < run.regret[-1] == watched.regret == 0.5 * np.sum(run.actions == 0)
    assert ObserveTime(env).reset(options={"t": 50})[0][-1] == 0.25


def test_what_needs_tables_refuses_it(env):
    with pytest.raises(ValueError, match=r"RATS needs a NonStationaryMDP.*this is a Levers"):
        ns_agents.make("rats", env)
    with pytest.raises(ValueError, match="this is a Levers"):
        analysis.mixing_rate(env.unwrapped.mdp, [0])


def test_the_benchmark_scales_its_regret_by_its_own_oracle(env):
    options = {"horizon": 200, "seeds": 1, "workers": 1, "report": False}
    runs = ns_bench.run(envs="levers:lab/Levers-v0", agents=["oracle", "mine:Fixed"], **options)
    assert runs["regret"][0] == runs["relative_regret"][0] == 0
    assert runs["random_regret"][0] == pytest.approx(50, rel=0.1)
