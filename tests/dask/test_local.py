"""koil.dask with no client."""

import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import koil
import koil.dask
from koil import KOILClassifier
from tests.learners import each_learner
from tests.samples import ring, wide

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, y = ring(1200)
FRAME = pd.DataFrame(X, columns=list("abcd"), index=np.arange(1200) // 2 * 3)
FRAME["label"] = np.array(["ok", "fraud"])[y]


def fit(X=X, y=y, chunks=300, model=None, **options):
    model = model or KOILClassifier(budget=20, random_state=0)
    return koil.dask.fit(model, da.from_array(X, (chunks, 3)), y, **options)


def assert_same(a, b):
    assert_array_equal(a.decision_function(X), b.decision_function(X))


@each_learner
def test_the_result_is_an_ordinary_model_of_one_pass_quality(Learner, tmp_path):
    model = Learner(budget=30, random_state=0, n_jobs=2)
    fitted = fit(y=da.from_array(y, 500), model=model)
    assert not hasattr(model, "classes_")
    assert fitted.get_params() == model.get_params()
    assert fitted.n_samples_seen_ == len(y)
    X_new, y_new = ring(seed=1)
    merged, one_pass = (
        roc_auc_score(y_new, m.decision_function(X_new))
        for m in (fitted, model.fit(X, y))
    )
    assert merged > one_pass - 0.02
    fitted.set_params(budget=30).partial_fit(X, y).save(tmp_path / "model")
    assert_same(koil.load(tmp_path / "model"), fitted)


def test_it_is_the_merge_of_the_partitions():
    parts = np.split(np.arange(1200), 4)
    assert_same(
        fit(), koil.merge(KOILClassifier(budget=20).fit(X[p], y[p]) for p in parts)
    )


def test_the_seed_decides_and_the_scheduler_does_not():
    def seeded(seed):
        return fit(model=KOILClassifier(budget=9, shuffle=True, random_state=seed))

    with dask.config.set(scheduler="synchronous"):
        alone = seeded(0)
    assert_same(seeded(0), alone)
    assert not np.array_equal(seeded(1).dual_coef_, alone.dual_coef_)


@each_learner
def test_data_frames_keep_their_names_labels_and_index(Learner):
    frame = dd.from_pandas(FRAME, npartitions=3)
    features, rows = frame.drop(columns="label"), FRAME.drop(columns="label")
    model = koil.dask.fit(Learner(budget=9, shuffle=True), features, frame["label"])
    assert model.feature_names_in_.tolist() == list("abcd")
    assert model.classes_.tolist() == ["fraud", "ok"]
    for name in ("decision_function", "predict", "predict_proba"):
        if hasattr(model, name):
            answer = getattr(koil.dask, name)(model, features).compute()
            assert answer.index.equals(FRAME.index)
            assert_array_equal(answer.to_numpy(), getattr(model, name)(rows))
    scored = frame.assign(score=koil.dask.decision_function(model, features)).compute()
    assert_array_equal(scored["score"], model.decision_function(rows))
    with pytest.raises(ValueError, match="feature names"):
        koil.dask.predict(model, features[list("dcba")])


@each_learner
def test_columns_may_be_named(Learner):
    frame = dd.from_pandas(FRAME.assign(w=np.arange(1200) % 3), npartitions=3)
    model = Learner(budget=9, random_state=0)
    named = koil.dask.fit(model, frame, "label", sample_weight="w")
    given = koil.dask.fit(
        model, frame[list("abcd")], frame["label"], sample_weight=frame["w"]
    )
    rows = FRAME[list("abcd")]
    assert_array_equal(named.decision_function(rows), given.decision_function(rows))


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_columns_in_another_order_are_refused(name):
    frame = dd.from_pandas(FRAME.assign(w=1.0), npartitions=3)
    columns = {"y": frame["label"], "sample_weight": frame["w"]}
    columns[name] = columns[name].map_partitions(lambda part: part.iloc[::-1])
    with pytest.raises(ValueError, match=f"indexes of X and {name} differ"):
        koil.dask.fit(KOILClassifier(), frame[["a", "b"]], **columns)


def test_named_labels_stay_with_their_rows_after_a_shuffle():
    frame = dd.from_pandas(FRAME, npartitions=4).shuffle("c")
    model = koil.dask.fit(koil.BayesianKOILClassifier(budget=20), frame, "label")
    assert roc_auc_score(y, -model.decision_function(FRAME[list("abcd")])) > 0.85


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["no", "yes"]])
def test_probabilities_are_found_by_class_and_go_to_parquet(labels, tmp_path):
    rows = FRAME[list("abcd")]
    model = koil.BayesianKOILClassifier(budget=9).fit(rows, np.array(labels)[y])
    lazy = koil.dask.predict_proba(model, dd.from_pandas(rows, npartitions=2))
    assert lazy.compute().columns.tolist() == labels
    lazy.to_parquet(tmp_path)
    written = pd.read_parquet(tmp_path)
    assert written.columns.tolist() == list(map(str, labels))
    assert_array_equal(written, model.predict_proba(rows))


def test_weights_are_judged_over_all_partitions():
    with pytest.warns(UserWarning, match="sample_weight averages 50") as caught:
        fit(sample_weight=np.full(1200, 50))
    assert len(caught) == 1
    fit(sample_weight=np.repeat([0.1, 0.1, 0.1, 3.7], 300))


