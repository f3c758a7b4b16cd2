"""What a killed server of each release left behind still opens whole."""

import json
import tarfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("serve")

STORED = sorted(Path(__file__).with_name("stored").glob("format-*.json"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_the_journal_is_replayed_to_the_scores_of_its_release(path, tmp_path, start):
    expected = json.loads(path.read_text())
    with tarfile.open(path.with_suffix(".tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    start(tmp_path / "model.koil").kill()  # which rewrites the journal
    server = start(tmp_path / "model.koil")
    assert not list(tmp_path.glob("*-wal"))
    assert server.health()["observed"] == expected["observed"]
    for route, sent, told in [
        ("/score", "probes", "scores"),
        ("/events", "journalled", "told"),
    ]:
        answers = server.post(route, expected[sent])
        assert answers == [pytest.approx(answer, abs=1e-9) for answer in expected[told]]
    receipts = server.post("/labels", expected["unlabelled"])
    assert {receipt["outcome"] for receipt in receipts} <= {"learned", "held"}
