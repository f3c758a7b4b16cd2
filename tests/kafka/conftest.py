import pytest

from tests.kafka.cluster import Cluster
from tests.serve.conftest import model, start, trained

__all__ = ["model", "start", "trained"]


@pytest.fixture
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.close()


@pytest.fixture
def stream(cluster, start, model):
    """Starts `koil stream` on the cluster's topics."""

    def stream(*flags, model=model, labels=True, **options):
        topics = ["--events", cluster.events, "--verdicts", cluster.verdicts]
        topics += ["--labels", cluster.labels] if labels else []
        flags = "--brokers", cluster.brokers, *topics, *map(str, flags)
        return start(model, *flags, command="stream", **options)

    return stream