def test_labels_line_up_with_features_in_a_filtered_parquet_folder(tmp_path):
    dd.from_pandas(FRAME, npartitions=6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    frame = frame[frame["a"] < 1]
    model = koil.dask.fit(KOILClassifier(), frame[["b", "c"]], frame["label"])
    assert model.n_samples_seen_ == (X[:, 0] < 1).sum()
    scores = koil.dask.decision_function(model, frame[["b", "c"]])
    scored = frame.assign(score=scores).compute()
    assert_array_equal(scored["score"], model.decision_function(scored[["b", "c"]]))


@each_learner
def test_scoring_is_lazy_and_uses_the_model_as_it_was(Learner):
    model, loaded = Learner(budget=9).fit(X, y), []

    def load(block):
        loaded.append(len(block))
        return block

    rows = da.from_array(X, ((700, 0, 500), -1)).map_blocks(load, meta=X[:0])
    names = [
        n
        for n in ("decision_function", "predict", "predict_proba")
        if hasattr(model, n)
    ]
    lazy = [getattr(koil.dask, name)(model, rows) for name in names]
    expected = [getattr(model, name)(X) for name in names]
    assert not loaded
    model.partial_fit(X, 1 - y)
    for answer, wanted in zip(lazy, expected, strict=True):
        assert (answer.shape, answer.dtype) == (wanted.shape, wanted.dtype)
        assert_array_equal(answer.compute(), wanted)


def test_sparse_chunks_and_chunks_of_unknown_length():
    X, y = wide()
    rows, labels = da.from_array(X, (100, -1)), da.from_array(y, 100)
    sparse = rows.map_blocks(csr_matrix)
    model = koil.dask.fit(KOILClassifier(shuffle=True), sparse, labels)
    assert model.support_vectors_.format == "csr"
    scores = koil.dask.decision_function(model, sparse).compute()
    assert_array_equal(scores, model.decision_function(X))
    keep = rows[:, 5] == 0
    model = koil.dask.fit(KOILClassifier(), rows[keep], labels[keep])
    assert model.n_samples_seen_ == len(koil.dask.predict(model, rows[keep]).compute())


@each_learner
def test_empty_and_one_class_partitions(Learner):
    model = fit(chunks=(0, 1, 1, 598, 0, 0, 600, 0), model=Learner(budget=9))
    assert model.n_samples_seen_ == len(y)
    assert roc_auc_score(y, model.decision_function(X)) > 0.8


def test_rows_of_weight_zero_are_skipped():
    weights = np.arange(1200) % 2
    assert_same(fit(sample_weight=weights), fit(X[1::2], y[1::2], chunks=150))


def test_partitions_split_by_class_are_refused():
    order = np.argsort(y)
    with pytest.raises(ValueError, match=r"split by class.*Shuffle"):
        fit(X[order], y[order], chunks=((y == 0).sum(), (y == 1).sum()))
    with pytest.raises(ValueError, match="most have no row of 1"):
        fit(X[order], y[order])
    model = fit(X[order], y[order], model=koil.BayesianKOILClassifier(random_state=0))
    assert roc_auc_score(y, model.decision_function(X)) > 0.85


@each_learner
def test_a_partition_sorted_by_class_is_shuffled(Learner):
    order = np.lexsort([y, np.arange(1200) // 300])
    model = fit(X[order], y[order], model=Learner(budget=20, random_state=0))
    assert roc_auc_score(y, model.decision_function(X)) > 0.85


def test_a_class_with_no_row_draws_a_warning():
    with pytest.warns(UserWarning, match="No row is of the class 1"):
        fit(y=0 * y, classes=[0, 1])


def test_a_rare_class_that_misses_partitions_by_chance_draws_none():
    rare = np.random.default_rng(0).permutation(1200) < 12
    assert (rare.reshape(30, 40).sum(axis=1) == 0).mean() > 0.6
    with warnings.catch_warnings(record=True) as caught:
        fit(y=rare, chunks=40)
    assert not caught


def test_bad_input_is_named():
    model, rows = KOILClassifier(), da.from_array(X, (300, -1))
    frame = dd.from_pandas(FRAME, npartitions=3)
    holed = X.copy()
    holed[650, 2] = np.inf
    for error, message, arguments in [
        (TypeError, "koil's models", ("koil", rows, y)),
        (TypeError, "Dask array or DataFrame, not ndarray", (model, X, y)),
        (TypeError, "y must be a Dask array or Series", (model, frame, y)),
        (ValueError, "two dimensions", (model, rows[:, 0], y)),
        (ValueError, "one column", (model, frame, frame)),
        (ValueError, "'outcome' names no column", (model, frame, "outcome")),
        (ValueError, "1200 rows, but y has 5", (model, rows, y[:5])),
        (ValueError, "4 partitions, but y has 3", (model, rows, frame["label"])),
        (ValueError, "Only binary", (model, rows, np.arange(1200))),
        (ValueError, "missing label", (model, rows, np.where(y, np.nan, 0))),
        (ValueError, "'C' must be", (KOILClassifier(C=-1), rows, y)),
        (ValueError, "partition 2.*row 50", (model, da.from_array(holed, 300), y)),
    ]:
        with pytest.raises(error, match=message):
            koil.dask.fit(*arguments)
    with pytest.raises(ValueError, match="no rows"):
        koil.dask.fit(model, rows[:0], y[:0], classes=[0, 1])
    with pytest.raises(NotFittedError):
        koil.dask.predict(model, rows)
    with pytest.raises(ValueError, match="3 features"):
        koil.dask.predict(model.fit(X, y), rows[:, :3])
