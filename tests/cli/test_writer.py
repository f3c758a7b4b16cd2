import csv
import io

import numpy as np
import pytest

from koil._cli.writer import CsvWriter, defuse


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\uff1d1"]
)
def test_formulas_are_defused(text):
    assert defuse(text).startswith("'")


@pytest.mark.parametrize("text", ["", "T-100", "-7", "+1.5e3", "a=b", "x@y.org"])
def test_other_text_is_left_alone(text):
    assert defuse(text) == text


def test_no_cell_starts_a_formula_under_another_separator():
    assert defuse("a;=1\t@b") == "a;'=1\t'@b"


def test_rows_read_back():
    file = io.StringIO(newline="")
    ids = ['a,"b"', "=A1", "c\rd"]
    CsvWriter(file, ["=id", "score"]).write(ids, np.array([-0.1, 1 / 3, 2]))
    assert list(csv.reader(io.StringIO(file.getvalue(), newline=""))) == [
        ["'=id", "score"],
        ['a,"b"', "-0.1"],
        ["'=A1", repr(1 / 3)],
        ["c\nd", "2.0"],
    ]


def test_uneven_columns_write_nothing():
    file = io.StringIO()
    with pytest.raises(ValueError, match="2 columns of one length"):
        CsvWriter(file, ["a", "b"]).write([1, 2], [3])
    assert file.getvalue() == ""
