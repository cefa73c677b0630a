import gymnasium as gym
import numpy as np
import pytest

import ns_agents
from ns_envs import NonStationaryMDP


def make(name, **options):
    return gym.make(f"ns_envs/{name}-v0", **options)


def tabular(P, r, times, horizon, **options):
    return make("Tabular", mdp=NonStationaryMDP.from_snapshots(P, r, times, horizon, **options))


@pytest.mark.parametrize(
    ("name", "options", "state", "t"),
    [
        ("Bridge", {"epsilon": 0.9}, 19, 2),
        ("Crossing", {"map": "S11G 1H11"}, 1, 9),
        ("RandomMDP-Drift", {"horizon": 100}, 3, 40),
        ("RandomMDP-Drift", {"horizon": 100, "episode_length": 5}, 3, 42),  # three steps are left
    ],
)
def test_the_value_converges_to_that_of_dp_snapshot(name, options, state, t):
    env = make(name, **options)
    exact = ns_agents.make("dp-snapshot", env, depth=4, leaf="zero").action_values(state, t)
    errors = []
    for simulations in (100, 10_000, 500_000):
        agent = ns_agents.make("mcts", env, depth=4, simulations=simulations, exploration=0.5)
        errors.append(abs(agent.action_values(state, t).max() - exact.max()))
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.01 * exact.max()
    assert exact[agent.act(state, t)] == pytest.approx(exact.max())


def test_rewards_inside_the_tree_count_once_each_with_their_discount():
    P, r = np.eye(5)[[1, 2, 3, 4, 4]][:, None], [[1], [2], [4], [8], [0]]
    env = tabular([P], [r], [0], 10, terminal=[4], discount=0.5)
    for simulations in (1, 2, 50):
        assert ns_agents.make("mcts", env, simulations=simulations).action_values(0, 0) == pytest.approx([4])


def test_the_rewards_units_do_not_matter():
    mdp = make("RandomMDP-Stationary").unwrapped.mdp
    envs = [tabular([mdp.P(0)], [mdp.r(0) * scale], [0], 100) for scale in (1, 2.0**-40)]
    one, other = (ns_agents.run(ns_agents.make("pa-mcts", env, alpha=0.5), env).actions for env in envs)
    assert (one == other).all()


@pytest.mark.parametrize("options", [{}, {"episode_length": 5}])
def test_alpha_0_is_uct_and_alpha_1_the_first_snapshots_optimal_policy(options):
    env = make("RandomMDP-Piecewise", horizon=200, **options)
    uct, fresh, stale = (
        ns_agents.run(ns_agents.make(name, env, seed=1, **params), env)
        for name, params in (("mcts", {}), ("pa-mcts", {"alpha": 0}), ("pa-mcts", {"alpha": 1}))
    )
    assert (uct.actions == fresh.actions).all()
    oracle, stages = ns_agents.make("oracle", env), options.get("episode_length", 1)
    first = [oracle.act(int(s), int(t % stages)) for s, t in zip(stale.states, stale.times, strict=True)]
    assert list(stale.actions) == first != list(uct.actions)


@pytest.mark.parametrize(("alpha", "action"), [(0.3, 2), (0.5, 1), (0.7, 0)])
def test_stale_and_fresh_values_are_mixed_after_rescaling(alpha, action):
    """Rescaled, they are (1, 0.6, 0) and (0, 0.6, 1), so the middle action wins for alpha from 0.4 to 0.6."""
    env = tabular([np.ones((1, 3, 1))] * 2, [[[100, 60, 0]], [[2, 2.6, 3]]], [0, 1], 5)
    assert ns_agents.make("pa-mcts", env, alpha=alpha, depth=1).act(0, t=3) == action


@pytest.mark.parametrize("name", ["mcts", "pa-mcts"])
def test_a_random_planner_has_no_exact_law(name):
    env = make("Bridge")
    with pytest.raises(ValueError, match="no exact law"):
        ns_agents.return_distribution(ns_agents.make(name, env), env)


@pytest.mark.parametrize("params", [{"simulations": 3}, {"depth": 0}, {"alpha": 1.5}])
def test_bad_parameters_are_refused_by_name(params):
    with pytest.raises(ValueError, match="{}={}".format(*next(iter(params.items())))):
        ns_agents.make("pa-mcts", make("Bridge"), **params)
