"""What the release is held to. Run under commit 9859166, this file wrote pins.json.

The pins of `tracker`, and of `dp-snapshot` on the bridge, follow the changes that the changelog lists.
"""

import hashlib
import json
from pathlib import Path

import gymnasium as gym
import numpy as np

import ns_agents
import ns_envs
from ns_envs import wrappers

PINS = Path(__file__).with_name("pins.json")
HORIZON = 3000
TASKS = {
    "queue": ("Queue-Drift-v0", {"horizon": HORIZON}),
    "store": ("Inventory-Piecewise-v0", {"horizon": HORIZON, "drift_seed": 2}),
    "random": ("RandomMDP-Lipschitz-v0", {"horizon": HORIZON, "drift_seed": 1}),
    "episodes": ("GridWorld-Drift-v0", {"horizon": HORIZON, "episode_length": 20}),
    "bridge": ("Bridge-v0", {"epsilon": 1.0}),
}


def own_model():
    rng = np.random.default_rng(0)
    P, r = rng.dirichlet(np.ones(4), (2, 4, 3)), rng.random((2, 4, 3))
    return ns_envs.NonStationaryMDP.from_snapshots(P, r, [0, HORIZON - 1], HORIZON, interpolate=True)


def summary(run):
    path = np.array([run.states, run.actions], "<i8")
    return {
        "path": hashlib.sha256(path.tobytes()).hexdigest()[:16],
        "rewards": float(run.rewards.sum()),
        "earned": float(run.earned[-1]),
        "regret": None if run.regret is None else float(run.regret[-1]),
    }


def of_id(env_id):
    special = {"ns_envs/Bridge-v0": {}, "ns_envs/Tabular-v0": {"mdp": own_model()}}
    env = gym.make(env_id, **special.get(env_id, {"horizon": HORIZON, "drift_seed": 3}))
    mdp = env.unwrapped.mdp
    return summary(ns_agents.run(ns_agents.make("random", env, seed=5), env, seed=7)) | {
        "budget": mdp.variation_budget().total,
        "changes": len(mdp.change_points()),
    }


def of_agent(case):
    name, preset, task = case.split("/")
    env = gym.make(f"ns_envs/{TASKS[task][0]}", **TASKS[task][1])
    agent = ns_agents.make(name, env, seed=5, preset="paper" if preset == "paper" else None)
    return summary(ns_agents.run(agent, env, seed=7))


def of_spec(text):
    env = gym.make(gym.envs.registration.EnvSpec.from_json(text))
    env.reset(seed=1)
    seen = 0.0
    for step in range(5):
        observation, reward, terminated, *_ = env.step(step % 2)
        seen += float(np.sum(observation)) + reward
        if terminated:
            break
    return seen


def specs():
    bare = [gym.make(env_id) for env_id in ns_envs.env_ids() if "Tabular" not in env_id]
    wave = ns_envs.Sinusoid(mean=0.5, amplitude=0.3, period=20)
    queue = wrappers.RecordRegret(gym.make("ns_envs/Queue-Custom-v0", arrival_rate=wave, horizon=100))
    seen = wrappers.ObserveChange(wrappers.ObserveParameters(wrappers.ObserveFeatures(queue)))
    pole = wrappers.DriftParameters(gym.make("CartPole-v1"), gravity=ns_envs.Ramp(9.8, 20), horizon=10)
    traced = gym.make("ns_envs/Queue-Trace-v0", trace=[3, 1, 4, 1, 5], horizon=50)
    return [env.spec.to_json() for env in [*bare, wrappers.ObserveTime(seen), pole, traced]]


def write():
    tabular = [name for name in ns_agents.names() if ns_agents.agent_class(name).kind != "deep"]
    cases = [
        f"{name}/{preset}/{task}"
        for name in tabular
        for preset in ["default", "paper"][: 1 + ns_agents.agent_class(name).has_paper_preset]
        for task in TASKS
    ]
    pins = {
        "ids": {env_id: of_id(env_id) for env_id in ns_envs.env_ids()},
        "agents": {case: of_agent(case) for case in cases},
        "specs": {text: of_spec(text) for text in specs()},
    }
    sections = [
        f'"{name}": {{\n' + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in part.items()) + "\n}"
        for name, part in pins.items()
    ]
    PINS.write_text("{" + ",\n".join(sections) + "}\n")


if __name__ == "__main__":
    write()
