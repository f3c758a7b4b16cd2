"""Detectors that were saved with events in every state open whole."""

import pytest
from numpy.testing import assert_allclose

from koil import Detector, EventWarning
from tests.released.make_busy import BUSY, ids, rows
from tests.released.make_trained import copy_model

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("saves_again", [False, True])
@pytest.mark.parametrize("old", sorted(BUSY.glob("*.koil")), ids=lambda path: path.stem)
def test_it_goes_on_where_it_stopped(old, saves_again, tmp_path):
    detector, kind = (
        Detector.load(path := copy_model(old, tmp_path)),
        old.stem.split("-")[2],
    )
    if saves_again:
        detector.save(path)
        detector = Detector.load(path)
    expected, health = detector.metadata_, detector.health()
    scores = detector.decision_function(rows(kind, 5000, 5020)[0])
    assert_allclose(scores, expected.pop("scores"), atol=1e-9)
    assert expected.items() <= health.items()
    assert health["held"] > 0
    assert detector.negative_after is None

    first = health["observed"] - 60 - 300 * (kind == "unscaled")
    with pytest.warns(EventWarning, match="observed before"):
        detector.observe(rows(kind, first, first + 60)[0], id=ids(0, 60))
    assert detector.health()["observed"] == health["observed"]
    assert detector.label([*ids(0, 1), *ids(39, 40)], [0, 1]) == ["repeated"] * 2
    corrected = "too late" if "format-2" in old.name else "corrected"
    assert detector.label(ids(1, 2), 1) == [corrected]
    assert set(detector.label(ids(10, 30) + ids(40, 60), 0)) <= {"learned", "held"}
    detector.partial_fit(*rows(kind, 2200, 4200))
    assert detector.health()["waiting"] == 0
    assert detector.n_samples_seen_ == health["observed"] + 2000
