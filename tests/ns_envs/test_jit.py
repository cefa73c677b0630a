import os
import subprocess
import sys

STEP = """
import sys
import gymnasium as gym, ns_agents, ns_envs
mdp = ns_envs.NonStationaryMDP.from_snapshots([[[[1.0]]]], [[[0.5]]], [0], 5)
env = gym.make("ns_envs/Tabular-v0", mdp=mdp)
env.reset(seed=0)
print(env.step(0)[1], sorted({"torch", "matplotlib", "pandas"} & set(sys.modules)))
"""


def python(code, cwd=None, **variables):
    environment = {**os.environ, **variables}
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_a_step_needs_no_heavy_import_and_no_writable_folder():
    # Permissions do not bind root, so numba is told to try only a folder that cannot exist.
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": f"{os.devnull}/x",
    }
    assert python(STEP + "print(ns_envs.env._step.stats.cache_path)", **nowhere) == "0.5 []\nNone"


def test_the_cache_is_used_until_a_callee_in_another_file_changes(tmp_path):
    callee = "from ns_envs.kernels.jit import hot\n@hot\ndef value():\n    return {}\n"
    (tmp_path / "ns_callee.py").write_text(callee.format(1))
    (tmp_path / "ns_caller.py").write_text(
        "from ns_envs.kernels.jit import kernel\nfrom ns_callee import value\n"
        "@kernel\ndef call():\n    return value()\n"
    )
    probe = "from ns_caller import call; print(call(), len(call.stats.cache_hits))"
    assert python(probe, tmp_path) == "1 0"
    assert python(probe, tmp_path) == "1 1"
    (tmp_path / "ns_callee.py").write_text(callee.format(22))
    assert python(probe, tmp_path) == "22 0"
