import warnings

import pytest

from koil._records import InputWarning


@pytest.fixture(autouse=True)
def no_unexpected_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", InputWarning)
        yield
