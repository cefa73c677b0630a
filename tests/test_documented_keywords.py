"""The docstrings' lists of keywords that no signature shows. `make docs` checks those under `Args:`."""

import inspect
import pkgutil
import re

import gymnasium as gym
import pytest

import ns_agents
import ns_envs
from ns_envs import traces
from ns_envs.control import plants
from ns_envs.families import building
from ns_envs.families.kit.parameters import Declared, Parameters
from ns_envs.families.kit.traced import traced_rate
from ns_envs.registration import FAMILIES


def keyword_args(documented):
    section = re.search(r"^Keyword Args:\n((?: .*\n?)+)", inspect.cleandoc(documented.__doc__), re.M)
    return set(re.findall(r"^    (\w+)", section[1], re.M)) if section else set()


def family(module):
    return pkgutil.resolve_name(f"ns_envs.families.{module}:{module}")


def declared_by(describe):
    parameters = Parameters({}, 100, 0, 5, takes_schedules=True, traced_rate=None)
    describe(parameters)
    return parameters.declared


@pytest.mark.parametrize("module", FAMILIES.values())
def test_a_familys_table_holds_its_parameters(module):
    describe = family(module)
    declared = declared_by(describe)
    rows = re.findall(r"\| `(\w+)` \|.*\| (\S+) to (\S+) \| (\S+) to (\S+) \|(.*)\|", describe.__doc__)
    for name, *ends, group in rows:
        ends = tuple(map(float, ends))
        assert declared[name] == Declared(ends[:2], ends[2:], int(group) if group.strip() else None)
    listed = {name for name, *_ in rows} | keyword_args(describe)
    assert {name.rstrip("0123456789") for name in declared} == {name.rstrip("0123456789") for name in listed}


@pytest.mark.parametrize(
    "describe", [family("two_state"), family("combination_lock"), plants.spring, plants.puck, plants.racks]
)
def test_a_task_with_no_table_lists_its_parameters(describe):
    assert keyword_args(describe) == set(declared_by(describe))


@pytest.mark.parametrize("env_id", [x for x in ns_envs.env_ids() if x.startswith("ns_envs/Queue-")])
def test_every_keyword_that_a_regime_takes_is_described(env_id):
    with pytest.raises(ValueError, match="Choose from") as refusal:
        gym.make(env_id, horizon=100, unknown=0)
    taken = re.search(r"Choose from: ([\w, ]+)", str(refusal.value))[1].split(", ")
    regime = building.ROUTES.get(gym.spec(env_id).kwargs["regime"], traced_rate)
    text = "".join(function.__doc__ for function in (building.build, regime, family("queue")))
    described = re.findall(r"^ +(\w+)(?: \(.*\))?:", text, re.M) + re.findall(r"`(\w+)`", text)
    assert set(taken) - set(traces.OPTIONS) <= set(described)


@pytest.mark.parametrize(
    "name", [x for x in ns_agents.names("all") if ns_agents.agent_class(x).kind != "deep"]
)
def test_an_agent_takes_the_keywords_that_it_lists(name):
    cls = ns_agents.agent_class(name)
    assert keyword_args(cls) <= set(cls.parameter_names())
