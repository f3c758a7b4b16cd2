import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def usual_signals():
    """Under nohup or in the background, child processes would ignore these."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def data_folder():
    """The benchmark data, which is not ours to distribute."""
    folder = os.environ.get("KOIL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("KOIL_DATA does not name the folder of benchmark data")
    return Path(folder)
