import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import ns_envs  # noqa: F401
from ns_envs.families.crossing import MAPS

STEPS = [(0, -1), (1, 0), (0, 1), (-1, 0)]


def make(**options):
    return gym.make("ns_envs/Crossing-v0", **options)


def model(**options):
    return make(**options).unwrapped.mdp


def literal(rows, slips):
    """P and r, cell by cell, from the rules on the page."""
    cells = [(i, j) for i, row in enumerate(rows) for j, kind in enumerate(row) if kind != "#"]
    P, r = np.zeros((len(cells), 4, len(cells))), np.zeros((len(cells), 4))
    for state, (i, j) in enumerate(cells):
        if rows[i][j] in "GH":
            P[state, :, state] = 1
            continue
        slip = slips.get(f"slip_{rows[i][j]}", 0)
        for action in range(4):
            for turn, chance in ((0, 1 - slip), (1, slip / 2), (3, slip / 2)):
                down, right = STEPS[(action + turn) % 4]
                y, x = (i + down, j + right) if (i + down, j + right) in cells else (i, j)
                P[state, action, cells.index((y, x))] += chance
                r[state, action] += chance * {"G": 1, "H": -1}.get(rows[y][x], 0)
    return P, r


def w1(p, q, metric):
    """By the linear program, on the states where the rows differ."""
    used = np.flatnonzero(p != q)
    if not (n := len(used)):
        return 0.0
    sums = np.vstack([np.kron(np.eye(n), np.ones(n)), np.kron(np.ones(n), np.eye(n))])
    return linprog(metric[np.ix_(used, used)].ravel(), A_eq=sums, b_eq=np.append(p[used], q[used])).fun


@settings(max_examples=25)
@given(st.text("12.H#", min_size=9, max_size=9), st.floats(0, 1), st.integers(0, 99), st.integers(0, 40))
def test_the_model_follows_the_rules(ground, lipschitz, drift_seed, t):
    rows = ["S1G", ground[:3], ground[3:6], ground[6:]]
    mdp = model(map=rows, lipschitz=lipschitz, drift_seed=drift_seed)
    P, r = literal(rows, mdp.parameters(t))
    np.testing.assert_allclose(mdp.P(t), P, atol=1e-12)
    np.testing.assert_allclose(mdp.r(t), r, atol=1e-12)


@pytest.mark.parametrize(("map", "lipschitz"), [("pass", 0.03), ("S12G", 0.1), ("S.H ..# H.G", 0.2)])
def test_the_rate_is_the_true_lipschitz_constant(map, lipschitz):
    mdp = model(map=map, lipschitz=lipschitz, drift_seed=3)
    P = np.array([mdp.P(t).reshape(-1, mdp.n_states) for t in range(mdp.horizon)])
    first = [w1(p, q, mdp.metric) for p, q in zip(P[0], P[1], strict=True)]
    assert max(first) == pytest.approx(lipschitz) == mdp.lipschitz_constants().transition
    changes = np.abs(np.diff(P, axis=0))  # each row keeps to one line, and never moves faster than at first
    assert (changes <= changes[0] + 1e-12).all()


def test_the_seed_draws_each_regions_level_and_direction():
    ends = np.array(
        [list(model(lipschitz=0.1, drift_seed=seed).parameters([0, 35]).values()) for seed in range(60)]
    )
    assert (ends.min(axis=-1) == 0).all()
    assert 0.2 <= ends.max(axis=-1).min() < 0.22 and 0.58 < ends.max() <= 0.6
    assert np.mean(ends[..., 0] == 0) == pytest.approx(0.75, abs=0.1)


def test_the_built_in_maps_never_change():
    """A change to one of these is a change to a published task: register it under a new version instead."""
    found = {}
    for name in MAPS:
        mdp = model(map=name)
        numbers = np.concatenate([mdp.P(t).ravel() for t in (0, 7, 30)])
        found[name] = mdp.horizon, round(float(numbers @ np.sin(np.arange(len(numbers)) ** 1.5)), 6)
    assert found == {"pass": (36, 10.858217), "cliff": (36, 5.472321), "lake": (40, 6.030981)}


@pytest.mark.parametrize(
    "text", [["S..H", ".#.G"], "S..H .#.G", "\n  SFFH\n  F#FG\n", "S . . H\n. # . G", "S12H 3#4G"]
)
def test_a_map_may_be_typed_in_several_ways_and_has_quarters_by_default(text):
    assert model(map=text).layout["map"] == ["S12H", "3#4G"]


def test_a_frame_shows_the_slip_in_tenths_and_every_reset_rewinds():
    env = make(map="S1.G", lipschitz=1, render_mode="ansi")
    env.reset(seed=0)
    env.step(0)
    slip = env.unwrapped.mdp.parameters(1)["slip_1"]
    assert env.render().splitlines()[1] == f"@{int(10 * slip)}.G"
    assert env.reset()[1]["t"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"map": "clif"}, "Did you mean 'cliff'"),
        ({"map": "S.. .G"}, "Row 1 of the map, '.G', has 2 cells, but row 0 has 3"),
        ({"map": "S0G"}, "has '0'. Use: S start"),
        ({"map": "..G"}, "0 start cells"),
        ({"map": "S.H"}, "no goal"),
        ({"map": "S.H .#G"}, "cut the start off"),
        ({"map": ""}, "give rows of text"),
        ({"map": [[1, 2]]}, "give rows of text"),
        ({"map": ["SG" + "." * 998] + ["." * 1000] * 999}, "past the limit"),
        ({"lipschitz": -0.1}, "lipschitz=-0.1"),
        ({"drift_seed": 0.5}, "drift_seed=0.5"),
        ({"horizon": 100}, "Crossing option 'horizon'"),
    ],
)
def test_bad_input_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        make(**options)
