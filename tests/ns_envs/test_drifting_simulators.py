"""DriftParameters on the real simulators, against ones that were built with the values."""

import contextlib
import copy
import fnmatch
import importlib.util
import itertools
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ns_envs import Ramp, Steps
from ns_envs.wrappers import DriftParameters, ObserveParameters
from ns_envs.wrappers.simulators import WORKING

pytestmark = pytest.mark.filterwarnings("ignore:.*is out of date")
BOX2D = ("LunarLander", "BipedalWalker", "CarRacing")


@pytest.fixture(autouse=True, scope="module")
def elsewhere(tmp_path_factory):
    """MuJoCo writes its warnings to a file in the working folder."""
    with contextlib.chdir(tmp_path_factory.mktemp("simulators")):
        yield


def make(env_id, **options):
    if env_id.startswith(BOX2D) and not importlib.util.find_spec("Box2D"):
        pytest.skip("Box2D has no wheel for this platform")
    return gym.make(env_id, disable_env_checker=True, **options)


def play(env, steps=40, before_step=lambda t: None):
    """A row for each step of seeded random play, with a reset wherever an episode ends."""
    env.action_space.seed(0)
    env.reset(seed=0)
    for t in range(steps):
        before_step(t)
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        yield np.append(observation, [reward, terminated])
        if terminated or truncated:
            env.reset()


def assert_same(first, second, tolerance=0):
    np.testing.assert_allclose(list(first), list(second), rtol=0, atol=tolerance)


def differ(first, second):
    return any(not np.allclose(a, b, rtol=0, atol=1e-7) for a, b in zip(first, second, strict=True))


# For each simulator and its options, a value that matters for every listed attribute.
CHANGES = [
    ("CartPole-v1", {}, {"gravity": 20, "force_mag": 5, "masscart": 2, "masspole": 1, "length": 1}),
    ("CartPole-v1", {}, {"tau": 0.01, "x_threshold": 1e-3, "theta_threshold_radians": 1e-3}),
    ("CartPole-v1", {}, {"total_mass": 3, "polemass_length": 0.2}),
    ("Pendulum-v1", {}, {"g": 2, "m": 2, "l": 2, "dt": 0.1, "max_speed": 0.5, "max_torque": 0.5}),
    ("Acrobot-v1", {}, {"LINK_COM_POS_2": 1, "AVAIL_TORQUE.0": -3, "LINK_MASS_1": 2, "LINK_LENGTH_1": 2}),
    ("Acrobot-v1", {}, {"LINK_MOI": 2, "dt": 0.1, "MAX_VEL_2": 0.1, "torque_noise_max": 1}),
    *(
        (env_id, start, changes)
        for env_id, own in {
            "MountainCar-v0": {"force": 0.01, "gravity": 0.01},
            "MountainCarContinuous-v0": {"power": 0.01, "min_action": 0, "max_action": 0},
        }.items()
        for start, changes in [
            ({}, own | {"min_position": -0.3, "max_position": -0.7, "max_speed": 0}),
            ({"goal_velocity": -1}, {"goal_position": -1}),
            ({"goal_position": -1}, {"goal_velocity": -1}),
        ]
    ),
    ("Taxi-v4", {"fickle_passenger": True, "fickle_probability": 0}, {"fickle_probability": 1}),
    ("Blackjack-v1", {"sab": False}, {"natural": 1}),
    ("Blackjack-v1", {"sab": False, "natural": True}, {"sab": 1}),
    ("LunarLander-v3", {}, {"gravity": -3, "world.gravity.0": 2, "world.gravity.1": -3}),
    ("LunarLander-v3", {"enable_wind": True}, {"wind_power": 3, "turbulence_power": 0.2}),
    ("LunarLander-v3", {}, {"lander.fixtures.0.density": 9, "legs.1.fixtures.0.density": 9}),
    ("LunarLander-v3", {}, {"lander.linearDamping": 1, "lander.angularDamping": 1}),
    ("LunarLander-v3", {}, {"legs.0.fixtures.0.friction": 0}),
    ("BipedalWalker-v3", {}, {"world.gravity.1": -3, "hull.linearDamping": 1, "hull.angularDamping": 1}),
    ("BipedalWalker-v3", {}, {"hull.fixtures.0.density": 9, "legs.2.fixtures.0.density": 9}),
    ("BipedalWalker-v3", {}, {"legs.1.fixtures.0.friction": 0}),
    ("CarRacing-v3", {}, {"car.hull.fixtures.2.density": 9, "car.hull.linearDamping": 9}),
    ("CarRacing-v3", {}, {"car.hull.angularDamping": 50}),
    ("Hopper-v5", {}, {"frame_skip": 2, "_ctrl_cost_weight": 1, "_healthy_reward": 2}),
    ("Hopper-v5", {}, {"_reset_noise_scale": 0, "data.xfrc_applied.1.0": 50, "data.qfrc_applied.0": 50}),
    ("Swimmer-v5", {}, {"model.opt.wind.0": 1, "model.opt.density": 100, "model.opt.viscosity": 1}),
]


