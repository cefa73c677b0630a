"""Building a task for one seed. The command and its workers both do it, and must get the same model."""

import contextlib
import copy
import random
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ns_envs import checks


class File(NamedTuple):
    """Stands in an environment's options for a data file, whose content is in the workers' context."""

    name: str
    digest: str


class Wrapping(NamedTuple):
    wrapper: Callable[..., gym.Env]
    options: dict[str, Any]


@dataclass(frozen=True)
class Task:
    module: str  # the user's module that registers it, if one is named
    spec: EnvSpec
    options: dict[str, Any]
    wrappers: tuple[Wrapping, ...]
    horizon: int
    drift_seed: int

    def build(self, files: dict[str, bytes]) -> gym.Env:
        """The global generators are seeded meanwhile, in case the model is drawn from them."""
        options = dict(self.options)
        with tempfile.TemporaryDirectory() as folder, _keeping_generators():
            if isinstance(trace := options.get("trace"), File):
                options["trace"] = Path(folder, trace.name)
                options["trace"].write_bytes(files[trace.digest])
            seed_generators(self.drift_seed, stream=2)
            return self.wrap(gym.make(self.spec, **options), self.wrappers)

    def wrap(self, env: gym.Env, wrappers: Sequence[Wrapping]) -> gym.Env:
        """A wrapper that takes `horizon` or `drift_seed` gets the task's, unless it has its own."""
        for wrapper, options in wrappers:
            taken = checks.keywords(wrapper)
            shared = {name: getattr(self, name) for name in ("horizon", "drift_seed") if name in taken}
            env = wrapper(env, **shared | copy.deepcopy(options))
        return env


def noise_seeds(seed: int, n: int, stream: int = 0) -> list[int]:
    return np.random.SeedSequence(seed, spawn_key=[100 + stream]).generate_state(n).tolist()


def seed_generators(seed: int, stream: int) -> None:
    for_python, for_numpy = noise_seeds(seed, 2, stream)
    random.seed(for_python)
    np.random.seed(for_numpy)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


@contextlib.contextmanager
def _keeping_generators() -> Iterator[None]:
    states, torch = (random.getstate(), np.random.get_state()), sys.modules.get("torch")  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]) if torch else contextlib.nullcontext():
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
