"""Random damage under a good checksum: a ValueError, or a model that is sound.

Set KOIL_FUZZ_ROUNDS for a longer search.
"""

import json
import os
import random
import struct

import numpy as np
import pytest
from scipy.sparse import csr_array

import koil
from koil.kernels import Polynomial
from tests.learners import each_learner
from tests.samples import ring, wide
from tests.saving.files import put_together, replace, take_apart

ROUNDS = int(os.environ.get("KOIL_FUZZ_ROUNDS", 100))

ODD_VALUES = [
    *(None, True, False, "", "linear", "rs", [], [[]], [0], {}, {"$": "tuple"}),
    *(0, 1, -1, 2, 7, 255, 2**24, 2**31, 2**61, 2**63, -(2**63), 10**30),
    *(0.0, 0.5, -0.5, 5e-324, 1e-200, 1e200, 1.7e308, float("inf"), float("nan")),
    *("<f8", "<f4", "<i8", "<u8", "|b1", "<c16", "<U1", "|S8", "<M8[s]"),
]
ODD_WORDS = [struct.pack("<d", v) for v in ODD_VALUES if type(v) is float] + [
    *(struct.pack("<q", v) for v in (-1, 1, 2**31, 2**60, 2**63 - 1, -(2**63))),
    struct.pack("<d", -1.7e308),
]


def fields(node, trail=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*trail, key), node, node[key]
            yield from fields(node[key], (*trail, key))


def damage(document, arrays, rng):
    """Make one change in place, and return a description of it."""
    everything = list(fields(document))
    trail, parent, value = rng.choice(everything)
    match rng.randrange(6):
        case 0:
            del parent[trail[-1]]
            return trail, "deleted"
        case 1:
            value = rng.choice(everything)[2]
        case 2 | 3:
            starts = [
                f for f in everything if f[0][-1] == "offset" and type(f[2]) is int
            ]
            trail, _, start = rng.choice(starts or [((), None, 0)])
            at, word = start + 8 * rng.choice([0, 0, 1, 2, 5]), rng.choice(ODD_WORDS)
            if 0 <= at <= len(arrays) - 8:
                arrays[at : at + 8] = word
            return trail, at - start, word
        case 4 if type(value) in (int, float):
            value = rng.choice([value + 1, value - 1, -value, 2 * value])
        case _:
            value = rng.choice(ODD_VALUES)
    replace(document, trail, json.loads(json.dumps(value)))
    return trail, value


def use(model, X, y, path):
    """A damaged model may refuse rows, but gives no NaN and still saves."""
    labels = model.classes_[y]
    try:
        assert np.isfinite(model.decision_function(X)).all()
        assert np.isfinite(model.test_then_train(X, labels)).all()
    except ValueError:
        pass
    assert model.support_vectors_.shape[0] == model.n_support_.sum()
    assert repr(model)
    model.save(path)


@pytest.mark.filterwarnings("ignore")
@each_learner
@pytest.mark.parametrize("sparse", [False, True])
def test_damaged_fields(Learner, sparse, path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    X, y = wide(40, 70) if sparse else ring(40)
    X = csr_array(X) if sparse else X
    model = Learner(budget={0: 5, 1: 4}, random_state=np.random.default_rng(0))
    if "kernels" in model.get_params():
        model.set_params(kernels=["gaussian", Polynomial(2)], policy="least-loss")
    model.fit(X, y).save(path)
    original, content = take_apart(path)

    n_refused = 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        document, arrays = json.loads(json.dumps(original)), bytearray(content)
        changes = [damage(document, arrays, rng) for _ in range(rng.choice([1, 1, 2]))]
        put_together(path, document, arrays)
        try:
            try:
                loaded = koil.load(path)
            except ValueError:
                n_refused += 1
            else:
                use(loaded, X, y, path)
        except Exception as error:
            error.add_note(f"Seed {seed} changed {changes}.")
            raise
    assert ROUNDS // 4 < n_refused < ROUNDS
