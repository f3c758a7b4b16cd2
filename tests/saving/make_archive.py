"""Add small models of the current format to the archive; never replace one.

Run as `python -m tests.saving.make_archive` when a format or a learner is new.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from koil._persistence.container import FORMAT
from koil.kernels import Gaussian, Polynomial
from tests.learners import LEARNERS
from tests.samples import ring, wide

ARCHIVE = Path(__file__).parent / "archive"
N_CHECKED = 12


def archive_path(Learner, form, format=FORMAT):
    return ARCHIVE / f"format-{format}-{Learner.__name__}-{form}.koil"


def as_input(rows, form):
    return csr_array(rows) if form == "sparse" else pd.DataFrame(rows).add_prefix("x")


def write(Learner, form):
    """The rows to check and their scores go in as metadata."""
    if form == "sparse":
        X, y = wide(200, 70)
        model = Learner(budget=5, policy="rs++", random_state=np.random.default_rng(0))
    else:
        X, y = ring(200)
        y = np.array(["ok", "fraud"], dtype=object)[y]
        model = Learner(budget={"ok": 8, "fraud": 6}, random_state=0)
    if "kernels" in model.get_params():
        model.set_params(kernels=["laplacian", Gaussian(gamma=0.5), Polynomial(2)])
    X = X.round(3)
    model.fit(as_input(X[N_CHECKED:], form), y[N_CHECKED:])
    rows, labels = X[:N_CHECKED], y[:N_CHECKED].tolist()
    scores = model.decision_function(as_input(rows, form))
    expected = {"form": form, "rows": rows, "labels": labels, "scores": scores}
    model.save(archive_path(Learner, form), metadata=expected)


if __name__ == "__main__":
    ARCHIVE.mkdir(exist_ok=True)
    for Learner in LEARNERS:
        for form in ("dense", "sparse"):
            if not archive_path(Learner, form).exists():
                write(Learner, form)
