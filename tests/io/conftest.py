import pytest

SHORT_SAMPLE = 4


@pytest.fixture
def short_sample(monkeypatch):
    """Learn schemas from four rows, so that a small file has a "far down"."""
    monkeypatch.setattr("koil.io._batches.SAMPLE_ROWS", SHORT_SAMPLE)
    monkeypatch.setattr("koil.io._libsvm.SAMPLE_ROWS", SHORT_SAMPLE)
