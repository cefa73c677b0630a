import itertools
import os
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import ns_agents
from ns_envs import NonStationaryMDP
from ns_envs.wrappers import ObserveFeatures, ObservePixels, ObserveRich

NEARLY_ONE = np.nextafter(1, 0)
WRAPPINGS = [(ObserveRich, {}), (ObserveRich, {"shuffle_every": 7}), (ObservePixels, {})]
every_wrapping = pytest.mark.parametrize(
    ("wrapper", "options"), WRAPPINGS, ids=["rich", "shuffled", "pixels"]
)


def task(name="Queue-Drift", horizon=400, **options):
    return gym.make(f"ns_envs/{name}-v0", horizon=horizon, **options)


def ring(n_states, **options):
    """Every state in turn."""
    P = np.roll(np.eye(n_states), 1, axis=1)[:, None]
    mdp = NonStationaryMDP.from_snapshots([P], [np.zeros((n_states, 1))], [0], 5000, **options)
    return gym.make("ns_envs/Tabular-v0", mdp=mdp)


def seen(env, steps, seed=0):
    return np.array([env.reset(seed=seed)[0], *(env.step(0)[0] for _ in range(steps))])


def assert_decodes(env, steps):
    env.action_space.seed(0)
    assert env.decode(env.reset(seed=0)[0]) == env.unwrapped.state
    for _ in range(steps):
        observation = env.step(env.action_space.sample())[0]
        assert observation in env.observation_space
        assert env.decode(observation) == env.unwrapped.state


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(4, 70), st.integers(0, 70), st.sampled_from([0, 0.5, NEARLY_ONE]), st.integers(0, 99))
def test_every_vector_decodes(signal, distractors, noise, drift_seed):
    assert_decodes(ObserveRich(ring(16), signal + distractors, signal, noise, 5, drift_seed), 40)


@pytest.mark.parametrize("family", ["Queue", "GridWorld", "Routing", "RandomMDP"])
@pytest.mark.parametrize("size", [6, 37])
def test_every_picture_decodes(family, size):
    assert_decodes(ObservePixels(task(f"{family}-Drift"), size, NEARLY_ONE), 300)


