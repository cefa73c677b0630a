import sys

import gymnasium as gym
import pytest

AGENTS = '''
import os
import random
import time
from pathlib import Path

import numpy as np

from lab.constants import ACTION


class Fixed:
    def __init__(self, env, seed=0, action=ACTION):
        self.action = action
        print("a stray print")

    def act(self, state):
        return self.action

    def observe(self, *step, **flags):
        pass


class Coin(Fixed):
    def __init__(self, env, seed=0, bias=0.5):
        self.rng, self.bias = np.random.default_rng(seed), bias

    def act(self, state):
        return int(self.rng.random() < self.bias)


class Careless(Fixed):
    """Seeds nothing, and meddles with its environment."""

    def __init__(self, env, seed=0):
        self.space = env.action_space
        env.unwrapped.mdp.optimal_gains = env.unwrapped.mdp.variation_budget = None

    def act(self, state):
        return self.space.sample() if np.random.rand() < 0.5 else random.randrange(2)


class Raises(Coin):
    def __init__(self, env, seed=0):
        super().__init__(env, seed)
        if seed == 1:
            raise RuntimeError("<i>seed one</i>")


class Dies(Coin):
    def act(self, state):
        os._exit(7)


class Gated(Coin):
    """From seed 2 on, notes its process in the folder `gate` and waits until that holds a file `open`."""

    def __init__(self, env, seed=0):
        super().__init__(env, seed)
        gate = Path(os.environ["GATE"])
        if seed >= 2:
            (gate / f"{os.getpid()}.pid").touch()
            while not (gate / "open").exists():
                time.sleep(0.05)
'''


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user's working directory, with their agents in mine.py and a helper in lab/constants.py."""
    folder = tmp_path / "home"
    (folder / "lab").mkdir(parents=True)
    (folder / "mine.py").write_text(AGENTS)
    (folder / "lab" / "constants.py").write_text("ACTION = 0\n")
    (tmp_path / "gate").mkdir()
    monkeypatch.setenv("GATE", str(tmp_path / "gate"))
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))  # A command adds the working directory.
    yield folder
    for name, module in list(sys.modules.items()):
        if name == "lab" or str(vars(module).get("__file__")).startswith(str(folder)):
            del sys.modules[name]
    for name in [name for name in gym.registry if name.startswith("lab/")]:
        del gym.registry[name]
