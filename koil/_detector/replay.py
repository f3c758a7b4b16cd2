"""What goes into a replay of labelled rows, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from koil._detector.clock import Span
from koil._rankers.base import Floats, Integers

Flags = NDArray[np.bool_]
Sides = NDArray[np.uint8]

NO_DELAY = Span(0)


@dataclass(frozen=True)
class Labels:
    """What comes with the rows of a replay. Without `ids`, rows go by number."""

    y: Sides
    weights: Floats | None = None
    ids: NDArray[np.object_] | None = None
    delay: Span = NO_DELAY

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> "Labels":
        weights, ids = (v if v is None else v[rows] for v in (self.weights, self.ids))
        return Labels(self.y[rows], weights, ids, self.delay)  # type: ignore[arg-type]


class Replay(NamedTuple):
    """The rows' scores and alerts, and the labels that were learned among them."""

    scores: Floats
    alerts: Flags
    learned: Sides
    n_scored: Integers  # the rows that were scored before each of those

    @classmethod
    def join(cls, parts: Sequence["Replay"]) -> "Replay":
        if len(parts) == 1:
            return parts[0]
        joined = [cls(*(np.empty(0, kind) for kind in (float, bool, np.uint8, int)))]
        n_rows = 0
        for part in parts:
            joined.append(part._replace(n_scored=part.n_scored + n_rows))
            n_rows += len(part.scores)
        return cls(*map(np.concatenate, zip(*joined, strict=True)))
