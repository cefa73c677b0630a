"""Whether the files that a stored run opened are still as they were."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path

from ns_bench.execution.jobs import Record
from ns_bench.experiment.code import content_digest, digest
from ns_bench.results.manifest import Pair


class Inputs:
    """A run's settings hold the files that it `opened`, and the working and results folders of that time."""

    def __init__(self, folder: Path, records: Mapping[str, Record]) -> None:
        self._anchors = {"cwd": Path.cwd(), "out": folder.resolve()}
        self._records = records

    def key(self, planned: str) -> str:
        """Runs of one plan on different data have successive keys, so that none replaces another.

        This is the first of them whose run had today's data, or else the first that is free.
        """
        key = planned
        while not all(found and all(found) for found in self._matches(key, "task", "agent")):
            key = digest([key, "on other data"])
        return key

    def keyed(self, pairs: list[Pair]) -> list[Pair]:
        keys = [{seed: (self.key(a), self.key(b)) for seed, (a, b) in pair.keys.items()} for pair in pairs]
        return [dataclasses.replace(pair, keys=own) for pair, own in zip(pairs, keys, strict=True)]

    def changed(self, key: str, reader: str) -> bool:
        """Whether a file that the "task" or the "agent" opened is known to differ, and not just absent."""
        return any(found and not any(found) for found in self._matches(key, reader))

    def _matches(self, key: str, *readers: str) -> list[list[bool]]:
        """For each file that a run opened, whether each file that it may be today has the same content."""
        settings = json.loads(self._records[key].settings) if key in self._records else {}
        matches = []
        for name, then in (item for x in readers for item in settings.get("opened", {}).get(x, {}).items()):
            found = filter(None, map(content_digest, self._places(name, settings)))
            matches.append([now == then for now in found] or [True] * (then is None))
        return matches

    def _places(self, name: str, settings: dict[str, str]) -> set[Path]:
        """A full path may be fixed, or follow a project that has been moved or copied."""
        places = {Path(name)}
        for anchor, now in self._anchors.items() if Path(name).is_absolute() else ():
            with contextlib.suppress(ValueError):  # on another drive
                places.add(Path(os.path.normpath(now / os.path.relpath(name, settings[anchor]))))
        return places
