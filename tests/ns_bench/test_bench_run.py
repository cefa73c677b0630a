import contextlib
import errno
import pickle
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import psutil
import pytest

import ns_agents
import ns_bench
import ns_envs
from ns_bench import runner
from ns_bench.__main__ import main
from ns_bench.execution.jobs import Context, Record
from ns_bench.execution.pool import LocalPool
from ns_bench.execution.worker import Worker
from ns_bench.experiment.code import installation
from ns_bench.results import store

QUEUE = "ns_envs/Queue-Piecewise-v0"
SMALL = {"envs": QUEUE, "horizon": 1003, "workers": 1, "report": False}
COMMAND = ["run", "--envs", QUEUE, "--horizon", "1003", "--no-report"]
GATED = [*COMMAND, "--agents", "mine:Gated", "--seeds", "4"]


def direct(agent, seed, env_id=QUEUE, horizon=1003, **options):
    """The same run without the benchmark."""
    env = gym.make(env_id, horizon=horizon, drift_seed=seed, **options)
    return ns_agents.run(ns_agents.make(agent, env, seed=seed), env, seed=seed)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def held_worker(home):
    return psutil.Process(int(wait_until(lambda: list((home.parent / "gate").glob("*.pid")))[0].stem))


def assert_gated_runs_are_right(home):
    sys.path.insert(0, str(home))
    runs = pd.read_csv(home / "results" / "runs.csv")
    assert list(runs["regret"]) == pytest.approx([direct("mine:Coin", seed).regret[-1] for seed in range(4)])


