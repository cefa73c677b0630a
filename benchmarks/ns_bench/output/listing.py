"""What `ns-bench list` shows."""

import re

import pandas as pd

import ns_agents
import ns_envs
from ns_bench.experiment import catalogue
from ns_bench.experiment.description import SUITES, read


def list_envs() -> pd.DataFrame:
    """List the environments of this package.

    Returns:
        A row for each, with its ID in `env`, the `short` form that commands take, and the `suites` it is in.
    """
    members = {suite: {env.target for env in read(suite, agents="random").envs} for suite in SUITES}
    rows = [
        (env_id, catalogue.short(env_id), ", ".join(suite for suite in SUITES if env_id in members[suite]))
        for env_id in ns_envs.env_ids("all")
    ]
    return pd.DataFrame(rows, columns=["env", "short", "suites"])


def list_agents() -> pd.DataFrame:
    """List the built-in agents.

    Returns:
        A row for each, with its name in `agent`, its `kind`, what it is `told`, its `tunable` constants and
            a sentence `about` it.
    """
    rows = [
        (name, cls.kind, cls.told, ", ".join(cls.tunable), _first_sentence(cls))
        for name in ns_agents.names("all")
        for cls in [ns_agents.agent_class(name)]
    ]
    return pd.DataFrame(rows, columns=["agent", "kind", "told", "tunable", "about"])


def _first_sentence(cls: type) -> str:
    return re.split(r"(?<!al)\. ", " ".join((cls.__doc__ or "").split()))[0].rstrip(".")
