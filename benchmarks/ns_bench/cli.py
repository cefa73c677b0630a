"""The `ns-bench` command."""

import argparse
import errno
import importlib.metadata
import io
import shlex
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

import ns_bench
from ns_bench.experiment import catalogue
from ns_bench.experiment.description import SUITES, read
from ns_bench.output import tables, terminal
from ns_bench.results import stats
from ns_bench.results.runs import Results
from ns_bench.runner import default_folder, execute
from ns_envs import checks

MAX_PRINTED_ROWS = 80
PRINTED_GROUPS = 4  # side by side


def main(arguments: list[str]) -> int:
    """The exit code: 0, 1 if runs failed or could not be stored, 2 for bad input, 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A label may hold what the terminal's encoding lacks.
    options = vars(_parser().parse_args(arguments))
    action = options.pop("action")
    if action is _run:
        options["command"] = shlex.join(["ns-bench", *arguments])
    resume = " Finished runs are stored: the same command does the rest." if action is _run else ""
    try:
        return action(**options) or 0
    except (ValueError, ModuleNotFoundError) as error:
        terminal.say(f"Error: {error}")
        return 2
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        terminal.say(f"Error: {error}.{f' Free some space.{resume}' if full else ''}")
        return 1
    except KeyboardInterrupt:
        terminal.say(f"Interrupted.{resume}")
        return 130


def _run(command: str, out: Path | None, report: bool, **options: Any) -> int:
    start = time.perf_counter()
    out = out or default_folder(options["experiment"])
    how = {name: options.pop(name) for name in ("workers", "scheduler", "timeout", "replace")}
    found = execute(read(options.pop("experiment"), **options), out, command, report=report, **how)
    code = _print_results(found)
    written = f"{out / 'runs.csv'}" + (f" and {out / 'report.html'}" if report else "")
    terminal.say(f"Wrote {written} in {time.perf_counter() - start:,.0f} s.")
    return code


def _print_results(found: Results) -> int:
    runs = found.table
    if len(found.pairs) <= MAX_PRINTED_ROWS:
        for task, rows in stats.summary(runs).groupby("env", sort=False):
            cells = tables.summary_cells(rows).drop(
                columns=["Task", "Recovery", "Recovered"], errors="ignore"
            )
            terminal.show(cells, f"{catalogue.short(task)}: means with 95% intervals")
    phrase = stats.board_measure(runs).scale.phrase
    if runs["env"].nunique() > 1:
        for title, board in tables.boards(runs).items():
            terminal.show(tables.leaderboard_cells(board), f"{title}: IQM of {phrase}, 95% interval")
    if len(groups := stats.group_scores(runs)):
        for part in tables.slices(tables.group_cells(groups, stats.leaderboard(runs))[0], PRINTED_GROUPS):
            terminal.show(part, tables.GROUPS_TITLE.format(phrase))
    if len(found.pairs) > MAX_PRINTED_ROWS and "law" in runs:
        for part in tables.slices(tables.return_cells(stats.summary(runs)), PRINTED_GROUPS):
            terminal.show(part, tables.RETURNS_TITLE)
    for note in tables.notes(runs):
        print(f"{note}\n")
    for hole in found.holes():
        terminal.say(f"FAILED: {tables.n_runs(hole.runs)} of {hole.agent}. The first was {hole.traceback}")
    return int((runs["status"] != "ok").any())


def _report(folder: Path) -> None:
    terminal.say(f"Wrote {ns_bench.report(folder)}.")


def _list() -> None:
    terminal.show(ns_bench.list_envs(), "Environments")
    terminal.show(ns_bench.list_agents().drop(columns="tunable"), "Agents")
    print(f"Suites: {', '.join(SUITES)}")


def _tune(ranges: list[tuple[str, str]], params: list[tuple[str, str]], **options: Any) -> None:
    spans = {
        name: tuple(map(_value, text.split(":"))) if ":" in text else list(map(_value, text.split(",")))
        for name, text in ranges
    }
    last = options["agent"][-1]  # argparse gives it every word, the experiment's too.
    if (
        options["experiment"] is None
        and len(options["agent"]) > 1
        and (last in SUITES or Path(last).suffix == ".toml" or Path(last).is_file())
    ):
        options["experiment"] = options["agent"].pop()
    trials = ns_bench.tune(ranges=spans, params={name: _value(text) for name, text in params}, **options)
    best = trials.groupby(["agent", "env"]).cumcount() < (1 if options["per_task"] else 5)
    for agent, own in trials[best | (trials["trial"] == 0)].groupby("agent", sort=False):
        shown = own.drop(columns=["agent", "error"]).dropna(axis="columns", how="all")
        cells = shown.sort_values("env", kind="stable").map(
            lambda x: f"{x:.4g}" if isinstance(x, float) else x
        )
        terminal.show(cells, f"{agent}: the best trials, and the first")
    if (errors := trials["error"][trials["error"] != ""]).size:
        terminal.say(f"{errors.size} trials failed. One said:\n{errors.iloc[0]}")
    terminal.say(f"Wrote {options['out']}. Evaluate it with: ns-bench run {shlex.quote(str(options['out']))}")


def _reproduce(name: str, out: Path) -> None:
    from ns_bench.reproduce import NAMES, reproduce

    reproduce(checks.choice("reproduction", name, NAMES), out)


def _value(text: str) -> Any:
    """A TOML value, or else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ns-bench",
        description="Benchmark agents by exact dynamic regret.",
        epilog="The exit code is 1 if runs failed or could not be stored, and 2 for bad input.",
    )
    parser.add_argument(
        "--version", action="version", version=f"%(prog)s {importlib.metadata.version('ns-envs')}"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Any, text: str) -> Any:
        subparser = commands.add_parser(name, help=text, description=text)
        subparser.set_defaults(action=action)
        return subparser.add_argument

    many: dict[str, Any] = {"nargs": "+", "action": "extend"}

    def add_shared(add: Any, default: str) -> None:
        add(
            "experiment",
            nargs="?",
            help=f"a TOML file or a suite: {', '.join(SUITES)} (default: {default})",
        )
        add(
            "--envs",
            **many,
            metavar="ID",
            help="short IDs (Queue-Drift), wildcards ('*-Drift'), any Gymnasium ID, or module:ID for your "
            "own. A label, group, ID or wildcard that matches entries of the experiment picks those",
        )
        add(
            "--horizon",
            type=_value,
            metavar="T",
            help="steps in a run, unless a task has its own (default: the experiment's, or 100000)",
        )
        add("--workers", type=int, metavar="N", help="local processes (default: one for each core)")
        add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers instead")
        add(
            "--timeout",
            type=float,
            metavar="SECONDS",
            help="fail a run that takes longer (default: no limit)",
        )

    add = command("run", _run, "Run what is missing of an experiment, and write its report.")
    add_shared(add, "quick")
    add(
        "--agents",
        **many,
        metavar="NAME",
        help="names, labels, wildcards, or module:Class for your own or a Stable-Baselines3 algorithm",
    )
    add(
        "--kinds",
        **many,
        metavar="KIND",
        help=f"keep only these kinds of agent: {', '.join(catalogue.KINDS)}",
    )
    add(
        "--seeds",
        type=_value,
        metavar="N",
        help="seeds 0 to N-1, or a list such as '[3,4]' (default: the experiment's, or 10)",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="the results folder (default: results, or results-SUITE for a suite other than quick and "
        "standard). Commands on one folder add up to one report",
    )
    add(
        "--replace",
        action="store_true",
        help="leave the runs of earlier commands out of the report; they stay stored",
    )
    add(
        "--no-report",
        dest="report",
        action="store_false",
        help="write runs.csv only, and remove a report that no longer matches it",
    )

    add = command("report", _report, "Rebuild a folder's report without running anything.")
    add("folder", type=Path, nargs="?", default=Path("results"), metavar="DIR", help="(default: results)")

    command("list", _list, "Show the environments, agents and suites.")

    add = command("tune", _tune, "Search agents' parameters on the tuning seeds.")
    add("agent", nargs="+", help="names, wildcards, labels in the experiment, or module:Class")
    add_shared(add, "standard")
    add("--seeds", type=int, default=3, metavar="N", help="tuning seeds for each task (default: 3)")
    add("--trials", type=int, default=40, metavar="N", help="settings to try (default: 40)")
    pairs = many | {"type": _assignment, "default": []}
    add(
        "--ranges",
        **pairs,
        metavar="NAME=RANGE",
        help="low:high (whole numbers if both ends are), low:high:log or a,b,c (default: its `tunable`)",
    )
    add("--params", **pairs, metavar="NAME=VALUE", help="parameters to hold fixed")
    add("--per-task", action="store_true", help="search for each task apart")
    add("--measure", metavar="NAME", help="a measure to optimise (default: the one that ranks agents)")
    add("--seed", type=int, default=0, help="the seed of the search (default: 0)")
    add(
        "--out",
        type=Path,
        default=Path("tuned.toml"),
        metavar="FILE",
        help="the experiment file for the best parameters. A folder beside it keeps the trials, so the same "
        "command resumes the search (default: tuned.toml)",
    )

    add = command(
        "reproduce", _reproduce, "Repeat a paper's experiment, and set its claims beside our figures."
    )
    add("name", help="rats, ns-nac, sw-ucrl2-cw or plasticity")
    add(
        "--out",
        type=Path,
        default=Path("results"),
        metavar="DIR",
        help="where its plots go (default: results)",
    )
    return parser
