"""The CVaR of a task's returns over all its seeds, which is not the mean of the seeds' own CVaRs.

If q is the pooled law's quantile at the level a, its CVaR is q - E[max(q - return, 0)] / a (Rockafellar and
Uryasev, 2000). That is the mean over seeds of the same expression under each seed's law: the seed's *part*.
An error in q has no effect to first order, so the parts' spread gives an interval as it does for any mean.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ns_agents.planning.returns import ReturnDistribution, pooled
from ns_bench.execution.measure import CVAR_LEVEL
from ns_envs.scoring import Scores


def pooled_columns(runs: Mapping[int, Scores]) -> dict[int, dict[str, Any]]:
    """By seed, more columns for one agent's runs on one task. Only runs that stored their law have any."""
    if not runs or not all("law_values" in run for run in runs.values()):
        return {}
    laws = {seed: ReturnDistribution(run["law_values"], run["law_chances"]) for seed, run in runs.items()}
    edge = pooled(list(laws.values())).quantile(CVAR_LEVEL)
    return {
        seed: {
            "law": "exact" if runs[seed]["law_is_exact"][0] else "sampled",
            "cvar_part": edge - law.probabilities @ np.maximum(edge - law.values, 0) / CVAR_LEVEL,
            "pooled_runs": len(laws),
        }
        for seed, law in laws.items()
    }
