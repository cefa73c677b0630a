import json

import pinned
import pytest

PINS = json.loads(pinned.PINS.read_text())


def close(expected):
    if isinstance(expected, dict):
        return {name: close(value) for name, value in expected.items()}
    return pytest.approx(expected, rel=1e-9, abs=1e-6) if isinstance(expected, float) else expected


@pytest.mark.parametrize("env_id", PINS["ids"])
def test_an_id_keeps_its_dynamics(env_id):
    assert pinned.of_id(env_id) == close(PINS["ids"][env_id])


@pytest.mark.parametrize("case", PINS["agents"])
def test_an_agent_keeps_its_trajectory_and_regret(case):
    assert pinned.of_agent(case) == close(PINS["agents"][case])


@pytest.mark.parametrize("text", PINS["specs"], ids=lambda text: json.loads(text)["id"])
def test_a_saved_spec_makes_the_same_environment(text):
    assert pinned.of_spec(text) == close(PINS["specs"][text])
