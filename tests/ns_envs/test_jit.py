import ast
import os
import subprocess
import sys

import pytest

STEP = """
import sys
import gymnasium as gym, ns_agents, ns_envs
mdp = ns_envs.NonStationaryMDP.from_snapshots([[[[1.0]]]], [[[0.5]]], [0], 5)
env = gym.make("ns_envs/Tabular-v0", mdp=mdp)
env.reset(seed=0)
print(env.step(0)[1], sorted({"torch", "matplotlib", "pandas"} & set(sys.modules)))
"""

# Puts the working folder's modules inside our package, whose kernels alone are cached.
AS_OURS = "import numpy as np, ns_envs; ns_envs.__path__.append('.')\n"

WRITER = """
from ns_envs.kernels import kernel
@kernel
def write(holders):
    holders[0].value = 7
"""


def start(code, cwd=None, **variables):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, "-c", code], cwd=cwd, env=os.environ | variables, text=True, **pipes
    )


def output(process):
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return printed.strip()


def python(code, cwd=None, **variables):
    return output(start(code, cwd, **variables))


def test_a_step_needs_no_heavy_import_and_no_writable_folder():
    # Permissions do not bind root, so numba's test of a folder is made to fail.
    refuse = "import numba.core.caching as c; c._CacheLocator.ensure_cache_path = lambda self: open('')"
    folder = "print(ns_envs.env._stepping(ns_envs.env.take_step)[0].stats.cache_path)"
    assert python(refuse + STEP + folder) == "0.5 []\nNone"


def test_the_cache_is_used_until_a_callee_changes_or_the_file_is_damaged(tmp_path):
    callee = "from ns_envs.kernels import hot\n@hot\ndef value():\n    return {}\n"
    (tmp_path / "callee.py").write_text(callee.format(1))
    (tmp_path / "caller.py").write_text(
        "from ns_envs.kernels import kernel\nfrom ns_envs.callee import value\n"
        "@kernel\ndef call():\n    return value()\n"
    )
    probe = AS_OURS + "from ns_envs.caller import call; print(call(), len(call.stats.cache_hits))"
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert python(probe, tmp_path, **cache) == "1 0"
    assert python(probe, tmp_path, **cache) == "1 1"
    for path in tmp_path.rglob("*.nbc"):
        content = path.read_bytes()
        path.write_bytes(content[:1000] + bytes(512) + content[1512:])
    assert python(probe, tmp_path, **cache) == "1 0"
    (tmp_path / "callee.py").write_text(callee.format(22))
    assert python(probe, tmp_path, **cache) == "22 0"


def test_processes_that_compile_at_once_share_one_cache(tmp_path):
    """Each compiles one kernel for a record of its own, at the same moment and with the same history."""
    (tmp_path / "writer.py").write_text(WRITER)
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    prelude = AS_OURS + (
        "import numba; from ns_envs.writer import write\n"
        "def holder(i): return ns_envs.kernels.scalars(**dict.fromkeys('abc'[:i] + 'v', int), value=int)\n"
    )
    racer = prelude + (
        "numba.njit(lambda: 0)(); print(flush=True); input()\n"
        "numba.njit(lambda one: write(one))(holder({0})); write(holder({0}))"
    )
    racers = [start(racer.format(i), tmp_path, **cache) for i in range(4)]
    for process in racers:
        process.stdout.readline()
    for process in racers:
        print(file=process.stdin, flush=True)
    assert [output(process) for process in racers] == [""] * 4
    together = prelude + (
        "holders = [holder(i % 4) for i in range(8)]\n"
        "with numba.core.event.install_recorder('numba:compile') as seen:\n"
        "    numba.njit(lambda a, b, c, d: (write(a), write(b), write(c), write(d)))(*holders[:4])\n"
        "    list(map(write, holders[4:]))\n"
        "print([one.item(0) for one in holders], any(e.data['dispatcher'] is write for _, e in seen.buffer))"
    )
    assert python(together, tmp_path, **cache) == f"{[(0,) * i + (7,) for i in range(1, 5)] * 2} False"


PLAY = """
import gymnasium as gym, ns_agents, ns_envs, numpy as np
def play():
    for task, options in [("Queue-Drift", {"buffer": 2}), ("RandomMDP-Piecewise", {"episode_length": 5})]:
        name = f"ns_envs/{task}-v0"
        env, copies = gym.make(name, horizon=120, **options), gym.make_vec(name, 2, horizon=120, **options)
        yield repr((env.reset(seed=0), env.step(1), copies.reset(seed=0), copies.step(np.array([0, 1]))))
        for agent in ns_agents.names():
            if ns_agents.agent_class(agent).kind in ("learner", "reference"):
                run = ns_agents.run(ns_agents.make(agent, env), env, checkpoints=1)
                yield [*run.actions.tolist(), *run.rewards.tolist(), float(run.regret[-1])]
"""


def test_without_the_compiler_every_learner_gives_the_same_run():
    plain = start(PLAY + "print(list(play()))", NUMBA_DISABLE_JIT="1", PYTHONWARNINGS="error")
    exec(PLAY, compiled := {})
    for mine, theirs in zip(compiled["play"](), ast.literal_eval(output(plain)), strict=True):
        assert theirs == pytest.approx(mine, abs=1e-9)


CALLEES = """
import numba, numpy as np
from ns_envs.kernels import hot, kernel
@kernel
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)
@kernel
def in_python(x):
    print("given", x)
    with numba.objmode(y="int64"):
        y = int(str(x)[::-1])
    return y
@hot
def walk(n, by=1):
    first, total = n, 0
    while n > 0:
        total += first * n
        n -= by
    return total
@kernel
def everything(n):
    return in_python(factorial(4)), walk(3), walk(int(n), by=2)
"""


def test_a_kernel_that_only_kernels_call_is_cached_and_gets_no_machine_code_of_its_own(tmp_path):
    (tmp_path / "callees.py").write_text(CALLEES)
    probe = AS_OURS + (
        "from ns_envs.callees import *\n"
        "with numba.core.event.install_recorder('numba:compile') as seen: print(everything({}))\n"
        "print(sum(e.is_start and e.data['dispatcher'] in (walk, factorial) for _, e in seen.buffer))\n"
        "print(walk.signatures)"
    )
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    printed = "given 24\n(42, 18, 45)\n{}\n[]"
    assert python(probe.format(5), tmp_path, **cache) == printed.format(3)
    for another_caller_or_the_same in ("5.0", "5"):
        assert python(probe.format(another_caller_or_the_same), tmp_path, **cache) == printed.format(0)