@pytest.fixture
def spawn():
    started = []
    # A job in the background ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def start(*arguments, **options):
        started.append(subprocess.Popen([sys.executable, "-P", "-m", *arguments], **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_numbers_equal_a_direct_run_for_any_number_of_workers(home):
    agents = ["ns-nac", "mine:Coin", "random", "oracle"]
    one = ns_bench.run(agents=[*agents, "mine:Careless"], seeds=np.arange(3), **SMALL)
    three = ns_bench.run(agents=[*agents, "mine:Careless"], seeds=3, **SMALL | {"workers": 3, "out": "other"})
    pd.testing.assert_frame_equal(
        one.drop(columns="seconds"), three.drop(columns="seconds"), check_exact=True
    )
    assert list(one["regret"][:-3]) == pytest.approx(
        [direct(a, seed).regret[-1] for a in agents for seed in range(3)]
    )
    relative = one.groupby("agent")["relative_regret"].mean()
    assert (relative["random"], relative["oracle"]) == pytest.approx((1, 0), abs=0.2)
    assert list(ns_bench.load()["regret"]) == list(one["regret"])


def test_relative_regret_matches_a_closed_form(home):
    rewards = np.array([[[0.3, 0.1, 0.9]], [[0.5, 0.8, 0.2]]])
    mdp = ns_envs.NonStationaryMDP.from_snapshots(np.ones((2, 1, 3, 1)), rewards, [0, 4000], 10_000)

    class First:  # Not importable, so it travels by value.
        def __init__(self, env, seed):
            pass

        def act(self, state):
            return 0

        def observe(self, *step):
            pass

    envs = {"id": "Tabular", "options": {"mdp": mdp}}
    run = ns_bench.run(agents=First, seeds=1, **SMALL | {"envs": envs}).iloc[0]
    regret, random = 4000 * 0.6 + 6000 * 0.3, 4000 * (0.9 - 1.3 / 3) + 6000 * 0.3
    assert (run.horizon, run.regret) == (10_000, pytest.approx(regret))
    assert run.relative_regret == pytest.approx(regret / random, rel=0.01)
    assert (run.recovery, run.recovered) == (6000, 0)


def test_episodic_tasks_report_returns(home):
    envs = [{"id": QUEUE, "options": {"episode_length": 10, "horizon": 1000}}, "Bridge"]
    queue, bridge = ns_bench.run(agents="rats", seeds=1, **SMALL | {"envs": envs}).itertuples()
    run = direct("rats", 0, horizon=1000, episode_length=10)
    expected = run.regret[-1], run.returns.mean(), np.sort(run.returns)[:5].mean()
    assert (queue.regret, queue.mean_return, queue.cvar_return) == pytest.approx(expected)
    env = gym.make("ns_envs/Bridge-v0")
    law = ns_agents.return_distribution(ns_agents.make("rats", env), env)
    assert (bridge.mean_return, bridge.cvar_return) == (law.mean, law.cvar(0.05))
    assert np.isnan(bridge.regret)


@pytest.mark.parametrize("rewinds", [False, True])
def test_returns_are_sampled_from_one_run_unless_a_run_is_one_episode(home, rewinds):
    P, r = [[[[0, 1], [0, 1]], [[0, 1], [0, 1]]]], [[[0, 1], [0, 0]]]  # One step, which pays the action.
    mdp = ns_envs.NonStationaryMDP.from_snapshots(P, r, [0], 7, terminal=[1], always_rewinds=rewinds)
    task = {"id": "Tabular", "options": {"mdp": mdp}}
    (row,) = ns_bench.run(agents="mine:Coin", seeds=1, **SMALL | {"envs": task}).itertuples()
    one_run = np.mean(np.random.default_rng(0).random(7) < 0.5)
    assert row.mean_return == (pytest.approx(0.5, abs=0.12) if rewinds else pytest.approx(one_run))


def test_an_sb3_class_runs_like_the_built_in_agent(home):
    runs = ns_bench.run(agents=["a2c", "stable_baselines3:A2C"], seeds=1, **SMALL | {"horizon": 303})
    assert list(runs["kind"]) == ["deep", "deep"]
    assert runs["regret"][1] == pytest.approx(direct("stable_baselines3:A2C", 0, horizon=303).regret[-1])


def test_only_new_or_changed_runs_are_done(home, capsys):
    def run(*agents, seeds):
        return ns_bench.run(agents=agents, seeds=seeds, **SMALL), capsys.readouterr().err

    first, _ = run("mine:Fixed", seeds=2)
    assert "2 already stored, 4 to do" in run("mine:Fixed", "random", seeds=3)[1]
    (home / "lab" / "constants.py").write_text("ACTION = 1\n")
    edited, said = run("mine:Fixed", "random", seeds=2)
    assert "2 already stored, 2 to do" in said
    assert edited["regret"][0] != first["regret"][0]
    assert ns_bench.load().groupby("agent").size().to_dict() == {"mine:Fixed": 2, "random": 3}


def test_a_failure_costs_only_its_own_runs(home, capsys):
    agents = ["mine:Dies", "mine:Raises", "random"]
    assert main([*COMMAND[:-1], "--agents", *agents, "--seeds", "2", "--workers", "1"]) == 1
    runs = pd.read_csv("results/runs.csv")
    assert list(runs["status"]) == ["failed", "failed", "ok", "failed", "ok", "ok"]
    assert list(runs["regret"].isna()) == list(runs["status"] == "failed")
    assert (
        'raise RuntimeError("<i>seed one</i>")' in Path(f"results/failures/{runs['key'][3]}.txt").read_text()
    )
    assert "exit code 7" in capsys.readouterr().err
    page = Path("results/report.html").read_text()
    assert all(text in page for text in ("&lt;i&gt;seed one", "mine:Dies: 2 failed", "1 of 2"))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_command_resumes_and_leaves_no_worker(home, spawn, capsys, stop):
    command = spawn("ns_bench", *GATED, "--workers", "1")
    worker = held_worker(home)
    wait_until(lambda: (ns_bench.load()["status"] == "ok").sum() == 2)
    command.send_signal(stop)
    assert command.wait() == {signal.SIGKILL: -9, signal.SIGINT: 130}[stop]
    wait_until(lambda: has_ended(worker))
    (home.parent / "gate" / "open").touch()
    assert main([*GATED, "--workers", "1"]) == 0
    assert "2 already stored, 2 to do" in capsys.readouterr().err
    assert_gated_runs_are_right(home)


def test_a_full_disk_stops_the_command_and_loses_nothing(home, monkeypatch, capsys):
    (home.parent / "gate" / "open").touch()
    room = iter([True] * 4)

    def write(path, content, **options):
        if not next(room, False):
            raise OSError(errno.ENOSPC, "No space left on device")
        runner.write_atomically(path, content, **options)

    with monkeypatch.context() as patch:
        patch.setattr(store, "write_atomically", write)
        assert main([*GATED, "--workers", "1"]) == 1
    assert main([*GATED, "--workers", "1"]) == 0
    said = capsys.readouterr().err
    assert "Free some space" in said and "2 already stored, 2 to do" in said
    assert_gated_runs_are_right(home)


def test_a_second_command_waits_and_repeats_nothing(home, spawn):
    first = spawn("ns_bench", *GATED, "--workers", "1")
    held_worker(home)
    second = spawn("ns_bench", *GATED, stderr=subprocess.PIPE, text=True)
    waiting = second.stderr.readline()
    assert "Waiting for another command" in waiting and "delete results/.lock" in waiting
    (home.parent / "gate" / "open").touch()
    assert "4 already stored, 0 to do" in second.stderr.read()
    assert (first.wait(), second.wait()) == (0, 0)
    assert_gated_runs_are_right(home)


def test_a_cluster_needs_no_shared_files_and_survives_losing_a_worker(home, spawn, tmp_path):
    pytest.importorskip("distributed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, elsewhere = f"tcp://127.0.0.1:{port}", {"cwd": tmp_path, "stderr": subprocess.DEVNULL}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    spawn("dask", "scheduler", "--port", str(port), *local, **elsewhere)
    options = ["--nthreads", "1", "--no-nanny", "--local-directory", str(tmp_path)]
    workers = [spawn("dask", "worker", address, *local, *options, **elsewhere) for _ in range(2)]
    command = spawn("ns_bench", *GATED, "--scheduler", address)
    victim = held_worker(home).parent()
    assert victim.pid in [worker.pid for worker in workers]
    moved = (home / "mine.py").rename(tmp_path / "out-of-reach")
    victim.kill()
    (tmp_path / "gate" / "open").touch()
    assert command.wait() == 0
    moved.rename(home / "mine.py")
    assert_gated_runs_are_right(home)


def test_a_run_past_the_timeout_fails_alone_and_is_named(home, capsys, monkeypatch):
    monkeypatch.setattr("ns_bench.output.terminal.PATIENCE", 1)
    assert main([*GATED[:-1], "[1,2]", "--agents", "random", "--timeout", "3", "--workers", "1"]) == 1
    assert list(ns_bench.load()["status"]) == ["ok", "failed", "ok", "ok"]
    said, title = capsys.readouterr().err, f"mine:Gated on {QUEUE}, seed 2"
    assert f"s: {title}. --timeout" in said and f"{title}\nTimeoutError: The run took over 3 s" in said
    assert not psutil.pid_exists(int(next((home.parent / "gate").glob("*.pid")).stem))


SLOW_TO_COMPILE = """
import time, numba.extending, mine
def choose(): ...
@numba.extending.overload(choose)
def slowly():
    time.sleep(4)
    return lambda: 0
class Agent(mine.Coin):
    def __init__(self, env, seed=0):
        super().__init__(env, seed, bias=numba.njit(lambda: choose())())
"""


def test_compiling_counts_neither_in_the_time_of_a_run_nor_against_its_limit(home):
    (home / "slow.py").write_text(SLOW_TO_COMPILE)
    runs = ns_bench.run(agents="slow:Agent", seeds=1, timeout=4, **SMALL)
    assert list(runs["status"]) == ["ok"] and 0 < runs["seconds"][0] < 4


def test_a_run_that_hangs_in_the_compiler_still_times_out(home, monkeypatch):
    monkeypatch.setattr("ns_bench.execution.worker.FREE_COMPILING_SECONDS", 0.5)
    (home / "stuck.py").write_text(SLOW_TO_COMPILE.replace("sleep(4)", "sleep(30)"))
    with pytest.warns(UserWarning, match="1 of 1 runs failed"):
        ns_bench.run(agents="stuck:Agent", seeds=1, timeout=1, **SMALL)
    assert "TimeoutError" in next(Path("results/failures").iterdir()).read_text()


def test_workers_begin_with_different_agents_so_that_each_is_compiled_once(monkeypatch):
    together, played = threading.Barrier(3, timeout=60), []

    def play(worker, message):
        played.append(pickle.loads(message).agent)
        together.wait()

    monkeypatch.setattr(Worker, "do", play)
    jobs = [SimpleNamespace(task_key=task, agent=agent) for task in "xyz" for agent in "abc"]
    with contextlib.closing(LocalPool(Context({}, {}, []), 3)) as pool:
        done = [job for job, _ in pool.do(jobs)]
    assert sorted(played[:3]) == list("abc") and sorted(map(id, done)) == sorted(map(id, jobs))


def test_a_spare_worker_rehearses_only_built_in_agents_and_from_the_last(monkeypatch):
    outcomes, do = queue.SimpleQueue(), Worker.do
    monkeypatch.setattr(Worker, "do", lambda worker, job: outcomes.put((pickle.loads(job), do(worker, job))))
    with contextlib.closing(LocalPool(Context({}, {}, []), 2)) as pool:
        pool.expect([SimpleNamespace(agent=agent) for agent in (None, "random", "ns-nac", "mine:Coin")])
        rehearsed = [outcomes.get(timeout=120) for _ in range(2)]
    assert rehearsed == [("ns-nac", Record({}, {})), ("random", Record({}, {}))]


def test_a_file_system_without_locks_is_explained(home, capsys, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    assert main([*COMMAND, "--agents", "random", "--seeds", "1"]) == 1
    said = capsys.readouterr().err
    assert ".lock" in said and "--out on a file system that has locks" in said


def test_under_fast_drift_zero_is_the_clairvoyant_optimum(home, capsys):
    options = {"lipschitz": 0.112, "horizon": 5000}
    envs = [{"id": "RiverSwim-Lipschitz", "label": "fast", "options": options}, QUEUE]
    runs = ns_bench.run(agents=["tracker", "dp-nsmdp"], seeds=1, **SMALL | {"envs": envs, "report": True})
    mdp = gym.make("ns_envs/RiverSwim-Lipschitz-v0", **options).unwrapped.mdp
    values = np.zeros(mdp.n_states)
    for t in reversed(range(5000)):
        values = (mdp.r(t) + mdp.P(t) @ values).max(axis=1)
    zero, fast = mdp.optimal_gains().sum() - values[0], runs[:2]
    assert list(fast["relative_regret"]) == pytest.approx(
        list((fast.regret - zero) / (fast.random_regret - zero))
    )
    assert fast["relative_regret"].min() > -0.1 and runs["clairvoyant_regret"][2:].isna().all()
    for name in ("report.html", "results.tex"):
        assert "counts from the clairvoyant optimum" in Path("results", name).read_text()


def test_a_secure_cluster_lends_its_credentials(home):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False, "protocol": "tls"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, security=True, **options) as cluster:
        assert cluster.scheduler_address.startswith("tls://")
        runs = ns_bench.run(agents="random", seeds=1, scheduler=cluster, **SMALL)
    assert runs["regret"][0] == pytest.approx(direct("random", 0).regret[-1])


def test_a_worker_with_other_versions_refuses_its_jobs():
    context = Context({}, {}, [], installation=installation() | {"numpy": "0.1"})
    with contextlib.closing(Worker(context)) as worker:
        assert "another version of numpy than" in worker.do(b"")


def test_workers_start_without_the_heavy_libraries():
    heavy = "{'torch', 'pandas', 'matplotlib', 'pyarrow'}"
    modules = "ns_bench.execution.worker, ns_bench.execution.measure"
    code = f"import sys, {modules}; assert not {heavy} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
