"""Plug-ins compiled out of tree, against the koil that is installed."""

import importlib
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import koil
from koil import KOILClassifier
from koil.kernels import check_kernel
from koil.policies import Policy, check_policy
from tests.learners import each_learner, with_kernel
from tests.samples import ring

EXAMPLES = Path(__file__).parent.parent / "examples"

# One worker builds for all of these tests.
pytestmark = pytest.mark.xdist_group("compiled plug-ins")


def python(*arguments, cwd, path=()):
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join([*map(str, path), koil.get_include()]),
        "CFLAGS": "-O0 -g0",
    }
    return subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=env, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The example package and the faulty plug-ins, with their entry points."""
    folder = tmp_path_factory.mktemp("plugins")
    shutil.copytree(EXAMPLES / "compiled", folder, dirs_exist_ok=True)
    shutil.copy(Path(__file__).parent / "compiled" / "faulty.pyx", folder)
    result = python("setup.py", "egg_info", "build_ext", "--inplace", cwd=folder)
    assert result.returncode == 0, result.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder


@pytest.fixture
def faulty(built):
    return importlib.import_module("faulty")


@pytest.mark.parametrize("example", ["python_policy.py", "python_kernel.py"])
def test_python_examples_run(example, capsys):
    runpy.run_path(str(EXAMPLES / example), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > 0.9


def test_entry_points_give_names_with_no_import(built, tmp_path):
    script = (
        "from koil.kernels import check_kernel; from koil.policies import check_policy;"
        "check_policy('weakest'); check_kernel('cauchy')"
    )
    result = python("-c", script, cwd=tmp_path, path=[built])
    assert result.returncode == 0, result.stderr


def test_the_example_packages_benchmarks_run(built):
    suite = runpy.run_path(str(built / "benchmarks" / "plugins.py"))
    for benchmark in (suite["Weakest"](), suite["Cauchy"]()):
        benchmark.setup("steady")
        benchmark.time_fit("steady")
        assert benchmark.track_error("steady") < 0.3


class WeakestInPython(Policy):
    def evict(self, view):
        return np.abs(view.weights).argmin()


@each_learner
def test_compiled_examples_match_their_python_twins(built, Learner):
    X, y = ring(300)
    compiled = with_kernel(Learner, "cauchy", policy="weakest")
    twin = with_kernel(
        Learner, lambda A, B: 1 / (1 + cdist(A, B) ** 2), policy=WeakestInPython()
    )
    for model in (compiled, twin):
        model.set_params(budget=15, random_state=0).fit(X, y)
    assert_allclose(compiled.decision_function(X), twin.decision_function(X), atol=1e-7)


def test_a_plugin_built_for_another_interface_is_refused(built, tmp_path):
    (module,) = (p for p in built.glob("weakest_policy.*") if p.suffix != ".pyx")
    stale = module.read_bytes().replace(b"PluginInterface1", b"PluginInterface0")
    (tmp_path / module.name).write_bytes(stale)
    result = python("-c", "import weakest_policy", cwd=tmp_path)
    if sys.platform != "darwin":  # which refuses a changed binary by itself
        assert "Rebuild the plug-in" in result.stderr
    assert result.returncode != 0


def test_the_compiled_base_must_come_first(faulty):
    with pytest.raises(TypeError, match="compiled base AsksTooFar first"):
        type("Backwards", (Policy, faulty.AsksTooFar), {})


@pytest.mark.parametrize(
    ("leaves", "inherits"), [(-1, 1), (-2, 1), (6, 1), (2**60, 1), (0, 0), (0, -1)]
)
def test_a_compiled_answer_out_of_range(faulty, leaves, inherits):
    X, y = ring()
    model = KOILClassifier(policy=faulty.Answers(leaves, inherits), budget=5)
    with pytest.raises(ValueError, match=r"Answers\.\w+ must return .* 0 to 5"):
        model.fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()


def test_a_compiled_question_out_of_range(faulty):
    with pytest.raises(IndexError, match="0 to 5, not 6"):
        KOILClassifier(policy=faulty.AsksTooFar(), budget=5).fit(*ring())


def test_a_compiled_policy_reads_vectors_and_ages(faulty):
    class Twin(Policy):
        def evict(self, view):
            return view.size if view.vectors[-1, 0] < 0 else 0

    X, y = ring()
    check_policy(faulty.OldestUnlessNewcomerIsNegative())
    assert_array_equal(
        *(
            KOILClassifier(policy=policy, budget=5).test_then_train(X, y)
            for policy in (faulty.OldestUnlessNewcomerIsNegative(), Twin())
        )
    )


@each_learner
@pytest.mark.filterwarnings("ignore:.*dropped")
def test_nan_from_a_compiled_kernel_is_an_error(faulty, Learner):
    with pytest.raises(ValueError, match=r"NaN|overflow|diverged"):
        with_kernel(Learner, faulty.NotANumber(), random_state=0).fit(*ring())


def test_check_kernel_finds_a_kernel_that_forgets_sparse_rows(faulty):
    with pytest.raises(AssertionError, match=r"diagonal|sparse rows"):
        check_kernel(faulty.LastFeature())
