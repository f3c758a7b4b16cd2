"""The text formats that declare their columns: ARFF, KEEL and Zeek's logs."""

import pytest

from tests.io.files import parsed, raw, read, refused

WEKA = r"""% A note, with 'quotes' and commas
@RELATION 'two pumps'

@ATTRIBUTE 'flow rate' NUMERIC % litres
@attribute	"it's" {1, 2}
@attribute note string
@attribute seen date "dd/MM/yyyy"
@attribute broken {no,yes}
@DATA
% Rows follow
5.5, 1, 'a, b % c' , 01/02/2024,no
?,2,"say \"hi\"",?,yes % checked
 1e3 ,?,'?',"03/04/2024", 'no'
-2,1,it's,?,no
"""
KEEL = """@relation pumps
@attribute Flow real[0.0, 12.0]
@attribute Age integer [0, 9]
@attribute Class{positive, negative}
@inputs Flow, Age
@outputs Class
@data
5.25, 3, negative
<null>, 4, positive
"""
ZEEK = """#separator \\x09
#set_separator\t,
#empty_field\t(empty)
#unset_field\t-
#fields\tts\tid.resp_p\tbytes\tparents\tlabel
#types\ttime\tport\tcount\tset[string]\tstring
1925000000.5\t23\t317\t(empty)\tBenign
1925000003.25\t80\t-\ta,"b\tMalicious
#close\t2031-01-02-04-00-00
"""
ZEEK_COLUMNS = {
    "ts": [1925000000.5, 1925000003.25],
    "id.resp_p": ["23", "80"],
    "bytes": [317, None],
    "parents": [None, 'a,"b'],
    "label": ["Benign", "Malicious"],
}


@pytest.mark.parametrize("size", [None, 5])
def test_arff(size):
    assert parsed("% A long note\n" * 150 + WEKA, size) == {
        "flow rate": [5.5, None, 1000, -2],
        "it's": ["1", "2", None, "1"],
        "note": ["a, b % c", 'say "hi"', "?", "it's"],
        "seen": ["2024-02-01", None, "2024-04-03", None],
        "broken": ["no", "yes", "no", "no"],
    }
    assert read(WEKA, size, label="broken").lines == [11, 12, 13, 14]
    assert "it's" in raw(WEKA).origin.declared


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("MM/dd/yyyy HH:mm", "02/01/2024 09:30", "2024-02-01 09:30:00"),
        ("d MMM yy h:mm a", "1 Feb 24 9:30 PM", "2024-02-01 21:30:00"),
        ("yyyyMMdd'T'HHmmssZ", "20240201T093000+0100", "2024-02-01 09:30:00+01:00"),
        ("dd.MM.yyyy", "30.02.2024", "30.02.2024"),
        ("yyyy-ww", "2024-05", "2024-05"),
    ],
)
def test_arff_dates_follow_their_pattern(pattern, cell, expected):
    text = f'@attribute seen date "{pattern}"\n@data\n"{cell}"\n'
    assert parsed(text) == {"seen": [expected]}


def test_keel():
    assert parsed(KEEL.replace("\n", "\r\n").replace("@outputs", "%")) == {
        "Flow": [5.25, None],
        "Age": [3, 4],
        "Class": ["negative", "positive"],
    }
    assert raw(KEEL).label == "Class"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (KEEL + "{0 1.5, 2 positive}\n", "line 10: this is sparse ARFF"),
        (KEEL + "1,2,positive,{3}\n", "line 10: .*weight"),
        (KEEL + "1,2,'positive\n", "line 10: a quote"),
        (KEEL + "1,positive\n", "line 10: expected 3 cells but found 2"),
        (KEEL + "1,old,positive\n", "line 10: column 'Age' is declared a number"),
        (KEEL.replace("real", "relational"), "line 2: the attribute"),
        (KEEL.replace("@data\n", ""), "line 7: expected @attribute"),
        (KEEL.partition("@data")[0], "no @data"),
        (ZEEK + "1\t2\n", "line 10: expected 5 cells"),
        (ZEEK.replace("317", "many"), "line 7: column 'bytes'"),
        (ZEEK.replace("#fields", "#names"), "no #fields"),
        (ZEEK.replace("\tcount", ""), "5 #fields but 4 #types"),
        (ZEEK + ZEEK.replace("bytes", "other"), "lack: 'bytes'"),
    ],
    ids=range(13),
)
def test_faults(text, message):
    refused(text, message, label=-1)


@pytest.mark.parametrize("size", [None, 5])
def test_zeek(size):
    assert parsed(ZEEK, size) == ZEEK_COLUMNS
    assert parsed(ZEEK.replace("\t", "|").replace("x09", "x7c"), size) == ZEEK_COLUMNS
    spaced = ZEEK
    for last in ("label", "string\n", "Benign", "Malicious"):
        spaced = spaced.replace(f"\t{last}", f"   {last}")
    assert parsed(spaced, size) == ZEEK_COLUMNS


def test_zeek_booleans():
    assert parsed("#fields\tok\n#types\tbool\nT\nF\n-\n") == {"ok": [True, False, None]}


def test_joined_logs_are_matched_by_name():
    later = "#fields\tlabel\tbytes\tts\tparents\tid.resp_p\n"
    later += "#types\tstring\tcount\ttime\tstring\tport\n"
    columns = parsed(ZEEK + later + f"Benign\t{2**53 + 1}\t7.5\t-\t22\n")
    last = [cells[-1] for cells in columns.values()]
    assert last == [7.5, "22", 2**53 + 1, None, "Benign"]
