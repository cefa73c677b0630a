import copy
import os
import pickle
import re
import subprocess
import sys
import types
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numba
import numpy as np
import pytest

import ns_agents
from ns_envs.kernels import uniform

PAGE = Path(__file__).parents[2] / "docs" / "compiled-agents.md"
EXAMPLE = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)[0]


def make_env(horizon=300):
    return gym.make("ns_envs/RandomMDP-Drift-v0", horizon=horizon, n_states=3, n_actions=3)


def cell(code, namespace=None):
    """Run code as a notebook does: with no file, in a namespace that lasts."""
    namespace = {"__name__": "notebook"} if namespace is None else namespace
    exec(code, namespace)
    return namespace


def ignore(memory, state, action, reward, next_state, terminated, truncated):
    pass


def agent_class(act, observe=ignore, memory=lambda agent: np.zeros(3)):
    class Mine(ns_agents.CompiledAgent):
        kernels = ns_agents.compile_agent(act, observe)

        def __init__(self, env, seed=0):
            super().__init__(env, seed)
            self.memory = memory(self)

    return Mine


@pytest.fixture(scope="module")
def bandit():
    return cell(EXAMPLE)["Bandit"]


def test_the_example_follows_its_rule_on_the_loop_and_through_its_methods(bandit):
    env = make_env()
    agent = bandit(env, 1)
    status, means = agent.memory.status.copy()[0], np.zeros((3, 3))
    run = ns_agents.run(agent, env)
    for state, action, reward in zip(run.states, run.actions, run.rewards, strict=True):
        assert action == (int(uniform(status) * 3) if uniform(status) < 0.1 else means[state].argmax())
        means[state, action] += 0.1 * (reward - means[state, action])
    np.testing.assert_allclose(agent.memory.means, means)
    np.testing.assert_array_equal(ns_agents.run(bandit(env, 1), gym.Wrapper(env)).actions, run.actions)
    with pytest.raises(NotImplementedError, match="Bandit has no policy"):
        agent.predict(0)


def test_a_trained_agent_goes_on_alike_in_a_fresh_process(bandit):
    env = make_env()
    agent = bandit(env)
    ns_agents.run(agent, env)
    code = "import pickle, sys, ns_agents; print(ns_agents.run(*pickle.load(sys.stdin.buffer)).regret[-1])"
    sent = cloudpickle.dumps((agent, env))
    printed = subprocess.run(
        [sys.executable, "-c", code], input=sent, stdout=subprocess.PIPE, check=True
    ).stdout
    assert float(printed) == ns_agents.run(copy.deepcopy(agent), env).regret[-1]


