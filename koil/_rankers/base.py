"""What a `Detector` asks of the model behind it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from koil._estimators.base import StreamClassifier

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Rows = Any  # a C-ordered float64 matrix, or for a `ScaledRanker` also CSR


@dataclass(frozen=True)
class Lessons:
    """Labels to learn during a `Ranker.run`, in the order of their learning.

    Attributes
    ----------
    earlier : matrix
        The traces of rows that were observed before this run; there may be none.
    rows : ndarray
        The row of each lesson, counted through `earlier` and then the run's own rows.
    n_scored : ndarray
        How many of the run's rows are scored before each lesson. It never falls.
    y : ndarray
        1 for a positive, and otherwise 0.
    weights : ndarray
    """

    earlier: Rows
    rows: Integers
    n_scored: Integers
    y: NDArray[np.uint8]
    weights: Floats


class Ranker(ABC):
    """Scores encoded rows, and learns their labels at once or later.

    Scores rise towards the positive label. A row's *trace* is a row of numbers with
    all that is needed to learn its label later, as things stood when it was scored.
    The same observations and lessons in the same order give the same bits, through
    whichever of the methods they come. A ranker is not safe for threads.
    """

    learner: StreamClassifier  # with the classes 0 and 1
    n_columns: int  # source columns, in the order in which their names first come

    @abstractmethod
    def score(self, X: Rows) -> Floats:
        """Score rows, and change nothing."""

    @abstractmethod
    def score_one(self, x: Floats) -> float:
        """`score` for one dense row, with little overhead."""

    @abstractmethod
    def test_then_train(
        self, X: Rows, y: NDArray[np.uint8], weights: Floats | None
    ) -> tuple[Floats, Rows]:
        """Observe each row and learn it at once; return the scores and traces."""

    @abstractmethod
    def run(self, X: Rows, lessons: Lessons) -> tuple[Floats, Rows]:
        """Observe rows, with `lessons` between them; return the scores and traces."""

    @abstractmethod
    def observe_one(self, x: Floats) -> tuple[float, Floats]:
        """`run` for one dense row and no lesson, with little overhead."""

    @abstractmethod
    def learn_one(
        self, trace: Floats, y: int, weight: float, noted: bool = False
    ) -> None:
        """`run` for one lesson and no row. `noted` says that `note` has had it."""

    @abstractmethod
    def note(self, trace: Floats, y: int) -> None:
        """Put a label in its entities' histories, ahead of learning from it."""

    def ablatable(self, x: Rows) -> Integers:
        """The source columns that may have a part in the score of the row `x`."""
        return np.arange(self.n_columns)

    @abstractmethod
    def ablate(self, x: Rows, masks: NDArray[np.bool_]) -> Floats:
        """Score `x` once for each row of `masks`, and change nothing.

        A mask has a cell for each `ablatable` column. Where that is True, a typical
        value that tells nothing takes the place of the row's own.
        """

    @abstractmethod
    def similar(self, x: Rows, n: int) -> tuple[Integers, Integers, Floats]:
        """The lesson numbers, labels and similarities of the `n` vectors most like `x`.

        The most alike comes first. Lessons count from 0, without those of weight 0; a
        negative number means that it is not known.
        """

    def stored_lessons(self) -> Integers:
        """The numbers of the lessons that the learner now holds as vectors."""
        any_row = csr_array((1, self.learner.n_features_in_))
        return np.unique(self.learner._similar(any_row)[0])

    @abstractmethod
    def get_state(self) -> dict[str, Any]:
        """All but the learner, as values that a model file can hold."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: Mapping[str, Any], learner: StreamClassifier) -> Self:
        """Undo `get_state`. The state comes from a file, and may be damaged."""

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Combine rankers taught apart into one that reads rows as the first does."""
