"""In which order a history must be learned.

An online learner takes its rows for the course of time. Rows in order of time, even
roughly, are learned as they come, and so are shuffled ones. Rows whose time runs
backwards or in groups must be sorted first.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from koil._records import Hints, InputError, Schema, Table, several, time_readers

Times = NDArray[np.float64]
Sides = NDArray[np.uint8]

# The names of times that are not the event's own, and of those that may not be.
_NOT_OWN = re.compile(
    r"birth|expir|\b(born|dob|due|valid|since|until|member|first|last|prev\w*|next)\b"
)
_MAYBE_NOT_OWN = re.compile(
    r"\b(sign|regist|join|hire|account|open|clos|end|issue|updat|modif|export|load)"
)
_PLAIN_NAME = re.compile(
    r"((event|transaction|trans|txn?|payment|purchase|order|posting) ?)?"
    r"(date|day|time|date ?time|timestamp|ts)"
)
_DAY = 86_400.0
_SIGMAS = 4.0  # so that chance does not sort a shuffled table
_STRAY_SHARE = 0.02  # of the rows, which may be anywhere in a table that is in order
_FEWEST_ROWS = 10  # that show an order, or a class in a run
_ROWS_LOOKED_AT = 2000
_ROWS_IN_OUTLINE = 2**16


@dataclass(frozen=True)
class Disorder:
    """Why rows should not be learned as they come.

    `column` is the time to sort them by. If the disorder `is_local`, time still rises
    over the table as a whole, as when several sources deliver in turns.
    """

    cause: str
    column: str | None
    is_backwards: bool = False
    is_local: bool = False

    def order(self, times: Times) -> NDArray[np.intp]:
        """Return the rows by time. One with no time stays behind its neighbour."""
        rows = np.arange(len(times))[:: -1 if self.is_backwards else 1]
        times = times[rows]
        is_known = ~np.isnan(times)
        latest = np.where(is_known, np.arange(len(times)), is_known.argmax())
        return rows[np.argsort(times[np.maximum.accumulate(latest)], kind="stable")]


_SORTED_BY_CLASS = Disorder("are sorted by class, and have no time to sort by", None)


def training_order(
    table: Table | None,
    hints: Hints,
    sides: Sides,
    schema: Schema | None = None,
    *,
    is_whole: bool = True,
) -> NDArray[np.intp] | None:
    """Return the rows in the order to learn them, or None if they are in it.

    `table` is None for a sparse matrix, and `schema` that of a model that has started.
    Raises `InputError` if the rows are sorted by class and have no time, unless they
    are only a part of their stream, in which a burst of positives may just have begun.
    """
    times = {}
    if table is not None and len(table) >= _FEWEST_ROWS:
        readers = time_readers(spread(table), hints, schema)
        times = {name: read(table) for name, read in readers.items()}
    disorder = find_disorder(times, sides, table, is_named=names_time(hints, schema))
    if disorder is None or (disorder.column is None and not is_whole):
        return None
    if disorder.column is None:
        raise InputError(
            f"The rows {disorder.cause}. An online learner would remember only the "
            "last class. Shuffle them, or name their time with `time=`."
        )
    return disorder.order(times[disorder.column])


def names_time(hints: Hints, schema: Schema | None) -> bool:
    return bool(several(hints.time) or (schema and schema.clock))


def find_disorder(
    times: Mapping[str, Times],
    sides: Sides,
    table: Table | None = None,
    *,
    is_named: bool = False,
) -> Disorder | None:
    """Judge rows by their columns of times, their classes and any groups in `table`.

    If the time `is_named`, by the caller or a schema, it is the events' own.
    """
    courses = _candidates(times, is_named)
    by_class = _is_sorted_by_class(sides)
    for course in courses:
        if by_class and course.rises_overall and course.starts_again_with(sides):
            return Disorder("are sorted by class", course.name)
    if any(course.is_rising for course in courses):
        return None
    for course in courses:
        if course.is_backwards:
            return Disorder(f"run backwards in {course.name!r}", course.name, True)
    for course in courses:
        if course.is_in_groups:
            cause = f"are in groups, and {course.name!r} starts again in each"
            falls, is_local = course.falls_in_groups, course.rises_overall
            return Disorder(cause, course.name, falls, is_local)
    if not courses:
        return _SORTED_BY_CLASS if by_class else None
    best = courses[0]
    if by_class:
        return Disorder("are sorted by class", best.name)
    # An unstable sort by some column leaves the times looking shuffled.
    is_sure = (
        is_named or best.has_plain_name or (best.has_hours and not best.is_doubtful)
    )
    if is_sure and table is not None and (column := _grouping_column(table)):
        return Disorder(f"are sorted by {column!r}", best.name)
    return None


def _candidates(times: Mapping[str, Times], is_named: bool) -> list["_Course"]:
    """The times that may be the events' own, the likeliest first."""
    courses = [
        course
        for name, seconds in times.items()
        if is_named or not _NOT_OWN.search(_words(name))
        if (course := _Course(name, seconds)).is_telling
    ]
    # Sorted by customer, a date of each customer's may rise while "time" starts again.
    plain = [course for course in courses if course.has_plain_name]
    if any(course.is_backwards or course.is_in_groups for course in plain):
        courses = plain
    likely = [course for course in courses if not course.is_doubtful]
    if any(c.is_rising or c.is_backwards or c.is_in_groups for c in likely):
        courses = likely
    return sorted(
        courses, key=lambda c: (not c.has_plain_name, c.is_doubtful, -c.n_steps, c.name)
    )


