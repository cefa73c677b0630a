"""A stored run is reused only if nothing that decides it has changed."""

import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import ns_bench
from ns_bench.experiment.code import Code
from ns_bench.experiment.fingerprints import Fingerprints

SMALL = {"horizon": 100, "workers": 1, "report": False}

TASKS = """
import gymnasium as gym
import numpy as np
import ns_envs

def bandit(rewards, horizon):
    mdp = ns_envs.NonStationaryMDP.from_snapshots(np.ones((1, 1, 2, 1)), [[rewards]], [0], horizon)
    return ns_envs.NonStationaryEnv(mdp)

for name, rewards in {
    "Fixed": lambda: [1, 0],
    "Read": lambda: np.loadtxt("rew" + "ards.txt"),
    "Global": lambda: np.random.rand(2),
    "Unseeded": lambda: np.random.default_rng().random(2),
}.items():
    gym.register(f"lab/{name}-v0", lambda horizon, drift_seed, rewards=rewards: bandit(rewards(), horizon))
"""
PLAYER = """
import numpy as np
{top}
class Agent:
    def __init__(self, env, seed, **params):
        self.params = params

    def act(self, state):
        return int({action})

    def observe(self, *step):
        pass
"""


@pytest.fixture
def run(home):
    (home / "tasks.py").write_text(TASKS)
    return lambda task, agents, seeds=1, **more: ns_bench.run(
        envs=f"tasks:lab/{task}-v0", agents=agents, seeds=seeds, **SMALL | more
    )


def test_a_task_is_keyed_by_the_model_that_it_built(run):
    Path("rewards.txt").write_text("0.9 0.1")
    run("Read", "random", seeds=2)
    Path("rewards.txt").write_text("0.2 0.7")
    runs = run("Read", ["oracle", "mine:Fixed"], seeds=[5])
    assert list(runs["regret"]) == pytest.approx([0, 50], abs=1e-5)
    assert list(ns_bench.load()["agent"]) == ["oracle", "mine:Fixed"]


def test_each_seed_has_one_model_or_the_task_is_refused(run):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    runs = run("Global", "oracle", seeds=3, workers=2)
    assert list(runs["regret"]) == pytest.approx([0, 0, 0], abs=1e-5)
    assert runs["random_regret"].nunique() == 3
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    with pytest.raises(ValueError, match="another model each time"):
        run("Unseeded", "oracle")


@pytest.mark.parametrize(
    ("top", "action", "params", "file"),
    [
        ("", "np.loadtxt(self.params['path'])", {"path": "policy.txt"}, "policy.txt"),
        ("", "np.loadtxt(self.params['in']['dir'] + '/a')", {"in": {"dir": "saved"}}, "saved/a"),
        ("import pyarrow", "float(pyarrow.OSFile('policy.txt').read())", {}, "policy.txt"),  # opened in C
        ("", "np.loadtxt(f'saved/policy_{0 * state}.txt')", {}, "saved/policy_0.txt"),
        (
            "from pathlib import Path",
            "np.loadtxt(Path(__file__).parent / 'saved' / 'a')",
            {},
            "saved/a",
        ),
        (
            "import importlib as i\nload = getattr(i, 'imp' + 'ort_module')",
            "load('.'.join(['saved', 'far'])).A",
            {},
            "saved/far.py",
        ),
        ("A = np.loadtxt('poli' + 'cy'.lower() + '.txt')", "A", {}, "policy.txt"),
        ("def late():\n    from saved import late\n    return late.A", "late()", {}, "saved/late.py"),
    ],
)
def test_a_file_that_the_agent_reads_is_part_of_its_key(run, capsys, top, action, params, file):
    Path("player.py").write_text(PLAYER.format(top=top, action=action))
    Path("saved").mkdir()
    agent, regrets = {"name": "player:Agent", "params": params}, []
    for text in ("0", "1.0", None):
        if text:
            Path(file).write_text(f"A = {text}" if file.endswith(".py") else text)
        regrets += list(run("Fixed", agent)["regret"])
        del sys.modules["player"]
    assert regrets == pytest.approx([0, 100, 100], abs=1e-5)
    assert capsys.readouterr().err.count("1 already stored") == 1


def test_only_the_runs_that_opened_a_changed_file_are_done_again(run, home, monkeypatch, capsys):
    player = PLAYER.format(top="from pathlib import Path", action="self.params")
    reading = "= (Path(__file__).parent / f'seed{seed}' / 'arm').read_text()"
    Path("player.py").write_text(player.replace("= params", reading))

    def regrets(seeds=2, **arms):
        for name, arm in arms.items():
            Path(name).mkdir(exist_ok=True)
            Path(name, "arm").write_text(arm)
        capsys.readouterr()
        run("Fixed", "player:Agent", seeds=seeds)
        return list(ns_bench.load()["regret"].round()), int(capsys.readouterr().err.split()[2])

    assert regrets(seed0="0", seed1="0") == ([0, 0], 0)
    assert regrets(seed1="1") == ([0, 100], 1)
    assert regrets(seeds=1, seed1="0") == ([0], 1)  # no row mixes two meanings
    assert regrets() == ([0, 0], 2)

    for place, move, arms, expected in [
        ("home-moved", shutil.move, {}, ([0, 0], 2)),
        ("home-copied", shutil.copytree, {"seed0": "1"}, ([100, 0], 1)),
    ]:
        monkeypatch.chdir(move(Path.cwd(), home.with_name(place)))
        del sys.modules["player"], sys.modules["tasks"]
        for name in [name for name in gym.registry if name.startswith("lab/")]:
            del gym.registry[name]
        assert regrets(**arms) == expected
    shutil.rmtree("seed1")
    assert regrets(seeds=1) == ([100, 0], 1)  # a file that is only absent costs no result