@pytest.mark.parametrize("coordinates", [None, np.arange(30) // 2, np.arange(30) / 7])
def test_pictures_differ_whatever_the_coordinates(coordinates):
    env = ring(30, coordinates=None if coordinates is None else coordinates[:, None])
    assert len(np.unique(seen(ObservePixels(env, noise=0), 29), axis=0)) == 30


def test_the_vectors_have_the_stated_covariance():
    """In one state, an orthogonal U leaves variances of noise^2 / 3 along the code and 1 / 3 elsewhere."""
    observations = seen(ObserveRich(ring(1), size=8, signal=3, noise=0.3), 4000)
    variances = np.linalg.eigvalsh(np.cov(observations.T))
    np.testing.assert_allclose(variances, [0.03] * 3 + [1 / 3] * 5, rtol=0.12)
    assert np.linalg.norm(observations.mean(axis=0)) == pytest.approx(3**0.5, rel=0.02)


def test_a_picture_shows_the_state_and_nothing_of_the_time():
    env = ObservePixels(task("Queue-Piecewise", buffer=8), noise=0)
    env.reset(seed=0)
    for _ in range(400):
        picture = env.step(0)[0]
        bar = np.arange(36) < 4 * (env.unwrapped.state + 1)
        assert (picture[..., 0] == np.where(bar, 192, 64)).all()


def test_noise_moves_a_pixel_by_its_share_of_the_way_to_the_middle():
    clean, noisy = (seen(ObservePixels(ring(3), noise=noise), 50).astype(int) for noise in (0, 0.5))
    assert ((noisy - clean).min(), (noisy - clean).max()) == (-32, 32)


def test_shuffling_permutes_the_same_entries_afresh_in_each_period():
    env = ObserveRich(ring(4), shuffle_every=10)
    plain, shuffled = seen(ObserveRich(ring(4)), 39), seen(env, 39)
    orders = np.array([[list(a).index(x) for x in b] for a, b in zip(plain, shuffled, strict=True)])
    assert (orders.reshape(4, 10, -1) == orders[::10, None]).all()
    assert all((a != b).any() for a, b in itertools.combinations(orders[::10], 2))
    assert [env.decode(observation, t) for t, observation in enumerate(shuffled)] == list(seen(ring(4), 39))


@every_wrapping
@pytest.mark.parametrize("episode_length", [None, 10])
def test_a_learner_of_the_decoded_state_has_the_bare_regret(wrapper, options, episode_length):
    bare = task(episode_length=episode_length)
    env = wrapper(task(episode_length=episode_length), **options)
    decoded = gym.wrappers.TransformObservation(env, env.decode, bare.observation_space)
    first, second = (ns_agents.run(ns_agents.make("q-learning", e), e, seed=3) for e in (bare, decoded))
    np.testing.assert_array_equal(first.states, second.states)
    np.testing.assert_allclose(first.regret, second.regret, rtol=0, atol=1e-10)


@every_wrapping
def test_copies_go_on_alike(wrapper, options):
    env = wrapper(task(), drift_seed=np.int64(4), noise=np.float32(0.25), **options)
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    np.testing.assert_array_equal(seen(env, 20), seen(rebuilt, 20))
    copy = pickle.loads(pickle.dumps(env))
    for _ in range(300):
        np.testing.assert_array_equal(env.step(1)[0], copy.step(1)[0])


@every_wrapping
def test_each_seed_has_its_own_job(wrapper, options):
    def first(drift_seed, seed):
        return wrapper(ring(1), drift_seed=drift_seed, **options).reset(seed=seed)[0]

    assert (first(0, 0) != first(1, 0)).any()
    assert (first(0, 0) != first(0, 1)).any()
    assert wrapper(ring(1), **options).decode(first(0, 1)) == 0


@every_wrapping
@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_both_checkers_pass(wrapper, options):
    check_env(wrapper(task(), **options))
    pytest.importorskip("stable_baselines3.common.env_checker").check_env(wrapper(task(), **options))


def test_a_convolutional_policy_takes_the_pictures():
    pytest.importorskip("stable_baselines3")
    env = ObservePixels(task("GridWorld-Drift", horizon=40))
    agent = ns_agents.make("ppo", env, policy="CnnPolicy", n_steps=16, batch_size=16, n_epochs=1)
    assert len(ns_agents.run(agent, env).regret) == 40
    assert type(agent.model.policy.features_extractor).__name__ == "NatureCNN"


@pytest.mark.parametrize("size", [6, 35])
def test_pictures_too_small_for_it_are_refused_with_a_remedy_that_works(size):
    pytest.importorskip("stable_baselines3")
    env = ObservePixels(task(), size=size)
    with pytest.raises(ValueError, match=rf"\({size}, {size}, 1\).*at least 36.*MlpPolicy"):
        ns_agents.make("ppo", env, policy="CnnPolicy")
    assert ns_agents.make("ppo", env, policy="MlpPolicy").act(env.reset(seed=0)[0]) in env.action_space


def test_a_shuffle_that_no_step_would_see_is_warned_of():
    ObserveRich(task(horizon=400), shuffle_every=399)  # a warning would be an error here
    with pytest.warns(UserWarning, match="never shuffles.*shuffle_every=400.*horizon=400"):
        ObserveRich(task(horizon=400), shuffle_every=400)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ObserveRich(task(), noise=1), "below 1"),
        (lambda: ObservePixels(task(), noise=1.5), "below 1"),
        (lambda: ObserveRich(task(), noise=float("nan")), "noise=nan"),
        (lambda: ObserveRich(task(), signal=3), "at least 4"),
        (lambda: ObserveRich(task(), size=8), "signal=16"),
        (lambda: ObserveRich(task(), size=10**6), "size=1000000"),
        (lambda: ObserveRich(task(), shuffle_every=0), "shuffle_every=0"),
        (lambda: ObserveRich(gym.make("FrozenLake-v1"), shuffle_every=5), "clock"),
        (lambda: ObservePixels(ObserveFeatures(task())), "Apply it before"),
        (lambda: ObservePixels(task()).decode(np.zeros(5)), "shape"),
        (lambda: ObservePixels(task()).decode(np.zeros((36, 36, 1))), "No state"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_vectors_do_not_depend_on_the_number_of_threads():
    program = """
import hashlib, gymnasium as gym, ns_envs
env = ns_envs.wrappers.ObserveRich(gym.make("ns_envs/Inventory-Piecewise-v0"))
seen = [env.reset(seed=0)[0], *(env.step(1)[0] for _ in range(1000))]
print(hashlib.sha256(b"".join(seen)).hexdigest())
"""
    one, two = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"OPENBLAS_NUM_THREADS": n})
        for n in "12"
    )
    assert one == two
