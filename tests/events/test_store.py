"""A model and its ledger on disk."""

import gc
import os
import shutil
import signal
import stat
import time
from pathlib import Path

import numpy as np
import pytest

from koil import Detector, EventWarning
from koil._events import store
from tests.detector.samples import small

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def rows(start, stop):
    ids = np.arange(start, stop)
    return np.column_stack([ids % 37, np.sin(ids)])


def started(**options):
    options = {"memory_size": 200_000, "negative_after": None} | options
    return small(**options).fit(rows(0, 2000), np.arange(2000) % 37 == 0)


def observe(detector, start, stop):
    detector.observe(rows(start, stop), id=range(start, stop))
    return detector


def n_known(detector, stop):
    with detector.pipeline() as pipeline:
        return sum(pipeline.ledger.find(id) >= 0 for id in range(stop))


def ledger_files(path):
    return sorted(Path(f"{path}.ledger").glob("*.sqlite"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.koil"


def test_a_plain_fit_writes_no_ledger_and_drops_the_one_it_replaces(path):
    observe(started(), 0, 10).save(path)
    assert len(ledger_files(path)) == 1
    started().save(path)
    assert list(path.parent.iterdir()) == [path]


def test_the_ledger_is_private(path):
    observe(started(), 0, 10).save(path)
    for made in [Path(f"{path}.ledger"), *Path(f"{path}.ledger").iterdir()]:
        assert os.name == "nt" or not stat.S_IMODE(made.stat().st_mode) & 0o077, made


def test_saving_again_writes_only_what_is_new(path, monkeypatch):
    observe(started(), 0, 30_000).save(path)
    files, size, written = ledger_files(path), path.stat().st_size, []
    detector, update = (
        observe(Detector.load(path), 30_000, 30_100),
        store.Database.update,
    )
    monkeypatch.setattr(
        store.Database,
        "update",
        lambda self, blocks: update(self, (written.append(b) or b for b in blocks)),
    )
    detector.save(path)
    assert ledger_files(path) == files
    assert len(written) <= 33
    assert path.stat().st_size < 1.1 * size
    assert n_known(Detector.load(path), 30_100) == 30_100


def test_a_model_moves_with_its_folder_and_a_new_path_gets_its_own(path):
    detector, other = observe(started(), 0, 3000), path.with_name("other")
    detector.save(path)
    detector.save(other)
    shutil.rmtree(f"{other}.ledger")
    path.rename(moved := path.with_name("moved"))
    Path(f"{path}.ledger").rename(f"{moved}.ledger")
    assert Detector.load(moved).label(5, 1) == "learned"


def test_without_its_ledger_a_model_scores_and_says_what_is_missing(path):
    detector = observe(started(), 0, 100)
    detector.save(path)
    alone = Detector.load(shutil.copy(path, path.with_name("alone")))
    assert alone.score_one(rows(0, 1)[0]) == detector.score_one(rows(0, 1)[0])
    assert alone.health()["observed"] == 2100
    with pytest.raises(ValueError, match=r"alone\.ledger, is missing.* 100 events"):
        alone.label(5, 1)
    with pytest.warns(EventWarning, match="is missing"):
        observe(alone, 100, 200)
    assert alone.label(150, 1) == "learned"
    alone.save(path.with_name("alone"))
    assert n_known(Detector.load(path.with_name("alone")), 200) == 100


def test_models_can_share_a_store(path, monkeypatch):
    monkeypatch.setattr(store, "_BYTES_BUFFERED", 1000)
    folder, other = path.with_name("events"), path.with_name("other")
    first = observe(started(store=folder), 0, 25_000)
    assert list(folder.glob("*.unsaved"))
    first.save(path)
    observe(started(store=str(folder)), 0, 7).save(other)
    del first
    gc.collect()
    assert not [*folder.glob("*.unsaved"), *path.parent.glob("*.ledger")]
    assert [n_known(Detector.load(p), 25_000) for p in (path, other)] == [25_000, 7]


def test_detectors_from_one_file_never_spoil_each_other(path):
    observe(started(), 0, 3000).save(path)
    one, other, reader = (Detector.load(path) for _ in range(3))
    observe(one, 3000, 6000).save(path)
    observe(other, 6000, 7000).save(path)
    found = [n_known(d, 7000) for d in (reader, one, other, Detector.load(path))]
    assert found == [3000, 6000, 4000, 4000]
    one.save(path)
    assert n_known(Detector.load(path), 7000) == 6000
    assert len(ledger_files(path)) == 1


def test_a_damaged_ledger_is_an_error(path):
    observe(started(), 0, 3000).save(path)
    gc.collect()
    data = bytearray((file := ledger_files(path)[0]).read_bytes())
    data[20_000::1500] = bytes(len(data[20_000::1500]))
    file.write_bytes(data)
    with pytest.raises(OSError, match="ledger"):
        Detector.load(path).label(list(range(3000)), 0)


def test_old_events_expire_from_the_disk_too(path):
    detector, sizes = started(max_waiting=2000, negative_after=1000), []
    for start in range(0, 60_000, 10_000):
        observe(detector, start, start + 10_000).save(path)
        sizes.append(ledger_files(path)[0].stat().st_size)
    assert sizes[-1] < 1.3 * sizes[1]
    assert 2000 < n_known(Detector.load(path), 60_000) < 8000


def go_on(detector, step):
    observe(detector, 700 * step, 700 * step + 700)
    ids = np.arange(700 * step + 700)[step::97]
    detector.label(ids, ids % 37 == 0)


@needs_fork
@pytest.mark.filterwarnings("ignore::koil.EventWarning")
def test_after_a_kill_at_any_moment_the_model_and_the_ledger_agree(path):
    started(negative_after="auto").save(path, metadata={"steps": 0})
    unbroken, n_steps = Detector.load(path), 0
    for wait in np.random.default_rng(0).uniform(0, 0.1, 12):
        told, tell = os.pipe()
        if not (child := os.fork()):
            try:
                detector = Detector.load(path)
                for step in range(detector.metadata_["steps"], 10_000):
                    go_on(detector, step)
                    detector.save(path, metadata={"steps": step + 1})
                    os.write(tell, b".")
            finally:
                os._exit(1)
        os.close(tell)
        with open(told, "rb") as pipe:
            assert pipe.read(1)
            time.sleep(wait)
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            n_acknowledged = n_steps + 1 + len(pipe.read())
        loaded = Detector.load(path)
        assert loaded.metadata_["steps"] >= n_acknowledged
        for step in range(n_steps, n_steps := loaded.metadata_["steps"]):
            go_on(unbroken, step)
        assert loaded.health() == unbroken.health()
        del loaded
        gc.collect()  # a child must not inherit an open database
    loaded, ids = Detector.load(path), list(range(700 * n_steps))
    assert loaded.label(ids, 0) == unbroken.label(ids, 0)
    assert (
        loaded.predict_proba(rows(0, 99)) == unbroken.predict_proba(rows(0, 99))
    ).all()


@pytest.fixture
def disk_limit():
    """Makes every write past so many bytes of a file fail, as on a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size: resource.setrlimit(
        resource.RLIMIT_FSIZE, (size or before[0], before[1])
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("is_first_save", [False, True])
def test_a_full_disk_loses_nothing(path, disk_limit, is_first_save):
    detector = started()
    (detector if is_first_save else observe(detector, 0, 1000)).save(path)
    n_saved = n_known(detector, 1000)
    observe(detector, n_saved, 20_000)
    disk_limit(600_000)
    with pytest.raises(OSError, match="ledger"):
        detector.save(path)
    with pytest.raises(OSError, match="ledger"):
        for start in range(20_000, 200_000, 1000):
            observe(detector, start, start + 1000)
    disk_limit(None)
    assert n_known(Detector.load(path), 20_000) == n_saved
    observe(detector, start, start + 1000).save(path)
    assert n_known(Detector.load(path), 200_000) == start + 1000
