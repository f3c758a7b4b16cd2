"""The experiments on one data set, run in order and remembered on disk."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import joblib

import koil
from koil._reproduce.data import Published
from koil._reproduce.protocol import (
    BUDGETS,
    KOIL_VARIANTS,
    MAIN_VARIANT,
    MKL_VARIANTS,
    NEIGHBOURS,
    Protocol,
    Result,
)

Results = dict[tuple[str, str], Result]  # by data set and experiment

AT_PUBLISHED_SETTINGS = "published_settings"


class ResultLog:
    """Finished results on disk, so that an interrupted run can resume.

    It has a line of JSON for each, keyed by all that went into it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.results: dict[str, Result] = {}
        for line in path.read_bytes().splitlines() if path.exists() else []:
            try:
                entry = json.loads(line)
                self.results[entry["key"]] = entry["result"]
            except (KeyError, TypeError, ValueError):
                continue  # cut short by the interruption, so it is computed again

    def __len__(self) -> int:
        return len(self.results)

    def recall(self, key: str, compute: Callable[[], Result]) -> Result:
        """The result under `key`; computed and written down if there is none yet."""
        if key not in self.results:
            self.results[key] = compute()
            with self.path.open("a", encoding="utf-8") as file:
                # The line end comes first, to part this entry from one that was cut.
                file.write("\n" + json.dumps({"key": key, "result": self.results[key]}))
        return self.results[key]


class Experiments:
    def __init__(self, protocol: Protocol, published: Published) -> None:
        data = protocol.data
        powers = published.settings.get((data.name,))
        inputs = koil.__version__, protocol.exhaustive, powers
        self.name = data.name
        self.digest = joblib.hash((*inputs, data.X, data.y, data.folds))
        self.tuned: dict[str, float] = {}  # the main variant's, once it has been run

        variants = KOIL_VARIANTS if data.synthetic else KOIL_VARIANTS + MKL_VARIANTS
        self.plan: dict[str, Callable[[], Result]] = {
            variant.key: partial(protocol.tuned, variant) for variant in variants
        }
        if powers:
            settings = {"C": 2 ** powers[0], "gamma": 2 ** powers[1]}
            test = partial(protocol.fixed, MAIN_VARIANT, settings)
            self.plan[AT_PUBLISHED_SETTINGS] = test
        self.plan["stream"] = partial(protocol.along_stream, self.tuned)
        for name, values in (("budget", BUDGETS), ("n_neighbors", NEIGHBOURS)):
            self.plan[name] = partial(protocol.against, name, values, self.tuned)

    def __len__(self) -> int:
        return len(self.plan)

    def run(self, log: ResultLog) -> Iterator[tuple[str, Result]]:
        for name, compute in self.plan.items():
            result = log.recall(f"{self.name} {name} {self.digest}", compute)
            if name == MAIN_VARIANT.key:
                self.tuned.update(result["settings"])
            yield name, result
