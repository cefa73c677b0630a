"""The benchmark behind `ns-bench`. Its functions return pandas DataFrames."""

from typing import TYPE_CHECKING, Any

from ns_envs.checks import require

if TYPE_CHECKING:
    from ns_bench.output.listing import list_agents, list_envs
    from ns_bench.output.reporting import curves, load, report
    from ns_bench.results.stats import ablation, group_scores, improvement, leaderboard, summary
    from ns_bench.results.sweeps import exponents
    from ns_bench.runner import run
    from ns_bench.tuning import tune

__all__ = [
    "ablation",
    "curves",
    "exponents",
    "group_scores",
    "improvement",
    "leaderboard",
    "list_agents",
    "list_envs",
    "load",
    "report",
    "run",
    "summary",
    "tune",
]

# Imported on first use, so that workers start without pandas and a missing extra is explained.
_HOMES = {
    "output.listing": ("list_agents", "list_envs"),
    "output.reporting": ("curves", "load", "report"),
    "runner": ("run",),
    "results.stats": ("ablation", "group_scores", "improvement", "leaderboard", "summary"),
    "results.sweeps": ("exponents",),
    "tuning": ("tune",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(require(f"ns_bench.{module}", "bench"), name)
    raise AttributeError(f"module 'ns_bench' has no attribute {name!r}")
