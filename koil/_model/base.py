"""What a `Detector` asks of the model behind it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Executor
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from koil._core.state import State
from koil._learners.learner import AnyLearner
from koil._records import Field

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = Any  # a C-ordered float64 matrix, or for a `ScaledRanker` also CSR

# A label may enter its entities' histories at another time than the rest of the model.
HISTORIES, MODEL, BOTH = 1, 2, 3

# One more thread, which a driver may lend to a ranker while that learns a batch.
HELPER = ContextVar[Executor | None]("helper", default=None)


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
        A negative one takes back an earlier lesson of that trace, label and size.
    parts : ndarray or None
        What each lesson is for: `HISTORIES`, `MODEL` or, by default, `BOTH`.
    """

    earlier: Rows
    rows: Integers
    n_scored: Integers
    y: NDArray[np.uint8]
    weights: Floats
    parts: NDArray[np.uint8] | None = None

    @property
    def model_weights(self) -> Floats:
        """The weights, with 0 for the lessons that are only for the histories."""
        if self.parts is None:
            return self.weights
        return np.where(self.parts & MODEL, self.weights, 0.0)

    def check(self, n_rows: int) -> None:
        """Refuse lessons that do not fit a run of so many rows."""
        rows, n_scored = self.rows, self.n_scored
        others = (
            n_scored,
            self.y,
            self.weights,
            self.y if self.parts is None else self.parts,
        )
        if not (
            all(len(other) == len(rows) for other in others)
            and (n_scored <= n_rows).all()
            and (np.diff(n_scored) >= 0).all()
            and ((rows >= 0) & (rows < self.earlier.shape[0] + n_scored)).all()
        ):
            raise ValueError("The lessons do not fit the rows.")


class Ranker(ABC):
    """Scores encoded rows, and learns their labels at once or later.

    Scores rise towards the positive label. A row's *trace* is a row of numbers with
    all that is needed to learn its label later, as things stood when it was scored.
    The same observations and lessons in the same order give the same bits, through
    whichever of the methods they come. A ranker is not safe for threads.
    """

    learner: AnyLearner  # with the classes 0 and 1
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
        self, trace: Floats, y: int, weight: float, parts: int = BOTH
    ) -> None:
        """`run` for one lesson and no row."""

    def trace_of(self, x: Rows) -> Rows:
        """The trace of one row, which is not observed."""
        return x

    def current(self, traces: Rows, origin: Self | None = None) -> Rows:
        """Bring a trace or a matrix of them from an earlier layout to today's.

        A matrix of mixed ages has NaN at the ends of its shorter rows.
        `origin` is the ranker that gave them, if it has since been merged into this.
        """
        return traces

    def ablatable(self, trace: Rows) -> Integers:
        """The source columns that may have a part in a trace's score."""
        return np.arange(self.n_columns)

    @abstractmethod
    def ablate(self, trace: Rows, masks: Flags) -> Floats:
        """Score a trace once for each row of `masks`, and change nothing.

        A mask has a cell for each `ablatable` column. Where that is True, a typical
        value that tells nothing takes the place of the row's own.
        """

    def facts(self, trace: Rows) -> dict[str, str]:
        """By source column, what of its entity's past mattered, in words."""
        return {}

    @abstractmethod
    def similar(self, trace: Rows, n: int) -> tuple[Integers, Integers, Floats]:
        """The lesson numbers, labels and similarities of the `n` most alike vectors.

        The most alike comes first. Lessons of positive weight count from 0; a negative
        number means that it is not known.
        """

    @property
    def n_lessons(self) -> int:
        """The number that the next lesson of positive weight will have."""
        return self.learner.n_rows

    @abstractmethod
    def stored_lessons(self) -> Integers:
        """The numbers of the lessons that the learner now holds as vectors."""

    def mentions(self, traces: Rows, x: Floats) -> Flags:
        """Which traces have any value of `x`, a row that is NaN but for names."""
        raise NotImplementedError

    def forget(self, x: Floats | None, lessons: Integers) -> None:
        """Erase the entities that `x` names, and these lessons' stored vectors."""
        raise NotImplementedError

    def grow(self, fields: Sequence[Field], sample: Floats) -> None:
        """Read `fields`, which begin with the present ones; `sample` has them all."""
        raise NotImplementedError

    def resize(self, memory_size: int) -> None:  # noqa: B027
        """Give the memory, if there is one, so many bytes from now on."""

    @abstractmethod
    def get_state(self) -> State:
        """All but the learner, as values that a model file can hold."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: State, learner: AnyLearner) -> Self:
        """Undo `get_state`. The state comes from a file, and may be damaged."""

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Combine rankers taught apart.

        The result reads the first's fields, and then those that only the others have.
        """
