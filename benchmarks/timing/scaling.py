"""Time and memory as the horizon grows."""

import functools
import sys

from timing.findings import Section, Table, Target, duration, figure
from timing.playing import fresh_seconds, tabular_names
from timing.stopwatch import Setup, launch
from timing.tasks import HORIZON, drifting

# The peak is read from /proc, because getrusage would count that of the parent process.
MEMORY_PROGRAM = """
import pathlib, gymnasium as gym, ns_agents
env = gym.make("ns_envs/Queue-Drift-v0", horizon={horizon})
ns_agents.run(ns_agents.make("{agent}", env), env, record_every=1000)
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def horizon(setup: Setup) -> Section:
    make_env = functools.partial(drifting, "Queue", None)
    rows, growth = [], {}
    for name in tabular_names(setup):
        short, long = (fresh_seconds(setup, name, make_env, setup.steps(n)) for n in (HORIZON, 10 * HORIZON))
        growth[name] = long / short
        rows.append([name, duration(short), duration(long), figure(long / short) + "×"])
    columns = ["", f"{HORIZON:,} steps", f"{10 * HORIZON:,} steps", "Ratio"]
    yield Table("Horizon", "A fresh run with regret on Queue-Drift.", columns, rows)
    yield Target("Time for ten times the horizon", max(growth.values()), "×", at_most=12)


def memory(setup: Setup) -> Section:
    horizons = [setup.steps(10**6), setup.steps(10**7)]
    names = ["ns-nac"] if setup.tiny else ["ns-nac", "sw-ucrl2-cw"]
    for name in names:
        _peak_megabytes(name, 400)  # so that no measured process compiles
    peaks = {name: [_peak_megabytes(name, steps) for steps in horizons] for name in names}
    note = "The peak resident size of a process that makes one run with regret and `record_every=1000`."
    rows = [[name, *(f"{peak:.0f} MB" for peak in row)] for name, row in peaks.items()]
    yield Table("Memory", note, ["Queue-Drift", *(f"{steps:,} steps" for steps in horizons)], rows)
    yield Target("Memory for 10 million steps", max(row[-1] for row in peaks.values()), " MB", at_most=500)


def _peak_megabytes(agent: str, horizon: int) -> float:
    program = MEMORY_PROGRAM.format(agent=agent, horizon=horizon)
    return int(launch([sys.executable, "-c", program]).printed) * 1024 / 1e6
