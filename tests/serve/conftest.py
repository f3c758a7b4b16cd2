import shutil

import pytest

from koil import Detector
from tests.serve.servers import LABELS, N_TRAINED, RECORDS, Server


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The positive label sorts first, so that a score of the wrong sign shows."""
    detector = Detector(
        positive="fraud", alert_rate=0.05, memory_size=200_000, random_state=0
    )
    detector.fit(RECORDS[:N_TRAINED], LABELS[:N_TRAINED])
    path = tmp_path_factory.mktemp("trained") / "model.koil"
    detector.save(path, metadata={"owner": "risk"})
    return path


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copy(trained, tmp_path / "model.koil")


@pytest.fixture
def start():
    """Starts real servers, and kills those that the test leaves running."""
    servers = []

    def start(*args, **options):
        servers.append(Server(*args, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
