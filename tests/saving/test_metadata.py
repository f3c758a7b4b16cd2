"""A user's metadata is saved beside koil's own sections, whatever its names."""

import numpy as np
import pytest

import koil
from koil._persistence.sections import encode_sections, read_sections

OWN = "feature_encoding", "command_line"


def test_the_same_names_are_the_users_in_a_model_from_python(model, path):
    for metadata in (dict.fromkeys(OWN, "mine"), {}):
        model.save(path, metadata=metadata)
        assert koil.load(path).metadata_ == metadata


def test_sections_need_no_learner(path):
    path.write_bytes(b"".join(encode_sections({"counts": np.arange(3)})))
    assert read_sections(path, lambda sections: sections["counts"].sum()) == 3
    with pytest.raises(ValueError, match=r"model\.koil.*damaged"):
        read_sections(path, lambda sections: sections["absent"])
