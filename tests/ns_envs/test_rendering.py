import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import pytest

import ns_envs
from ns_envs import NonStationaryMDP
from ns_envs.rendering import render

TASKS = [
    ("Queue-Drift", {"horizon": 500}),
    ("Queue-Stationary", {"buffer": 999}),
    ("Inventory-Stationary", {"lead_time": 3}),
    ("GridWorld-Stationary", {"size": 40}),
    ("GridWorld-Stationary", {"map": ["SG"]}),
    ("RandomMDP-Stationary", {"n_states": 50, "n_actions": 20}),
    ("Routing-Stationary", {}),
    ("RiverSwim-Stationary", {"n_states": 100}),
    ("TwoState", {}),
    ("CombinationLock", {}),
    ("Bridge", {}),
    ("Crossing", {"map": "lake"}),
]


def model(name, **options):
    return gym.make(f"ns_envs/{name}-v0", **options).unwrapped.mdp


def two_arms(**options):
    """One state whose better action pays 1 until t=6, and from then on is the other one and pays 2."""
    P = np.ones((1, 2, 1))
    return NonStationaryMDP.from_snapshots([P, P], [[[1, 0]], [[0, 2]]], [0, 6], 12, **options)


@pytest.mark.parametrize(("name", "options"), TASKS)
def test_every_family_draws_its_state_in_frames_of_one_size(name, options):
    mdp = model(name, **options)
    states = 0, mdp.n_states - 1
    first, last = (render(mdp, state, 0, None, "rgb_array") for state in states)
    assert first.shape == last.shape == (320, 512, 3) and first.dtype == np.uint8
    assert (first[40:] != last[40:]).any()  # below the title, which names the state
    first, last = (render(mdp, state, mdp.horizon, 1, "ansi").splitlines() for state in states)
    assert first[1:] != last[1:] and len(first) <= 34


@pytest.mark.parametrize(
    ("name", "options", "state", "lines"),
    [
        ("Queue-Stationary", {"buffer": 5}, 2, ["jobs oo... 2/5"]),
        ("Routing-Stationary", {"servers": 2}, 5, ["server 0 oo 2/2", "server 1 o. 1/2"]),
        ("GridWorld-Stationary", {"map": ["S#G", "..H"]}, 3, ["S#G", ".@H"]),
        ("RiverSwim-Stationary", {}, 1, ["downstream G@~~~G upstream"]),
    ],
)
def test_text_frames(name, options, state, lines):
    assert render(model(name, **options), state, 0, None, "ansi").splitlines()[1:-1] == lines


def test_any_model_shows_where_each_action_leads_now():
    envs = gym.make_vec("ns_envs/Tabular-v0", 2, mdp=two_arms(), render_mode="ansi")
    envs.reset(options={"t": 5})
    envs.step([0, 1])
    title, *rest = envs.render()[1].splitlines()
    assert "t = 6" in title and "last: action 1" in title
    assert rest == ["states 0-0 @", "action 0   9 r = 0", "action 1   9 r = 2", "snapshot = 1"]


def test_record_video(tmp_path):
    from imageio_ffmpeg import count_frames_and_secs

    env = gym.make("ns_envs/Queue-Stationary-v0", horizon=3, render_mode="rgb_array")
    env = gym.wrappers.RecordVideo(env, str(tmp_path / "videos"), lambda episode: True)
    env.reset(seed=0)
    for _ in range(3):
        env.step(1)
    env.close()
    assert count_frames_and_secs(next(tmp_path.glob("videos/*.mp4")))[0] == 4


@pytest.mark.parametrize(("episode_length", "scale"), [(None, 1), (3, 3)])
def test_plot_shows_the_parameters_the_optimum_and_its_policy(episode_length, scale):
    parameter, value, policy, _ = ns_envs.plot(two_arms(episode_length=episode_length), points=3).axes
    times, values = value.lines[0].get_data()
    assert 6 in times and parameter.get_ylabel() == "snapshot"
    np.testing.assert_allclose(values, scale * np.where(times < 6, 1, 2))
    np.testing.assert_array_equal(policy.collections[0].get_array()[0], times >= 6)
    plt.close()


def test_plot_of_a_model_with_no_optimal_gain():
    change = ns_envs.plot(model("Bridge")).axes[-2].lines[0].get_ydata()
    assert change[0] > 0 and not change[2:].any()
    plt.close()
    with pytest.raises(ValueError, match="no model to plot"):
        ns_envs.plot(gym.make("CartPole-v1"))
