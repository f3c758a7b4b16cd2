"""A learner together with all that the commands save beside it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

import koil
from koil._cli.scaling import Scaler
from koil.alerts import AlertThreshold
from koil.io import Batch, Reader, Schema

_VERSION = 1
_AFTER_MERGE: dict[str, Any] = {
    "version": _VERSION,
    "alerts": None,
    "last_run": {},
    "unfinished": None,
}


@dataclass
class Detector:
    """Everything between the rows of a file and their scores and alerts.

    Attributes
    ----------
    model : a koil learner
    schema : Schema or None
        How a file's columns become features; None for a model saved from Python.
    scaler : Scaler or None
        For the learners that do not scale for themselves.
    alerts : AlertThreshold or None
    last_run : dict
        The results of the last `koil train` that reached the end of its file.
    unfinished : dict or None
        In a checkpoint, the fingerprint of the "file" and the "rows" learned from it.
    """

    model: Any
    schema: Schema | None
    scaler: Scaler | None = None
    alerts: AlertThreshold | None = None
    last_run: dict[str, Any] = field(default_factory=dict)
    unfinished: dict[str, Any] | None = None

    def features(self, batch: Batch, reader: Reader) -> Any:
        """Return the rows of `batch` as the learner takes them."""
        if self.scaler is not None:
            return self.scaler.transform(batch.X)
        if not self._accepts_missing:
            _refuse_missing(batch, reader)
        return batch.X

    @cached_property
    def _accepts_missing(self) -> bool:
        return get_tags(self.model).input_tags.allow_nan

    def save(self, path: Path) -> None:
        # Apart from the rest, because koil.merge requires it to agree.
        encoding = {
            "schema": self.schema and self.schema.to_dict(),
            "scaler": self.scaler and self.scaler.to_dict(),
        }
        state = {
            "version": _VERSION,
            "alerts": self.alerts and self.alerts.to_dict(),
            "last_run": self.last_run,
            "unfinished": self.unfinished,
        }
        ours = {"feature_encoding": encoding, "command_line": state}
        self.model._sections = {}
        self.model.save(path, metadata=getattr(self.model, "metadata_", {}) | ours)

    @classmethod
    def load(cls, path: Path) -> Self:
        model = koil.load(path)
        encoding = model.metadata_.get("feature_encoding")
        if encoding is None:
            return cls(model, None)
        state = model.metadata_.get("command_line", _AFTER_MERGE)
        try:
            if state["version"] != _VERSION:
                raise ValueError("they were written by a newer koil")
            scaler, alerts = encoding["scaler"], state["alerts"]
            unfinished = state["unfinished"]
            return cls(
                model,
                Schema.from_dict(encoding["schema"]),
                scaler and Scaler.from_dict(scaler, model.n_features_in_),
                alerts and AlertThreshold.from_dict(alerts),
                dict(state["last_run"]),
                unfinished
                and {"file": unfinished["file"], "rows": int(unfinished["rows"])},
            )
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path}: cannot read the settings saved with the model: {error}"
            ) from error

    @classmethod
    def load_to_learn(cls, path: Path) -> Self:
        """Load a model that is to learn from a file."""
        self = cls.load(path)
        if self.schema is None:
            raise ValueError(
                f"{path} was saved from Python, so it does not say how to read labels "
                "from a file. It can score, but must go on learning in Python."
            )
        return self


def _refuse_missing(batch: Batch, reader: Reader) -> None:
    values = batch.X.data if sparse.issparse(batch.X) else batch.X
    if not np.isnan(values).any():
        return
    cells = sparse.coo_array(batch.X)
    first = np.isnan(cells.data).argmax()
    row, column, names = cells.row[first], cells.col[first], reader.schema.feature_names
    raise ValueError(
        f"{reader.where(batch.lines[row])}: {names[column] if names else 'a value'} is "
        "missing, which this model cannot take. Fill it in, or train a model with "
        "`koil train` and without --no-scaling."
    )