@pytest.mark.parametrize(("env_id", "start", "changes"), CHANGES)
def test_a_listed_attribute_changes_what_happens(env_id, start, changes):
    def played(schedules):
        env = make(env_id)
        vars(env.unwrapped).update(start)
        if env_id == "Taxi-v4":  # a passenger can change their mind only once aboard
            env.unwrapped.initial_state_distrib = np.eye(500)[env.unwrapped.encode(2, 2, 4, 0)]
        if env_id == "CarRacing-v3":  # drawing the track is slow, and the first steps hardly show in it
            car = env.unwrapped
            car._render = lambda mode: np.array([*car.car.hull.position, car.car.hull.angle])
        return play(DriftParameters(env, schedules) if schedules else env, 600)

    for name, value in changes.items():
        assert differ(played({name: value}), played({})), name
    assert_same(itertools.islice(played({}), 60), itertools.islice(played({}), 60))


# How a change to Hopper's model is written in its XML.
FOOT = '<joint axis="0 -1 0" name="foot_joint"'
XML = {
    "opt.gravity.2": (-3, "<option ", '<option gravity="0 0 -3" '),
    "opt.timestep": (0.001, 'timestep="0.002"', 'timestep="0.001"'),
    "opt.density": (500, "<option ", '<option density="500" '),
    "opt.viscosity": (2, "<option ", '<option viscosity="2" '),
    "dof_damping.5": (7, FOOT, FOOT + ' damping="7"'),
    "dof_armature.5": (0.1, FOOT, FOOT + ' armature="0.1"'),
    "dof_frictionloss.5": (20, FOOT, FOOT + ' frictionloss="20"'),
    "jnt_stiffness.5": (90, FOOT, FOOT + ' stiffness="90"'),
    "jnt_range.5.1": (np.radians(1), 'range="-45 45"', 'range="-45 1"'),
    "geom_friction.4.0": (1.2, 'friction="2.0"', 'friction="1.2"'),
    "actuator_gear.2.0": (50, 'gear="200.0" joint="foot_joint"', 'gear="50" joint="foot_joint"'),
    "actuator_gainprm.2.0": (0.25, 'gear="200.0" joint="foot_joint"', 'gear="50" joint="foot_joint"'),
}


@pytest.mark.parametrize("name", XML)
def test_hopper_moves_like_one_compiled_with_the_value(name, tmp_path):
    value, old, new = XML[name]
    plain = make("Hopper-v5")
    path = tmp_path / "hopper.xml"
    path.write_text(Path(plain.unwrapped.fullpath).read_text().replace(old, new))
    drifting = DriftParameters(make("Hopper-v5"), **{f"model.{name}": value})
    assert_same(play(drifting, 80), play(make("Hopper-v5", xml_file=str(path)), 80), 1e-7)
    assert differ(play(drifting, 80), play(plain, 80))


@pytest.mark.parametrize("env_id", ["Hopper-v5", "HalfCheetah-v5", "Ant-v5", "Walker2d-v4"])
@pytest.mark.parametrize(("field", "index"), [("body_mass", (4,)), ("body_inertia", (4, 1))])
def test_a_body_that_triples_mid_episode_gets_new_constants_and_keeps_its_state(env_id, field, index):
    plain = make(env_id)
    model = plain.unwrapped.model
    value = getattr(model, field)[index]

    def triple(t):
        if t == 5:
            getattr(model, field)[index] *= 3
            mujoco.mj_setConst(model, mujoco.MjData(model))

    name = ".".join(map(str, ["model", field, *index]))
    drifting = DriftParameters(make(env_id), {name: Steps([value, 3 * value], times=[5])})
    assert_same(play(drifting), play(plain, before_step=triple), 1e-9)
    assert differ(play(drifting), play(make(env_id)))


