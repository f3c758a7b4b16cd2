"""One table gives the same scores by every way in, whichever types hold its values."""

import copy
import csv
import json
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import koil
from tests.records.encoding import assert_equal

N_FIRST, N_LEARNED, N_ROWS = 2100, 2500, 2560


@cache
def table(seed):
    """Rows in order of time, three of whose columns come or change after the first."""
    rng = np.random.default_rng(seed)
    y = rng.random(N_ROWS) < 0.1
    cards, start = rng.integers(10**18, 2 * 10**18, 80), datetime(2025, 2, 14)
    rows = []
    for i, is_fraud in enumerate(y):
        is_late, bay = i >= N_FIRST + 40 * rng.random(), int(rng.integers(300))
        row = {
            "time": start + timedelta(seconds=600 * i + int(rng.integers(600))),
            "pan": int(rng.choice(cards)),
            "bay": f"C{bay:05}" if is_late and bay % 2 else str(bay),
            "amount": round(float(rng.lognormal(3 + is_fraud)), 2),
            "items": int(rng.poisson(3)),
            "country": str(rng.choice(["NA", "ZA", "None", "Côte d'Ivoire"])),
            "online": bool(rng.random() < 0.3 + 0.4 * is_fraud),
            "note": f"{rng.choice(['paid', 'gift'])} by card, {bay}"
            if is_late
            else None,
            "wear": round(rng.normal(is_fraud), 3) if is_late else None,
        }
        gap = rng.choice([*row, *[""] * 30])
        rows.append({k: None if k == gap != "time" else v for k, v in row.items()})
    return rows, y.astype(int)


def spelled(value):
    return value if value is None else str(value)


def exact(value):
    return Decimal(str(value)) if type(value) in (int, float) else value


def typed(rows, convert):
    return [{name: convert(value) for name, value in row.items()} for row in rows]


def in_arrow(rows):
    return pa.table({name: [row[name] for row in rows] for name in rows[0]})


def in_pandas(rows):
    return in_arrow(rows).to_pandas(integer_object_nulls=True)


def without_nulls(rows):
    return [{k: v for k, v in reversed(row.items()) if v is not None} for row in rows]


def write_csv(rows, path):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def write_jsonl(rows, path):
    lines = (json.dumps(row, default=str) for row in without_nulls(rows))
    path.write_text("\n".join(lines))


def write_parquet(rows, path):
    pq.write_table(in_arrow(rows), path, row_group_size=700)


FRAMES = {
    "dicts": without_nulls,
    "pandas": in_pandas,
    "nullable": lambda rows: in_arrow(rows).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda rows: pl.from_arrow(in_arrow(rows)),
    "arrow": in_arrow,
}
FILES = {"csv": write_csv, "jsonl": write_jsonl, "parquet": write_parquet}
TYPES = pytest.mark.parametrize(
    ("seed", "convert"),
    [(0, lambda value: value), (1, spelled), (2, exact)],
    ids=["native", "text", "decimal"],
)


def new_detector():
    return koil.Detector(memory_size=500_000, random_state=0)


@cache
def reference(seed):
    """The model that plain dicts teach, its scores on the way, and its later ones."""
    rows, y = table(seed)
    model = new_detector()
    on_the_way = model.test_then_train(rows[:N_LEARNED], y[:N_LEARNED])
    assert [model.columns_[name] for name in ("note", "wear")] == ["words", "number"]
    return model, on_the_way, model.decision_function(rows[N_LEARNED:])


@TYPES
@pytest.mark.parametrize("as_frame", FRAMES.values(), ids=FRAMES)
def test_frames(seed, convert, as_frame):
    (rows, y), (_, on_the_way, expected) = table(seed), reference(seed)
    rows, model = typed(rows, convert), new_detector()
    found = model.test_then_train(as_frame(rows[:N_LEARNED]), y[:N_LEARNED])
    assert_equal(found, on_the_way)
    assert_equal(model.decision_function(as_frame(rows[N_LEARNED:])), expected)


@TYPES
@pytest.mark.parametrize(("suffix", "write"), FILES.items(), ids=FILES)
def test_files(seed, convert, suffix, write, tmp_path):
    (rows, y), (taught, _, expected) = table(seed), reference(seed)
    rows = [row | {"y": int(v)} for row, v in zip(typed(rows, convert), y, strict=True)]
    write(rows[:N_LEARNED], first := tmp_path / f"first.{suffix}")
    write(rows[N_LEARNED:], rest := tmp_path / f"rest.{suffix}")
    model = new_detector()
    model.learn_file(first, label="y")
    assert_equal(model.score_file(rest), expected)
    assert_equal(taught.score_file(rest, label="y"), expected)


def test_one_dict_at_a_time_with_a_save_between(tmp_path):
    (rows, y), (_, _, expected) = table(0), reference(0)
    model = new_detector().fit(rows[:N_FIRST], y[:N_FIRST])
    for i, row in enumerate(without_nulls(rows[N_FIRST:N_LEARNED]), N_FIRST):
        model.learn_one(row, y[i])
        if i % 50 == 10:
            model.save(tmp_path / "model.koil")
            model = koil.load(tmp_path / "model.koil")
    assert [model.score_one(row) for row in rows[N_LEARNED:]] == expected.tolist()


@TYPES
def test_dask(seed, convert):
    dd = pytest.importorskip("dask.dataframe")
    import koil.dask

    (rows, y), (_, _, expected) = table(seed), reference(seed)
    frame = in_pandas(typed(rows, convert))
    first = dd.from_pandas(frame.assign(y=y)[:N_LEARNED], npartitions=1)
    model = koil.dask.fit(new_detector(), first, "y")
    rest = dd.from_pandas(frame[N_LEARNED:], npartitions=2)
    assert_equal(
        np.asarray(koil.dask.decision_function(model, rest).compute()), expected
    )


def test_http_in_a_new_process(tmp_path):
    from tests.serve.servers import Server

    rows, y = table(0)
    model = new_detector().fit(rows[:N_FIRST], y[:N_FIRST])
    copy.deepcopy(model).save(tmp_path / "model.koil")
    server = Server(tmp_path / "model.koil")
    try:
        for i in range(N_FIRST, N_FIRST + 100):
            convert = spelled if i % 2 else lambda value: value
            sent = json.dumps(without_nulls(typed([rows[i]], convert))[0], default=str)
            found = server.post("/events", {"id": i, "record": json.loads(sent)})
            assert found["score"] == model.observe(rows[i], id=i).score
            server.post("/labels", {"id": i, "label": int(y[i])})
            model.label(i, y[i])
    finally:
        server.kill()
