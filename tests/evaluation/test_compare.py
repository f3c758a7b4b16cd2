"""`compare`: fair runs, honest intervals, and the pictures."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score, roc_auc_score

from koil import Detector, KOILClassifier, plot
from koil.datasets import make_stream
from koil.evaluation import compare as compare_on_all_cores
from koil.evaluation import rank
from koil.evaluation._workbench import runs
from koil.evaluation._workbench.intervals import RowLuck, find_influences
from koil.kernels import Gaussian
from koil.policies import Policy
from tests.evaluation.histories import FEATURES, payments
from tests.samples import ring


@pytest.fixture(autouse=True)
def few_snapshots(monkeypatch):
    monkeypatch.setattr(runs, "_N_SNAPSHOTS", 3)


def compare(streams="steady", **options):
    quick = {"n_runs": 2, "n_rows": 600, "budgets": [8], "n_jobs": 1}
    return compare_on_all_cores(streams, **quick | options)


class Nth(Policy):
    def __init__(self, n=0):
        self.n = n

    def evict(self, view):
        return min(self.n, view.size)


def test_the_auc_is_that_of_the_learners_own_scores(monkeypatch):
    monkeypatch.setattr("koil.evaluation._workbench.streams._SHARE_KEPT_IN_ORDER", 1)
    X, y = ring(600)
    model = KOILClassifier(kernel=Gaussian(0.5), budget=8)
    (result,) = compare((X, y), learners=[model], shuffle=False, scale=False, n_runs=1)
    scores = model.test_then_train(X, y)
    assert result.auc == pytest.approx(roc_auc_score(y, scores))
    assert result.average_precision == pytest.approx(average_precision_score(y, scores))
    assert (result.n_vectors, result.interval) == (16, None)
    assert result.rows_per_second > 0

    history = result.streams["stream 1"].history
    kept = history[history["n_seen"] == 600]
    assert_array_equal(X[kept["row"]], model.support_vectors_)
    assert_allclose(kept["weight"], model.dual_coef_[0])


@pytest.mark.parametrize("stream", ["drifting", ring(600)], ids=["drawn", "given"])
def test_candidates_get_the_same_rows_and_seeds(stream):
    comparison = compare(stream, policies=["rs++", "rs++", "fifo++", Nth()])
    first, again, fifo, twin = comparison
    assert (again.difference, again.interval) == (0, (0, 0))
    assert fifo.auc == twin.auc != first.auc
    assert len(set(*(stream.runs for stream in first.streams.values()))) == 2
    assert "identical" in str(comparison)


def test_results_depend_on_the_seed_alone():
    def auc(streams="steady", **options):
        return compare(streams, policies=[Nth(3)], **options)[0].streams["steady"].auc

    assert auc() == auc(["drifting", "steady"]) != auc(random_state=1)


@pytest.mark.parametrize(
    ("stream", "shuffle"),
    [("steady", True), (ring(300), True), (ring(300), False)],
    ids=["drawn", "shuffled", "in order"],
)
def test_copies_of_a_random_policy_seeded_apart_seldom_differ(stream, shuffle):
    verdicts = []
    for seed in range(20):
        twins = [KOILClassifier(policy="rs", random_state=2 * seed + i) for i in (0, 1)]
        options = {"n_runs": 3, "n_rows": 300, "shuffle": shuffle, "n_jobs": 1}
        _, twin = compare(stream, learners=twins, random_state=seed, **options)
        assert twin.difference != 0
        verdicts.append(twin.verdict)
    assert verdicts.count("unclear") >= 17


def test_a_real_difference_is_found():
    _, linear = compare(ring(600), kernels=["gaussian", "linear"], n_runs=5, budgets=[])
    assert linear.verdict == "worse"
    assert linear.interval[0] < linear.difference < linear.interval[1] < 0


def test_runs_in_order_are_not_all_one_run():
    _, other = compare(ring(600), policies=["fifo", "fifo++"], shuffle=False, n_runs=4)
    assert other.interval[1] - other.interval[0] > 0.01


def test_the_luck_of_the_rows_is_their_variance_over_new_samples():
    rng, positive = np.random.default_rng(0), np.arange(200) < 30
    differences, variances = [], []
    for _ in range(150):
        scores = positive + rng.standard_normal((2, 200))
        luck = RowLuck(positive, 2)
        for run, candidate in np.ndindex(2, 2):
            influences = find_influences(positive, scores[candidate])
            luck.add(run, candidate, np.arange(200), influences)
        first, second = (rank(positive, each) for each in scores)
        differences.append(
            [second.auc - first.auc, second.average_precision - first.average_precision]
        )
        variances.append(luck.variance(1))
    assert np.mean(variances, 0) == pytest.approx(np.var(differences, 0), rel=0.25)


def test_a_setting_applies_to_the_candidates_that_have_it():
    comparison = compare(
        policies={"rs": "rs", "nth": Nth()},
        budgets=np.array([4, 16]),
        settings={"policy__n": [1, 2], "kernel__gamma": [0.5]},
        n_runs=1,
    )
    assert [result.name for result in comparison] == [
        *("rs budget=4", "rs budget=16"),
        *(f"nth policy__n={n} budget={b}" for n in (1, 2) for b in (4, 16)),
    ]
    assert comparison[0].n_bytes < comparison[1].n_bytes
    assert json.loads(json.dumps(comparison[1].to_dict()))["budget"] == 16


def test_every_learner_takes_sparse_rows_and_any_kernel():
    X, y = ring(300)
    comparison = compare(
        {"sparse": (csr_array(X), np.array(["a", "b"])[y])},
        learners=["koil", "mkl", "bayesian"],
        kernels=[lambda A, B: np.exp(-cdist(A, B))],
        budgets=[30],
        n_runs=1,
    )
    assert all(result.auc > 0.6 for result in comparison)
    assert all(len(result.streams["sparse"].history) for result in comparison)


@pytest.mark.parametrize("delay", [0, "1d"])
def test_a_raw_table_is_ranked_as_a_detector_ranks_it(delay):
    frame = payments(2500)
    X, y = frame[FEATURES], frame["fraud"].map({0: "ok", 1: "bad"})
    model = Detector(positive="bad", random_state=0)
    truth = rank(y, model.test_then_train(X, y, delay=delay), positive="bad")
    options = {"n_rows": None, "budgets": [], "n_runs": 1, "delay": delay}
    (given,) = compare((X[::-1], y[::-1]), learners=[model], **options)
    assert given.in_detector
    assert given.auc == pytest.approx(truth.auc, abs=0.025)
    assert given.average_precision == pytest.approx(truth.average_precision, abs=0.06)
    usual = compare((X.to_dict("records"), y), positive="bad", **options)
    assert usual[0].auc == pytest.approx(given.auc, abs=0.01)
    assert ("1d late" if delay else "instant") in str(usual)
    assert "shuffled" not in str(usual)


def test_policies_and_settings_reach_into_a_detector():
    comparison = compare(
        "drifting",
        learners=[Detector("koil")],
        policies=["fifo++", Nth(), "rs"],
        settings={"memory_size": [10**6], "eta": [0.01]},
        delay=20,
        n_runs=1,
    )
    fifo, twin, other = comparison
    assert fifo.auc == twin.auc != other.auc
    assert fifo.n_vectors == 16


def test_progress_counts_every_run():
    calls = []
    compare(policies=["rs", "fifo"], progress=lambda *call: calls.append(call))
    assert calls == [(1, 4), (2, 4), (3, 4), (4, 4)]


def test_warnings_name_their_cause():
    with pytest.warns(UserWarning, match=r"gamma=1.* on steady: Every similarity"):
        compare(kernels=[Gaussian(1e9)])


def test_rows_sorted_by_class_must_be_shuffled():
    X, y = ring(300)
    with pytest.raises(ValueError, match="sorted by class"):
        compare((X[np.argsort(y)], np.sort(y)), shuffle=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": "rs"}, "a list of the values"),
        ({"settings": {"C": 1}}, "a list of the values"),
        ({"settings": {"C": []}}, "a list of the values"),
        ({"settings": {"policy__n": [1]}}, "No candidate has the parameter"),
        ({"settings": {"C": [-1]}}, "koil failed on steady. The parameter 'C'"),
        ({"kernels": [["linear", "gaussian"]]}, "'kernel' must be"),
        ({"streams": "very-rare", "n_rows": 20}, "one class only"),
        ({"streams": (np.eye(9), [0] * 7 + [1] * 2)}, "2 of its rarer class"),
        ({"streams": ["steady", "steady"]}, "given twice"),
        ({"streams": []}, "one or more"),
        ({"streams": np.eye(3)}, "one or more"),
        ({"streams": [np.eye(3)]}, "one or more"),
        ({"delay": 5, "detector": False}, "Only a Detector waits"),
        ({"learners": [Detector()], "scale": False}, "always scales"),
        ({"label": "y"}, "no file to read"),
    ],
)
def test_errors_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        compare(**options)


def test_the_bundled_streams_are_what_their_names_say():
    def positives(name):
        X, y = make_stream(name, n_rows=40_000, random_state=0)
        assert_array_equal(X, make_stream(name, n_rows=40_000, random_state=0)[0])
        moved = X[:8000][y[:8000] > 0].mean(0) - X[-8000:][y[-8000:] > 0].mean(0)
        return y > 0, np.linalg.norm(moved)

    (clean, still), (noisy, _) = positives("steady"), positives("noisy-labels")
    assert clean.mean() == pytest.approx(0.05, rel=0.1)
    assert np.mean(~clean[noisy]) == pytest.approx(0.25, rel=0.1)
    assert positives("very-rare")[0].mean() == pytest.approx(0.002, rel=0.3)
    assert positives("drifting")[1] > 3 * still


def test_the_pictures_show_the_results():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    comparison = compare(policies=["rs", "fifo"], budgets=[16, 4, None])
    lines = plot.auc_against_budget(comparison).lines
    assert [line.get_label() for line in lines] == ["rs", "fifo"]
    assert_allclose(
        lines[1].get_xydata().T, [[4, 16], [r.auc for r in comparison[4:2:-1]]]
    )
    assert len(plot.auc_along_stream(comparison).lines) == 6

    figure = plot.buffers_over_time(comparison[4:5])
    now, rows = figure.axes[0].collections[0].get_offsets().T
    assert len(rows) == 3 * 4
    assert ((now - rows > 0) & (now - rows < 100)).all()  # FIFO keeps the newest
    with pytest.raises(ValueError, match="one of 'steady'"):
        plot.buffers_over_time(comparison, "drifting")
    pyplot.close("all")


def test_the_asv_example_tracks_a_policy_in_a_detector():
    example = Path(__file__).parents[2] / "examples/compiled/benchmarks/plugins.py"
    tracked = runpy.run_path(str(example))["Weakest"]()
    tracked.policy = "least-loss"  # its own is compiled elsewhere
    assert 0 < tracked.track_error_in_a_detector("steady") < 0.6