def test_the_benchmark_runs_the_example_from_its_file(bandit, tmp_path):
    import ns_bench

    (tmp_path / "bandit.py").write_text(EXAMPLE)
    (tmp_path / "study.toml").write_text(
        'agents = ["bandit:Bandit"]\nseeds = 1\n'
        'envs = [{id = "RandomMDP-Drift", options = {horizon = 300, n_states = 3, n_actions = 3}}]\n'
    )
    command = [sys.executable, "-m", "ns_bench", "run", "study.toml", "--out", "out", "--workers", "1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    runs = ns_bench.load(tmp_path / "out")
    env = make_env()
    [regret] = runs.regret[runs.agent.str.contains("Bandit")]
    assert regret == pytest.approx(ns_agents.run(bandit(env), env).regret[-1])
    assert not list(tmp_path.rglob("*.nb[ci]"))


def test_a_cell_may_be_run_again_with_its_fields_in_another_order():
    code = """
import collections, numpy as np
Memory = collections.namedtuple("Memory", "{} table")
def act(memory, state, t): return memory.a
def memory(agent): return Memory(1, 2, np.zeros(1))
"""
    notebook, env = {"__name__": "notebook"}, make_env(5)
    for fields, action in [("a b", 1), ("b a", 2)]:
        cell(code.format(fields), notebook)
        agent = agent_class(notebook["act"], memory=notebook["memory"])(env)
        assert {agent.act(0), *ns_agents.run(agent, env).actions} == {action}


def test_the_example_runs_alike_without_the_compiler(bandit):
    script = EXAMPLE.replace("100_000", "300, n_states=3, n_actions=3")
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    printed = subprocess.check_output([sys.executable, "-W", "error", "-c", script], env=variables)
    env = make_env()
    assert float(printed) == pytest.approx(ns_agents.run(bandit(env), env).regret[-1])


def test_a_new_agent_sees_helpers_and_constants_as_they_are_now():
    helper = "import numba\n@numba.njit\ndef choice():\n    return np.full(2, {}).max()"
    helpers = types.ModuleType("helpers")
    cell("import numpy as np\n" + helper.format(0), vars(helpers))
    notebook = {"__name__": "notebook", "helpers": helpers, "SHIFT": 0}
    mine = agent_class(cell("def act(memory, state, t): return helpers.choice() + SHIFT", notebook)["act"])
    env = make_env()
    first, second = mine(env), mine(env)
    cell(helper.format(1), vars(helpers))
    third = mine(env)
    cell("SHIFT = 1", notebook)
    assert [agent.act(0) for agent in (first, second, third, mine(env))] == [0, 0, 1, 2]
    assert first._entry is second._entry  # nothing is compiled again for another seed


def test_an_agent_sees_arrays_as_they_were_when_it_was_made():
    tables = types.ModuleType("tables")
    tables.pair, tables.shift, enclosed = (0, np.zeros(1, int)), 0, np.zeros(1, int)
    notebook = {"__name__": "notebook", "tables": tables, "LARGE": np.zeros(200_000, int)}
    code = "lambda memory, state, t: LARGE[state] + tables.pair[1][0] + tables.shift + enclosed[0]"
    mine = agent_class(cell(f"make = lambda enclosed: {code}", notebook)["make"](enclosed))
    env = gym.make("ns_envs/RandomMDP-Drift-v0", horizon=300, n_actions=5)
    agents = [mine(env)]
    for array in (notebook["LARGE"], tables.pair[1], enclosed):
        array[:] = 1
        agents.append(mine(env))
    assert mine(env)._entry is agents[-1]._entry
    tables.shift = 1
    assert [agent.act(0) for agent in agents] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda memory, state, t: -1 if t == 0 else 3, "gave the action (-1|3).*from 0 to 2"),
        (lambda memory, state, t: 1.0, "not an integer"),
        (lambda memory, state, t: 1 if t > 5 else None, "not an integer"),
    ],
)
def test_a_bad_action_is_refused(act, message):
    env = make_env()
    agent = agent_class(act)(env)
    with pytest.raises(ValueError, match=message):
        ns_agents.run(agent, env)
    with pytest.raises(ValueError, match=message):
        agent.act(0, t=1)


@numba.njit
def count(counts, index):
    counts[index] += 1


def test_a_wrong_index_in_a_plain_helper_is_an_error():
    @numba.njit
    def observe(memory, state, action, reward, next_state, terminated, truncated):
        count(memory, state + 3)

    env = make_env()
    with pytest.raises(IndexError):
        ns_agents.run(agent_class(lambda memory, state, t: 0, observe)(env), env)


def draw(memory, state, t):
    return (memory[0].integers(0, 3) + t) % 3


class Drawer(ns_agents.CompiledAgent):
    kernels = ns_agents.compile_agent(draw, ignore)

    def __init__(self, env, seed=0):
        super().__init__(env, seed)
        self.memory = (self.generator,)


def test_a_kernel_may_read_the_clock_and_draw_from_the_generator():
    env = make_env(20)
    agent = Drawer(env)
    by_hand = pickle.loads(pickle.dumps(agent))
    generator = copy.deepcopy(agent.generator)
    expected = [(generator.integers(0, 3) + t) % 3 for t in range(20)]
    assert ns_agents.run(agent, env).actions.tolist() == expected
    for action in expected:
        assert by_hand.act(0) == action
        by_hand.observe(0, action, -50, 0)


def test_a_kernel_with_other_parameters_is_refused():
    with pytest.raises(ValueError, match=r"give a function of \(memory, state, t\)"):
        ns_agents.compile_agent(lambda memory, state: 0, ignore)


def test_the_seed_reaches_a_kernel_that_draws_from_numpy():
    def act(memory, state, t):
        return np.random.randint(3)  # noqa: NPY002

    mine, env = agent_class(act), make_env()
    first, again, other = (ns_agents.run(mine(env, seed), env).actions.tolist() for seed in (1, 1, 2))
    assert first == again != other
