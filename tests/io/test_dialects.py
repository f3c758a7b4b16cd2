"""CSV as people save it reads like clean CSV; what is broken names its line."""

import re

import numpy as np
import pytest

import koil.io
from koil._records import MAX_COLUMNS
from koil.io._csv import _Splitter
from koil.io._lines import MAX_LINE_BYTES
from tests.io.files import Result, assert_same, parsed, read, refused

HEADER = "amount,city,abroad,fraud\n"
ROWS = "12.5,Zürich,yes,no\n-3,São Paulo,no,yes\n,Zürich,no,no\n1200.25,Oslo,yes,no\n"
CLEAN = HEADER + ROWS
QUOTED = re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN)
SEMICOLONS = CLEAN.replace(",", ";")

SAVED_AS = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "lined up": QUOTED.replace(",Z", '"",Z')
    .replace("\n,", "\nNA,")
    .replace(",", "   "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": QUOTED.replace(".", ","),
    "thousands": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "mixed ends": CLEAN.replace("\n", "\r\n", 2),
    "no last end": CLEAN.rstrip(),
    "dos end mark": CLEAN + "\x1a",
    "utf-8 bom": QUOTED.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 bare": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "split accents": CLEAN.replace("ü", "u\u0308", 1),
    "quoted": QUOTED,
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": QUOTED.replace(",", ", "),
    "full stops": CLEAN.replace("Zürich,no,no", "Zürich.,No.,no."),
    "capitals": CLEAN.upper(),
    "title": "Report on fraud, by month\n\n" + CLEAN,
    "padded title": "Fraud,,,\n,,,\n" + CLEAN,
    "title with a quote": '"Fraud in 5 cities\n' + CLEAN,
    "details above": "Exported,2024-01-31\nLabel,fraud\n# comment\n" + CLEAN,
    "groups above": "Payment,,Checks,\n" + CLEAN,
    "sep line": "sep=^\n" + CLEAN.replace(",", "^"),
    "blank rows": "\n" + CLEAN.replace("yes\n", "yes\n\n  \n,,,\n") + ",,,\n\n",
    "spare separators": CLEAN.replace("\n", ",,\n"),
    "spare in rows only": HEADER + ROWS.replace("\n", ",\n"),
    "spare in header only": HEADER.replace("\n", ",\n") + ROWS,
    "code fence": f"```csv\n{CLEAN}```\n",
    "from sqlcmd": f"{HEADER}------,----,------,-\n{ROWS}\n(4 rows affected)\n",
    "from psql": f"{HEADER}------+----+------+-----\n{ROWS}(4 rows)\n".replace(
        ",", "|"
    ),
    "joined files": CLEAN.replace("\n,Z", "\n\ufeff" + HEADER + ",Z"),
    "quoted line break": CLEAN.replace("São Paulo", '"São\r\nPaulo"'),
    "line break in a name": CLEAN.replace("city", '"city\n"'),
    "missing spelled": CLEAN.replace("\n,", "\n#N/A,"),
    "true and false": CLEAN.replace("yes", "True").replace("no", "FALSE"),
    "pandas index": "".join(
        f"{i - 1 if i else ''},{line}" for i, line in enumerate(CLEAN.splitlines(True))
    ),
}


@pytest.fixture(scope="module")
def clean():
    return read(CLEAN, label="fraud")


def test_the_clean_file(clean):
    assert clean.schema.feature_names == [
        *("amount", "city=zürich", "city=são paulo", "city=oslo"),
        *("city:late1", "city:late2", "city:late3", "abroad"),
    ]
    expected = [
        [12.5, 1, 0, 0, 0, 0, 0, 1],
        [-3, 0, 1, 0, 0, 0, 0, 0],
        [np.nan, 1, 0, 0, 0, 0, 0, 0],
        [1200.25, 0, 0, 1, 0, 0, 0, 1],
    ]
    np.testing.assert_array_equal(clean.X, expected)
    assert (clean.y, clean.lines, clean.warnings) == ([0, 1, 0, 0], [2, 3, 4, 5], [])


