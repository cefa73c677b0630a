"""Each regime's promise, on every family."""

import re

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ns_envs
from ns_envs.registration import FAMILIES
from ns_envs.variation import changes

MOVING = ["Piecewise", "Drift", "Lipschitz"]
families = pytest.mark.parametrize("family", FAMILIES)
clocks = st.sampled_from([(200, None), (301, None), (1500, None), (600, 10)])


def make(family, regime, **options):
    return gym.make(f"ns_envs/{family}-{regime}-v0", **options).unwrapped.mdp


def step_sizes(mdp, wasserstein=False):
    return np.maximum(*changes(mdp, np.arange(0, mdp.horizon, mdp.episode_length or 1), wasserstein))


def stated_range(family, regime, option, **options):
    with pytest.raises(ValueError, match=f"{option}=.* cannot be met") as refusal:
        make(family, regime, **{option: 1e9}, **options)
    return map(float, re.search(r"from (\S+) to (\S+)\.$", str(refusal.value)).groups())


@families
@pytest.mark.parametrize(
    ("regime", "options"),
    [
        ("Stationary", {}),
        ("Custom", {}),
        ("Piecewise", {"switches": 0}),
        ("Drift", {"budget": 0}),
        ("Lipschitz", {"lipschitz": 0}),
    ],
)
def test_no_change_has_no_budget(family, regime, options):
    mdp = make(family, regime, horizon=300, **options)
    assert mdp.variation_budget().total == 0
    assert not len(mdp.change_points())


@families
@pytest.mark.parametrize("spacing", ["even", "random"])
@pytest.mark.parametrize("switches", [1, 7, 299])
def test_piecewise_makes_exactly_its_switches(family, switches, spacing):
    mdp = make(family, "Piecewise", horizon=300, switches=switches, spacing=spacing)
    jumps = np.flatnonzero(step_sizes(mdp)) + 1
    assert len(jumps) == switches
    assert mdp.change_points().tolist() == jumps.tolist()
    assert len({mdp.r(t).tobytes() for t in [0, *jumps]}) == switches + 1
    if spacing == "even":
        assert np.ptp(np.diff([0, *jumps, 300])) <= 1


def test_random_spacing_follows_the_drift_seed():
    first, again, other = (make("Queue", "Piecewise", spacing="random", drift_seed=s) for s in (1, 1, 2))
    assert first.change_points().tolist() == again.change_points().tolist() != other.change_points().tolist()


@families
def test_recurring_regimes_return(family):
    mdp = make(family, "Piecewise", horizon=80, recurring=3)
    models = [mdp.P(t).tobytes() + mdp.r(t).tobytes() for t in range(0, 80, 10)]
    assert [models.index(model) for model in models] == [0, 1, 2, 0, 1, 2, 0, 1]


@families
@given(clocks, st.integers(0, 10**6), st.floats(-5, 0))
def test_drift_spends_its_budget(family, clock, seed, exponent):
    options = {"horizon": clock[0], "episode_length": clock[1], "drift_seed": seed}
    _, most = stated_range(family, "Drift", "budget", **options)
    budget = most * 10**exponent
    assert make(family, "Drift", budget=budget, **options).variation_budget().total == pytest.approx(
        budget, 0.01
    )


@families
@given(clocks, st.integers(0, 10**6), st.floats(-5, 0))
def test_lipschitz_keeps_near_its_constant(family, clock, seed, exponent):
    options = {"horizon": clock[0], "episode_length": clock[1], "drift_seed": seed}
    _, most = stated_range(family, "Lipschitz", "lipschitz", **options)
    limit = most * 10**exponent
    mdp = make(family, "Lipschitz", lipschitz=limit, **options)
    assert 0.9 * limit <= max(mdp.lipschitz_constants()) <= limit
    assert np.median(step_sizes(mdp, wasserstein=True)) >= 0.5 * limit


@families
def test_the_smallest_stated_amounts_are_met(family):
    least, _ = stated_range(family, "Drift", "budget", horizon=300)
    spent = make(family, "Drift", budget=least, horizon=300).variation_budget().total
    assert spent == pytest.approx(least, rel=0.01, abs=0)
    least, _ = stated_range(family, "Lipschitz", "lipschitz", horizon=300)
    assert (
        0.9 <= max(make(family, "Lipschitz", lipschitz=least, horizon=300).lipschitz_constants()) / least <= 1
    )


def test_a_larger_budget_adds_sweeps_and_a_small_one_shrinks_them():
    def amplitude(budget):
        mdp = make("Queue", "Drift", budget=budget, horizon=20_000)
        return np.ptp(mdp.parameters(np.arange(20_000))["energy_price"])

    assert amplitude(10) == pytest.approx(amplitude(100))
    assert amplitude(0.2) == pytest.approx(2 * amplitude(0.1), rel=0.02)


