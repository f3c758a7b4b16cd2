"""koil.dask on two worker processes, on loopback."""

import os

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import koil
import koil.dask
from koil import KOILClassifier
from koil.policies import FIFOPlusPlus
from tests.learners import each_learner, with_kernel
from tests.samples import ring

X, y = ring(750)
ROWS = da.from_array(X, (150, -1))

# One cluster serves all of these tests.
pytestmark = pytest.mark.xdist_group("cluster")

# As a script or a notebook would define them: no worker can import these.
PLUGINS = """
import numpy as np
from koil.kernels import Kernel, register_kernel
from koil.policies import Policy, register_policy

@register_policy("test-dask-weakest")
class Weakest(Policy):
    def evict(self, view):
        return int(np.argmin(np.abs(view.weights)))

@register_kernel("test-dask-cauchy")
class Cauchy(Kernel):
    def __call__(self, X, Y):
        return 1 / (1 + ((X[:, None] - Y) ** 2).sum(axis=2))
"""


class Fatal(FIFOPlusPlus):
    """Kills its own process, once, in the middle of a partition."""

    def __init__(self, marker=None):
        self.marker = marker

    def evict(self, view):
        if view.n_seen == 60 and self.marker is not None:
            try:
                with open(self.marker, "x") as file:
                    file.write(str(os.getpid()))
            except FileExistsError:
                return 0
            os._exit(1)
        return 0


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
    )
    with cluster, Client(cluster) as client:
        yield client


def assert_as_without_a_cluster(fitted, model):
    with dask.config.set(scheduler="synchronous"):
        expected = koil.dask.fit(model, ROWS, y)
    scores = koil.dask.decision_function(fitted, ROWS).compute()
    assert_array_equal(scores, expected.decision_function(X))
    assert_array_equal(*(m.test_then_train(X[:99], y[:99]) for m in (fitted, expected)))


@each_learner
def test_any_number_of_workers_gives_the_same_model(client, Learner):
    model = Learner(budget=10, policy="rs++", shuffle=True, random_state=0)
    assert_as_without_a_cluster(koil.dask.fit(model, ROWS, y), model)
    with dask.annotate(workers=[min(client.nthreads())]):
        on_one = koil.dask.fit(model, ROWS, y)
    assert_as_without_a_cluster(on_one, model)


@each_learner
@pytest.mark.parametrize("by_name", [False, True])
def test_plugins_that_only_the_client_knows(client, Learner, by_name, tmp_path):
    main = {"__name__": "__main__"}
    exec(PLUGINS, main)
    kernel = "test-dask-cauchy" if by_name else main["Cauchy"]()
    policy = "test-dask-weakest" if by_name else main["Weakest"]()
    model = with_kernel(Learner, kernel, policy=policy, budget=10, random_state=0)
    koil.dask.fit(model, ROWS, y).save(tmp_path / "model")
    fitted = koil.load(tmp_path / "model")
    assert repr(fitted) == repr(model)
    assert_as_without_a_cluster(fitted, model)


def test_a_function_as_kernel_travels(client):
    model = KOILClassifier(kernel=lambda X, Y: np.tanh(X) @ np.tanh(Y).T, budget=10)
    assert_as_without_a_cluster(koil.dask.fit(model, ROWS, y), model)


def test_errors_come_back_from_workers(client):
    with pytest.raises(ValueError, match="'eta' must be"):
        koil.dask.fit(KOILClassifier(eta=2), ROWS, y)


def test_a_worker_killed_in_mid_fit_changes_nothing(client, tmp_path):
    def make(marker):
        policy = Fatal(marker)
        return KOILClassifier(policy=policy, budget=10, shuffle=True, random_state=0)

    workers = set(client.run(os.getpid).values())
    fitted = koil.dask.fit(make(str(tmp_path / "killed")), ROWS, y)
    victim = int((tmp_path / "killed").read_text())
    assert victim in workers
    assert_as_without_a_cluster(fitted, make(None))
    client.wait_for_workers(2, timeout=60)
    assert victim not in client.run(os.getpid).values()


def test_a_detector_is_the_same_as_without_a_cluster(client):
    model = koil.Detector(KOILClassifier(budget=9), alert_rate=0.1, random_state=0)
    assert_as_without_a_cluster(koil.dask.fit(model, ROWS, y), model)
