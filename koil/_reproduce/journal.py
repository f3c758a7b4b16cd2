"""Finished results on disk, so that an interrupted run can resume."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Journal:
    """A file with a line of JSON for each result, keyed by all that went into it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.results: dict[str, Any] = {}
        for line in path.read_bytes().splitlines() if path.exists() else []:
            try:
                entry = json.loads(line)
                self.results[entry["key"]] = entry["result"]
            except (KeyError, TypeError, ValueError):
                continue  # cut short by the interruption, so it is computed again

    def __len__(self) -> int:
        return len(self.results)

    def recall(self, key: str, compute: Callable[[], Any]) -> Any:
        """The result under `key`; computed and written down if there is none yet."""
        if key not in self.results:
            self.results[key] = compute()
            with self.path.open("a", encoding="utf-8") as file:
                # The line end comes first, to part this entry from one that was cut.
                file.write("\n" + json.dumps({"key": key, "result": self.results[key]}))
        return self.results[key]
