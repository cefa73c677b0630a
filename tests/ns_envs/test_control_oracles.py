"""The optimum of a linear-quadratic task, against SciPy, closed forms and the identity that proves it."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import solve_discrete_are

from ns_envs import LinearQuadraticMDP, Ramp, Steps
from ns_envs.scoring import Chunk

PLANTS = ["Spring", "Puck", "Racks"]
LAPLACIAN = 1.01 * np.eye(3) + 0.01 * (np.eye(3, k=1) + np.eye(3, k=-1))


def model(name, **options):
    return gym.make(f"ns_envs/{name}-v0", **options).unwrapped.mdp


def plant(A=1, B=1, Q=1, R=1, horizon=10, noise=1e-9, box=1):
    return LinearQuadraticMDP.from_functions(A, B, Q, R, horizon, noise=noise, box=box)


def test_known_values():
    golden = (1 + 5**0.5) / 2
    assert plant().cost_to_go(0).item() == pytest.approx(golden, abs=1e-12)
    assert plant().controller(0).item() == pytest.approx(golden - 1, abs=1e-12)
    for scale, cost in [(0.001, 0.1372871660), (10, 32.8042569949)]:
        mdp = plant(LAPLACIAN, np.eye(3), scale * np.eye(3), np.eye(3))
        assert np.trace(mdp.cost_to_go(0)) == pytest.approx(cost, abs=1e-10)
    for name, cost in zip(PLANTS, [0.0320211705, 0.0464420758, 0.1632934673], strict=True):
        mdp = model(f"{name}-Stationary", horizon=3, drift_seed=4)
        assert mdp.optimal_gains() == pytest.approx([-0.1] * 3)
        assert mdp.raw_reward(-0.1) == pytest.approx(-cost, abs=1e-10)
    assert model("Spring-Stationary").controller(0)[0] == pytest.approx([0.48148836, 1.13642253], abs=1e-8)
    turning = model("Puck-Custom", angle=Ramp(0, 6), horizon=50)
    assert np.ptp(turning.optimal_gains()) < 1e-14 < np.ptp([turning.controller(t)[0, 0] for t in (0, 20)])


@settings(max_examples=40)
@given(st.integers(1, 5), st.integers(1, 3), st.integers(0, 2**32))
def test_random_plants_agree_with_scipy(n, m, seed):
    rng = np.random.default_rng(seed)
    A, B = rng.normal(size=(3, n, n)) / n**0.5, rng.normal(size=(3, n, m)) * 10 ** rng.uniform(-1, 1.5)
    Q, R = (x @ x.T + 0.01 * np.eye(len(x)) for x in (rng.normal(size=(n, n)), rng.normal(size=(m, m))))
    mdp = plant(A, B, Q, R, horizon=3, noise=1e-15)
    for t in range(3):
        P = solve_discrete_are(A[t], B[t], Q, R)
        K = np.linalg.solve(R + B[t].T @ P @ B[t], B[t].T @ P @ A[t])
        assert mdp.cost_to_go(t) == pytest.approx(P, abs=1e-6 * P.max())
        assert mdp.controller(t) == pytest.approx(K, abs=1e-6 * np.abs(K).max())


@pytest.mark.parametrize("name", PLANTS)
def test_gains_agree_with_scipy_whatever_range_is_asked_for(name):
    mdp = model(f"{name}-Drift", horizon=9000)
    gains = mdp.optimal_gains()
    assert np.array_equal(gains[8000:8300], model(f"{name}-Drift", horizon=9000).optimal_gains(8000, 8300))
    for t in (0, 1234, 8192, 8999):
        P = solve_discrete_are(mdp.A(t), mdp.B(t), mdp.Q(t), mdp.R(t))
        assert mdp.raw_reward(gains[t]) == pytest.approx(-np.trace(P @ mdp.W), abs=1e-13)
        assert np.array_equal(mdp.cost_to_go(t), mdp.block(np.arange(t, t + 70)).P[0])


@pytest.mark.parametrize("name", PLANTS)
def test_the_gap_identity_holds_at_safe_and_unsafe_states(name):
    env = gym.make(f"ns_envs/{name}-Drift-v0", horizon=1000).unwrapped
    mdp, rng, rescues = env.mdp, np.random.default_rng(0), 0
    corners = np.array(list(itertools.product([-1, 1], repeat=mdp.state_size))) * mdp.noise / 3**0.5
    for t in range(0, 1000, 10):
        x, u = rng.uniform(-1.2, 1.2, mdp.state_size) * mdp.box, rng.uniform(-1.5, 1.5, mdp.action_size)
        env.reset(seed=t, options={"t": t})
        env.step(0 * u)
        w = env.state  # the noise that this seed draws
        env.reset(seed=t, options={"t": t})
        env.copies.x[0] = x
        _, reward, _, _, info = env.step(u)
        P = solve_discrete_are(mdp.A(t), mdp.B(t), mdp.Q(t), mdp.R(t))
        after = np.mean([y @ P @ y for y in env.state - w + corners])
        advantage = -mdp.raw_reward(reward) + after - x @ P @ x - np.trace(P @ mdp.W)
        step = Chunk._make(np.array([value]) for value in (t, x, env.position()[2], reward, reward, False))
        series = mdp.scorer(mdp).series(step)
        assert mdp.raw_reward(series["gap"][0]) == pytest.approx(advantage, abs=1e-12)
        unsafe = (np.abs(x) > mdp.box).any() or np.abs(mdp.controller(t) @ x).max() > 1
        assert info["rescued"] == series["rescues"][0] == unsafe == (series["gap"][0] == 0)
        assert env.observation_space.contains(np.float32(env.state / mdp.box))
        rescues += unsafe
    assert 20 < rescues < 80


def test_variation_is_in_frobenius_norm():
    mdp = model("Racks-Custom", horizon=30, gain=Steps([1, 1.2], times=[10]), effort=Ramp(1, 1.29))
    assert mdp.variation_budget() == pytest.approx((0.29 * 3**0.5, 0.1 * 3**0.5))
    assert mdp.lipschitz_constants() == pytest.approx((0.01 * 3**0.5, 0.1 * 3**0.5))
    assert mdp.change_points().tolist() == [10]
    own = plant(A=lambda t: t / 100, B=lambda t: 1 + (t >= 7), horizon=20)
    assert own.change_points().tolist() == [7]
    assert own.variation_budget() == pytest.approx((0, 0.18 + np.hypot(0.01, 1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"A": np.eye(2)}, r"A has shape \(2, 2\)"),
        ({"B": [1, 0]}, r"B has shape \(2,\)"),
        ({"Q": np.ones((3, 1, 1))}, r"Q has shape \(3, 1, 1\)"),
        ({"R": lambda t: np.eye(1 + (t == 4))}, r"R\(4\) has shape \(2, 2\)"),
        ({"R": lambda t: 6 - t}, "R at t=6 is not positive definite"),
        ({"A": np.eye(2), "B": [[0], [1]], "Q": [[1, 1], [0, 1]]}, "Q at t=0 is not symmetric"),
        ({"A": lambda t: np.nan if t == 3 else 1}, "A at t=3 has an entry that is not a number"),
        ({"A": 1.5, "B": lambda t: t - 5}, "cannot be stabilised at t=5"),
        ({"A": np.diag([1, 0.5]), "B": [[0], [1]], "Q": np.diag([1e-20, 1])}, "cannot be stabilised at t=0"),
        ({"noise": 0}, "noise=0"),
        ({"box": [1, 1]}, r"box=\[1, 1\]"),
        ({"A": lambda t: 1, "horizon": 10**9}, "With a function of t, horizon"),
    ],
)
def test_a_bad_plant_is_refused_with_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        plant(**options)


def test_a_tight_box_is_reported():
    # With A = 0 and K = 0, the state is the noise, and half of it lies outside this box.
    with pytest.warns(UserWarning, match="rescued on 50% of steps"):
        assert "Widen the box" in plant(A=0, noise=1, box=0.5).note
