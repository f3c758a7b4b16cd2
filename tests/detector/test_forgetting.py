"""An entity is erased from memory and from the disk."""

import gc
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import zstandard

from koil import Detector
from tests.detector.samples import payments, small

pytestmark = pytest.mark.filterwarnings("ignore::koil.EventWarning")


def with_a_fraudster(n_fitted):
    """Its ten payments are the last of all; half of them are reported."""
    detector = small().fit(*payments(0, n_fitted), ids=range(n_fitted))
    records = [
        r | {"customer": "Mallory"} for r in payments(n_fitted, n_fitted + 10)[0]
    ]
    ids = [f"secret-{i}" for i in range(10)]
    detector.observe(records, id=ids)
    detector.label(ids[:5], 1)
    return detector, records[0], ids


@pytest.mark.parametrize("n_fitted", [300, 3000])
def test_it_is_then_a_stranger(n_fitted):
    detector, record, ids = with_a_fraudster(n_fitted)
    stranger = record | {"customer": "Nobody"}
    assert detector.score_one(record) > detector.score_one(stranger)
    assert detector.forget(customer="Mallory") == 10
    assert detector.score_one(record) == detector.score_one(stranger)
    assert not {case.id for case in detector.explain(record, n_similar=99).similar} & {
        *ids
    }
    assert set(detector.label(ids, 1)) == {"unknown"}
    assert detector.label(n_fitted - 1, None) == "blocked"
    assert detector.forget(customer="Mallory") == 0


@pytest.mark.parametrize("n_fitted", [300, 3000])
def test_the_next_save_leaves_nothing_of_it_on_disk(n_fitted, tmp_path):
    detector, record, _ = with_a_fraudster(n_fitted)
    with detector.pipeline() as pipeline:
        cells = pipeline.intake.encode(pipeline.table([record]))[0]
        start = next(f.start for f in pipeline.schema.fields if f.name == "customer")
    path = tmp_path / "model"

    def blocks():
        (file,) = tmp_path.glob("model.ledger/*.sqlite")
        with closing(sqlite3.connect(file)) as database:
            return [block for (block,) in database.execute("SELECT data FROM blocks")]

    detector.save(path)
    telling = [block for block in blocks() if b"secret" in zstandard.decompress(block)]
    assert telling
    detector = Detector.load(path)
    detector.forget(customer="Mallory")
    detector.save(path)
    gc.collect()
    assert not any(b"secret" in zstandard.decompress(block) for block in blocks())
    on_disk = b"".join(p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())
    for trace in [
        b"Mallory",
        b"secret",
        cells[start].tobytes(),
        *(b[-60:] for b in telling),
    ]:
        assert trace not in on_disk


def test_the_delayed_rows_of_a_replay_go_too():
    records, y = payments(0, 2500)
    records[-1]["customer"] = "Mallory"
    detector = small()
    detector.test_then_train(records, y, delay=100)
    detector.forget(customer="Mallory")
    assert detector.health()["waiting"] == 99


def test_only_a_column_of_names_can_be_forgotten():
    detector = small().fit(*payments(0, 300))
    for values in ({"amount": 3.5}, {"client": "C1"}):
        with pytest.raises(ValueError, match=r"not a column of names.*'customer'"):
            detector.forget(**values)
    with pytest.raises(ValueError, match="Name what to forget"):
        detector.forget()
    assert np.isfinite(detector.score_one({"amount": 3.5}))
