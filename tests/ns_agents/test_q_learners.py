import collections
import math

import gymnasium as gym
import numpy as np
import pytest

import ns_agents
from ns_envs import NonStationaryMDP


def random_mdp(horizon=600, **options):
    return gym.make("ns_envs/RandomMDP-Piecewise-v0", horizon=horizon, n_states=2, n_actions=2, **options)


def test_q_learning_on_a_worked_example():
    agent = ns_agents.make(
        "q-learning", random_mdp(), step_size=0.5, gain_ratio=0.5, epsilon=0.2, first_gain=0
    )
    agent.observe(0, 1, 1.0, 1)  # error 1
    agent.observe(1, 0, 0.75, 0)  # error 0.75 - 0.25 + 0.5 = 1
    agent.observe(0, 1, 0.0, 1)  # error 0 - 0.5 + 0.5 - 0.5 = -0.5
    assert agent.q.tolist() == [[0, 0.25], [0.5, 0]]
    assert agent.gain == 0.375
    np.testing.assert_allclose(agent.policy(), [[0.1, 0.9], [0.9, 0.1]])
    assert np.mean([agent.act(0) for _ in range(10_000)]) == pytest.approx(0.9, abs=0.01)


def test_q_learning_finds_the_optimal_gain_off_policy():
    # Staying pays 0.3 or 0.4; crossing pays 0 one way and 1 the other, so the best gain is 0.5.
    P = np.array([[[[1, 0], [0, 1]], [[0, 1], [1, 0]]]])
    mdp = NonStationaryMDP.from_snapshots(P, [[[0.3, 0], [0.4, 1]]], [0], 20_000)
    env = gym.make("ns_envs/Tabular-v0", mdp=mdp)
    agent = ns_agents.make("q-learning", env, epsilon=1)
    ns_agents.run(agent, env, regret=False)
    assert agent.gain == pytest.approx(0.5)


@pytest.mark.parametrize("episodic", [True, False])
def test_restart_q_ucb_equals_a_transcription(episodic):
    H, bonus = 3, 0.4
    env = random_mdp(episode_length=H) if episodic else random_mdp()
    options = {} if episodic else {"piece_length": H}
    agent = ns_agents.make("restart-q-ucb", env, restarts=2, bonus=bonus, **options)
    run = ns_agents.run(agent, env, regret=False)
    lengths = [H]
    while len(lengths) < 20:
        lengths.append((H + 1) * lengths[-1] // H)
    stage_ends = set(np.cumsum(lengths))

    for t, (s, a, r) in enumerate(zip(run.states, run.actions, run.rewards, strict=True)):
        if t % 300 == 0:
            Q = np.ones((H, 2, 2)) * np.arange(H, 0, -1)[:, None, None]
            visits, targets = collections.Counter(), collections.defaultdict(list)
        h = t % H
        assert Q[h, s, a] == pytest.approx(Q[h, s].max())
        visits[h, s, a] += 1
        targets[h, s, a].append(r + (Q[h + 1, run.states[t + 1]].max() if h + 1 < H else 0))
        if visits[h, s, a] in stage_ends:
            stage = targets.pop((h, s, a))
            Q[h, s, a] = min(Q[h, s, a], np.mean(stage) + bonus / math.sqrt(len(stage)))
    np.testing.assert_allclose(agent.q, Q)
    assert Q[0, 0].max() < H


def test_the_restart_q_ucb_preset():
    env = random_mdp(4000, episode_length=5)
    agent = ns_agents.make("restart-q-ucb", env, preset="paper", budget=8, delta=2 / math.e**4)
    assert agent.restarts == 40  # the paper's variation is 5 * 8: (40 / 5)^(2/3) * (4000 / 4)^(1/3)
    assert agent.bonus == pytest.approx(12)


@pytest.mark.parametrize(
    ("agent", "name", "value"),
    [
        ("q-learning", "step_size", 0),
        ("q-learning", "step_size", 1.1),
        ("q-learning", "epsilon", 2),
        ("restart-q-ucb", "piece_length", 0.2),
        ("restart-q-ucb", "restarts", 0),
        ("restart-q-ucb", "bonus", -1),
        ("restart-q-ucb", "delta", 0),
    ],
)
def test_bad_parameters_are_refused_by_name(agent, name, value):
    with pytest.raises(ValueError, match=name):
        ns_agents.make(agent, random_mdp(), **{name: value})
