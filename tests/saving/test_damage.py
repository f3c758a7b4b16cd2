"""Each way for a file to be wrong has its own reason."""

import gzip
import pickle
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array

import koil
from koil import KOILClassifier, MKLClassifier
from tests.samples import wide
from tests.saving.files import learner_of, put_together, replace, take_apart


def assert_refused(path, reason, **options):
    with pytest.raises(ValueError, match=reason) as caught:
        koil.load(path, **options)
    assert str(path) in str(caught.value)


def test_cuts_and_flipped_bits_are_noticed_anywhere(model, path):
    model.save(path)
    content = path.read_bytes()
    for i in [*range(1, 40), *range(40, len(content), 13), len(content) - 1]:
        path.write_bytes(content[:i])
        assert_refused(path, "cut short")
        path.write_bytes(content[:i] + bytes([content[i] ^ 4]) + content[i + 1 :])
        assert_refused(path, "corrupt" if i >= 32 else None)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda content: b"", "empty"),
        (lambda content: content + b"\n", "corrupt: it has .* should have"),
        (lambda content: content.replace(b"\r\n", b"\n"), "copied as text"),
        (lambda content: content.decode("latin-1").encode(), "copied as text"),
        (lambda content: b"amount,label\n1,0\n", "not a koil model"),
        (lambda content: b"version https://git-lfs", "Git LFS pointer"),
        (gzip.compress, "compressed"),
        (pickle.dumps, "pickle"),
    ],
)
def test_files_that_are_something_else(change, reason, model, path):
    model.save(path)
    path.write_bytes(change(path.read_bytes()))
    assert_refused(path, reason)


@pytest.mark.parametrize(
    ("version", "reason"), [(99, "99, newer.*Upgrade"), (0, "corrupt")]
)
def test_other_formats(version, reason, model, path):
    model.save(path)
    put_together(path, *take_apart(path), version=version)
    assert_refused(path, reason)


@pytest.mark.parametrize(
    "text", [b"{", b"\xff", b"[" * 10**5, b"[]", b"7", b"9" * 9999]
)
def test_documents_that_are_no_object(text, path):
    put_together(path, text, b"")
    assert_refused(path, "corrupt")


BUFFERS = "state", "buffers"
STUCK = {"bit_generator": "MT19937", "state": {"key": [1] * 624, "pos": 10**9}}


@pytest.mark.parametrize(
    ("trail", "value", "reason"),
    [
        (["class"], "Forest", "learner 'Forest'.*newer"),
        (["parameters", "depth"], 3, "parameter 'depth'.*newer"),
        (["settings", "C"], -1, "'C' must be"),
        (["settings", "budget"], 1, "exceed their budget"),
        (["settings", "budget"], 10**15, "memory"),
        (["parameters", "n_jobs"], "all", "'n_jobs' must be"),
        (["parameters", "random_state"], {"$": "Generator", "state": STUCK}, "imposs"),
        (["n_features"], 2**31 - 1, "max_memory"),
        (["n_features"], 5, "5 features"),
        (["feature_names"], ["a"], "one name for each feature"),
        (["classes", "shape"], [1], "two sorted labels"),
        (["classes", "dtype"], "|O", "unknown element type"),
        (["classes", "dtype"], "<U2000000", "does not fit in the file"),
        (["classes", "offset"], -8, "does not fit in the file"),
        (["state"], {"$": "eval"}, "'eval' is malformed or unknown"),
        ([*BUFFERS, "gram", "shape"], [2**40, 2**20], "does not fit in the file"),
        ([*BUFFERS, "gram", "shape"], [-1], "impossible shape"),
        ([*BUFFERS, "gram", "dtype"], "<U1", "impossible values"),
        ([*BUFFERS, "kernel"], None, "kernel"),
        ([*BUFFERS, "kernel", "state"], {"prepare": 1}, "'prepare'"),
        (["state", "policies", 0, "state"], {"evict": 1}, "'evict'"),
    ],
)
def test_damaged_fields_under_a_good_checksum(trail, value, reason, model, path):
    model.save(path)
    document, arrays = take_apart(path)
    replace(learner_of(document), trail, value)
    put_together(path, document, arrays)
    assert_refused(path, reason)


@pytest.mark.parametrize(
    ("trail", "value", "reason"),
    [
        (["sections"], [], "no sections"),
        (["sections", "forecast"], {}, "section 'forecast'.*newer"),
        (["sections", "metadata", "a"], {"$": "set", "items": []}, "metadata.*JSON"),
    ],
)
def test_damaged_sections(trail, value, reason, model, path):
    model.save(path)
    document, arrays = take_apart(path)
    replace(document, trail, value)
    put_together(path, document, arrays)
    assert_refused(path, reason)


@pytest.mark.parametrize("name", ["planted", "planted.Thing", "planted:Thing"])
def test_nothing_that_a_file_names_is_imported(name, model, path, monkeypatch):
    path.with_name("planted.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(path.parent)
    for trail in (["class"], ["settings", "policy"], [*BUFFERS, "kernel", "name"]):
        model.save(path)
        document, arrays = take_apart(path)
        replace(learner_of(document), trail, name)
        put_together(path, document, arrays)
        assert_refused(path, name)
    assert "planted" not in sys.modules


def test_arrays_cannot_share_bytes_to_multiply_them(model, path):
    model.save(path)
    document, arrays = take_apart(path)
    document["copies"] = [learner_of(document)["state"]["buffers"]["gram"]] * 100
    put_together(path, document, arrays)
    assert_refused(path, "does not fit in the file")


def test_row_starts_that_scipy_would_accept(path):
    KOILClassifier().fit(csr_array((2, 99)), [0, 1]).save(path)
    document, arrays = take_apart(path)
    indptr = learner_of(document)["state"]["buffers"]["vectors"]["indptr"]
    starts = np.array([0, 10**9, 0], dtype=indptr["dtype"]).tobytes()
    at = indptr["offset"]
    put_together(path, document, arrays[:at] + starts + arrays[at + len(starts) :])
    assert_refused(path, "sparse matrix")


def test_a_small_file_cannot_ask_for_many_members(path):
    MKLClassifier(kernels=["linear"]).fit(*wide(20)).save(path)
    document, arrays = take_apart(path)
    learner_of(document)["settings"]["kernels"] *= 10**5
    put_together(path, document, arrays)
    assert_refused(path, "max_memory")


def test_the_limit_counts_sparse_vectors_as_they_are_spread_out(path):
    KOILClassifier(budget=None).fit(eye_array(600), np.arange(600) % 2).save(path)
    assert_refused(path, "over the limit of 15,000,000", max_memory=15 * 10**6)
    assert koil.load(path, max_memory=30 * 10**6).n_samples_seen_ == 600