@pytest.mark.parametrize("size", [None, 1, 23])
@pytest.mark.parametrize("form", SAVED_AS)
def test_reads_like_the_clean_file(form, size, clean):
    assert_same(read(SAVED_AS[form], size, label="fraud"), clean)
    assert_same(read(SAVED_AS[form], size, schema=clean.schema, frozen=True), clean)


@pytest.mark.parametrize("size", [None, 1, 9])
def test_lines_count_titles_blanks_and_quoted_breaks(size):
    text = 'Title\r\n\r\na,b,y\r\n1,"x\r\n\r\nx",0\r\n\r\n2,z,1\r\n,,\r\n3,5" disk,0'
    assert read(text, size, label="y").lines == [4, 8, 10]


ESCAPED = {
    r'"pipe 3\", copper"': 'pipe 3", copper',
    r'"pipe 3\""': 'pipe 3"',
    r'"say \"hi\" now"': 'say "hi" now',
    r"pipe\, copper": "pipe, copper",
}


@pytest.mark.parametrize("size", [None, 3])
@pytest.mark.parametrize("cell", ESCAPED)
def test_a_backslash_is_named_and_can_be_read(cell, size):
    text = f"x,item,y\n1,washer,0\n2,{cell},1\n3,\\N,0\n4,a\\\\b,0\n"
    refused(text, 'line 3: .*backslash.*`escape="backslash"`', size=size, label="y")
    items = parsed(text, size, label="y", escape="backslash")["item"]
    assert items == ["washer", ESCAPED[cell], None, "a\\b"]


def test_a_backslash_is_otherwise_text():
    text = 'dir,x\n"C:\\temp\\",1\nC:\\new\\,2\n"a\\""b",3\n'
    assert parsed(text)["dir"] == ["C:\\temp\\", "C:\\new\\", 'a\\"b']


def test_a_long_cell_with_quotes_and_line_breaks():
    note = 'a "b"\n' * 50_000
    text = 'x,note\n1,short\n2,"' + note.replace('"', '""') + '"\n3,c\n'
    assert parsed(text, label="x")["note"] == ["short", note, "c"]


def test_a_long_name_is_refused():
    refused("x" * 1001 + ",y\n1,0\n", "line 1: .*limit of 1,000 char", label="y")


def test_lines_that_a_slip_ran_over_are_not_searched_again(monkeypatch):
    n_lines, n_fed = 300, []
    mended = _Splitter._mended
    monkeypatch.setattr(_Splitter, "_mended", lambda *a: n_fed.append(1) or mended(*a))
    text = "p,q,y\n" + "1,2,0\n" * 150 + 'a",b,"c\n' * n_lines + "1,2,0\n"
    result = read(text, label="y", skip_bad_rows=True)
    assert (len(result.y), result.reader.n_skipped) == (151, n_lines)
    assert len(n_fed) < 10 * n_lines


def test_other_encodings_warn_or_are_named():
    text = "city,y\n" + "\n".join(["Южный,0", "Клин,1"])
    (warning,) = read(text.encode("cp1251"), label="y").warnings
    assert re.search("line 2: .*not UTF-8.*`encoding=`", warning)
    named = read(text.encode("cp1251"), label="y", encoding="cp1251")
    assert named.schema.feature_names[0] == "city=южный"
    refused(
        b"a,y\n1,0\n\xff,1\n", "line 3: .*not valid utf-8", label="y", encoding="utf8"
    )


@pytest.mark.parametrize("label", [3, "3", -1])
def test_no_header(label):
    result = read("1.5,a,0\n2.5,b,1\n", label=label)
    assert_same(result, read("p,q,r\n1.5,a,0\n2.5,b,1\n", label=label))
    assert result.lines == [1, 2]
    for text in ("2.5,b\n", "2.5,b,1\n", "p,q\n2.5,b\n"):
        scored = read(text, schema=result.schema, frozen=True)
        np.testing.assert_array_equal(scored.X, result.X[1:])


def test_without_a_header_no_line_is_skipped_silently():
    rows = "1,2,0\n3,4,1\n"
    refused("5,6\n" + rows, "line 1: this row has 2 cells", label=3)
    refused(rows + "5,6,\n", "line 1: this row has 3 cells", features=2, frozen=True)
    titled = read("Readings\n" + rows, label=3)
    assert titled.lines == [2, 3]
    assert "line 1: this line is taken for a title" in titled.warnings[0]


