"""The experiments on one data set, run in order and remembered in a journal."""

from collections.abc import Callable, Iterator
from functools import partial

import joblib

import koil
from koil._reproduce.journal import Journal
from koil._reproduce.protocol import (
    BUDGETS,
    KOIL_VARIANTS,
    MAIN_VARIANT,
    MKL_VARIANTS,
    NEIGHBOURS,
    Protocol,
    Result,
)
from koil._reproduce.published import Published

Results = dict[tuple[str, str], Result]  # by data set and experiment

AT_PUBLISHED_SETTINGS = "published_settings"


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

    def run(self, journal: Journal) -> Iterator[tuple[str, Result]]:
        for name, compute in self.plan.items():
            result = journal.recall(f"{self.name} {name} {self.digest}", compute)
            if name == MAIN_VARIANT.key:
                self.tuned.update(result["settings"])
            yield name, result
