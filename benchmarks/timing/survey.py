"""Each kind of task and agent, through each interface that users call, at two sizes and with peak memory."""

import functools
import logging
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

import ns_agents
import ns_bench
from ns_envs import wrappers
from ns_envs.traces import recent
from timing.findings import Section, Table, figure
from timing.settings import setting_targets, step_seconds
from timing.stopwatch import Setup
from timing.tasks import HORIZON

COPIES, FEW_STEPS, NETWORK_STEPS = 100, 5000, 4200
SECONDS_FOR_A_ROW = 900
COLUMNS = ["Feature", "Make, ms", "Step, µs", "Batch, µs", "Methods, µs", "Run, µs", "Larger, µs"]
COLUMNS += ["Command, s", "Peak, MB"]
NOTE = (
    "Step is `env.step`, and Batch is one copy's step among 100. Methods is a step with `act` and `observe`. "
    "Run is a step of `run` with regret. Make, Larger (`run` again) and Peak use ten times the states, or "
    "for `rls` the horizon. Command is `ns-bench` on one seed, for up to 100,000 steps (4,200 with networks)."
)


class Feature(NamedTuple):
    title: str
    env_id: str
    agent: str
    larger: dict[str, Any]  # the options that make it ten times the size
    options: dict[str, Any] = {}
    wrapper: str = ""
    horizon: int | None = HORIZON  # None if the task has its own


GRID, QUEUE, TRACE = "ns_envs/GridWorld-Drift-v0", {"buffer": 99}, "ns_envs/Queue-Trace-v0"
FAMILY_OPTIONS = {"shuffle": True, "reward_noise": "bernoulli", "changes": "transitions"}
WIDE_MAP = ["S" + "F" * 19, *["F" * 8 + "HHHH" + "F" * 8] * 14, "F" * 19 + "G"]
FEATURES = [
    Feature("Own family, agent", "timing.own:timing/Shop-Drift-v0", "timing.own:Greedy", {"shelf": 99}),
    Feature("Family options", GRID, "q-learning", {"size": 16}, FAMILY_OPTIONS),
    Feature("Vectors, jax-ppo", GRID, "jax-ppo", {"size": 16}, {}, "ObserveRich", NETWORK_STEPS),
    Feature("Pixels, stream-q", GRID, "stream-q", {"size": 16}, {}, "ObservePixels", NETWORK_STEPS),
    Feature("Crossing, mcts", "ns_envs/Crossing-v0", "mcts", {"map": WIDE_MAP}, horizon=None),
    Feature("Control, rls", "ns_envs/Racks-Drift-v0", "rls", {"horizon": 10 * HORIZON}),
    Feature("Limits, sw-opt-cmdp", "ns_envs/ConstrainedQueue-Drift-v0", "sw-opt-cmdp", QUEUE),
    Feature("Performative, rr", "ns_envs/PerformativeQueue-Piecewise-v0", "rr", QUEUE),
    Feature("Soccer, minimax-q", "ns_envs/Soccer-v0", "minimax-q", {"rows": 4, "columns": 6}),
]
SALES = {"time": "at", "column": "paid", "period": "1h", "where": {"store": 3}}


def survey(setup: Setup) -> Section:
    from timing import large_inputs  # not in the processes whose memory is measured

    with tempfile.TemporaryDirectory() as name:
        sales, meter, stored = (Path(name, file) for file in ("sales.csv", "meter.csv", "stored"))
        large_inputs.write_sales(sales, setup.steps(large_inputs.SALES_ROWS))
        large_inputs.write_meter(meter, setup.steps(large_inputs.METER_ROWS))
        large_inputs.write_runs(stored, *((1, 2) if setup.tiny else (large_inputs.TASKS, 50)))
        features = [
            *FEATURES,
            Feature("Sales, 200 MB", TRACE, "q-learning", QUEUE, SALES | {"trace": str(sales)}),
            Feature("Meter, 200 MB", TRACE, "q-learning", QUEUE, {"time": "at", "trace": str(meter)}),
        ]
        rows = [_apart(setup, _row, setup, feature) for feature in features[:: 9 if setup.tiny else 1]]
        rows.append(["Report, 10,000 runs", *[""] * 6, *_apart(setup, _report, stored)])
    yield Table("Every feature", NOTE, COLUMNS, rows)
    yield from setting_targets(setup)


def _apart(setup: Setup, work: Callable[..., list[str]], *arguments: Any) -> list[str]:
    """In a new process, so that the peak memory is this work's alone."""
    if setup.tiny:
        return work(*arguments)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(work, arguments).get(SECONDS_FOR_A_ROW)


def _row(setup: Setup, feature: Feature) -> list[str]:
    wrap = getattr(wrappers, feature.wrapper, lambda env: env)
    sized = {"horizon": setup.steps(feature.horizon)} if feature.horizon else {}
    few = {name: min(steps, FEW_STEPS) for name, steps in sized.items()}
    options: dict[str, Any] = sized | feature.options

    def make(**others: Any) -> gym.Env:
        return wrap(gym.make(feature.env_id, **options | others))

    def run_seconds(env_options: dict[str, Any], **how: Any) -> float:
        def prepare() -> tuple[Any, gym.Env]:
            return ns_agents.make(feature.agent, env := make(**env_options)), env

        lengths = []
        seconds = setup.best(lambda pair: lengths.append(len(ns_agents.run(*pair, **how).times)), prepare)
        return seconds / lengths[0]

    logging.disable(logging.NOTSET if setup.tiny else logging.WARNING)  # each read of a trace logs a line
    by_methods: dict[str, Any] = {
        "regret": False,
        "wrap": gym.Wrapper,
    }  # a wrapper rules out the compiled loop
    gym.make(feature.env_id)  # imports the family
    making = _seconds(lambda: make(**feature.larger))
    run_seconds(few)  # these two load the kernels
    run_seconds(few, **by_methods)
    copies: dict[str, Any] = {"wrappers": [wrap], "vectorization_mode": "sync"} if feature.wrapper else {}
    batch = gym.make_vec(feature.env_id, COPIES, **copies, **options)
    steps = [
        step_seconds(setup, make, FEW_STEPS),
        step_seconds(setup, lambda: batch, FEW_STEPS // 10) / COPIES,
        run_seconds(few, **by_methods),
        run_seconds({}),
        run_seconds(feature.larger),
    ]
    peak = _peak_megabytes()
    cells = [1e3 * making, *(1e6 * seconds for seconds in steps), _command_seconds(feature, options), peak]
    return [feature.title, *(figure(float(f"{cell:.2g}")) for cell in cells)]


def _command_seconds(feature: Feature, options: dict[str, Any]) -> float:
    recent.readings.clear()  # a new command would have to read its trace
    task = {"id": feature.env_id, "options": options, "wrappers": [feature.wrapper] * bool(feature.wrapper)}
    with tempfile.TemporaryDirectory() as out:
        how: dict[str, Any] = {"seeds": 1, "out": out, "workers": 1, "report": False}
        return _seconds(functools.partial(ns_bench.run, envs=task, agents=feature.agent, **how))


def _report(folder: Path) -> list[str]:
    cells = _seconds(lambda: ns_bench.report(folder)), _peak_megabytes()
    return [figure(float(f"{cell:.2g}")) for cell in cells]


def _seconds(work: Callable[[], Any]) -> float:
    """The CPU time of one try, with that of the processes that it starts and ends."""

    def clock() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    began = clock()
    work()
    return clock() - began


def _peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text("utf-8").split("VmHWM:")[1].split()[0]) * 1024 / 1e6