def test_a_floor_gets_slippery_only_with_the_foot():
    with pytest.raises(ValueError, match=r"larger friction.*\[1, 2, 3, 4\]"):
        DriftParameters(make("Hopper-v5"), {"model.geom_friction.0.0": Ramp(1, 0.1)})
    icy = make("Hopper-v5")
    icy.unwrapped.model.geom_friction[[0, 4], 0] = 0.1
    drifting = DriftParameters(
        make("Hopper-v5"), {"model.geom_friction.0.0": 0.1, "model.geom_friction.4.0": 0}
    )
    assert_same(play(drifting), play(icy))


MUJOCO = [
    spec.id for spec in gym.registry.values() if ".mujoco." in str(spec.entry_point) and spec.version > 3
]
MUJOCO.remove("Pusher-v4")  # it needs MuJoCo 2


@pytest.mark.parametrize("env_id", MUJOCO)
def test_each_reward_weight_of_mujoco_acts_or_is_refused(env_id):
    names = fnmatch.filter(vars(make(env_id).unwrapped), "_*_weight")
    for name in [*names, "frame_skip"]:
        try:
            env = DriftParameters(make(env_id), {name: 7})
        except ValueError:
            env = make(env_id)
            setattr(env.unwrapped, name, 7)
            assert not differ(play(env), play(make(env_id))), name
        else:
            assert differ(play(env), play(make(env_id))), name


def test_every_listed_attribute_is_tested_and_documented():
    tested = [name for _, _, changes in CHANGES for name in changes] + [
        *XML,
        "body_mass.4",
        "body_inertia.4.1",
    ]
    tested += [name for env_id in MUJOCO for name in vars(make(env_id).unwrapped)]
    tested = {name.removeprefix("model.").removeprefix("data.") for name in tested}
    for names in (names for table in WORKING.values() for names in table.values()):
        for pattern in names.split():
            assert fnmatch.filter(tested, pattern), pattern
            assert f"{pattern}`" in DriftParameters.__doc__, pattern


@pytest.mark.parametrize("name", ["gravity", "world.gravity.1"])
def test_the_lander_falls_by_the_scheduled_gravity_in_every_episode(name):
    drifting = DriftParameters(make("LunarLander-v3"), {name: -4})
    assert_same(play(drifting, 400), play(make("LunarLander-v3", gravity=-4.0), 400))
    drifting = DriftParameters(make("LunarLander-v3"), {name: Steps([-10, -2], times=[10])})
    drifting.reset(seed=0)
    speeds = [drifting.step(0)[0][3] * 50 / (400 / 30 / 2) for _ in range(20)]
    np.testing.assert_allclose(np.diff(speeds)[4:] * 50, [-10] * 5 + [-2] * 10, atol=0.05)


def test_a_body_that_is_rebuilt_at_reset_keeps_its_density():
    plain = make("BipedalWalker-v3")
    plain.reset(seed=0)
    env = DriftParameters(make("BipedalWalker-v3"), {"hull.fixtures.0.density": 15})
    for seed in (0, None):
        env.reset(seed=seed)
        assert env.unwrapped.hull.mass == pytest.approx(3 * plain.unwrapped.hull.mass)


def test_friction_reaches_contacts_that_have_begun():
    env = DriftParameters(
        make("BipedalWalker-v3"), {"legs.1.fixtures.0.friction": Steps([0.2, 0.4], times=[30])}
    )
    env.reset(seed=0)
    for _ in range(31):
        env.step(np.zeros(4))
    frictions = [edge.contact.friction for edge in env.unwrapped.legs[1].contacts]
    assert frictions and frictions == pytest.approx([(0.4 * 2.5) ** 0.5] * len(frictions))


def test_a_copy_whose_simulator_was_rebuilt_drifts_alike():
    env = DriftParameters(make("Hopper-v5"), {"model.body_mass.4": 15})
    expected = list(play(env))
    assert_same(play(copy.deepcopy(env)), expected)


def test_a_count_is_rounded_and_reported_as_it_is_used():
    env = DriftParameters(make("Hopper-v5"), frame_skip=Ramp(2, 5, 0, 9), horizon=10)
    seen = [row[-3] for row in play(ObserveParameters(env), 6)]
    assert seen == [2, 3, 3, 3, 4, 4] and type(env.unwrapped.frame_skip) is int
    assert env.unwrapped.data.time == pytest.approx(0.002 * (2 + 2 + 3 + 3 + 3 + 4))


