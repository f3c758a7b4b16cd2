"""Fit and score on Dask arrays and DataFrames. Needs the `dask` extra."""

from koil._extras import require as _require

_require("dask.array", extra="dask")

from koil.dask._fit import fit  # noqa: E402
from koil.dask._score import decision_function, predict, predict_proba  # noqa: E402

__all__ = ["decision_function", "fit", "predict", "predict_proba"]
