"""The linear-quadratic tasks as environments: regimes, clock, batches and pictures."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from matplotlib import pyplot
from scipy.optimize import minimize

import ns_envs
from ns_envs import LinearQuadraticMDP, Steps
from ns_envs.wrappers import ObserveParameters, RecordRegret, VectorRecordRegret

PLANTS = ["Spring", "Puck", "Racks"]
OWN = LinearQuadraticMDP.from_functions(lambda t: 0.9 + t / 500, 1, 1, 1, 100, noise=0.1, box=1)


def make(name, **options):
    return gym.make(f"ns_envs/{name}-v0", **options)


def model(name, **options):
    return make(name, **options).unwrapped.mdp


@pytest.mark.parametrize("env_id", ns_envs.env_ids("control"))
def test_every_id_passes_both_checkers_and_pickles_mid_run(env_id):
    from stable_baselines3.common.env_checker import check_env as sb3_check_env

    env = gym.make(env_id, **{"mdp": OWN} if "Linear" in env_id else {"horizon": 100})
    check_env(env.unwrapped)
    sb3_check_env(env)
    env.reset(seed=1)
    action = env.action_space.sample()
    env.step(action)
    twin = pickle.loads(pickle.dumps(env))
    np.testing.assert_equal([twin.step(action) for _ in range(3)], [env.step(action) for _ in range(3)])
    assert env_id not in ns_envs.env_ids()


def test_a_step_follows_the_documented_equations():
    env = make("Spring-Custom", gain=-1.2, mass=0.8, effort=0.3).unwrapped
    env.reset(seed=0)
    noise = []
    for u in np.random.default_rng(0).uniform(-1.2, 1.2, 3000):
        p, v = env.state
        observation, reward, _, _, info = env.step([u])
        u = np.clip(u, -1, 1)
        if not info["rescued"]:
            assert env.mdp.raw_reward(reward) == pytest.approx(-(p**2 + v**2 + 0.3 * u**2))
            v += (-1.2 * u - p - 0.3 * v) / 3.2
            assert observation[0] == pytest.approx(p + v / 4, abs=1e-6)
            noise.append(observation[1] - v)
    assert np.abs(noise).max() <= 0.2 and np.var(noise) == pytest.approx(env.mdp.W[1, 1], rel=0.05)


def test_a_refused_step_leaves_the_clock_and_the_noise_alone():
    env, twin = make("Puck-Drift", horizon=100), make("Puck-Drift", horizon=100)
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0, 0])
    env.reset(seed=0), twin.reset(seed=0)
    for action, message in [([0, np.nan], "holds NaN"), (0.5, r"shape \(2,\)"), (["a", "b"], "give numbers")]:
        with pytest.raises(ValueError, match=message):
            env.step(action)
    np.testing.assert_equal(env.step([np.inf, 0]), twin.step([1, 0]))

    env = make(
        "Spring-Custom", mass=0.05, gain=Steps([4, 0, 4], times=[9000, 9001]), effort=100, horizon=10_000
    )
    env.reset(options={"t": 9000})
    with pytest.raises(ValueError, match="cannot be stabilised at t=9000"):
        env.step([0])
    assert env.unwrapped.t == 9000


def test_the_clock_is_that_of_the_other_families():
    env = make("Spring-Drift", horizon=3)
    env.reset(seed=0)
    env.step([1])
    observation, info = env.reset()
    assert info["t"] == 1 and not observation.any()
    assert [env.step([0])[3] for _ in range(2)] == [False, True]
    assert env.reset()[1]["t"] == 0


@pytest.mark.parametrize("name", PLANTS)
def test_regimes_meet_their_options(name):
    assert sum(model(f"{name}-Drift", budget=30, horizon=5000).variation_budget()) == pytest.approx(
        30, rel=0.01
    )
    assert (
        0.009 <= max(model(f"{name}-Lipschitz", lipschitz=0.01, horizon=5000).lipschitz_constants()) <= 0.01
    )
    assert model(f"{name}-Piecewise", switches=3, horizon=100).change_points().tolist() == [25, 50, 75]
    for regime in ("Piecewise", "Drift", "Lipschitz"):
        for changes, moving in [("rewards", [True, False]), ("transitions", [False, True])]:
            budget = model(f"{name}-{regime}", horizon=500, changes=changes).variation_budget()
            assert [part > 0 for part in budget] == moving


def test_turns_are_shared_equally_and_drift_goes_twice_round():
    for seed in range(5):
        angles = model("Puck-Piecewise", horizon=8, drift_seed=seed).parameters(np.arange(8))["angle"]
        assert sorted(np.degrees(angles)) == [0, 0, 90, 90, 180, 180, 270, 270] and np.diff(angles).all()
        angles = model("Racks-Drift", horizon=801, drift_seed=seed).parameters(np.arange(801))["angle"]
        assert np.abs(np.diff(np.unwrap(angles))) == pytest.approx(np.full(800, 4 * np.pi / 800))
    assert np.ptp(model("Puck-Drift", angle=1, horizon=100).parameters(np.arange(100))["angle"]) == 0


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Puck-Drift", {"episode_length": 10}, "never ends"),
        ("Puck-Drift", {"reward_noise": "bernoulli"}, "a coin needs"),
        ("Puck-Drift", {"shuffle": True}, "no numbers to shuffle"),
        ("Puck-Drift", {"changes": "rewards", "effort": 1}, "cannot be met"),
        ("Puck-Drift", {"mas": 1}, "Did you mean 'mass'"),
        ("Racks-Stationary", {"gain": 0}, "gain=0"),
        ("LinearQuadratic", {}, "from_functions"),
        ("Tabular", {"mdp": OWN}, "not a model with tables"),
    ],
)
def test_options_that_make_no_sense_are_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        make(name, **options)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_batch_is_its_copies(mode):
    options = {"horizon": 8200, "drift_seed": 1}
    own = VectorRecordRegret(gym.make_vec("ns_envs/Puck-Drift-v0", 3, autoreset_mode=mode, **options))
    plain = gym.vector.SyncVectorEnv(
        [lambda: RecordRegret(make("Puck-Drift", **options))] * 3, autoreset_mode=mode
    )
    for envs in (own, plain):
        envs.reset(seed=5, options={"t": 8160})
        envs.reset(options={"t": 8190, "reset_mask": np.array([False, True, False])})
    with pytest.raises(ValueError, match=r"actions\[2\].*holds NaN"):
        own.step([[0, 0], [0, 0], [0, np.nan]])
    for actions in np.random.default_rng(0).uniform(0, 1.2, (50, 3, 2)):
        (*got, info), (*wanted, expected) = own.step(actions), plain.step(actions)
        np.testing.assert_equal(got, wanted)
        for name in expected.keys() - {"final_info"}:
            np.testing.assert_equal(list(info[name]), list(expected[name]))


def test_frames_plots_and_observed_parameters():
    env = make("Spring-Piecewise", horizon=100, render_mode="ansi").unwrapped
    env.reset(seed=0)
    env.step([-1])
    assert "last u0  H@..................H -1" in env.render()
    envs = gym.make_vec("ns_envs/LinearQuadratic-v0", 2, mdp=OWN, render_mode="rgb_array")
    envs.reset(seed=0)
    envs.step([[1], [-1]])
    assert not np.array_equal(*envs.render())
    figure = ns_envs.plot(env)
    assert figure.axes[3].lines[0].get_ydata() == pytest.approx(env.mdp.optimal_gains())
    pyplot.close(figure)
    assert ObserveParameters(env, "gain").reset(seed=0)[0][-1] == env.mdp.parameters(0)["gain"]


def summed_gap(mdp, block, draws, controller):
    """A simulation of its own, in which each sampled model is frozen. With no controller, play is random."""
    noise, pushes = draws
    A, B, K, H = (stack[block.frame_of] for stack in (block.A, block.B, block.K, block.H))
    x, total = np.zeros(noise.shape[1:]), 0.0
    for w, push in zip(noise, pushes, strict=True):
        u = push if controller is None else np.clip(-x @ controller.reshape(-1, mdp.state_size).T, -1, 1)
        best = -x @ K.transpose(0, 2, 1)
        safe = (np.abs(x) <= mdp.box).all(axis=2) & (np.abs(best) <= 1).all(axis=2)
        total += np.sum(((u - best) @ H * (u - best))[safe])
        x = safe[..., None] * (x @ A.transpose(0, 2, 1) + u @ B.transpose(0, 2, 1)) + w * mdp.noise
    return total


@pytest.mark.parametrize("regime", ["Piecewise", "Drift", "Lipschitz"])
@pytest.mark.parametrize("name", PLANTS)
def test_the_best_fixed_controller_loses_at_least_15_percent(name, regime):
    mdp, rng = model(f"{name}-{regime}"), np.random.default_rng(0)
    block = mdp.block(np.arange(1562, mdp.horizon, 3125))
    draws = [rng.uniform(-1, 1, (60, 32, 2, size)) for size in (mdp.state_size, mdp.action_size)]
    scale = summed_gap(mdp, block, draws, None)
    # The search starts from doing nothing, or from the best of the controllers that are optimal at some time.
    share = lambda controller: summed_gap(mdp, block, draws, controller) / scale  # noqa: E731
    start = min((k.ravel() for k in (0 * block.K[0], block.K.mean(axis=0), *block.K[::2])), key=share)
    assert minimize(share, start, method="Powell", options={"maxfev": 100, "xtol": 0.05}).fun >= 0.15