def test_two_schedules_for_one_number_are_refused():
    with pytest.raises(ValueError, match="total_mass overrules"):
        DriftParameters(make("CartPole-v1"), masscart=2, total_mass=3)


def test_a_list_on_the_class_is_left_alone():
    DriftParameters(make("Acrobot-v1"), {"AVAIL_TORQUE.2": 5}).reset(seed=0)
    assert make("Acrobot-v1").unwrapped.AVAIL_TORQUE == [-1, 0, 1]


class Own(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self):
        self.rate, self.counts, self.pair = 1, np.zeros(2, int), (1.0, 2.0)
        self.reset()

    def reset(self, *, seed=None, options=None):
        self.world = [0.0]
        return 0, {}

    def step(self, action):
        return 0, self.rate + self.world[0], False, False, {}

    doubled = property(lambda self: 2 * self.rate)
    deaf = property(lambda self: 1.0, lambda self, value: None)


@given(st.lists(st.sampled_from([1, 2, 2.5]), min_size=1, max_size=20))
def test_refresh_is_called_once_for_each_change(values):
    calls = []
    env = DriftParameters(
        Own(), rate=values, horizon=len(values), refresh=lambda bare: calls.append(bare.rate)
    )
    assert [row[1] for row in play(env, len(values))] == values
    expected = [
        value
        for last, value in zip([None, *values, values[0]], [*values, values[0]], strict=False)
        if value != last
    ]
    assert [(type(value), value) for value in calls] == [(type(value), value) for value in expected]


def test_what_a_reset_rebuilds_is_set_again():
    env = DriftParameters(Own(), {"world.0": 5})
    for seed in (0, None):
        env.reset(seed=seed)
        assert env.unwrapped.world == [5]


@pytest.mark.parametrize("name", ["counts.0", "pair.0", "doubled", "deaf"])
def test_a_write_that_is_not_kept_is_refused(name):
    with pytest.raises(ValueError, match="set to 2.5, it reads"):
        DriftParameters(Own(), {name: 2.5})


@pytest.mark.parametrize(
    ("env_id", "name", "schedule", "message"),
    [
        ("Taxi-v4", "rainy_probability", 0.5, "from_gymnasium"),
        ("Taxi-v4", "fickle_probability", 0.5, "fickle_passenger=True"),
        ("FrozenLake-v1", "nrow", 3, "from_gymnasium"),
        ("FrozenLake-v1", "success_rate", 0.5, "from_gymnasium"),
        ("Blackjack-v1", "natural", 1, "sab=False"),
        ("Acrobot-v1", "LINK_LENGTH_2", 2, "not known to act"),
        ("MountainCar-v0", "low.0", -1, "not known to act"),
        ("LunarLander-v3", "wind_power", 5, "enable_wind=True"),
        ("LunarLander-v3", "lander.mass", 5, "lander.fixtures.0.density"),
        ("CarRacing-v3", "lap_complete_percent", 0.5, "not known to act"),
        ("Hopper-v5", "model.body_mass.4", Ramp(5, -5, 0, 10), "is 0 at t=5"),
        ("Hopper-v5", "model.body_mass.0", 1, "fixed to the world"),
        ("Hopper-v5", "model.body_mass.9", 1, "no number called"),
        ("Hopper-v5", "model.dof_damping.4", -1, "outside its range"),
        ("Hopper-v5", "model.geom_size.4.0", 0.1, "not known to act"),
        ("Hopper-v5", "model.jnt_range.0.0", -1, "no limits"),
        ("Hopper-v5", "model.opt.wind.0", 1, "needs a fluid"),
        ("Hopper-v5", "data.qpos.0", 1, "not known to act"),
        ("Hopper-v5", "frame_skip", 0.2, "outside its range"),
        ("Hopper-v5", "opt.gravity.2", -3, "Did you mean 'model.opt.gravity"),
        ("Hopper-v5", "dt", 0.1, "not known to act"),
        ("Swimmer-v5", "model.geom_friction.1.0", 2, "rubs against nothing"),
    ],
)
def test_what_would_not_act_is_refused_when_made(env_id, name, schedule, message):
    with pytest.raises(ValueError, match=message):
        DriftParameters(make(env_id), {name: schedule})
