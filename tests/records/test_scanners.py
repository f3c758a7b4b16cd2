"""The compiled cases against the Python that defines them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from koil._records.hashing import hash_key
from koil._records.readers import READERS, BadCell, Setting
from koil._records.schema import Column

NUMBERS = st.from_regex(
    r" ?[-+]?[0-9]{0,20}[.,]?[0-9]{0,20}([eE][-+]?[0-9]{1,3})? ?", fullmatch=True
)
DAY = r"[012][09][0-9]{2}-[01][0-9]-[0-3][0-9]|([0-2]?[0-9][/.]){2}(20)?[0-9]{2}"
ZONE = r"Z| [ap]m|[-+][0-2][0-9]:[03]0"
CLOCK = rf"[0-2]?[0-9]:[0-6][0-9](:[0-6][0-9](\.[0-9]*)?)?({ZONE})?"
VALUES = st.one_of(
    NUMBERS,
    st.from_regex(rf"({DAY})([T ]{CLOCK})?", fullmatch=True),
    st.from_regex(CLOCK, fullmatch=True),
    st.text("aAZz@[`{ 0.+-_,\t\x7f\x1bé", max_size=24),
    st.text("aB .", min_size=95, max_size=105),
    st.sampled_from(["NA", " n/a", "None.", "none\n", "-999", "-999.0", "True", "y"]),
    st.from_regex(r"[1-9]([.,][0-9]{1,12})?[eE]\+?[12][0-9]", fullmatch=True),
    st.integers(-(2**65), 2**65),
    st.floats(),
    st.floats(1e8, 2e12),
    st.datetimes(),
    st.dates(),
)
COLUMNS = [
    *(Column("x", kind) for kind in ["category", "flag", "answer", "time", "mixed"]),
    Column("x", "category", keep_case=True),
    Column("x", "category", is_text=True),
    Column("x", "code", is_long=True),
    Column("x", "number", step=1),
    Column("x", "words", n_words=8),
    Column("x", "phrase", n_words=8),
    *(Column("x", "number", style) for style in ".,"),
    *(Column("x", "moment", style) for style in [None, "day-first", "month-first"]),
    Column("x", "moment", unit="s"),
]


@settings(max_examples=25)
@given(st.lists(VALUES, min_size=20, max_size=20))
def test_a_scanner_agrees_with_its_reader(values):
    setting = Setting(frozenset({"-999"}))
    for column in COLUMNS:
        reader = READERS[column.kind](column, setting)
        for value in values:
            found, expected = np.full((2, 1, reader.width), np.nan)
            try:
                cells = np.atleast_1d(reader.read_cell(value, 0))[: reader.width]
            except BadCell:
                with pytest.raises(BadCell):
                    reader.scan_objects([value], found)
                continue
            expected[0, : len(cells)] = cells
            reader.scan_objects([value], found)
            assert np.array_equal(found, expected, equal_nan=True), (column, value)


def test_long_numbers_are_rounded_correctly():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=3000) * 10.0 ** rng.integers(-8, 19, size=3000)
    texts = [format(v, form) for v in numbers for form in (".17g", ".18e", ".6e")]
    texts += [f"{2**52 + i}.5{tail}" for i in range(4) for tail in ("", "01")]
    texts += [str(2**53 + i) for i in range(8)] + ["9999999999999999999", "1" * 20]
    found = np.empty((len(texts), 1))
    READERS["number"](Column("x", "number"), Setting()).scan_objects(texts, found)
    assert found.ravel().tolist() == list(map(float, texts))


def reference_hash(text):
    data, mask = text.encode(), 2**64 - 1
    state = 0x9E3779B97F4A7C15 * (len(data) + 1) & mask
    for start in range(0, len(data), 8):
        state ^= int.from_bytes(data[start : start + 8], "little")
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & mask
        state = (state ^ state >> 27) * 0x94D049BB133111EB & mask
        state ^= state >> 31
    return state >> 12


def test_hashes_never_change():
    text = "Zürich, 12 Bahnhofstrasse"
    for stop in range(len(text)):
        assert hash_key(text[:stop]) == reference_hash(text[:stop])


def test_similar_keys_spread_evenly():
    hashes = np.array([hash_key(f"c{i}") for i in range(50_000)]).astype(np.int64)
    assert len(np.unique(hashes)) == len(hashes)
    for bits in (hashes % 64, hashes >> 46):
        assert np.abs(np.bincount(bits) / (50_000 / 64) - 1).max() < 0.15