@families
def test_defaults_lay_the_same_change_over_any_horizon(family):
    (n, budget, limit), longer = (
        (
            len(make(family, "Piecewise", horizon=horizon).change_points()),
            make(family, "Drift", horizon=horizon).variation_budget().total,
            horizon * max(make(family, "Lipschitz", horizon=horizon).lipschitz_constants()),
        )
        for horizon in (300, 6000)
    )
    assert (n, budget, limit) == pytest.approx(longer, rel=0.01)


@families
@pytest.mark.parametrize("regime", MOVING)
def test_the_model_changes_only_between_episodes(family, regime):
    mdp = make(family, regime, horizon=400, episode_length=20)
    moved = np.flatnonzero(np.maximum(*changes(mdp, np.arange(400)))) + 1
    assert len(moved) == (7 if regime == "Piecewise" else 19)
    assert not (moved % 20).any()


@families
@pytest.mark.parametrize("regime", ["Stationary", "Custom", *MOVING])
def test_the_drift_seed_draws_the_model(family, regime):
    first, again, other = (make(family, regime, drift_seed=seed) for seed in (0, np.int64(0), 1))
    assert np.array_equal(first.P(777), again.P(777))
    assert not np.allclose(first.P(777), other.P(777))
    assert first.raw_range == other.raw_range == make(family, "Stationary").raw_range


@pytest.mark.parametrize("regime", ["Stationary", "Custom", *MOVING])
def test_a_number_pins_a_parameter(regime):
    values = make("Queue", regime, horizon=500, energy_price=0.3).parameters(np.arange(500))
    assert (values["energy_price"] == 0.3).all()
    assert (np.ptp(values["job_reward"]) > 0) == (regime in MOVING)


@pytest.mark.parametrize(
    ("regime", "option"), [("Piecewise", "switches"), ("Drift", "budget"), ("Lipschitz", "lipschitz")]
)
def test_change_is_refused_where_nothing_can_change(regime, option):
    for family, options in [
        ("GridWorld", {"map": "S"}),
        ("RandomMDP", {"blend": 0.5}),
        ("Queue", {"horizon": 1}),
    ]:
        assert not len(make(family, regime, **options).change_points())
        with pytest.raises(ValueError, match=f"only {option}=0"):
            make(family, regime, **{option: 1}, **options)


@pytest.mark.parametrize(
    ("regime", "options", "message"),
    [
        ("Piecewise", {"switches": 300, "horizon": 300}, "from 0 to 299"),
        ("Piecewise", {"switches": 30, "horizon": 300, "episode_length": 10}, "from 0 to 29"),
        ("Piecewise", {"recurring": 9}, "from 2 to 8"),
        ("Piecewise", {"spacing": "randon"}, "Did you mean 'random'"),
        ("Piecewise", {"budget": 3}, "Unknown Queue option 'budget'"),
        ("Drift", {"bufer": 3}, "Did you mean 'buffer'"),
        ("Drift", {"budget": -1}, "cannot be met"),
        ("Drift", {"budget": float("nan")}, "budget=nan"),
        ("Drift", {"arrival_rate": ns_envs.Ramp(0.1, 0.9)}, "Custom"),
        ("Drift", {"episode_length": 7}, "does not divide"),
        ("Stationary", {"arrival_rate": 1.5}, "arrival_rate=1.5"),
        ("Stationary", {"service_rate": 0}, "above 0"),
        ("Stationary", {"drift_seed": -1}, "drift_seed=-1"),
        ("Custom", {"arrival_rate": [0.5, 1.5], "horizon": 10}, "t=5"),
    ],
)
def test_bad_options_are_refused_by_name(regime, options, message):
    with pytest.raises(ValueError, match=message):
        make("Queue", regime, **options)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("Queue", {"buffer": 10**9}),
        ("Queue", {"horizon": 10**10, "switches": 10**9}),
        ("Inventory", {"capacity": 10**9}),
        ("Inventory", {"capacity": 10**6, "max_order": 700, "lead_time": 1000}),
        ("GridWorld", {"size": 10**5}),
        ("RandomMDP", {"n_states": 10**5}),
        ("RandomMDP", {"n_states": 50, "switches": 50_000}),
        ("Routing", {"servers": 30}),
        ("RiverSwim", {"n_states": 10**10}),
    ],
)
def test_a_task_too_large_is_refused_with_its_memory(family, options):
    with pytest.raises(ValueError, match="GB of memory"):
        make(family, "Piecewise", **options)


def test_a_long_queue_is_built_stepped_and_solved():
    env = gym.make("ns_envs/Queue-Drift-v0", buffer=9999, horizon=10**6)
    env.reset(seed=0, options={"t": 999_999})
    assert env.step(1)[3]
    mdp = env.unwrapped.mdp
    assert mdp.r(500_000)[0, 0] <= mdp.optimal_gains(500_000, 500_001)[0] + 1e-8 < mdp.r(500_000).max()