def _is_sorted_by_class(sides: Sides) -> bool:
    """Whether one class follows the other, in runs too long for chance."""
    n_positive = int(np.count_nonzero(sides))
    if min(n_positive, len(sides) - n_positive) < _FEWEST_ROWS:
        return False
    return bool(np.count_nonzero(sides[1:] != sides[:-1]) == 1)


class Outline:
    """Evenly spaced rows of a stream, by which to judge its order in fixed memory."""

    def __init__(self) -> None:
        self.n_rows = self._n_changes = 0
        self._step = 1
        self._times: dict[str, Times] = {}
        self._sides = self._last_side = np.empty(0, np.uint8)

    def add(self, times: Mapping[str, Times], sides: Sides) -> None:
        chosen = slice(-self.n_rows % self._step, None, self._step)
        self.n_rows += len(sides)
        joined = np.append(self._last_side, sides)
        self._n_changes += int(np.count_nonzero(joined[1:] != joined[:-1]))
        self._last_side = joined[-1:]
        self._sides = np.append(self._sides, sides[chosen])
        for name, seconds in times.items():
            self._times[name] = np.append(self._times.get(name, ()), seconds[chosen])
        if len(self._sides) > _ROWS_IN_OUTLINE:
            self._step, self._sides = 2 * self._step, self._sides[::2]
            self._times = {name: kept[::2] for name, kept in self._times.items()}

    @property
    def are_classes_mixed(self) -> bool:
        return self._n_changes > 1

    def disorder(self, *, is_named: bool) -> Disorder | None:
        # The rows that show classes to be mixed may not be among those kept.
        sides = self._sides * (not self.are_classes_mixed)
        return find_disorder(self._times, sides, is_named=is_named)


class _Course:
    """How a column of times runs, told by how often a row is later than one below it.

    That share is found for rows that are 1, 2, 4... apart. In a shuffled table it is a
    half at any distance. Jitter makes it fall with the distance, and stray times add
    the same to all. Only groups make it rise.
    """

    def __init__(self, name: str, seconds: Times) -> None:
        self.name, self._seconds = name, seconds
        self._known = known = seconds[~np.isnan(seconds)]
        distances = [1 << k for k in range(max(len(known) // 2, 1).bit_length())]
        self.n_steps, self._near = self._falls(1)
        self.is_telling = self.n_steps > 0 and 2 * len(known) > len(seconds)
        self._far = [self._near]
        if self._near:
            self._far += [self._falls(distance)[1] for distance in distances[1:]]

    def _falls(self, distance: int) -> tuple[int, float]:
        """The number of unequal pairs so far apart, and the share of them that fall."""
        earlier, later = self._known[:-distance], self._known[distance:]
        n_pairs = int(np.count_nonzero(earlier != later))
        return n_pairs, np.count_nonzero(earlier > later) / max(n_pairs, 1)

    def _exceeds(self, share: float, other: float) -> bool:
        mean = (share + other) / 2
        error = np.sqrt(mean * (1 - mean) / self.n_steps)
        return bool(share - other > max(_SIGMAS * error, _STRAY_SHARE))

    @property
    def rises_overall(self) -> bool:
        return self._far[-1] < 0.2

    @property
    def is_rising(self) -> bool:
        return self.rises_overall and not self.is_in_groups

    @property
    def is_backwards(self) -> bool:
        margin = len(self._known) // _FEWEST_ROWS
        if not margin or self._known[margin] == self._known[-1 - margin]:
            return False
        farthest = self._far[-1]
        return self._near == 1 or (
            farthest > 0.8 and self._near > 0.4 and self._exceeds(farthest, 0.5)
        )

    @property
    def falls_in_groups(self) -> bool:
        return self._exceeds(self._near, 0.5)

    @property
    def is_in_groups(self) -> bool:
        return self.falls_in_groups or self._exceeds(max(self._far), self._near)

    @property
    def has_plain_name(self) -> bool:
        return bool(_PLAIN_NAME.fullmatch(_words(self.name)))

    @property
    def is_doubtful(self) -> bool:
        return bool(_MAYBE_NOT_OWN.search(_words(self.name)))

    @property
    def has_hours(self) -> bool:
        return bool(np.ptp(self._known % _DAY))

    def starts_again_with(self, sides: Sides) -> bool:
        """Whether the second class lies among the first in time, and not after it."""
        is_first = sides == sides[0]
        first, second = self._seconds[is_first], self._seconds[~is_first]
        first, second = first[~np.isnan(first)], second[~np.isnan(second)]
        if not len(first) or not len(second):
            return False
        return bool(np.quantile(second, 0.1) < np.quantile(first, 0.9))


def _words(name: str) -> str:
    """Spell TX_DATETIME and txDatetime alike."""
    return " ".join(
        re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    ).lower()


def spread(table: Table) -> Table:
    """Rows from all over a table, enough to tell how its times are written."""
    return table[np.arange(0, len(table), -(-len(table) // _ROWS_LOOKED_AT))]


def _grouping_column(table: Table) -> str | None:
    """Find a column that holds each of its values in one run of rows."""
    # The first rows show small groups, and rows from all over show large ones.
    for rows in (table[:_ROWS_LOOKED_AT], spread(table)):
        records = rows.to_records()
        for name in rows.names:
            runs = [
                (value, len(list(run)))
                for value, run in groupby(repr(record.get(name)) for record in records)
            ]
            outside_longest = len(records) - max(length for _, length in runs)
            is_repeated = 2 * len(runs) <= len(records)
            is_grouped = len(dict(runs)) == len(runs)
            if is_repeated and is_grouped and outside_longest >= _FEWEST_ROWS:
                return name
    return None
