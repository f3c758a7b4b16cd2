"""What every learner accepts, and how it refuses the rest."""

import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from tests.learners import each_learner, with_kernel
from tests.samples import ring, wide

pytestmark = each_learner


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "int16": lambda X: X.astype(np.int16),
    "big-endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "lists": lambda X: X.tolist(),
    "DataFrame": lambda X: pd.DataFrame(X, columns=list("abcd")),
    "nullable DataFrame": lambda X: pd.DataFrame(X).astype("Int64"),
    "CSR": sparse.csr_matrix,
    "CSC": sparse.csc_array,
    "COO": sparse.coo_array,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_numbers_gives_the_same_bits(Learner, form):
    X, y = ring(200)
    X = np.round(2 * X)
    expected = Learner(random_state=0).fit(X, y).decision_function(X)
    model = Learner(random_state=0).fit(FORMS[form](X), read_only(y))
    assert_array_equal(model.decision_function(FORMS[form](X)), expected)


def test_a_single_row_in_every_form(Learner):
    X, y = ring(200)
    X = np.round(2 * X)
    model = Learner(random_state=0).fit(X, y)
    rows = [FORMS[form](X)[3] for form in list(FORMS)[:9]]
    rows += [tuple(X[3]), X[3:4], sparse.csr_array(X[3:4]), pd.Series(X[3])]
    assert {model.score_one(row) for row in rows} == {model.decision_function(X)[3]}


def test_wide_sparse_rows_agree_with_dense_ones(Learner):
    X, y = wide()
    models = [
        with_kernel(Learner, "gaussian", budget=20, random_state=0).fit(rows, y)
        for rows in (X, sparse.csr_array(X))
    ]
    expected = models[0].decision_function(X)
    for model in models:
        for rows in (X, sparse.csr_array(X)):
            assert_allclose(model.decision_function(rows), expected, atol=1e-6)
        assert_allclose(model.score_one(X[5]), expected[5], atol=1e-6)


def test_unsorted_and_repeated_sparse_indices(Learner):
    X, y = wide(150)
    tidy = sparse.csr_array(X)
    parts = [np.tile(np.arange(a, b)[::-1], 2) for a, b in pairwise(tidy.indptr)]
    order = np.concatenate(parts)
    messy = sparse.csr_array(
        (tidy.data[order] / 2, tidy.indices[order], 2 * tidy.indptr), shape=X.shape
    )
    indices = messy.indices.copy()
    assert_array_equal(
        Learner(budget=10, random_state=0).test_then_train(messy, y),
        Learner(budget=10, random_state=0).test_then_train(tidy, y),
    )
    assert_array_equal(messy.indices, indices)


