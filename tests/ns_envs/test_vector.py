import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st

import ns_envs
from ns_envs import NonStationaryMDP
from ns_envs.vector import NonStationaryVectorEnv
from ns_envs.wrappers import RecordRegret, VectorRecordRegret

TABULAR = "ns_envs/Tabular-v0"
TASKS = {
    "continuing": {},
    "coins": {"reward_noise": "bernoulli"},
    "costs": {"cost": np.random.default_rng(1).random((3, 4, 2)), "cost_limit": ns_envs.Ramp(0.55, 0.7)},
    "episodic": {"episode_length": 3, "terminal": [3]},
    "rewinding": {"always_rewinds": True, "terminal": [3]},
}


def model(**options):
    rng = np.random.default_rng(0)
    P, r = rng.dirichlet(np.ones(4), (3, 4, 2)), rng.random((3, 4, 2))
    start = [0.5, 0.5, 0, 0]
    mdp = NonStationaryMDP.from_snapshots(P, r, [0, 9, 20], 24, interpolate=True, start=start, **options)
    mdp.source.block_steps = 2  # so that the copies stand in different pages
    return mdp


def assert_same(ours, theirs):
    """Compare results; Gymnasium leaves out an info key that no copy has."""
    if not isinstance(ours, dict):
        assert ours.dtype == theirs.dtype
        return np.testing.assert_allclose(ours.astype(float), theirs.astype(float), atol=1e-9)
    assert set(theirs) == {key for key in ours if ours["_" + key.lstrip("_")].any()}
    for key in (key for key in theirs if not key.startswith("_")):
        mask = theirs["_" + key]
        assert_same(ours["_" + key], mask)
        if key == "final_info":
            assert_same(ours[key], theirs[key])
        else:
            assert_same(ours[key][mask], theirs[key][mask])
    return None


@pytest.mark.parametrize("mode", AutoresetMode)
@given(st.sampled_from(list(TASKS)), st.sampled_from([None, 5]), st.integers(0, 99))
def test_equals_gymnasiums_own_vector_of_single_environments(mode, task, limit, seed):
    options = {"mdp": model(**TASKS[task]), "max_episode_steps": limit}
    ours = gym.make_vec(TABULAR, 3, autoreset_mode=mode, **options)
    scored = options["mdp"].has_regret and limit is None
    wrappers = [RecordRegret] * scored
    theirs = gym.make_vec(TABULAR, 3, "sync", {"autoreset_mode": mode}, wrappers, **options)
    assert isinstance(ours, NonStationaryVectorEnv)
    if scored:
        ours = VectorRecordRegret(ours)
    list(map(assert_same, ours.reset(seed=seed), theirs.reset(seed=seed)))
    for actions in np.random.default_rng(seed).integers(2, size=(60, 3)):
        result = ours.step(actions)
        list(map(assert_same, result, theirs.step(actions)))
        if mode is AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            list(map(assert_same, *(envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs))))


@pytest.mark.parametrize("env_id", [env_id for env_id in ns_envs.env_ids() if env_id != TABULAR])
def test_every_id_matches_its_single_environment(env_id):
    options = {} if "Bridge" in env_id or "Crossing" in env_id else {"horizon": 1000}
    envs, env = gym.make_vec(env_id, 2, **options), gym.make(env_id, **options)
    assert envs.reset(seed=4)[0][1] == env.reset(seed=5)[0]
    for action in np.random.default_rng(0).integers(env.action_space.n, size=30):
        single = env.step(action)
        assert tuple(part[1] for part in envs.step([0, action])[:4]) == single[:4]
        if single[2] or single[3]:
            break


@pytest.mark.parametrize("actions", [[0, 2], [-1, 0], [0.0, 1.0], [0], 0, [[0, 1]]])
def test_bad_actions_leave_every_clock_alone(actions):
    envs = gym.make_vec(TABULAR, 2, mdp=model())
    envs.reset(seed=0, options={"t": 7})
    with pytest.raises(ValueError, match="actions"):
        envs.step(actions)
    assert envs.step([0, 1])[4]["t"].tolist() == [8, 8]


def test_stepping_needs_a_reset():
    envs = gym.make_vec(TABULAR, 2, mdp=model(), autoreset_mode="Disabled", max_episode_steps=1)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset()
    envs.step([0, 0])
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        envs.step([0, 0])


def test_unseeded_copies_differ_and_results_are_not_shared():
    envs = gym.make_vec(TABULAR, 200, mdp=model())
    first, _ = envs.reset()
    kept = first.copy()
    assert len(set(envs.step(np.zeros(200, int))[0])) > 2
    np.testing.assert_array_equal(first, kept)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_a_copy_continues_alike(clone):
    envs = gym.make_vec(TABULAR, 2, mdp=model())
    envs.reset(seed=[3, 9])
    envs.step([0, 1])
    twin = clone(envs)
    first, second = ([each.step([1, 0])[0].tolist() for _ in range(50)] for each in (envs, twin))
    assert first == second


@pytest.mark.parametrize("steps_before", [None, 0, 3])
def test_assigning_a_generator_gives_the_future_that_it_gives_a_single_environment(steps_before):
    def future(env, action, seed):
        if steps_before is not None:
            env.reset(seed=0)
            for _ in range(steps_before):
                env.step(action)
        env.np_random = np.random.default_rng(seed)
        if steps_before is None:
            env.reset()
        return np.array([env.step(action)[0] for _ in range(20)]).T.tolist()

    first, other = (future(gym.make_vec(TABULAR, 2, mdp=model()), [0, 0], seed) for seed in (1, 2))
    assert first[0] == future(gym.make(TABULAR, mdp=model()), 0, 1)
    assert first[0] != first[1] != other[1]


def test_a_spec_with_numpy_options_rebuilds_the_batch():
    options = {"horizon": np.int64(50), "arrival_rate": list(np.float32([0.2, 0.9]))}
    envs = gym.make_vec(
        "ns_envs/Queue-Custom-v0", np.int64(2), autoreset_mode=AutoresetMode.SAME_STEP, **options
    )
    twin = gym.make_vec(gym.envs.registration.EnvSpec.from_json(envs.spec.to_json()))
    envs.reset(seed=0), twin.reset(seed=0)
    for _ in range(60):
        np.testing.assert_equal(envs.step([0, 1]), twin.step([0, 1]))


@pytest.mark.parametrize(("mode", "steps"), [("NextStep", 6), ("SameStep", 8)])
def test_autoresets_do_not_count_as_steps(mode, steps):
    mdp = NonStationaryMDP.from_snapshots([np.ones((1, 1, 1))], [np.ones((1, 1))], [0], 99, episode_length=3)
    envs = VectorRecordRegret(gym.make_vec(TABULAR, 2, mdp=mdp, autoreset_mode=mode))
    envs.reset(seed=0)
    for _ in range(8):
        info = envs.step([0, 0])[4]
    assert envs.steps.tolist() == [steps, steps]
    assert (envs.earned / envs.steps).tolist() == [1, 1]
    np.testing.assert_allclose(info["regret"], 0, atol=1e-7)
