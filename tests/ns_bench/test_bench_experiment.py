import importlib.metadata
import inspect
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import ns_agents
import ns_bench
from ns_bench.__main__ import main
from ns_bench.experiment.code import versions
from ns_bench.experiment.description import read
from ns_bench.experiment.plan import Plan

QUEUE = "ns_envs/Queue-Drift-v0"
FILE = """
horizon = 1e3
seeds = [3, 5]

[[envs]]
id = "Queue-Drift"
sweep = { budget = [1, 2.5] }

[[envs]]
id = "ns_envs/Queue-Trace-v0"
label = "shop"
options = { trace = "sales.csv", column = "sold" }

[[agents]]
name = "ns-nac"
params = { preset = "paper" }
sweep = { restarts = [1, 4] }
envs = ["shop"]
seeds = 1

[[agents]]
name = "random"
"""


@pytest.fixture
def file(home):
    (home / "study").mkdir()
    (home / "study" / "sales.csv").write_text("sold\n1\n4\n2\n")
    (home / "study" / "study.toml").write_text(FILE, encoding="utf-8-sig", newline="\r\n")
    return home / "study" / "study.toml"


def keys(*description, **given):
    experiment = read(*description, **given)
    pairs = Plan(experiment.horizon).pairs(experiment)
    return {(*pair.labels, seed): key for pair in pairs for seed, (key, _) in pair.keys.items()}


def test_a_file_expands_to_its_runs(file):
    assert list(keys(file)) == [
        *((f"{QUEUE} [budget={budget}]", "random", seed) for budget in (1, 2.5) for seed in (3, 5)),
        ("shop", "ns-nac [preset=paper] [restarts=1]", 0),
        ("shop", "ns-nac [preset=paper] [restarts=4]", 0),
        ("shop", "random", 3),
        ("shop", "random", 5),
    ]


def test_restricting_an_experiment_keeps_its_options_and_keys(file):
    part = keys(file, envs="shop", kinds="learner", seeds=np.arange(1))
    assert len(part) == 2
    assert part.items() <= keys(file).items()


def test_a_key_follows_the_content_of_a_trace_and_not_its_folder(file, tmp_path):
    before = keys(file)
    assert keys(shutil.copytree(file.parent, tmp_path / "moved") / file.name) == before
    (file.parent / "sales.csv").write_text("sold\n1\n4\n3\n")
    assert {run[0] for run, key in keys(file).items() if key != before[run]} == {"shop"}


def test_every_setting_is_in_the_key():
    def key(options=None, params=None, horizon=1000, seed=0, agent="ns-nac", label="same"):
        envs = {"id": QUEUE, "label": label, "options": options or {}}
        agents = {"name": agent, "label": label, "params": params or {}}
        return keys(envs=envs, agents=agents, horizon=horizon, seeds=[seed]).popitem()[1]

    changed = [
        key({"budget": 2}),
        key(params={"restarts": 2}),
        key(horizon=999),
        key(seed=1),
        key(agent="random"),
    ]
    assert len({key(), *changed}) == 6
    assert key(label="renamed") == key()


def test_changed_tuned_defaults_change_the_key(monkeypatch):
    before = keys(envs=QUEUE, agents=["ns-nac", "random"], seeds=1)
    source = Path(inspect.getfile(ns_agents.agent_class("ns-nac"))).resolve()
    original = Path.read_bytes

    def edited(path):
        return original(path).replace(b"Tunable(", b"Tunable(2 * ") if path == source else original(path)

    monkeypatch.setattr(Path, "read_bytes", edited)
    after = keys(envs=QUEUE, agents=["ns-nac", "random"], seeds=1)
    assert [run[1] for run in before if before[run] != after[run]] == ["ns-nac"]


def test_drawing_is_no_part_of_a_key_and_stepping_is(monkeypatch):
    before, original = keys(envs=QUEUE, agents="random", seeds=1, horizon=100), Path.read_bytes
    for name, same in (("frames.py", True), ("sampling.py", False)):
        monkeypatch.setattr(
            Path, "read_bytes", lambda path, name=name: original(path) + b"#" * (path.name == name)
        )
        assert (keys(envs=QUEUE, agents="random", seeds=1, horizon=100) == before) == same


def test_the_standard_suite_has_every_agent_that_can_play_it():
    standard = read("standard")
    too_slow = {"mcts", "pa-mcts"}
    for name in set(ns_agents.names()) - {agent.label for agent in standard.agents} - too_slow:
        with pytest.raises(ValueError, match="cannot take|needs|supports"):
            ns_agents.make(name, gym.make("ns_envs/Queue-Drift-v0", horizon=100))
    assert (len(standard.envs), len(standard.seeds), standard.horizon) == (24, 10, 100_000)
    assert len(read("standard", envs=["*-Drift", "Queue-*"]).envs) == 9
    assert [agent.label for agent in read(agents="*").agents] == ns_agents.names()


