"""The performative environments: their dynamics, resets, batches and regret wrappers."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

import ns_envs
from ns_envs import PerformativeMDP
from ns_envs.wrappers import RecordRegret, VectorRecordRegret

QUEUE = "ns_envs/PerformativeQueue-Piecewise-v0"
SERVER = {"arrival_rate": 0.7, "job_reward": 0.9, "holding_cost": 0.025, "energy_price": 0.05}
STORE = {"demand_rate": 4, "price": 2, "fixed_cost": 0.5, "holding_cost": 0.1}


def model(name, **options):
    return gym.make(f"ns_envs/{name}-v0", **options).unwrapped.mdp


@pytest.mark.parametrize(("x", "t", "share"), [(0, 0, 1), (0.3, 0, 1), (1, 25_000, 1), (0.6, 12_500, 0.2)])
def test_a_snapshot_is_the_parent_with_the_exposed_parameter(x, t, share):
    for name, pins, raw_range in [
        ("Queue", SERVER | {"service_rate": 0.85 * (1 - 0.8 * share * x)}, (-0.97, 1)),
        ("Inventory", STORE | {"unit_cost": 0.4 + 2 * share * x}, (-21, 20)),
    ]:
        ours, parent = model(f"Performative{name}-Piecewise"), model(f"{name}-Stationary", **pins)
        snapshot = ours.snapshot(x, t)
        np.testing.assert_allclose(snapshot.P(7), parent.P(0), atol=1e-14)
        np.testing.assert_allclose(ours.raw_reward(snapshot.r(7)), parent.raw_reward(parent.r(0)), atol=1e-12)
        assert snapshot.raw_range == pytest.approx(raw_range)
        assert snapshot.parameters(0) == pytest.approx(snapshot.parameters(0) | pins | {"exposure": x})


def test_the_recommender_follows_its_rules():
    snapshot, clicks = model("Recommender-Stationary").snapshot(0.4), np.array([0.6, 0.9]) * 0.8
    for s in range(5):
        moves = np.outer(clicks, np.eye(5)[min(s + 1, 4)]) + np.outer(1 - clicks, np.eye(5)[max(s - 1, 0)])
        np.testing.assert_allclose(snapshot.P(0)[s], moves)
        np.testing.assert_allclose(snapshot.r(0)[s], clicks * (s + 1) / 5)


@pytest.mark.parametrize("name", ["Recommender", "PerformativeInventory", "PerformativeQueue"])
def test_steps_sample_the_blend_at_an_exposure_that_follows_the_impact(name):
    env = gym.make(f"ns_envs/{name}-Piecewise-v0", horizon=6000, switches=1, response_rate=0.02, shuffle=True)
    mdp, x, surprises = env.unwrapped.mdp, 0.0, []
    ends = [[(m.P(0), m.r(0)) for m in (mdp.snapshot(0, t), mdp.snapshot(1, t))] for t in (0, 3000)]
    state, info = env.reset(seed=0)
    for t, action in enumerate(np.random.default_rng(0).integers(mdp.n_actions, size=6000)):
        assert abs(info["exposure"] - x) < 1e-12
        row, mean = (
            (1 - x) * a[state, action] + x * b[state, action] for a, b in zip(*ends[t // 3000], strict=True)
        )
        x += 0.02 * (mdp.impact[state, action] - x)
        state, reward, _, _, info = env.step(action)
        assert abs(info["expected_reward"] - mean) < 1e-12
        assert row[state] > 0
        assert 0 <= reward <= 1
        surprises.append([reward - mean, *(np.eye(len(row))[state] - row)])
    assert np.all(np.abs(np.mean(surprises, axis=0)) <= 4 * np.std(surprises, axis=0) / 6000**0.5 + 1e-3)


def test_shuffling_moves_the_impact_with_the_pairs():
    plain, mixed = (model("PerformativeInventory-Stationary", shuffle=shuffle) for shuffle in (False, True))
    assert plain.impact[[0, 7, 10]].tolist() == [
        [0, 0.2, 0.4, 0.6, 0.8, 1],
        [0, 0.2, 0.4, 0.6, 0.6, 0.6],
        [0] * 6,
    ]
    assert not np.array_equal(plain.impact, mixed.impact)
    assert mixed.performative_optimum().gain == pytest.approx(plain.performative_optimum().gain, abs=1e-8)


def test_only_rewinding_or_setting_the_clock_clears_the_exposure():
    env = gym.make(QUEUE, horizon=3)
    for arguments, steps, kept in [
        ({}, 2, True),
        ({"seed": 1}, 2, False),
        ({"options": {"t": 2}}, 2, False),
        ({}, 3, False),
    ]:
        env.reset(seed=0)
        exposure = [env.step(5)[4]["exposure"] for _ in range(steps)][-1]
        assert exposure == pytest.approx(1 - 0.999**steps)
        assert env.reset(**arguments)[1]["exposure"] == exposure * kept


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_batch_and_its_regret_are_those_of_single_environments(mode):
    options = {"horizon": 9, "switches": 2, "response_rate": 0.3}
    batch = VectorRecordRegret(gym.make_vec(QUEUE, 3, autoreset_mode=mode, **options))
    mdp = batch.unwrapped.mdp
    make = [lambda: RecordRegret(gym.make("ns_envs/Performative-v0", mdp=mdp))] * 3
    singles = gym.vector.SyncVectorEnv(make, autoreset_mode=mode)
    for envs in (batch, singles):
        envs.reset(seed=4)
    for step, actions in enumerate(np.random.default_rng(0).integers(6, size=(30, 3))):
        if step == 14:
            batch = pickle.loads(pickle.dumps(batch))
            for envs in (batch, singles):
                envs.reset(options={"t": 5, "reset_mask": np.array([True, False, False])})
        ours, theirs = batch.step(actions), singles.step(actions)
        np.testing.assert_array_equal(ours[:4], theirs[:4])
        for name in ("t", "exposure", "regret"):
            np.testing.assert_allclose(ours[4][name], theirs[4][name], atol=1e-14)


def test_the_wrapper_measures_regret_against_the_optimum_of_each_segment():
    env = RecordRegret(gym.make("ns_envs/Recommender-Piecewise-v0", horizon=20, switches=1))
    env.reset(seed=0)
    earned = sum(env.step(1)[4]["expected_reward"] for _ in range(20))
    calm = env.unwrapped.mdp.performative_optimum(10).gain
    assert env.regret == pytest.approx(10 * 0.46041222 + 10 * calm - earned, abs=1e-6)


def test_the_budget_counts_a_sweep_in_each_segment_and_each_switch():
    """Bait's chance moves by 0.9 times the sensitivity. The top state pays that, and a row moves twice it."""
    moved = 0.9 * (0.5 + 0.1 + 0.5 + 2 * 0.4)
    assert model("Recommender-Piecewise", switches=2).variation_budget() == pytest.approx((moved, 2 * moved))
    assert model("Recommender-Stationary").variation_budget() == pytest.approx((0.45, 0.9))


