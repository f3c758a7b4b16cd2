"""What a report will need of the rows, taken as they pass: none of them is kept."""

import sys
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from koil._detector.pipeline import Pipeline
from koil._detector.reasons import Explanation
from koil._detector.verdicts import Verdicts
from koil._detector.warm_up import SAMPLE_ROWS
from koil._events.lessons import Flags, Integers
from koil._records import InputError, Role, Table, plain_values, text_of
from koil.io import Chunk

_N_CASES, _N_ALERTS, _N_DRIFT_CHECKS = 80, 40, 20
_ROWS_AN_ALERT = 200  # the highest score of so many is likely to be reviewed
_MOST_ENTITY_COLUMNS = 20


class Sample(NamedTuple):
    row: int
    id: Hashable  # None if the events have none
    explanation: Explanation


class Evidence:
    """Explains a sample of events on their arrival, before their labels can tell.

    Attributes
    ----------
    stops : ndarray
        The replay pauses after so many rows, for `take` to see the model as it is then.
    samples : list of Sample
    entities : dict
        By column, and then by row, the value of each positive event.
    moves : list
        For each check, its row and how each column had moved.
    """

    def __init__(self, is_case: Flags) -> None:
        self._is_case, n_rows = is_case, len(is_case)
        cases = np.flatnonzero(is_case)
        self._cases = cases[_evenly(len(cases), _N_CASES)]
        self._ends = _evenly(n_rows, min(_N_ALERTS, n_rows // _ROWS_AN_ALERT))
        self._checks = set(self._ends[:: -_N_ALERTS // _N_DRIFT_CHECKS].tolist())
        stops = np.union1d(self._cases, self._ends) + 1
        # A young model judges a small batch by kinds of column that it is not sure of.
        self.stops = stops[stops >= SAMPLE_ROWS]
        self.samples: list[Sample] = []
        self.entities: dict[str, dict[int, str]] = defaultdict(dict)
        self.moves: list[tuple[int, dict[str, str]]] = []

    def take(
        self, pipeline: Pipeline, chunk: Chunk, rows: Integers, verdicts: Verdicts
    ) -> None:
        """Look at a chunk that has just been observed, whose rows are `rows`."""
        last = int(rows[-1])
        chosen = set(np.flatnonzero(np.isin(rows, self._cases)).tolist())
        for end in np.flatnonzero(np.isin(rows, self._ends)).tolist():
            start = max(end + 1 - _ROWS_AN_ALERT, 0)
            chosen.add(start + int(verdicts.scores[start : end + 1].argmax()))
        for place in sorted(chosen):
            one, id = chunk[place : place + 1], verdicts.ids[place]
            record = one.rows.to_records()[0] if isinstance(one.rows, Table) else None
            with suppress(InputError):  # `max_waiting` may be too small to keep it
                reasons = pipeline.explain_event(id, record, n_similar=0)
                name = None if chunk.ids is None else id
                self.samples.append(Sample(int(rows[place]), name, reasons))
        if last in self._checks and (drift := pipeline.stream.drift) is not None:
            self.moves.append((last, drift.moved()))
        is_case = self._is_case[rows]
        if is_case.any() and isinstance(chunk.rows, Table):
            self._note_entities(pipeline, chunk.rows[is_case], rows[is_case])

    def _note_entities(self, pipeline: Pipeline, cases: Table, rows: Integers) -> None:
        fields, roles = pipeline.schema.fields, (Role.CATEGORY, Role.CODE)
        texts = {field.name for field in fields if field.role == Role.WORDS}
        names = {
            f.name: None for f in fields if f.role in roles and f.name not in texts
        }
        for name in list(names)[:_MOST_ENTITY_COLUMNS]:
            values = (sys.intern(text_of(v)) for v in plain_values(cases.column(name)))
            self.entities[name].update(zip(rows.tolist(), values, strict=True))


def _evenly(n: int, most: int) -> Integers:
    """At most so many of `n` places, evenly spread, and ending with the last."""
    count = min(n, most)
    return np.arange(1, count + 1) * n // max(count, 1) - 1