def test_the_hard_suite_has_eight_groups_and_agents_that_can_play_them():
    hard = read("hard")
    assert (len(hard.envs), len({env.group for env in hard.envs})) == (20, 8)
    assert {agent.label for agent in hard.agents} <= {agent.label for agent in read("standard").agents}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('envs = ["Queue-Drfit"]', "Did you mean 'Queue-Drift'"),
        ('agents = ["ns-nak"]', "Did you mean 'ns-nac'"),
        ('agents = ["mine:Fixd"]', "Did you mean 'Fixed'"),
        ('agents = ["mien:Fixed"]', "Did you mean 'mine'"),
        ('agents = ["mine.py:Fixed"]', "lab.agent:Mine"),
        ('agents = [{name = "mine:Coin", params = {bais = 1}}]', "Did you mean 'bias'"),
        ('agents = ["random", {name = "ns-nac", sweep = {actor_lr = [0.1, -1]}}]', "actor_lr=-1"),
        ('agents = [{name = "ns-nac", parameters = {}}]', "Did you mean 'params'"),
        ('agents = [{name = "ns-nac", sweep = {restarts = 3}}]', "give a list"),
        ('agents = [{name = "random", envs = ["Queue-Drif"]}]', "Queue-Drift"),
        ('agents = [{name = "random", label = "x"}, {name = "ns-nac", label = "x"}]', "labelled 'x'"),
        ('envs = ["Queue-Drift", {id = "Queue-Drift", options = {budgte = 1}}]', "budgte"),
        ('envs = [{id = "Queue-Trace", options = {trace = "gone.csv"}}]', "gone.csv"),
        ('envs = ["CartPol-v1"]', "Did you mean 'CartPole-v1'"),
        ('envs = [{id = "Queue-Drift", options = {max_episode_steps = 20}}]', "TimeLimit"),
        ('envs = [{id = "Queue-Drift", wrappers = ["ObserveTim"]}]', "Did you mean 'ObserveTime'"),
        ('envs = [{id = "Queue-Drift", wrappers = [{sizes = true}]}]', "needs `name`"),
        ('envs = [{id = "Queue-Drift", wrappers = [{name = "ObserveChange", size = 1}]}]', "'size'"),
        ('envs = [{id = "Queue-Drift", sweep = [1, 2]}]', "a list of cases"),
        ('agents = [{name = "ns-nac", wrappers = ["ObserveTime"]}]', "needs Discrete observations"),
        (
            'agents = [{name = "random", wrappers = [{name = "TimeLimit", max_episode_steps = 9}]}]',
            "TimeLimit",
        ),
        ("envs = []", "no envs"),
        ("seed = 3", "Did you mean 'seeds'"),
        ("seeds = 0", "seeds=0"),
        ("seeds = [-1]", "seed=-1"),
        ("seeds = 1e9", "from 1 to 200000"),
        ("horizon = 0.5", "horizon=0.5"),
        ("horizon = ", "line 1"),
    ],
)
def test_bad_input_is_refused_before_any_work(home, capsys, text, message):
    usual = {"envs": '["Queue-Drift"]', "agents": '["random"]', "horizon": 500, "seeds": 1}
    lines = [text, *(f"{key} = {value}" for key, value in usual.items() if not text.startswith(key))]
    (home / "bad.toml").write_text("\n".join(lines))
    assert main(["run", "bad.toml"]) == 2
    assert message in capsys.readouterr().err
    assert not (home / "results").exists()


def test_a_users_own_files_are_not_replaced(home, capsys):
    (home / "results.tex").write_text("mine")
    assert main(["run", "--agents", "random", "--out", "."]) == 2
    assert "results.tex" in capsys.readouterr().err
    assert (home / "results.tex").read_text() == "mine"


def test_suites_of_unlike_tasks_do_not_share_a_default_folder(home):
    small = ["--agents", "random", "--horizon", "400", "--seeds", "1", "--workers", "1", "--no-report"]
    assert main(["run", "standard", "--envs", "Queue-Drift", *small]) == 0
    assert main(["run", "hard", "--envs", "Store, seasons", *small]) == 0
    ns_bench.run("hard", envs="Store, week", agents="random", horizon=400, seeds=1, workers=1, report=False)
    assert list(ns_bench.load()["env"]) == [QUEUE]
    assert list(ns_bench.load("results-hard")["env"]) == ["Store, seasons", "Store, week"]


def test_list_shows_every_agent_and_environment(capsys):
    assert main(["list"]) == 0
    assert {QUEUE, "quick,", *ns_agents.names()} <= set(capsys.readouterr().out.split())


def test_a_missing_extra_gives_the_install_command(monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "ns_bench.cli", raising=False)
    monkeypatch.delitem(sys.modules, "ns_bench.output.tables", raising=False)
    monkeypatch.delattr("ns_bench.output.tables", raising=False)
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert main(["list"]) == 2
    assert 'pip install "ns-envs[bench]"' in capsys.readouterr().err


def test_a_deep_agent_without_its_extra_gives_the_install_command(home, monkeypatch, capsys):
    def version(name, real=importlib.metadata.version):
        if name == "stable-baselines3":
            raise importlib.metadata.PackageNotFoundError(name)
        return real(name)

    versions.cache_clear()
    monkeypatch.setattr(importlib.metadata, "version", version)
    assert main(["run"]) == 2
    assert 'pip install "ns-envs[sb3]"' in capsys.readouterr().err


def test_the_version_is_shown(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"ns-bench {importlib.metadata.version('ns-envs')}\n"


def test_a_wildcard_leaves_out_the_id_that_needs_a_model():
    chosen = [env.target for env in read(envs="*", agents="random").envs]
    assert "ns_envs/Bridge-v0" in chosen
    assert "ns_envs/Tabular-v0" not in chosen


def test_every_agent_of_the_deep_suite_accepts_its_observations(tmp_path):
    experiment = read("deep", seeds=1, horizon=6000)
    plan = Plan(experiment.horizon)
    jobs = plan.jobs(plan.pairs(experiment), tmp_path)
    plan.validate(jobs)
    assert len(jobs) >= len(experiment.envs)
