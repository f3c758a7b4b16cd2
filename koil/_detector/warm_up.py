"""A stream's first rows, and what was done with them.

The kinds of the columns, their ranks and their scales are all read off the first
2,000 rows, yet the very first row needs a score. So the model is made afresh a few
times on the way, and taken again through all that has happened. The last of those
models depends on the rows alone, and not on how they came.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from scipy import sparse

from koil._detector.clock import Span
from koil._detector.replay import Labels
from koil._detector.stream import Stream
from koil._matrices import stack
from koil._rankers.base import Rows

SAMPLE_ROWS = 2000
MILESTONES = (1, 4, 16, 64, 256, 1024, SAMPLE_ROWS)  # the rows that renew the model
MOST_CELLS = 2**22  # very wide rows end it sooner


@dataclass
class WarmUp:
    """Holds `records` while the columns' kinds are open, and else encoded `blocks`."""

    records: list[dict[str, Any]] = field(default_factory=list)
    blocks: list[Rows] = field(default_factory=list)
    # ("replay", labels), ("observe", id), ("label", ids, y) or ("finish",)
    steps: list[tuple[Any, ...]] = field(default_factory=list)
    n_rows: int = 0
    n_sampled: int = 0  # the rows that the present model was made from

    @property
    def room(self) -> int:
        return SAMPLE_ROWS - self.n_rows

    @property
    def is_too_large(self) -> bool:
        return sum(map(n_cells, self.blocks)) > MOST_CELLS

    def until_renewal(self) -> int:
        """How many rows the present model takes before the next is due."""
        return next(n for n in MILESTONES if n > self.n_rows) - self.n_rows - 1

    def repeat(self, stream: Stream, X: Rows) -> None:
        """Take a new `stream` through the steps; `X` starts with their rows."""
        for kind, *arguments in self.steps:
            row = stream.n_rows
            if kind == "replay":
                stream.replay(X[row : row + len(arguments[0])], *arguments)
            elif kind == "observe":
                stream.observe(dense_row(X, row), *arguments)
            elif kind == "label":
                stream.label_many(*arguments)
            else:
                stream.finish_replay()

    def get_state(self) -> dict[str, Any]:
        return {
            "records": self.records,
            "X": stack(self.blocks) if self.blocks else None,
            "steps": [_pack(*step) for step in self.steps],
            "n_rows": self.n_rows,
            "n_sampled": self.n_sampled,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        blocks = [] if state["X"] is None else [state["X"]]
        steps = [_unpack(*step) for step in state["steps"]]
        n_rows, n_sampled = int(state["n_rows"]), int(state["n_sampled"])
        n_held = blocks[0].shape[0] if blocks else len(state["records"])
        if not n_sampled <= n_held == n_rows < SAMPLE_ROWS:
            raise ValueError("The first rows are not all there.")
        return cls(list(state["records"]), blocks, steps, n_rows, n_sampled)


def n_cells(X: Rows) -> int:
    return X.nnz if sparse.issparse(X) else X.size


def dense_row(X: Rows, row: int) -> Any:
    """A copy, which can wait for its label without keeping all of `X` alive."""
    return X[[row]].toarray()[0] if sparse.issparse(X) else X[row].copy()


def _pack(kind: str, *arguments: Any) -> list[Any]:
    if kind != "replay":
        return [kind, *arguments]
    (labels,) = arguments
    return [kind, labels.y, labels.weights, labels.ids, list(labels.delay)]


def _unpack(kind: str, *arguments: Any) -> tuple[Any, ...]:
    if kind != "replay":
        return (kind, *arguments)
    y, weights, ids, delay = arguments
    return kind, Labels(y, weights, ids, Span(*delay))
