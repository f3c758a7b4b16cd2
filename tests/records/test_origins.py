"""Tables that come from a file, and the columns that are read beside the features."""

import numpy as np
import pytest

from koil._records import (
    Classes,
    ColumnTable,
    Encoder,
    Hints,
    InputError,
    Origin,
    Reporter,
    SideColumn,
    Table,
    as_series,
    as_table,
    infer_schema,
    read_times,
    time_readers,
)
from tests.records.encoding import assert_equal, records, schema_of

JAN_31, FEB_1 = 1_706_659_200, 1_706_745_600


def from_file(columns, **origin):
    n_rows = len(next(iter(columns.values())))
    series = {name: as_series(values) for name, values in columns.items()}
    origin = Origin(Reporter("bank.csv"), **origin)
    return ColumnTable(series, n_rows, origin, np.arange(n_rows) + 2)


def test_errors_give_the_files_line_after_slicing():
    table = from_file({"x": ["1.5", "2.5", "3.5", "many"]})
    encoder = Encoder(infer_schema(table[:2]))
    for rows in (
        table[2:],
        table[np.array([3, 0])],
        Table.concat([table[:1], table[3:]]),
    ):
        with pytest.raises(InputError, match=r"bank\.csv, line 5: 'many'") as caught:
            encoder.encode(rows)
        assert (caught.value.line, caught.value.field) == (5, "x")


@pytest.mark.parametrize(
    ("origin", "other", "expected"),
    [
        ({"separator": ","}, "1", 1234),
        ({"separator": ";"}, "0,5", 1.234),
        ({"separator": ";", "decimal": "."}, "1", 1234),
        ({"separator": ",", "decimal": ","}, "1", 1.234),
    ],
)
def test_what_decides_a_style(origin, other, expected):
    table = from_file({"a": ["1,234"], "b": [other]}, **origin)
    assert Encoder(infer_schema(table)).encode(table)[0, 0] == expected


def test_a_style_that_nothing_decides():
    table = from_file({"a": ["1,234"]}, separator=";")
    with pytest.raises(InputError, match=r"line 2: .*two ways.*`decimal="):
        Encoder(infer_schema(table)).encode(table)


def test_first_rows_read_again_as_they_did_in_their_file():
    table = from_file(
        {"a": ["1,234", "-999"], "on": ["01/02/2024"] * 2, "port": ["80", "443"]},
        header=["ref", "a", "on", "port", "y"],
        separator=";",
        decimal=",",
        dates="day-first",
        missing=["-999"],
        declared=["port"],
    )
    schema = infer_schema(table).with_label("y", Classes(["1"]))
    X = Encoder(schema).encode(table)
    assert_equal(X[:, :2], np.array([[1.234, FEB_1], [np.nan, FEB_1]]))
    assert schema.kinds == {
        "ref": "ignored",
        "a": "number",
        "on": "clock",
        "port": "category",
    }
    kept = table.to_records()
    assert infer_schema(table[1:].after(kept[:1]), earlier=schema) == schema
    with_label = [record | {"y": 1, "ref": "T1"} for record in kept]
    assert infer_schema(as_table(with_label), earlier=schema) == schema
    assert_equal(Encoder(schema).encode(as_table(kept)), X)


def test_hints_may_number_a_files_columns():
    table = from_file({"a": [1, 2], "b": [3, 4]}, header=["y", "a", "b"])
    schema = infer_schema(table, Hints(categories=2, ignore=-1))
    assert schema.kinds == {"y": "ignored", "a": "category", "b": "ignored"}
    assert schema.disagreement(Hints(categories="A", ignore=3)) is None
    assert schema.disagreement(Hints(numbers="a")) == "numbers"


def test_joined_tables_may_differ_in_columns_and_types():
    parts = [records(a=[1], b=["x"]), records(a=["C1"], c=[0.5])]
    frames = [
        ColumnTable({n: t.column(n) for n in t.names}, 1) for t in map(as_table, parts)
    ]
    assert Table.concat(frames).without(["b"]).to_records() == records(
        a=[1, "C1"], c=[None, 0.5]
    )


def test_a_side_column_keeps_the_form_that_it_first_met():
    table = from_file(
        {"at": ["", "31/01/2024", "01/02/2024", "soon"], "sum": ["$1,200.50"] * 4}
    )
    times = SideColumn("at", is_time=True)
    found = [times.read(table[row : row + 1]).item() for row in range(3)]
    assert_equal(np.array(found), np.array([np.nan, JAN_31, FEB_1]))
    assert times.holds_plain_numbers is False
    with pytest.raises(InputError, match="line 5: 'soon' in column 'at'"):
        times.read(table[3:])
    assert SideColumn("sum", is_time=False).read(table).tolist() == [1200.5] * 4
    rows = SideColumn("row", is_time=True)
    assert rows.read(table[:2], as_series([7, "9"])).tolist() == [7, 9]
    assert rows.holds_plain_numbers


def test_times_are_read_as_the_clock_reads_them():
    schema = schema_of(records(t=["2024|031"]), time_format="%Y|%j")
    times = ["2024|032", "2024-02-01", np.datetime64("2024-02-01"), FEB_1]
    assert read_times(times, schema).tolist() == [FEB_1] * 4
    assert read_times(times[1:3]).tolist() == [FEB_1] * 2
    with pytest.raises(InputError, match="'soon' in column 'at'"):
        read_times(["soon"], schema)


def test_the_times_to_sort_by():
    table = from_file(
        {"on": ["01/02/2024", "31/01/2024", "soon"], "n": ["1", "2", "3"]}
    )
    readers = time_readers(table, Hints())
    assert list(readers) == ["on"]
    assert_equal(readers["on"](table), np.array([FEB_1, JAN_31, np.nan]))
    assert time_readers(table, Hints(time="n"))["n"](table).tolist() == [1, 2, 3]
    assert not time_readers(table, Hints(ignore="on"))
