"""The reader that the commands drive: raw rows, with some columns set apart."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from koil._records import Reporter, as_table, infer_schema, plain_values
from koil.io import Chunk, InputError, InputWarning
from tests.io.files import CSV, LIBSVM, PARQUET, parquet, parsed, raw

COLUMNS = {
    "ref": ["A", "B"],
    "amount": ["1.5", "2"],
    "old score": ["0.1", None],
    "note": ["p", "q"],
    "y": ["0", "1"],
}
FILES = {
    "csv": "ref,amount,old score,note,y\nA,1.5,0.1,p,0\nB,2,,q,1\n",
    "jsonl": '{"ref": "A", "amount": "1.5", "old score": "0.1", "note": "p", '
    '"y": "0"}\n'
    '{"ref": "B", "amount": "2", "note": "q", "y": "1"}\n',
    "parquet": parquet(COLUMNS),
}


@pytest.mark.parametrize("format", FILES)
def test_columns_are_set_apart_by_name_or_number(format):
    reader = raw(
        FILES[format],
        label=-1,
        id_column="REF",
        aside={"against": "old_score"},
        also={"amount": 2},
        ignore=["note"],
    )
    (chunk,) = reader
    assert chunk.table.to_records() == [{"amount": "1.5"}, {"amount": "2"}]
    assert (reader.label, reader.names) == ("y", list(COLUMNS))
    found = [chunk.labels, chunk.ids, chunk.columns["against"], chunk.columns["amount"]]
    names = ["y", "ref", "old score", "amount"]
    assert list(map(plain_values, found)) == [COLUMNS[name] for name in names]
    assert chunk.table.origin.report.where(chunk.table.lines[1]) == reader.where(
        chunk.lines[1]
    )
    assert plain_values(Chunk.concat([chunk[[1]], chunk[:1]]).ids) == ["B", "A"]


@pytest.mark.parametrize("format", FILES)
def test_only_some_columns(format):
    assert parsed(FILES[format], label="y", only=["note"]) == {"note": ["p", "q"]}


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_an_absent_column_names_its_option(format):
    with pytest.raises(InputError, match="no column 'when' for `label_time=`"):
        raw(FILES[format], aside={"label_time": "when"})


def test_columns_by_order_take_the_names_of_a_schema():
    schema = infer_schema(as_table(np.array([[0.5, 1.5]])))
    columns = parsed("p,ref,q\n1,A,2\n", id_column="ref", schema=schema, features=2)
    assert columns == {"x0": ["1"], "x1": ["2"]}


@pytest.mark.parametrize(
    ("text", "id_column"),
    [("ref\nP1\nP2\n", None), ("P1\nP2\n", None), ("ref2\nP1\nP2\n", "ref2")],
)
def test_a_table_of_one_column(text, id_column):
    (chunk,) = raw(text, is_table=True, id_column=id_column)
    cells = chunk.ids if id_column else chunk.table.column(chunk.table.names[0])
    assert plain_values(cells) == ["P1", "P2"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_step_is_taken_around_its_bad_rows(order):
    def step(chunk):
        cells = plain_values(chunk.table.column("x"))
        if "bad" in cells:
            raise Reporter().error("this is no number.", cells.index("bad"))
        return cells

    text = "x,y\n1,0\nbad,0\n2,1\n"
    reader = raw(text)
    steps = reader.apply(step, next(iter(reader))[::order])
    assert next(steps) == ["1", "2"][::order][:1]
    with pytest.raises(InputError, match=r"^input, line 3: this is no number"):
        next(steps)
    reader = raw(text, skip_bad_rows=True)
    with pytest.warns(InputWarning, match="line 3"):
        taken = list(reader.apply(step, next(iter(reader))[::order]))
    assert (taken, reader.n_skipped) == ([["1"], ["2"]][::order], 1)


@pytest.mark.filterwarnings("error")
def test_a_quiet_reader_gives_no_warning():
    reader = raw(b"x,x,y\n\xe9,1,0\n1\n2,2,1\n", quiet=True, skip_bad_rows=True)
    assert (sum(map(len, reader)), reader.n_skipped) == (2, 1)


def reading_threads():
    return [t for t in threading.enumerate() if t.name.startswith("koil-reader")]


def test_reading_ahead_changes_nothing_and_ends_with_the_reader(tmp_path, monkeypatch):
    monkeypatch.setattr("koil.io._source.BLOCK_BYTES", 64)
    path, before = tmp_path / "rows.csv", reading_threads()
    path.write_bytes(CSV)
    assert parsed(path) == parsed(path, read_ahead=False) == parsed(CSV)
    assert (raw(path).can_reread, raw(CSV).can_reread) == (True, False)
    with raw(path) as reader:
        next(iter(reader))
        assert len(reading_threads()) == len(before) + 1
    path.write_bytes(CSV + b"broken\n")
    lines = []
    with pytest.raises(InputError, match="line 101"):
        for chunk in raw(path):
            lines += chunk.lines.tolist()
    assert (lines, reading_threads()) == (list(range(2, 101)), before)


def test_libsvm_gives_a_matrix_and_its_schema():
    reader = raw(LIBSVM)
    chunk = Chunk.concat(list(reader))
    assert chunk.matrix.toarray().ravel().tolist() == list(range(99))
    assert (reader.sparse_schema.index_base, len(chunk.labels)) == (1, 99)


def test_tables_need_no_slow_imports_in_a_new_process(tmp_path):
    files = {"csv": CSV, "parquet": PARQUET, "jsonl": b'{"x": 1.5, "t": "a"}\n' * 3000}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    code = (
        "import sys; from koil.io import RawReader\n"
        "assert all(list(RawReader(path)) for path in sys.argv[1:])\n"
        "print(*{'pandas', 'scipy', 'sklearn', 'pyarrow.compute'} & {*sys.modules})"
    )
    command = [sys.executable, "-c", code, *tmp_path.iterdir()]
    assert subprocess.check_output(command, text=True).strip() == ""
