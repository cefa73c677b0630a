"""TensorBoard logs that keep runs apart."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ns_envs import checks


@contextlib.contextmanager
def own_log(model: Any, name: str) -> Iterator[None]:
    """Log to a new folder under the SB3 model's `tensorboard_log`, unless it was given a logger."""
    if not model.tensorboard_log or model._custom_logger:
        yield
        return
    checks.require("tensorboard", "sb3")
    from stable_baselines3.common import logger

    folder = str(_new_folder(Path(model.tensorboard_log), name))
    formats = ["tensorboard", "stdout"] if model.verbose else ["tensorboard"]
    model.set_logger(logger.Logger(folder, [logger.make_output_format(each, folder) for each in formats]))
    try:
        yield
    finally:
        model.logger.close()
        model.set_logger(logger.Logger(None, []))  # an open writer could not be pickled
        model._custom_logger = False


def record(model: Any, totals: dict[str, float]) -> None:
    for name, total in totals.items():
        model.logger.record(f"run/{name}", total)
    model.logger.dump(model.num_timesteps)


def _new_folder(parent: Path, name: str) -> Path:
    """SB3 numbers its folders by listing them, so processes that start together would share one."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = parent / f"{name}_{number}"
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder
