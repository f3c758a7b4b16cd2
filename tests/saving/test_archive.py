"""Files from earlier releases still load. If this fails, mend the loader."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import koil
from koil._persistence.container import FORMAT
from tests.learners import each_learner
from tests.saving.make_archive import ARCHIVE, archive_path, as_input


@each_learner
@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_the_archive_covers_every_learner(Learner, form, format):
    assert type(koil.load(archive_path(Learner, form, format))) is Learner


@pytest.mark.parametrize("old", sorted(ARCHIVE.glob("*.koil")), ids=lambda p: p.stem)
def test_an_archived_model_scores_as_it_did_and_learns_on(old, path):
    model = koil.load(old)
    expected, n_seen = model.metadata_, model.n_samples_seen_
    X, y = as_input(np.array(expected["rows"]), expected["form"]), expected["labels"]
    assert_allclose(model.decision_function(X), expected["scores"], atol=1e-9)

    model.partial_fit(X, y).save(path)
    assert model.n_samples_seen_ == n_seen + len(y)
    assert_array_equal(
        koil.load(path).test_then_train(X, y), model.test_then_train(X, y)
    )
