import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """The benchmark data, which is not ours to distribute."""
    folder = os.environ.get("KOIL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("KOIL_DATA does not name the folder of benchmark data")
    return Path(folder)