def test_a_header_of_numbers():
    assert read("0,1,2,3\n5,6,7,0\n8,9,9,1\n", label="3").y == [0, 1]
    assert read("2023,2024,y\n5,6,0\n8,9,1\n", label="y").y == [0, 1]


def test_rows_of_text_may_or_may_not_have_a_header():
    text = "red,no\nblue,yes\n"
    refused(text, "line 1: .*`header=True` or `header=False`", label=2)
    assert read(text, label=2, header=False).y == [0, 1]
    assert read(text, label=2, header=True).y == [1]


def test_a_named_model_reads_a_file_without_header_on_request(clean):
    refused(ROWS, "no header names.*`header=False`", schema=clean.schema)
    assert_same(read(ROWS, schema=clean.schema, header=False), clean)


def test_duplicate_names():
    result = read("a,a,A,y\n1,2,3,0\n", label="y")
    assert result.schema.feature_names == ["a", "a (2)", "A"]
    assert "more than one column" in result.warnings[0]
    assert read("A,a,a,y\n3,1,2,0\n", schema=result.schema).X.tolist() == [[1, 2, 3]]
    refused("y,a,y\n1,2,0\n", "label is ambiguous", label="y")
    single = read("a,y\n1,0\n", label="y").schema
    refused("a,a,y\n1,2,0\n", "more than one column is called 'a'", schema=single)


@pytest.mark.parametrize("size", [None, 5])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("7,Oslo\n", "expected 4 cells but found 2"),
        ("7,5,Oslo,no,no\n", "expected 4 cells but found 5.*needs quotes"),
        ("7,Oslo,no,no,\n", "expected 4 cells but found 5"),
        ('7,"Oslo,no,no\n8,Oslo,no,no\n', "quote.*not closed"),
        ('7,"Oslo,no,no\n8,"Oslo",no,no\n', "quote.*not closed"),
        ('7,Oslo,no,"no\n', "quote.*not closed"),
        ("seven,Oslo,no,no\n", "'seven' in column 'amount' is not a number"),
        ("7,Oslo,no,maybe\n", "label 'maybe' is neither"),
    ],
)
def test_a_broken_row_is_named_after_the_rows_before_it(row, cause, size, short_sample):
    result = Result(CLEAN + "1,Oslo,no,no\n" + row, size, label="fraud")
    assert re.search(f"line 7: .*{cause}", str(result.error))
    assert (result.error.line, result.lines) == (7, [2, 3, 4, 5, 6])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("a,y\n", "no rows"),
        ("y\n1\n0\n", "only one column"),
        ("a,Y2\n1,0\n", "no column 'y' for `label=`.*'a', 'Y2'"),
        ("a,kind\n1,y\n2,n\n", "no column 'y'"),
        ("a,b,y\n1,0\n2,1\n", "line 2: expected 3 cells"),
        (b"PK\x03\x04 and so on", "zip archive cannot be read"),
        ('[{"x":1,"y":0},\n{"x":2,"y":1}]\n', "this is a JSON array"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r", "binary"),
    ],
)
def test_files_that_cannot_be_read(data, cause):
    refused(data, cause, label="y")


class Endless:
    def __init__(self, start, filler):
        self.rest, self.n_read = start, 0
        self.filler = filler * (2**18 // len(filler))

    def read(self, size):
        self.rest = self.rest or self.filler
        data, self.rest = self.rest[:size], self.rest[size:]
        self.n_read += len(data)
        return data


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        (b"a,y\n1,0\n2,", b"9", "line 3: the line is longer than the limit"),
        (b'a,y\n1,0\n"', b"9" * 999 + b"\n", "line 3: a quote"),
        (
            b"y" + b",a" * MAX_COLUMNS + b"\n",
            b"1," * 9999 + b"\n",
            "limit of 10,000 col",
        ),
    ],
    ids=["line", "quote", "columns"],
)
def test_limits_are_refused_without_reading_on(start, filler, cause):
    file = Endless(start, filler)
    with pytest.raises(koil.io.InputError, match=cause):
        list(koil.io.read(file, label="y"))
    assert file.n_read < 3 * MAX_LINE_BYTES