def test_a_million_sparse_columns_are_never_densified(Learner):
    X, y = wide()
    narrow = sparse.csr_array(X)
    rows = sparse.csr_array(
        (narrow.data, 8000 * narrow.indices, narrow.indptr), shape=(len(y), 10**6)
    )
    model = with_kernel(Learner, "linear", random_state=0)
    tracemalloc.start()
    model = pickle.loads(pickle.dumps(model.fit(rows, y)))
    auc = roc_auc_score(y, model.decision_function(rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert auc > 0.9
    assert peak < 400 * 10**6 * 8 / 8


@pytest.mark.parametrize(
    "labels", [(-1, 1), (False, True), (0.0, 1.0), ("a", "b"), (3, 700)], ids=str
)
def test_any_two_labels_give_the_same_scores(Learner, labels):
    X, y = ring(200)
    expected = Learner(random_state=0).fit(X, y)
    model = Learner(random_state=0).fit(X, pd.Series([labels[i] for i in y]))
    assert model.classes_.tolist() == list(labels)
    assert_array_equal(model.decision_function(X), expected.decision_function(X))
    assert model.predict(X).tolist() == [labels[i] for i in expected.predict(X)]


def test_the_rare_class_may_sort_first(Learner):
    X, y = ring()
    expected = Learner(budget={0: 30, 1: 10}, random_state=0).fit(X, y)
    model = Learner(budget={"ok": 30, "fraud": 10}, random_state=0)
    model.fit(X, np.where(y, "fraud", "ok"))
    assert model.classes_.tolist() == ["fraud", "ok"]
    assert_allclose(
        -model.decision_function(X), expected.decision_function(X), atol=1e-6
    )


def spoiled(array, index, value):
    array = array.astype(object if value is None or value is pd.NA else float)
    array[index] = value
    return array


X, Y = ring(100, seed=1)
ONES = np.ones(100)
BAD_BATCHES = {
    "infinity in row 50, column 2": (spoiled(X, (50, 2), np.inf), Y, None),
    "infinity in row 99, column 0": (
        sparse.csr_array(spoiled(X, (99, 0), -np.inf)),
        Y,
        None,
    ),
    "row 50 has -1": (X, Y, spoiled(ONES, 50, -1)),
    "row 50 has nan": (X, Y, spoiled(ONES, 50, np.nan)),
    "row 50 has inf": (X, Y, spoiled(ONES, 50, np.inf)),
    "sample_weight must have shape": (X, Y, ONES[1:]),
    "row 50": (X, spoiled(Y, 50, np.nan), None),
    "row 51": (X, spoiled(Y, 51, None), None),
    "row 52": (X, spoiled(Y, 52, pd.NA), None),
    "2.0 in row 50 is not one of the classes|binary": (X, spoiled(Y, 50, 2), None),
    "inconsistent numbers of samples": (X, Y[1:], None),
    "Expected 2D array": (X[:, 0], Y, None),
    "string": (X.astype(str), Y, None),
}


@pytest.mark.parametrize("method", ["fit", "partial_fit", "test_then_train"])
@pytest.mark.parametrize("message", BAD_BATCHES)
def test_a_bad_batch_is_named_and_changes_nothing(Learner, method, message):
    model = Learner(budget=10, random_state=0).fit(*ring(100))
    before = pickle.dumps(model)
    rows, labels, weights = BAD_BATCHES[message]
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(rows, labels, sample_weight=weights)
    assert pickle.dumps(model) == before


def test_nan_is_refused_by_row_and_column_unless_the_learner_takes_it(Learner):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = Learner(random_state=0).fit(frame, Y)
    before = model.decision_function(frame)
    holed = frame.copy()
    holed.loc[50, "c"] = np.nan
    if model.__sklearn_tags__().input_tags.allow_nan:
        assert np.isfinite(model.test_then_train(holed, Y)).all()
        return
    with pytest.raises(ValueError, match=r"NaN in row 50, column 2 \('c'\)"):
        model.partial_fit(holed, Y)
    assert_array_equal(model.decision_function(frame), before)


@pytest.mark.parametrize(
    ("row", "label", "weight", "message"),
    [
        (X[0, :3], 1, 1.0, "3 features"),
        (X[:2], 1, 1.0, "one row"),
        (3.0, 1, 1.0, "one row"),
        ([1, 2, np.inf, 4], 1, 1.0, "infinity"),
        (X[0], 2, 1.0, "not one of the classes"),
        (X[0], "1", 1.0, "not one of the classes"),
        (X[0], 1, -1.0, "sample_weight"),
        (X[0], 1, np.nan, "sample_weight"),
    ],
)
def test_a_bad_single_row(Learner, row, label, weight, message):
    model = Learner(budget=10, random_state=0).fit(X, Y)
    with pytest.raises(ValueError, match=message):
        model.learn_one(row, label, sample_weight=weight)
    assert model.n_samples_seen_ == 100


def test_a_series_is_matched_by_its_names(Learner):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = Learner(random_state=0).fit(frame, Y)
    assert model.score_one(frame.iloc[3]) == model.decision_function(frame)[3]
    with pytest.raises(ValueError, match="feature names"):
        model.score_one(frame.iloc[3, ::-1])


def test_classes_are_needed_first_and_cannot_change(Learner):
    model = Learner()
    for call in (lambda: model.partial_fit(X, Y), lambda: model.learn_one(X[0], 1)):
        with pytest.raises(ValueError, match="classes must be passed"):
            call()
    with pytest.raises(ValueError, match="only one class"):
        model.test_then_train(X, 0 * Y)
    with pytest.raises(NotFittedError):
        model.decision_function(X)
    model.partial_fit(X[:0], Y[:0], classes=[1, 0])
    assert_array_equal(model.decision_function(X), 0)
    with pytest.raises(ValueError, match="not the same as on the first call"):
        model.learn_one(X[0], 1, classes=[1, 2])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("budget", 0),
        ("budget", 2.5),
        ("budget", True),
        ("budget", {0: 5}),
        ("budget", {0: 5, 1: -1}),
        ("policy", "lifo"),
        ("policy", len),
        ("shuffle", "yes"),
        ("random_state", -1),
        ("n_jobs", 0),
    ],
)
def test_a_bad_parameter_is_named_and_the_old_model_stays(Learner, name, value):
    model = Learner(budget=10, random_state=0).fit(X, Y)
    before, params = model.decision_function(X), model.get_params()
    with pytest.raises(ValueError, match=f"parameter '{name}' must be") as caught:
        model.set_params(**{name: value}).fit(X[:, :2], Y)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert_array_equal(model.set_params(**params).decision_function(X), before)


@pytest.mark.parametrize("budget", [10**12, 10**30])
def test_a_budget_too_large_for_memory(Learner, budget):
    model = Learner(budget=10, random_state=0).fit(X, Y)
    before = model.decision_function(X)
    with pytest.raises(MemoryError, match="budget"):
        model.set_params(budget=budget).fit(X, Y)
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng, int])
def test_every_kind_of_seed_repeats(Learner, make):
    a, b, c = (
        Learner(policy="rs", budget=5, random_state=make(seed)).test_then_train(X, Y)
        for seed in (1, 1, 2)
    )
    assert_array_equal(a, b)
    assert not np.array_equal(a, c)


@pytest.mark.parametrize("cell", ["shop", pd.Timestamp("2024-01-31")])
def test_a_column_that_is_not_numbers_is_named(Learner, cell):
    X, y = ring()
    table = pd.DataFrame(X, columns=[*"abcd"]).assign(flag=True, where=cell)
    with pytest.raises(ValueError, match=r"columns \['where'\] do not hold numbers"):
        Learner().fit(table, y)


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda cells: np.array(cells, dtype=object),
        lambda cells: pd.Series(cells, dtype=object),
        lambda cells: pd.Series(cells, dtype="Float64"),
        lambda cells: pd.DataFrame([cells]).convert_dtypes().iloc[0],
    ],
)
@pytest.mark.parametrize("missing", [pd.NA, None])
def test_a_missing_cell_of_pandas_is_nan(Learner, form, missing):
    model = Learner(budget=5).fit(*ring(100))
    row, plain = form([0.5, missing, 1, -2.5]), [0.5, np.nan, 1, -2.5]
    if model.__sklearn_tags__().input_tags.allow_nan:
        assert model.score_one(row) == model.score_one(plain)
        assert model.decision_function(pd.DataFrame([row])) == model.score_one(plain)
        assert model.learn_one(row, 1).n_samples_seen_ == 101
    else:
        with pytest.raises(ValueError, match="NaN in row 0, column 1"):
            model.learn_one(row, 1)
