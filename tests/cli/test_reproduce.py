"""`koil reproduce`, on small sets and a short range of settings."""

import gzip
import sys

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

from koil import KOILClassifier, tuning
from koil._cli import main
from koil._reproduce import experiments
from koil._reproduce.data import find_sets, read_published
from koil._reproduce.protocol import MAIN_VARIANT, Protocol, Variant
from koil.kernels import Gaussian
from tests.samples import ring

X, y = ring(120)
FOLDS = np.column_stack([np.arange(120) % 2, np.arange(120) // 2 % 2])


@pytest.fixture(autouse=True)
def short_ranges(monkeypatch, tmp_path):
    monkeypatch.setattr(tuning, "_PAPER_RANGE", (0.5, 8.0))
    monkeypatch.setattr(experiments, "BUDGETS", (10, 50))
    monkeypatch.setattr(experiments, "NEIGHBOURS", (1, 5))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    np.savez(tmp_path / "data/ring.npz", X=X, y=2 * y - 1, folds=FOLDS)
    return tmp_path / "data"


@pytest.fixture
def reproduce(capsys):
    def run(*arguments, status=0):
        assert main(["reproduce", "--jobs=1", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def row_under(heading, name, text):
    lines = text[text.index(heading) :].splitlines()
    line = next(line for line in lines if line.startswith(f"| {name} "))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def test_with_no_folder_it_writes_tables_and_figures(reproduce, tmp_path):
    output = reproduce("--sets", "Syn1")
    assert float(row_under("Table II:", "Syn1", output.out)[1].split()[0]) > 0.9
    assert "paper" not in output.out
    written = tmp_path / "reproduction"
    assert (written / "tables.md").read_text("utf-8") == output.out
    for name in ("boundary", "auc_stream", "auc_budget", "auc_n_neighbors"):
        assert (written / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert [data.name for data in find_sets(None, [], {})] == [
        f"Syn{i}" for i in "1234"
    ]


@pytest.mark.usefixtures("without_matplotlib")
def test_results_stand_beside_the_published_ones(reproduce, folder):
    (folder.parent / "published_settings.csv").write_text(
        "data,log2_C,log2_gamma\nring,2,-1\n"
    )
    (folder / "published_auc.csv").write_text(
        "data,method,mean,std\nring,koil_fifo++,0.7,0.1\nring,rbp,0.6,0.2\n"
    )
    output = reproduce(folder, "--sets=ring")

    model = KOILClassifier(C=4, kernel=Gaussian(gamma=0.5))
    tests = [column == fold for column in FOLDS.T for fold in (0, 1)]
    auc = [
        roc_auc_score(y[test], model.fit(X[~test], y[~test]).decision_function(X[test]))
        for test in tests
    ]
    expected = [f"{np.mean(auc):.3f} ± {np.std(auc, ddof=1):.3f}", "0.700 ± 0.100"]
    assert row_under("published settings", "ring", output.out) == expected
    assert row_under("baselines", "ring", output.out) == ["0.600 ± 0.200"]
    assert len(row_under("Table IV", "ring", output.out)) == 5
    assert "No figures were drawn" in output.err


@pytest.mark.usefixtures("without_matplotlib")
def test_an_interrupted_run_resumes(reproduce, folder, tmp_path, monkeypatch):
    unbroken = reproduce(folder, "--sets=ring", "-o", "unbroken").out
    tuned, calls = Protocol.tuned, []

    def interrupt_the_third(protocol, variant):
        calls.append(variant)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return tuned(protocol, variant)

    monkeypatch.setattr(Protocol, "tuned", interrupt_the_third)
    reproduce(folder, "--sets=ring", status=130)
    journal = tmp_path / "reproduction/runs.jsonl"
    journal.write_bytes(journal.read_bytes()[:-10])  # as a kill in mid-write leaves it
    assert reproduce(folder, "--sets=ring").out == unbroken
    assert len(calls) == 3 + 7
    assert "done earlier" in reproduce(folder, "--sets=ring").err

    np.savez(folder / "ring.npz", X=X / 2, y=y, folds=FOLDS)
    assert reproduce(folder, "--sets=ring").out != unbroken


def test_only_the_first_repeat_chooses_the_settings(folder, monkeypatch):
    (data,) = find_sets(folder, ["ring"], {})
    fit, tested = tuning.KOILSearchCV.fit, []

    def spy(search, *arguments):
        tested.extend(test.tolist() for _, test in search.cv)
        return fit(search, *arguments)

    monkeypatch.setattr(tuning.KOILSearchCV, "fit", spy)
    result = Protocol(data, exhaustive=False, n_jobs=1).tuned(MAIN_VARIANT)
    assert tested == [list(range(0, 120, 2)), list(range(1, 120, 2))]
    assert len(result["auc"]) == 4


def test_a_run_that_diverges_has_no_auc(folder):
    (data,) = find_sets(folder, ["ring"], {})
    variant, settings = Variant("koil", "fifo++", True), {"C": 1e9, "gamma": 0.25}
    result = Protocol(data, exhaustive=False, n_jobs=1).fixed(variant, settings)
    assert np.isnan(result["auc"]).any()


def test_libsvm_files_are_scaled_shuffled_and_folded(folder):
    order = np.argsort(y)
    with gzip.open(folder / "sorted.numer_scale.gz", "wb") as file:
        dump_svmlight_file(100 * X[order], 2 * y[order] - 1, file, zero_based=False)
    classes = np.where(y, 3, 1 + np.arange(120) % 2)
    dump_svmlight_file(X, classes, str(folder / "three"), zero_based=False)
    (folder / "README").write_text("Not data.")

    with pytest.raises(ValueError, match=r"three.*--positive NAME=LABEL\.$"):
        find_sets(folder, [], {})
    for data in find_sets(folder, ["sorted", "three"], {"three": "3"}):
        assert np.allclose([data.X.min(axis=0), data.X.max(axis=0)], [[0], [1]])
        assert data.y.sum() == y.sum()
        assert data.y[:60].any()
        assert len(data.splits()) == 20


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": X}, "not an archive of X and y"),
        ({"X": X, "y": y[1:]}, "a label y for each row"),
        ({"X": X * np.nan, "y": y}, "finite"),
        ({"X": X, "y": np.arange(120) % 3}, "--positive"),
        ({"X": X, "y": np.arange(120) < 2}, "5 rows of each class"),
        ({"X": X, "y": y, "folds": FOLDS[1:]}, "a row for each row"),
        ({"X": X, "y": y, "folds": y[:, None]}, "lacks a class"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_data_set_is_named(reproduce, folder, arrays, message):
    np.savez(folder / "bad.npz", **arrays)
    error = reproduce(folder, status=1).err
    assert "bad.npz" in error
    assert message in error


def test_other_mistakes_are_named(reproduce, folder, tmp_path):
    assert "no .npz or LIBSVM" in reproduce(tmp_path, status=1).err
    assert "--jobs" in reproduce("--jobs=0", status=1).err
    assert "absent" in reproduce("absent", status=1).err
    assert "among Syn1" in reproduce(folder, "--sets=rung", status=1).err
    (folder / "published_auc.csv").write_text("data,method,mean,std\nring,rbp,high,0\n")
    assert "published_auc.csv, line 2" in reproduce(folder, status=1).err
    (folder / "ring.libsvm").write_text("1 1:1\n")
    assert "a second data set" in reproduce(folder, status=1).err
    assert not (tmp_path / "reproduction").exists()


def test_the_published_settings_give_the_published_auc(data_folder):
    published, gaps = read_published(data_folder), []
    for data in find_sets(data_folder, ["sonar", "heart", "glass", "vowel"], {}):
        C, gamma = 2 ** np.array(published.settings[data.name,])
        protocol = Protocol(data, exhaustive=False, n_jobs=1)
        auc = protocol.fixed(MAIN_VARIANT, {"C": C, "gamma": gamma})["auc"]
        mean, deviation = published.auc[data.name, MAIN_VARIANT.key]
        gaps.append(abs(np.mean(auc) - mean) / deviation)
    assert max(gaps) < 1
