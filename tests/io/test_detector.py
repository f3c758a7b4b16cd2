"""What a detector learns from files whose columns come late."""

import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import koil
from tests.io.files import parquet

N_ROWS, N_EARLY = 3_000, 2_300


@pytest.fixture(scope="module")
def records():
    rng = np.random.default_rng(0)
    y = (rng.random(N_ROWS) < 0.1).astype(int)
    fan, wear = rng.normal([0 * y, 4 * y]).round(3)
    return [
        {"fan": fan[i], "y": int(y[i])} | ({"wear": wear[i]} if i >= N_EARLY else {})
        for i in range(N_ROWS)
    ]


def as_csv(rows):
    lines = [rows[0], *(row.values() for row in rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines).encode()


WRITERS = {
    "csv": as_csv,
    "jsonl": lambda rows: "".join(json.dumps(row) + "\n" for row in rows).encode(),
    "parquet": lambda rows: parquet({n: [row[n] for row in rows] for n in rows[0]}),
}


@pytest.mark.parametrize("format", WRITERS)
def test_a_later_part_s_column_is_learned_as_from_dicts(format, records, tmp_path):
    (tmp_path / "day1").write_bytes(WRITERS[format](records[:N_EARLY]))
    (tmp_path / "day2").write_bytes(WRITERS[format](records[N_EARLY:]))
    detector = koil.Detector(random_state=0)
    detector.learn_file(tmp_path, label="y")
    assert detector.columns_ == {"fan": "number", "wear": "number"}

    X = [{name: v for name, v in row.items() if name != "y"} for row in records]
    y = np.array([row["y"] for row in records])
    scores = detector.score_file(tmp_path)
    expected = koil.Detector(random_state=0).fit(X, y).decision_function(X)
    np.testing.assert_allclose(scores, expected, atol=1e-9)
    assert roc_auc_score(y[N_EARLY:], scores[N_EARLY:]) > 0.95
    assert len(detector.score_file(tmp_path / "day1")) == N_EARLY