def test_data_that_a_late_import_reads_counts_for_every_run(run):
    Path("helper.py").write_text("import os\nwith open(os.path.join('a', 'b')) as f:\n    A = f.read()")
    Path("player.py").write_text(
        PLAYER.format(top="def late():\n    import helper\n    return helper.A", action="late()")
    )
    Path("a").mkdir()
    for arm in (0, 1):
        Path("a", "b").write_text(str(arm))
        assert list(run("Fixed", "player:Agent", seeds=2)["regret"].round()) == [100 * arm] * 2


SIMULATOR = """
class Sim(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        import glob
        super().reset(seed=seed)
        self.price = float(np.loadtxt(max(glob.glob("prices/*"))))
        return 0, {}

    def step(self, action):
        return 0, self.price, False, False, {}

gym.register("lab/Sim-v0", Sim)
"""


def test_a_simulator_follows_the_files_that_it_finds_and_opens(run):
    Path("tasks.py").write_text(TASKS + SIMULATOR)
    Path("prices").mkdir()
    for name, price, agents in [("a", 1, ["random", "mine:Coin"]), ("a", 2, "random"), ("b", 3, "random")]:
        Path("prices", name).write_text(str(price))
        run("Sim", agents)
        assert set(ns_bench.load()["reward"]) == {price}


def test_an_environment_variable_that_the_agent_reads_is_part_of_its_key(run, monkeypatch):
    Path("player.py").write_text(PLAYER.format(top="import os", action="os.environ['ARM']"))
    for arm in (0, 1):
        monkeypatch.setenv("ARM", str(arm))
        assert run("Fixed", "player:Agent")["regret"][0] == pytest.approx(100 * arm, abs=1e-5)


def test_a_module_that_only_sets_up_the_class_counts_as_its_source(run):
    regrets = []
    for action in (0, 1):
        Path("entry.py").write_text(f"from mine import Fixed\nFixed.act = lambda self, state: {action}\n")
        regrets += list(run("Fixed", "entry:Fixed")["regret"])
    assert regrets == pytest.approx([0, 100], abs=1e-5)


@pytest.mark.parametrize(
    ("top", "draw"),
    [
        ("rng = np.random.default_rng(0)", "rng"),
        ("import functools\n@functools.cache\ndef rng():\n    return np.random.default_rng(0)", "rng()"),
    ],
)
def test_no_run_sees_what_another_left_in_a_module(run, top, draw):
    Path("player.py").write_text(PLAYER.format(top=top, action=f"{draw}.random() < 0.5"))
    expected = np.sum(np.random.default_rng(0).random(100) < 0.5)
    assert list(run("Fixed", "player:Agent", seeds=3)["regret"]) == pytest.approx([expected] * 3)


SCRIPT = """
import functools, operator
import ns_bench

class Agent:
    _action = 0

    def __init__(self, env, seed):
        type(self).built = getattr(type(self), "built", 0) + 1

    def act(self, state):
        return (self._action + extra(0) + self.built - 1) % 2 if "a" in {"a", "b", "c"} else None

    def observe(self, *step):
        pass

for Agent._action, shift, unread in [(0, 0, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1)]:
    extra = functools.partial(operator.add, shift)
    runs = ns_bench.run(envs="lab/Fixed-v0", agents=Agent, seeds=2, horizon=100, workers=1, report=False)
    print(*runs["regret"].round().astype(int))
"""


def test_a_scripts_own_task_and_class_run_and_follow_what_they_read(home):
    (home / "script.py").write_text(TASKS + SCRIPT)
    first, again = (
        subprocess.run([sys.executable, "script.py"], capture_output=True, text=True) for _ in "12"
    )
    assert first.stdout.splitlines() == again.stdout.splitlines() == ["0 0", "0 0", "100 100", "0 0"], (
        first.stderr
    )
    assert (first.stderr.count("2 already stored"), again.stderr.count("2 already stored")) == (1, 4)


def test_what_cannot_be_fingerprinted_is_never_reused(run, capsys):
    Path("player.py").write_text(
        PLAYER.format(top="import threading\nlock = threading.Lock()", action="not lock")
    )
    assert run("Fixed", "player:Agent")["key"][0] != run("Fixed", "player:Agent")["key"][0]
    assert "never reused" in capsys.readouterr().err


def test_a_modules_fingerprint_follows_its_imports_and_no_other_file(home, monkeypatch):
    monkeypatch.syspath_prepend(home)
    __import__("mine")
    before = Code().module("mine")
    (home / "unrelated.py").write_text("ACTION = 1\n")
    code = Code()
    assert code.module("mine") == before
    assert set(code.users) == {"mine", "lab.constants"}
    (home / "lab" / "constants.py").write_text("ACTION = 1\n")
    assert Code().module("mine") != before


def test_arrays_and_local_classes_are_told_apart():
    prints, long = Fingerprints(), np.zeros(5000)
    changed = long.copy()
    changed[2500] = 1  # Its repr stays the same.
    assert prints.plain(long) == prints.plain(long.copy()) != prints.plain(changed)

    def factory(action):
        class Agent:
            choice = action

        return Agent

    assert prints.of(factory(0)) == prints.of(factory(0)) != prints.of(factory(1))
