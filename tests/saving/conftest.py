import pytest

from koil import KOILClassifier
from tests.samples import ring


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.koil"


@pytest.fixture
def model():
    return KOILClassifier(budget=3, random_state=0).fit(*ring(60))
