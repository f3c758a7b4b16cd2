"""Detectors saved from Python by every release still work. If not, mend the loader."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from koil import Detector
from koil._persistence.container import FORMAT
from tests.released.make_detectors import DETECTORS, MODELS, N_WAITING
from tests.released.make_trained import copy_model

PATHS = sorted(DETECTORS.glob("*.koil"))
each_model = pytest.mark.parametrize("old", PATHS, ids=lambda path: path.stem)


def test_every_model_is_there():
    wanted = {f"format-{n}-{name}" for n in range(2, FORMAT + 1) for name in MODELS}
    assert {path.stem for path in PATHS} == wanted


@each_model
def test_it_answers_as_it_did(old, tmp_path):
    detector = Detector.load(copy_model(old, tmp_path))
    expected = detector.metadata_
    scores = detector.decision_function(expected["records"])
    assert_allclose(scores, expected["scores"], atol=1e-9)
    probabilities = detector.predict_proba(expected["records"])[:, 1]
    assert_allclose(probabilities, expected["probabilities"], atol=1e-9)
    assert detector.threshold_ == expected["threshold"]


@each_model
def test_its_waiting_events_take_their_labels(old, tmp_path):
    detector = Detector.load(copy_model(old, tmp_path))
    expected = detector.metadata_
    assert detector.health()["waiting"] == N_WAITING
    assert set(detector.label(expected["ids"], expected["labels"])) == {"learned"}
    assert detector.health()["waiting"] == 0

    detector.save(tmp_path / "again.koil")
    again = Detector.load(tmp_path / "again.koil")
    assert_array_equal(
        again.decision_function(expected["records"]),
        detector.decision_function(expected["records"]),
    )
