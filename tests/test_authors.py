"""The scores of the paper's own program."""

import json

import numpy as np
import pytest

from koil import KOILClassifier
from koil.kernels import Gaussian


@pytest.mark.parametrize("index", range(6))
def test_scores_agree_with_the_authors_program(data_folder, index):
    case = json.loads((data_folder / "authors_scores.json").read_text())[index]
    data = np.load(data_folder / "paper" / f"{case['data']}.npz")
    X, y, n = data["X"], data["y"], case["train_rows"]
    settings = {name: case[name] for name in ("C", "budget", "n_neighbors", "eta")}
    model = KOILClassifier(kernel=Gaussian(case["gamma"]), **settings).fit(X[:n], y[:n])
    scores = model.decision_function(X[n:]) - model.intercept_
    np.testing.assert_allclose(scores, case["scores"], rtol=0, atol=1e-8)
