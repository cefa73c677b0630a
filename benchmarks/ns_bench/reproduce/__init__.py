"""The papers' experiments. Each is a module here with a function `reproduce(out)`."""

import importlib
from pathlib import Path

from ns_envs import checks

NAMES = ("rats", "ns-nac", "sw-ucrl2-cw", "plasticity")


def reproduce(name: str, out: Path | str) -> None:
    """Print a paper's claims beside our figures, and save its plots in the folder `out`."""
    module = checks.choice("reproduction", name, NAMES).replace("-", "_")
    Path(out).mkdir(parents=True, exist_ok=True)
    importlib.import_module(f"{__name__}.{module}").reproduce(Path(out))
