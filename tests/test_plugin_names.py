"""Plug-ins given by name, by file and by module."""

import pickle
import re
import sys
from pathlib import Path

import joblib
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import koil
from koil import BayesianKOILClassifier, KOILClassifier
from koil._cli import plugins
from koil._plugins import MissingPluginError
from koil.kernels import Laplacian
from tests.samples import ring

SOURCE = """
from __future__ import annotations
from dataclasses import dataclass
from koil.kernels import Gaussian
from koil.policies import FIFO, Policy, register_policy

@dataclass
class Note:
    text: str

class Nth(Policy):
    def __init__(self, n=0):
        self.n = n

    def evict(self, view):
        return min(self.n, view.size)

@register_policy("decorated")
class Decorated(FIFO):
    pass

class Bell(Gaussian):
    pass
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with forgetting("policy"), forgetting("kernel"):
        yield tmp_path
    sys.modules.pop("mine", None)


def forgetting(kind):
    return plugins.REGISTRIES[kind].unchanged()


def save(policy, path="model.koil"):
    model = KOILClassifier(policy=policy, budget=5).fit(*ring(100))
    model.save(path)
    return model


@pytest.mark.parametrize("spec", ["mine.py:Nth", "./mine.py:Nth", "mine:Nth"])
def test_a_class_with_no_decorator_can_be_saved(spec):
    model = save(plugins.make_plugin("policy", spec).set_params(n=2))
    loaded = koil.load("model.koil")
    assert loaded.policy.n == 2
    assert_array_equal(loaded.test_then_train(*ring()), model.test_then_train(*ring()))


def test_a_file_with_one_class_of_the_kind_needs_no_class_name():
    assert repr(plugins.make_plugin("kernel", "mine.py")) == "Bell()"


@pytest.mark.parametrize(
    ("spec", "advice"),
    [("mine.py:Nth", "--plugin mine.py:Nth,"), ("mine.py:Decorated", "--plugin file")],
)
def test_a_model_file_imports_nothing_and_the_error_says_what_to_pass(
    folder, spec, advice
):
    with forgetting("policy"):
        save(plugins.make_plugin("policy", spec))
    (folder / "mine.py").write_text(SOURCE + "open('imported', 'w').close()")
    with pytest.raises(ValueError, match="not registered") as caught:
        koil.load("model.koil")
    assert not (folder / "imported").exists()
    assert advice in plugins.plugin_advice(caught.value)

    plugins.load_plugins(["mine.py"])
    assert spec.endswith(type(koil.load("model.koil").policy).__name__)


def test_importing_the_module_is_enough_in_python():
    with forgetting("policy"):
        save(plugins.make_plugin("policy", "mine.py:Nth"))
    import mine

    assert type(koil.load("model.koil").policy) is mine.Nth


def test_a_missing_plugin_is_reported_from_a_worker():
    error = pickle.loads(pickle.dumps(MissingPluginError("kernel", "lab.kernels:Bell")))
    assert plugins.plugin_advice(error) == " Pass --plugin lab.kernels:Bell."
    assert plugins.plugin_advice(ValueError()) == ""


def test_a_class_from_a_file_goes_to_workers_and_back(folder):
    model = KOILClassifier(policy=plugins.make_plugin("policy", "mine.py:Nth"))
    (folder / "mine.py").unlink()
    fits = [joblib.delayed(model.fit)(*ring(400))]
    (fitted,) = joblib.Parallel(n_jobs=2)(fits)
    fitted.save("model.koil")
    assert type(fitted.policy) is type(model.policy)


def test_rivals_may_register_the_same_name(folder):
    (folder / "copy.py").write_text(SOURCE.replace("n=0", "n=3"))
    rivals = [plugins.make_rival("policy", f"{n}.py:Nth") for n in ("mine", "copy")]
    assert [rival.n for rival in rivals] == [0, 3]
    assert "decorated" not in plugins.REGISTRIES["policy"].names()
    assert hasattr(sys.modules["copy"], "deepcopy")


@pytest.mark.parametrize(
    ("spec", "parts"),
    [
        (r"C:\lab\mine.py:Nth", (r"C:\lab\mine.py", "Nth")),
        (r"C:\lab\mine.py", (r"C:\lab\mine.py", None)),
        ("C:mine.py", ("C:mine.py", None)),
        ("lab.mine:Nth", ("lab.mine", "Nth")),
    ],
)
def test_a_drive_letter_is_no_module(spec, parts):
    assert plugins._split(spec) == parts


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("lifo", r"'fifo\+\+'.*not 'lifo'"),
        ("absent.py:Nth", "No such file"),
        ("absent:Nth", "No module named 'absent'"),
        ("mine.py:Mth", "no policy Mth. It defines Nth, Decorated"),
        ("mine.py:Bell", "must subclass Policy"),
        ("mine.py", "Name one, as in mine.py:Decorated"),
        ("mine.pyx:Nth", "Build a compiled plug-in"),
        ("raises.py:Nth", r"ZeroDivisionError.*raises.py, line 2"),
        ("unparsed.py:Nth", r"SyntaxError.*unparsed.py, line 1"),
        ("needy.py:Nth", "default for each of its parameters"),
    ],
)
def test_errors_name_the_cause(folder, spec, message):
    (folder / "raises.py").write_text("\n1 / 0")
    (folder / "unparsed.py").write_text("class")
    (folder / "needy.py").write_text(SOURCE.replace("n=0", "n"))
    with pytest.raises((ValueError, ImportError, OSError), match=message):
        plugins.make_plugin("policy", spec)


def test_a_search_reaches_into_a_kernel_given_by_name():
    model = make_pipeline(StandardScaler(), KOILClassifier())
    grid = {"kernel": ["laplacian"], "kernel__gamma": [100.0, 1.0]}
    grid = {f"koilclassifier__{name}": values for name, values in grid.items()}
    found = GridSearchCV(model, grid, scoring="roc_auc", cv=2).fit(*ring(300))
    assert repr(found.best_estimator_[-1].kernel) == repr(Laplacian(gamma=1.0))
    assert model[-1].kernel == "gaussian"


def test_set_params_reaches_into_a_policy_given_by_name():
    plugins.load_plugins(["mine.py:Nth"])
    model = BayesianKOILClassifier(policy="mine:Nth").set_params(policy__n=4)
    assert repr(model.policy) == "Nth(n=4)"
    with pytest.raises(ValueError, match="Invalid parameter 'm'"):
        model.set_params(policy="fifo", policy__m=1)


def test_in_mid_stream_a_named_kernel_can_be_set_back():
    X, y = ring(100)
    model = KOILClassifier().fit(X, y).set_params(kernel__gamma=3)
    with pytest.raises(ValueError, match="kernel cannot change"):
        model.partial_fit(X, y)
    assert model.set_params(kernel__gamma=None).partial_fit(X, y).n_samples_seen_ == 200


@pytest.mark.parametrize("package", [koil.kernels, koil.policies], ids=["k", "p"])
def test_built_in_plugins_use_only_the_public_interface(package):
    folder = Path(package.__file__).parent
    sources = [*folder.glob("*.pyx"), *folder.glob("*.py")]
    machinery = {"__init__", "_base", "_check"}
    cimportable = re.findall(r"\w+", (folder / "__init__.pxd").read_text("utf-8"))
    public = {"import": package.__all__, "cimport": cimportable}
    statement = r"^\s*(?:from (\S+) )?(c?import) (\([^)]*\)|.*)"
    checked = 0
    for path in (path for path in sources if path.stem not in machinery):
        code = re.sub(r'(?s)""".*?"""|#[^\n]*', "", path.read_text("utf-8"))
        for module, verb, names in re.findall(statement, code, re.MULTILINE):
            if "koil" in module + names or module.startswith("."):
                assert module == package.__name__, path
                assert set(re.findall(r"\w+", names)) <= set(public[verb]), path
                checked += 1
        # No private hook, private field of a struct, or C header of koil's.
        assert not re.search(r"\._[a-z]|def _[a-z]|extern from|^include ", code), path
    assert checked >= 6
