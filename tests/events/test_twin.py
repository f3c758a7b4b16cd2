"""The ledger against a plain dict, through saves, kills, copies and erasures."""

import pickle
import shutil
import tempfile
import warnings
from copy import deepcopy
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from koil import Detector
from koil._events import store
from tests.detector.samples import small

N_SHOPS = 40
FRESH = pickle.dumps(
    small(memory_size=200_000, negative_after=None).fit(
        [{"shop": f"S{i % N_SHOPS}", "amount": i % 17 / 3} for i in range(2000)],
        np.arange(2000) % 9 == 0,
    )
)


def record(id):
    return {"shop": f"S{id % N_SHOPS}", "amount": id % 101 / 7}


class Twin:
    """What a ledger should answer."""

    def __init__(self):
        self.scores, self.labels, self.early = {}, {}, {}

    def observe(self, id, score):
        self.scores[id] = score
        if id in self.early:
            self.labels[id] = self.early.pop(id)

    def label(self, id, y):
        if id not in self.scores:
            self.early[id] = y
            return "unknown"
        old, self.labels[id] = self.labels.get(id, "none"), y
        if old == y:
            return "repeated"
        return (
            "blocked"
            if y is None
            else "learned"
            if old in ("none", None)
            else "corrected"
        )

    def forget(self, shop):
        gone = [id for id in self.scores if id % N_SHOPS == shop]
        for id in gone:
            del self.scores[id]
            self.labels.pop(id, None)
        return len(gone)


class Ledgers(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.limit = Path(tempfile.mkdtemp()), store._BYTES_BUFFERED
        store._BYTES_BUFFERED = 20_000  # so that a short run reaches the disk
        self.detector, self.twin, self.n_ids = pickle.loads(FRESH), Twin(), 0
        self.saved, self.quiet = {}, warnings.catch_warnings(action="ignore")
        self.quiet.__enter__()

    def teardown(self):
        self.quiet.__exit__()
        store._BYTES_BUFFERED = self.limit
        shutil.rmtree(self.folder)

    def some_ids(self, seed, n):
        return np.random.default_rng(seed).integers(self.n_ids + 20, size=n).tolist()

    @rule(n=st.sampled_from([1, 30, 1000, 9000]))
    def observe(self, n):
        ids = range(self.n_ids, self.n_ids + n)
        for verdict in self.detector.observe(list(map(record, ids)), id=ids):
            self.twin.observe(verdict.id, verdict.score)
        self.n_ids += n

    @rule(seed=st.integers(0, 99), y=st.sampled_from([0, 0, 1, None]))
    def label(self, seed, y):
        for id in self.some_ids(seed, 40):
            outcome = self.detector.label(str(id) if seed % 2 else id, y)
            assert outcome.replace("held", "learned") == self.twin.label(id, y)

    @rule(seed=st.integers(0, 99))
    def retry(self, seed):
        for id in set(self.some_ids(seed, 5)) & self.twin.scores.keys():
            assert (
                self.detector.observe(record(id), id=id).score == self.twin.scores[id]
            )

    @rule(name=st.sampled_from("ab"))
    def save(self, name):
        self.detector.save(self.folder / name)
        self.saved[name] = deepcopy(self.twin), self.n_ids

    @precondition(lambda self: self.saved)
    @rule(data=st.data())
    def be_killed_and_load(self, data):
        name = data.draw(st.sampled_from(sorted(self.saved)))
        self.detector = Detector.load(self.folder / name)
        self.twin, self.n_ids = deepcopy(self.saved[name])

    @rule()
    def be_copied(self):
        self.detector = deepcopy(self.detector)

    @rule(shop=st.integers(0, 3))
    def forget(self, shop):
        assert self.detector.forget(shop=f"S{shop}") == self.twin.forget(shop)

    @invariant()
    def counts_agree(self):
        health, labels = self.detector.health(), list(self.twin.labels.values())
        assert health["waiting"] - health["held"] == len(self.twin.scores) - len(labels)
        assert health["blocked"] == labels.count(None)
        assert health["early"] == len(self.twin.early)


TestLedgers = Ledgers.TestCase
TestLedgers.settings = settings(max_examples=12, stateful_step_count=25)
