"""koil.dask on raw frames."""

import warnings
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import koil
import koil.dask
import koil.io
from koil import Detector, KOILClassifier
from koil.datasets import payment_stream
from tests.released.make_trained import TRAINED, input_path, run, score
from tests.samples import ring, wide

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def payments(n_rows, seed=0):
    """Fraud comes from a few of many shops, with large amounts and telling notes."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(n_rows) < 0.1
    shop = np.where(fraud & (rng.random(n_rows) < 0.7), 10, 300)
    return pd.DataFrame(
        {
            "shop": [f"s{number}" for number in rng.integers(shop)],
            "amount": rng.lognormal(3 + 0.5 * fraud, 1),
            "when": pd.to_datetime(rng.integers(10**7, size=n_rows), unit="s"),
            "label": np.where(fraud, "fraud", "ok"),
        }
    )


TRAIN, TEST = payments(4000), payments(1000, seed=1)
ROWS = TEST.drop(columns="label")


def fit(frame=TRAIN, npartitions=4, model=None, **options):
    model = model or Detector(positive="fraud", random_state=0)
    return koil.dask.fit(model, dd.from_pandas(frame, npartitions), "label", **options)


def auc(model):
    return roc_auc_score(TEST["label"] == "ok", model.decision_function(ROWS))


@pytest.fixture(scope="module")
def fitted():
    return fit()


LEARNERS = ["bayesian", KOILClassifier(budget=30)]


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_result_ranks_like_one_pass(learner):
    # One sample's loss swings by 0.03 either way with buffers this small.
    model, losses = Detector(learner, positive="fraud", random_state=0), []
    for frame in (TRAIN, payments(4000, seed=2), payments(4000, seed=3)):
        merged = fit(frame, model=model)
        whole = clone(model).fit(frame.drop(columns="label"), frame["label"])
        losses.append(auc(whole) - auc(merged))
    assert np.mean(losses) < 0.03


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_result_is_an_ordinary_detector(learner, tmp_path):
    model = Detector(learner, positive="fraud", random_state=0)
    merged = fit(model=model)
    assert not hasattr(model, "classes_")
    assert repr(merged) == repr(model)
    assert merged.n_samples_seen_ == len(TRAIN)
    model.fit(TRAIN.drop(columns="label"), TRAIN["label"])
    assert merged.columns_ == model.columns_
    merged.partial_fit(ROWS, TEST["label"]).save(tmp_path / "model")
    assert auc(Detector.load(tmp_path / "model")) == auc(merged)


def test_the_result_takes_columns_by_name(fitted):
    assert fitted.feature_names_in_.tolist() == ROWS.columns.tolist()
    backwards = fitted.decision_function(ROWS.iloc[:, ::-1])
    assert_array_equal(backwards, fitted.decision_function(ROWS))


def test_the_scheduler_does_not_matter(fitted):
    with dask.config.set(scheduler="synchronous"):
        alone = fit(classes=["ok", "fraud"])
    assert_array_equal(alone.decision_function(ROWS), fitted.decision_function(ROWS))


@pytest.mark.parametrize("name", ["decision_function", "predict", "predict_proba"])
def test_lazy_answers_are_the_detectors_own(fitted, name):
    lazy = getattr(koil.dask, name)(fitted, dd.from_pandas(ROWS, npartitions=3))
    assert_array_equal(lazy.compute().to_numpy(), getattr(fitted, name)(ROWS))


def test_partitions_that_would_guess_otherwise_alone():
    frame = TRAIN[:2600].assign(code=np.where(np.arange(2600) < 2500, "a7", "12"))
    frame.loc[2500:, ["amount", "label"]] = np.nan, "ok"
    parts = [frame[:0], frame[:700], frame[700:2500], frame[:0], frame[2500:]]
    lazy = dd.from_map(lambda i: parts[i], range(5), meta=frame[:0])
    merged = koil.dask.fit(Detector(positive="fraud"), lazy, "label")
    assert merged.n_samples_seen_ == 2600
    assert merged.classes_.tolist() == ["fraud", "ok"]


def test_the_rarer_label_is_judged_over_all_partitions():
    is_early = (TRAIN.index < 2000) & (TRAIN.index % 5 < 3)
    with pytest.warns(UserWarning) as caught:
        fit(TRAIN.assign(label=np.where(is_early, "fraud", "ok")), 2, model=Detector())
    assert "'fraud' is taken as the positive" in str(caught[0].message)


def test_one_partition_gives_the_bits_of_one_pass():
    model = Detector(positive="fraud", random_state=0)
    model.fit(TRAIN.drop(columns="label"), TRAIN["label"])
    alone = fit(npartitions=1)
    assert_array_equal(alone.decision_function(ROWS), model.decision_function(ROWS))


def test_decimals_are_the_numbers_that_they_spell():
    frame = TRAIN.round({"amount": 2})
    exact = frame.assign(amount=[Decimal(str(amount)) for amount in frame["amount"]])
    scores = [fit(table).decision_function(ROWS) for table in (frame, exact)]
    assert_array_equal(*scores)


@pytest.mark.parametrize("way", ["pandas", "parquet"])
def test_structs_are_read_by_their_fields(way, fitted, tmp_path):
    nested = pd.DataFrame({"label": TRAIN["label"]})
    nested["after"] = TRAIN[["shop", "amount"]].to_dict("records")
    lazy = dd.from_pandas(nested, npartitions=2)
    if way == "parquet":
        for i in range(2):
            nested[2000 * i :][:2000].to_parquet(tmp_path / f"{i}.parquet")
        lazy = dd.read_parquet(tmp_path)
    model = koil.dask.fit(Detector(positive="fraud"), lazy, "label")
    assert model.columns_ == {"after.shop": "category", "after.amount": "number"}
    scores = koil.dask.decision_function(model, lazy[["after"]]).compute()
    assert_array_equal(scores, model.decision_function(nested[["after"]]))


def test_structs_that_dask_has_spoilt_are_refused():
    frame = TRAIN.assign(after=[{"sum": Decimal(1)}] * len(TRAIN))
    with pytest.raises(ValueError, match=r"'after'.*convert-string"):
        fit(frame)


def test_a_field_that_only_later_partitions_fill_is_learned():
    def with_device(frame):
        return frame.assign(device=np.where(frame["label"] == "fraud", "emu", "phone"))

    frame = with_device(TRAIN)
    frame.loc[:2399, "device"] = None
    merged, rows = fit(frame, 5), with_device(TEST).drop(columns="label")
    assert merged.columns_["device"] == "category"
    assert roc_auc_score(TEST["label"] == "ok", merged.decision_function(rows)) > 0.97


def test_whole_numbers_that_turn_into_codes_in_one_partition():
    frame = TRAIN.assign(shop=TRAIN["shop"].str[1:])
    frame.loc[2400:3199, "shop"] = TRAIN["shop"]
    merged = fit(frame, 5)
    assert auc(merged) > 0.7
    assert merged.n_samples_seen_ == len(frame)


def test_the_newest_rows_may_come_first():
    records, y = next(payment_stream(batch_size=15_000, random_state=0))
    frame = pd.DataFrame(records).assign(label=np.where(y, "fraud", "ok"))
    past, future = frame[:12_000], frame[12_000:].drop(columns="label")
    forwards, backwards = (
        roc_auc_score(1 - y[12_000:], fit(rows, 3).decision_function(future))
        for rows in (past, past[::-1].reset_index(drop=True))
    )
    assert backwards > forwards - 0.01


def test_weights_count_in_any_unit_and_between_partitions():
    frame = TRAIN[:1200].assign(w=np.repeat([1.0, 4.0], 600))
    light, heavy, even = (
        fit(frame.assign(w=w), 2, sample_weight="w").decision_function(ROWS)
        for w in (frame["w"], 2**20 * frame["w"], 1.0)
    )
    assert_array_equal(light, heavy)
    assert not np.allclose(light, even, atol=0.01)


@pytest.mark.parametrize("sparse", [False, True])
def test_arrays(sparse):
    X, y = wide(600) if sparse else ring(600)
    rows = da.from_array(X, (300, -1))
    rows = rows.map_blocks(csr_matrix) if sparse else rows
    merged = koil.dask.fit(Detector(), rows, y)
    scores = koil.dask.decision_function(merged, rows).compute()
    assert_array_equal(scores, merged.decision_function(rows.compute()))
    assert roc_auc_score(y, scores) > 0.7


def test_bad_input_is_named(fitted):
    frame = TRAIN.astype({"label": object})
    frame.loc[3500, "label"] = None
    with pytest.raises(ValueError, match=r"partition 3.*missing label in row 500"):
        fit(frame)
    frame.loc[3500, "label"] = "unsure"
    with pytest.raises(ValueError, match=r"^The label 'unsure' is neither"):
        fit(frame)
    with pytest.raises(ValueError, match=r"partition 3.*'unsure'"):
        fit(frame, classes=["ok", "fraud"])
    with pytest.raises(ValueError, match="no rows"):
        fit(TRAIN[:0])
    with pytest.raises(NotFittedError):
        koil.dask.predict(Detector(), dd.from_pandas(ROWS, npartitions=1))


@pytest.mark.parametrize("name", ["format-1-csv-bayesian", "format-1-csv-koil", "new"])
def test_a_model_from_the_command_gives_the_commands_scores(name, tmp_path):
    warnings.simplefilter("ignore", koil.io.InputWarning)
    path = TRAINED / f"{name}.koil"
    if name == "new":
        path, options = tmp_path / name, "--label outcome --positive fraud --id ref"
        run("train", input_path("first", "csv"), "-o", path, *options.split())
    frame = dd.from_pandas(pd.read_csv(input_path("next", "csv")), npartitions=2)
    scores = koil.dask.decision_function(koil.load(path), frame).compute()
    # They rise towards "ok", which sorts last, and the command's towards "fraud".
    assert_allclose(-scores, score(path, "csv")["score"], atol=1e-9)


@pytest.mark.parametrize("classes", [None, TRAIN["label"].unique().tolist()])
def test_rows_sorted_by_class_are_refused_though_a_partition_has_both(classes):
    with pytest.raises(ValueError, match="split by class"):
        fit(TRAIN.sort_values("label", ignore_index=True), classes=classes)
