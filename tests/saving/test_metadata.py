"""What `koil train` saved with a model survives whatever users do to `metadata_`."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.base import clone

import koil
from koil._persistence.sections import read_sections, write_sections
from tests.released.make_interface import FOLDER

OWN = "feature_encoding", "command_line"


@pytest.fixture(params=["csv-bayesian", "csv-koil", "libsvm-mkl"])
def trained(request):
    return koil.load(FOLDER / "trained" / f"format-1-{request.param}.koil")


@pytest.mark.parametrize(
    "passed_on", [copy.copy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_new_metadata_goes_beside_koils_own(trained, passed_on, path):
    own = copy.deepcopy(trained.metadata_)
    assert tuple(own) == OWN
    trained = passed_on(trained)
    trained.metadata_.clear()
    trained.save(path, metadata={"site": 1})
    assert koil.load(path).metadata_ == trained.metadata_ == own | {"site": 1}
    sections = read_sections(path, dict)
    assert sections["metadata"] == {"site": 1}
    assert {name: sections[name] for name in OWN} == own


def test_changes_to_koils_own_are_left_out_with_a_warning(trained, path):
    own = copy.deepcopy(trained.metadata_)
    trained.metadata_["feature_encoding"]["schema"].clear()
    with pytest.warns(UserWarning, match="'feature_encoding' is koil's own"):
        trained.save(path)
    assert koil.load(path).metadata_ == own
    with pytest.warns(UserWarning, match="'command_line' is koil's own"):
        trained.save(path, metadata={"command_line": "python train.py"})
    assert koil.load(path).metadata_ == trained.metadata_ == own


def test_a_merge_keeps_koils_own(trained, path):
    own = copy.deepcopy(trained.metadata_)
    del trained.metadata_
    koil.merge([trained]).save(path, metadata={})
    assert koil.load(path).metadata_ == own


def test_a_new_model_may_take_over_the_metadata_of_an_old_one(trained, path):
    new = clone(trained).fit(np.eye(2, trained.n_features_in_), [0, 1])
    new.save(path, metadata=trained.metadata_)
    new.save(path, metadata={})
    assert koil.load(path).metadata_ == trained.metadata_


def test_the_same_names_are_the_users_in_a_model_from_python(model, path):
    for metadata in (dict.fromkeys(OWN, "mine"), {}):
        model.save(path, metadata=metadata)
        assert koil.load(path).metadata_ == metadata


def test_sections_need_no_learner(path):
    write_sections(path, {"counts": np.arange(3)})
    assert read_sections(path, lambda sections: sections["counts"].sum()) == 3
    with pytest.raises(ValueError, match=r"model\.koil.*damaged"):
        read_sections(path, lambda sections: sections["absent"])