def test_a_users_model_switches_at_its_times():
    stay, r = np.ones((1, 2, 1)), [([[0, k]], [[0, 0]]) for k in (1, 3)]
    mdp = PerformativeMDP.from_snapshots(
        [(stay, stay)] * 2, r, [0, 5], 10, impact=[[0, 1]], response_rate=0.5
    )
    env = gym.make("ns_envs/Performative-v0", mdp=mdp, render_mode="ansi")
    env.reset(seed=0)
    assert [env.step(1)[1] for _ in range(7)] == [k * 0.5**t for t, k in enumerate([1] * 5 + [3] * 2)]
    assert [mdp.performative_optimum(t).gain for t in (4, 5)] == pytest.approx([1 / 4, 3 / 4])
    assert mdp.change_points().tolist() == [5]
    assert "exposure = 0.992" in env.render()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitivity": 1}, "less than 1"),
        ({"sensitivity": -1}, "sensitivity=-1"),
        ({"response_rate": 0}, "response_rate=0"),
        ({"service_rate": 2}, "service_rate=2"),
        ({"episode_length": 10}, "drop episode_length"),
        ({"sensitivty": 0.1}, "sensitivity"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make(QUEUE, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"impact": [[0, 2]]}, r"impact\[0, 1\]=2"),
        ({"impact": [0, 1]}, "impact has shape"),
        ({"P": [np.ones((1, 2, 1))]}, "a pair for each time"),
        ({"terminal": [0]}, "terminal"),
    ],
)
def test_bad_models_are_refused(changes, message):
    good = {"P": [(np.ones((1, 2, 1)),) * 2], "r": [([[0, 1]],) * 2], "impact": [[0, 1]]}
    with pytest.raises(ValueError, match=message):
        PerformativeMDP.from_snapshots(**good | changes, times=[0], horizon=5)


def test_the_ids_are_a_collection_of_their_own():
    assert len(ns_envs.env_ids("performative")) == 7
    assert not set(ns_envs.env_ids("performative")) & set(ns_envs.env_ids())
