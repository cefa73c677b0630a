"""No fixed policy may come near the moving optimum. With `-s` this prints the table in the docs."""

import gymnasium as gym
import numpy as np
import pytest

import ns_envs
from ns_bench.experiment.description import read
from ns_envs.registration import FAMILIES

SEEDS = [*range(10), 1_000_000, 1_000_001]
SNAPSHOTS = 32
EVEN = (np.arange(SNAPSHOTS) + 0.5) / SNAPSHOTS
# Even times can all fall in one season of a fast cycle. These lie in the same slices, at irregular places.
UNEVEN = (np.arange(SNAPSHOTS) + np.random.default_rng(0).permutation(EVEN)) / SNAPSHOTS


def mean_gain(P, r, start):
    """Over a stack of chains, from the start: the limit of (1 - discount) * value, even if multichain."""
    stop = 1e-9
    values = np.linalg.solve(np.eye(len(start)) - (1 - stop) * P, stop * r[..., None])[..., 0]
    return (values @ start).mean()


def shortfall(mdp, shares=EVEN):
    """How far the best snapshot-optimal policy, held fixed, falls from the optimum towards random play."""
    times = (shares * mdp.horizon).astype(int)
    if 0 < len(mdp.change_points()) < SNAPSHOTS:
        times = [0, *mdp.change_points()]
    P, r = np.array([mdp.P(t) for t in times]), np.array([mdp.r(t) for t in times])
    solutions = [ns_envs.solve_average_reward(*snapshot) for snapshot in zip(P, r, strict=True)]
    optimum = np.mean([solution.gain @ mdp.start for solution in solutions])
    states = np.arange(mdp.n_states)
    policies = np.unique([solution.policy for solution in solutions], axis=0)
    fixed = max(mean_gain(P[:, states, policy], r[:, states, policy], mdp.start) for policy in policies)
    return (optimum - fixed) / (optimum - mean_gain(P.mean(axis=2), r.mean(axis=2), mdp.start))


@pytest.mark.parametrize("regime", ["Piecewise", "Drift", "Lipschitz"])
@pytest.mark.parametrize("family", FAMILIES)
def test_drift_matters(family, regime):
    name = f"ns_envs/{family}-{regime}-v0"
    shortfalls = [shortfall(gym.make(name, drift_seed=seed).unwrapped.mdp) for seed in SEEDS]
    print(f"{name}: mean {np.mean(shortfalls):.0%}, least {min(shortfalls):.0%}")
    assert min(shortfalls) >= 0.15


@pytest.mark.parametrize("task", read("hard").envs, ids=lambda task: task.label)
def test_drift_matters_in_the_hard_suite(task):
    for seed in SEEDS[:2]:
        assert shortfall(gym.make(task.target, drift_seed=seed, **task.options).unwrapped.mdp, UNEVEN) >= 0.15


@pytest.mark.parametrize("task", [x for x in read("deep").envs if x.group == "Large"], ids=lambda x: x.label)
def test_drift_matters_in_the_deep_suites_large_models(task):
    mdp = gym.make(task.target, **task.options).unwrapped.mdp
    assert mdp.n_states > 500
    assert shortfall(mdp) >= 0.15
