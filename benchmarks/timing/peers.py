"""Run by the peers' own Python, given a name: prints {name: steps or decisions a second} as JSON.

It imports nothing of ours. Names that share slow imports are measured together.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

COPIES = 1024


def best_rate(work: Callable[[], Any], count: int, tries: int = 3) -> float:
    seconds = []
    for _ in range(tries):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    return count / min(seconds)


def gymnax_rates() -> dict[str, float]:
    import gymnax
    import jax

    env, params = gymnax.make("FourRooms-misc")
    keys = jax.random.split(jax.random.key(0), (1000, COPIES))
    actions = jax.random.randint(jax.random.key(1), keys.shape, 0, env.num_actions)
    _, start = jax.vmap(env.reset, (0, None))(keys[0], params)

    def advance(state: Any, given: Any) -> Any:
        observation, state, *outcome, _ = jax.vmap(env.step, (0, 0, 0, None))(
            given[0], state, given[1], params
        )
        return state, (observation, outcome)

    roll_out = jax.jit(lambda keys, actions: jax.lax.scan(advance, start, (keys, actions)))
    return {"gymnax": best_rate(lambda: jax.block_until_ready(roll_out(keys, actions)), actions.size, 8)}


def envpool_rates() -> dict[str, float]:
    import envpool

    envs = envpool.make_gymnasium("FrozenLake-v1", num_envs=COPIES, num_threads=1)
    actions = np.random.default_rng(0).integers(4, size=(200, COPIES), dtype=np.int32)
    envs.reset()
    return {"envpool": best_rate(lambda: [envs.step(row) for row in actions], actions.size)}


def ns_gym_rates() -> dict[str, float]:
    import gymnasium as gym
    from ns_gym.benchmark_algorithms import RATS
    from ns_gym.schedulers import ContinuousScheduler
    from ns_gym.update_functions import UniformDrift
    from ns_gym.wrappers import NSBridgeWrapper, NSFrozenLakeWrapper

    def drifting(wrapper: Any, name: str) -> Any:
        drift = {"P": UniformDrift(ContinuousScheduler(), 0.01)}
        return wrapper(gym.make(name), drift, initial_prob_dist=[0.8, 0.1, 0.1])

    def step_rate(env: Any) -> float:
        actions = np.random.default_rng(0).integers(4, size=1000).tolist()

        def play() -> None:
            env.reset(seed=0)
            for action in actions:
                if any(env.step(action)[2:4]):
                    env.reset()

        return best_rate(play, len(actions))

    lake = drifting(NSFrozenLakeWrapper, "FrozenLake-v1")
    observation, _ = lake.reset(seed=0)
    planner, snapshot = RATS(lake.action_space, max_depth=5), lake.get_planning_env()
    return {
        "ns-gym rats": best_rate(lambda: planner.act(observation, snapshot), 1, tries=1),
        "ns-gym bridge": step_rate(drifting(NSBridgeWrapper, "ns_gym/Bridge-v0")),
    }


def ucrl2_rates() -> dict[str, float]:
    from statisticalrl_environments.MDPs_discrete.envs.RiverSwim import RiverSwim
    from statisticalrl_learners.MDPs_discrete.UCRL2 import UCRL2

    def river_rate(n_states: int, steps: int = 100_000) -> float:
        env, learner = RiverSwim(n_states), UCRL2(n_states, 2, 0.05)

        def play() -> None:
            state, _ = env.reset(seed=0)
            learner.reset(state)
            for _ in range(steps):
                action = learner.play(state)
                next_state, reward, *_ = env.step(action)
                learner.update(state, action, reward, next_state)
                state = next_state

        return best_rate(play, steps, tries=2)

    return {f"ucrl2 {n}": river_rate(n) for n in (6, 50)}


def sbx_rates() -> dict[str, float]:
    import gymnasium as gym
    import sbx

    class Idle(gym.Env):
        """Queue's spaces with no dynamics, so that all of the time is SBX's."""

        action_space = gym.spaces.Discrete(6)

        def __init__(self, space: gym.Space) -> None:
            self.observation_space, self.state = space, space.sample()

        def reset(self, **options: Any) -> tuple[Any, dict]:
            return self.state, {}

        def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
            return self.state, float(action == 0), False, False, {}

    def training_rate(algorithm: Any, space: gym.Space, steps: int = 2048) -> float:
        model = algorithm("MlpPolicy", Idle(space), policy_kwargs={"net_arch": [64, 64]}).learn(steps)
        return best_rate(lambda: model.learn(steps, reset_num_timesteps=False), steps, tries=2)

    spaces = {"states": gym.spaces.Discrete(10), "vectors": gym.spaces.Box(-1, 1, (64,))}
    return {
        f"sbx {name} {seen}": training_rate(getattr(sbx, name.upper()), space)
        for name in ("ppo", "dqn")
        for seen, space in spaces.items()
    }


PEERS = {
    "gymnax": gymnax_rates,
    "envpool": envpool_rates,
    "ns-gym": ns_gym_rates,
    "ucrl2": ucrl2_rates,
    "sbx": sbx_rates,
}

if __name__ == "__main__":
    print(json.dumps(PEERS[sys.argv[1].split()[0]]()))
