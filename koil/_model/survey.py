"""What the first rows show of each field, and so what is worth following."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, filterfalse, product
from typing import Self

import numpy as np

from koil._core.memory.histories import N_AMOUNTS
from koil._core.memory.signals import Kind
from koil._core.state import State, read_array, read_sizes
from koil._model.base import Flags, Floats, Integers
from koil._records import Field, Role

NUMERIC = Role.NUMBER, Role.CODE
NOMINAL = Role.CATEGORY, Role.CODE

# Numbers of values in the sample.
_VARIED = 5  # from which they are worth counting
_MANY = 50  # beyond which labels name entities
_VERY_MANY = 100  # beyond which any whole numbers may

_USUAL_SHARE = 0.9
_TWINS_SHARE = 0.3
_COPY_SHARE = 1.02
_LEAST_SPREAD = 0.1
_WEAK_TIE, _STRONG_TIE, _CERTAIN_TIE = 0.15, 0.3, 0.6
_BURSTY, _DATED = 0.002, 0.5  # the clustering of a host's name, and of a weekday's
_MOST_TRACKS = {Kind.COUNTS: 6, Kind.SUMS: 3, Kind.DISTINCT: 8, Kind.COURSE: 64}
_FEW_COURSES = 12  # from which only the first subject gets more
_MOST_NAMES, _MOST_NUMBERS = 32, 256  # that are looked at


@dataclass(frozen=True)
class Survey:
    """All that a `Plan` is made from.

    Attributes
    ----------
    n_values : ndarray
        How many distinct values each field has.
    usual : ndarray
        The value that a field has in nearly all rows, or NaN.
    is_label : ndarray
        Whether a field is a category, or whole numbers that look like one.
    is_name : ndarray
        Whether a field names entities: it is a label, of many values.
    is_entity : ndarray
        Whether it is a name, or a label whose numbers are followed, as of 20 machines.
        An entity's run of positives may be over before their labels come, so some
        lanes do not put it down to the entity.
    amounts, units : ndarray
        The fields to compare with an entity's usual values, and their typical sizes.
    twins : ndarray
        Two fields that name the same entities, as payer and payee do; or none.
    tracks : ndarray of shape (n, 3)
        What is followed of whom: a field, a `Kind`, and the other field that it reads.
    stages : ndarray
        How many fields there were at first, and after each growth.
    pace : float
        The mean time from one row to the next, or 0 if no clock tells it.
    is_plain : bool
        Whether all are sizes, which reach the learner as they would with no memory.
    has_signals : bool
        False in a model of format 2, which goes on as it began.
    """

    fields: tuple[Field, ...]
    n_values: Integers
    usual: Floats
    is_label: Flags
    is_name: Flags
    is_entity: Flags
    amounts: Integers
    units: Floats
    twins: Integers
    tracks: Integers
    stages: Integers
    pace: float
    is_plain: bool
    has_signals: bool = True

    @classmethod
    def of(cls, fields: Sequence[Field], sample: Floats, many: int = 0) -> Self:
        many = many or min(_MANY, len(sample) // 4)
        n_values, usual = np.zeros(len(fields), np.int64), np.full(len(fields), np.nan)
        is_label, is_name = np.zeros((2, len(fields)), bool)
        names, spreads, units = {}, {}, {}
        for i, field in enumerate(fields):
            cells = np.sort(sample[:, field.start])
            cells = cells[np.isfinite(cells)]
            starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))[
                : len(cells)
            ]
            values, counts = cells[starts], np.diff(starts, append=len(cells))
            n_values[i], is_code = len(values), field.role is Role.CODE
            # A column that has not varied yet may be about to.
            if len(values) > 1 and counts.max() > _USUAL_SHARE * len(sample):
                usual[i] = values[counts.argmax()]
            is_label[i] = field.role is Role.CATEGORY or (
                is_code and _are_labels(cells, values, counts, many)
            )
            if len(values) <= many:
                continue
            is_name[i] = is_label[i]
            if is_name[i] or (is_code and len(values) > _VERY_MANY):
                names[i] = values
            if field.role in NUMERIC and not is_name[i]:
                spreads[i], units[i] = _spread(cells), abs(cells[len(cells) // 2])
        amounts = [i for i in spreads if spreads[i] > _LEAST_SPREAD]
        amounts.sort(key=lambda i: (fields[i].role is Role.CODE, -spreads[i]))
        survey = cls(
            tuple(fields),
            n_values,
            usual,
            is_label,
            is_name,
            is_entity=is_name,
            amounts=np.array(amounts[:N_AMOUNTS], np.int64),
            units=np.array([units[i] for i in amounts[:N_AMOUNTS]]),
            twins=_twins(names, fields, sample),
            tracks=np.zeros((0, 3), np.int64),
            stages=np.array([len(fields)], np.int64),
            pace=_pace(fields, sample),
            is_plain=all(field.role is Role.NUMBER for field in fields),
        )
        tracks, is_entity = _choose_tracks(survey, sample), is_name.copy()
        for i in {i for i, kind, _ in tracks.tolist() if kind == Kind.COURSE}:
            is_entity[i] |= (
                is_label[i] and _clustering(sample[:, fields[i].start]) < _DATED
            )
        return replace(survey, tracks=tracks, is_entity=is_entity)

    @property
    def may_name(self) -> Flags:
        """Names, and whole numbers of very many values: IDs may look like counts."""
        is_code = np.array([field.role is Role.CODE for field in self.fields])
        return self.is_name | is_code & (self.n_values > _VERY_MANY) & self.has_signals

    def grown(self, fields: Sequence[Field], sample: Floats) -> Self:
        """With more fields, of which a short sample may show next to nothing."""
        if tuple(fields[: len(self.fields)]) != self.fields:
            raise ValueError("New fields can only follow the present ones.")
        new = self.of(fields[len(self.fields) :], sample, _MANY)
        return self.followed_by(new, list(range(len(new.fields))), new.fields)

    def followed_by(
        self, other: Self, places: list[int], fields: Sequence[Field]
    ) -> Self:
        """With the fields at these places of `other`, which are now `fields`."""
        survey = replace(self, is_plain=self.is_plain and other.is_plain)
        if not places:
            return survey
        survey = replace(
            survey,
            fields=(*self.fields, *fields),
            n_values=np.append(self.n_values, other.n_values[places]),
            usual=np.append(self.usual, other.usual[places]),
            is_label=np.append(self.is_label, other.is_label[places]),
            is_name=np.append(self.is_name, other.is_name[places]),
            is_entity=np.append(self.is_entity, other.is_entity[places]),
            stages=np.append(self.stages, len(self.fields) + len(fields)),
        )
        if not self.has_signals:
            return survey
        tracks = np.vstack([self.tracks, _choose_tracks(survey, None)])
        return replace(survey, tracks=tracks)

    def get_state(self) -> State:
        return vars(self) | {
            "fields": [[f.name, f.role.value, f.width] for f in self.fields],
            "starts": np.array([field.start for field in self.fields], np.int64),
            "usual": np.nan_to_num(self.usual),
            "has_usual": ~np.isnan(self.usual),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        n_fields = len(state["fields"])
        starts = read_array(state, "starts", (n_fields,), np.int64).tolist()
        fields = tuple(
            Field(str(name), Role(role), start, int(width))
            for (name, role, width), start in zip(state["fields"], starts, strict=True)
        )
        if not fields or not all(f.start >= 0 and 0 < f.width < 2**12 for f in fields):
            raise ValueError("The saved 'fields' are impossible.")
        format_2: State = {
            "is_label": np.zeros(n_fields, bool),
            "is_entity": state["is_name"],
            "units": np.ones(len(state["amounts"])),
            "tracks": np.zeros((0, 3), np.int64),
            "stages": np.array([n_fields]),
            "pace": 0.0,
            "is_plain": all(field.role in NUMERIC for field in fields),
            "has_signals": False,
        }
        state = format_2 | state

        def read_list(key: str, *shape: int) -> Integers:
            return read_array(state, key, (len(state[key]), *shape), np.int64)

        usual = read_array(state, "usual", (n_fields,))
        usual[~read_array(state, "has_usual", (n_fields,), bool)] = np.nan
        survey = cls(
            fields,
            read_array(state, "n_values", (n_fields,), np.int64),
            usual,
            read_array(state, "is_label", (n_fields,), bool),
            read_array(state, "is_name", (n_fields,), bool),
            read_array(state, "is_entity", (n_fields,), bool),
            amounts=read_list("amounts"),
            units=read_sizes(state, "units", (len(state["amounts"]),)),
            twins=read_list("twins"),
            tracks=read_list("tracks", 3),
            stages=read_list("stages"),
            pace=float(read_sizes(state, "pace", ())),
            is_plain=bool(state["is_plain"]),
            has_signals=bool(state["has_signals"]),
        )
        survey._check()
        return survey

    def _check(self) -> None:
        n_fields, stages = len(self.fields), self.stages
        if stages[-1:].tolist() != [n_fields] or min(np.diff(stages, prepend=0)) < 1:
            raise ValueError("The saved 'stages' do not fit the fields.")
        first = self.fields[: stages[0]]
        if len(self.amounts) > N_AMOUNTS or {*self.amounts} - {
            *_having(first, NUMERIC)
        }:
            raise ValueError("The saved 'amounts' do not fit the fields.")
        if len(self.twins) not in (0, 2) or {*self.twins} - {*_having(first, NOMINAL)}:
            raise ValueError("The saved 'twins' do not fit the fields.")
        kinds: dict[int, list[int]] = {}
        for field, kind, _ in self.tracks.tolist():
            kinds.setdefault(field, []).append(kind)
        limits = n_fields, Kind.COURSE + 1, n_fields
        if ((self.tracks < 0) | (self.tracks >= limits)).any() or any(
            own[:2] != [Kind.COUNTS, Kind.RATES] for own in kinds.values()
        ):
            raise ValueError("The saved 'tracks' do not fit the fields.")


def room(most: int, n_taken: int, is_first: bool) -> int:
    """How many more fit, where later fields get half as many again as the first."""
    return most if is_first else max(most * 3 // 2 - n_taken, 0)


def _having(fields: Sequence[Field], roles: Sequence[Role]) -> list[int]:
    return [i for i, field in enumerate(fields) if field.role in roles]


# One field at a time


def _are_labels(ordered: Floats, values: Floats, counts: Integers, many: int) -> bool:
    """Whether whole numbers look more like labels than like counts or sizes."""
    if len(values) < _VARIED or counts.max() > _USUAL_SHARE * len(ordered):
        return False
    # Sizes rise to a peak and fall; labels are popular in no order.
    sums, gaps = counts[1:] + counts[:-1], np.diff(counts)
    is_wrong_way = np.where(np.arange(len(gaps)) < counts.argmax(), gaps < 0, gaps > 0)
    roughness = (np.minimum(gaps**2 / sums, 10) * is_wrong_way)[sums >= 4]
    if len(roughness) >= _VARIED and roughness.mean() > 1.2:
        return True
    # Or labels come again and again where their neighbours never do.
    is_apart = np.diff(values, prepend=-np.inf, append=np.inf) > 1
    repeats = (is_apart[1:] & is_apart[:-1])[counts > 1]
    if len(repeats) > many and repeats.mean() > 0.8:
        return True
    # Or they are spread evenly over their range, where sizes have a tail.
    quarters = np.searchsorted(ordered, np.linspace(values[0], values[-1], 5)[1:-1])
    if np.diff(quarters, prepend=0, append=len(ordered)).min() > len(ordered) / 8:
        return True
    low, middle, high = ordered[np.array([0, 10, 19]) * len(ordered) // 20]
    return len(counts) > 4 * many and bool(middle - low > 0.15 * (high - low))


def _clustering(cells: Floats) -> float:
    """The share of near rows with the same value, less what chance could give."""
    counts = np.unique(cells, return_counts=True, equal_nan=False)[1]
    chance = counts @ (counts - 1) / len(cells) ** 2
    repeats = np.concatenate([cells[lag:] == cells[:-lag] for lag in range(1, 9)])
    n = max(len(repeats), 1)
    return float(repeats.sum() / n - chance - 4 * np.sqrt(chance / n))


def _spread(ordered: Floats) -> float:
    """Near 0 for the likes of a latitude, and near 1 for a long tail."""
    middle, high = ordered[np.array([5, 9]) * len(ordered) // 10] / 2
    return float((high - middle) / (abs(high) + abs(middle))) if middle else 0.0


def _pace(fields: Sequence[Field], sample: Floats) -> float:
    """From the middle of the sample's times, so that stray ones do not count."""
    times = sample[:, [field.start for field in fields if field.role is Role.CLOCK]]
    times = np.sort(times[np.abs(times) < 1e30])
    low, high = len(times) // 20, len(times) - 1 - len(times) // 20
    return float((times[high] - times[low]) / (high - low)) if high > low else 0.0


# Fields together


def _twins(
    names: Mapping[int, Floats], fields: Sequence[Field], sample: Floats
) -> Integers:
    def overlap(pair: tuple[int, int]) -> float:
        first, second = names[pair[0]], names[pair[1]]
        shared = np.intersect1d(first, second, assume_unique=True)
        return len(shared) / max(len(first), len(second))

    def go_together(pair: tuple[int, int]) -> bool:
        """As times of leaving and arriving do, which share values but name no one."""
        first, second = (_ranks(sample[:, fields[i].start]) for i in pair)
        are_numbers = all(fields[i].role is Role.CODE for i in pair)
        return are_numbers and np.corrcoef(first, second)[0, 1] > _CERTAIN_TIE

    pairs = [p for p in combinations(list(names)[:12], 2) if overlap(p) > _TWINS_SHARE]
    best = max(filterfalse(go_together, pairs), key=overlap, default=())
    return np.array(best, np.int64)


def _choose_tracks(survey: Survey, sample: Floats | None) -> Integers:
    """What to follow of the latest stage's fields, as far as there is room."""
    fields, n_values, old = survey.fields, survey.n_values, survey.tracks
    first = int(np.append(0, survey.stages)[-2])

    def take(kind: Kind, pairs: list[tuple[int, int]]) -> list[list[int]]:
        n = room(_MOST_TRACKS[kind], old[:, 1].tolist().count(kind), not first)
        return [[i, int(kind), j] for i, j in pairs if max(i, j) >= first][:n]

    is_sure = survey.is_label & (n_values >= _VARIED)
    is_likely = is_sure | survey.may_name | (n_values < 2)  # it may be about to vary
    names = _having(fields, NOMINAL)
    names.sort(
        key=lambda i: (not is_sure[i], fields[i].role is Role.CODE, -n_values[i])
    )
    numbers = [j for j in _having(fields, NUMERIC) if n_values[j] != 2][:_MOST_NUMBERS]
    numbers.sort(key=lambda j: bool(survey.is_name[j]))
    ties = dict.fromkeys(names, 1.0)
    if sample is not None:
        names = _without_copies(names[:_MOST_NAMES], fields, sample)
        ties = _ties(survey, names, numbers, sample)

        def is_favoured(i: int) -> bool:
            """A category; or whole numbers that come in bursts, as a host's do."""
            if fields[i].role is Role.CATEGORY:
                return bool(is_sure[i])
            cells = sample[:, fields[i].start]
            return bool(is_likely[i]) and _BURSTY < _clustering(cells) < _DATED

        names.sort(key=is_favoured, reverse=True)

    # The entities that matter most are those whose numbers are their own.
    tied = [i for i in names if is_sure[i] and ties[i] > _STRONG_TIE]
    # Whole numbers may be readings, unless nothing else is tied as closely.
    closest = max(tied, key=ties.__getitem__, default=None)
    standing = {
        i: n_values[i] * (1 + (fields[i].role is Role.CATEGORY or i == closest))
        for i in tied
    }
    new = sorted(names, key=lambda i: -standing.get(i, 0))
    is_possible = {i: survey.is_label[i] or ties[i] > _CERTAIN_TIE for i in new}
    new = [i for i in new if is_likely[i] or (n_values[i] > 2 and is_possible[i])]
    tracks = take(Kind.COUNTS, [(i, i) for i in new])
    subjects = [i for i, kind, _ in (*old.tolist(), *tracks) if kind == Kind.COUNTS]
    tracks += [[i, int(Kind.RATES), i] for i, *_ in tracks]

    def in_turn(others: list[int], lag: float) -> list[tuple[int, int]]:
        """Pairs of a subject and another field; each subject starts `lag` later."""
        pairs = product(enumerate(subjects), enumerate(others))
        order = sorted((lag * a + b, i, j) for (a, i), (b, j) in pairs)
        return [(i, j) for _, i, j in order if fields[i].name != fields[j].name]

    tracks += take(Kind.SUMS, in_turn(survey.amounts.tolist(), 1.5))
    varied = [j for j in names if is_likely[j] or n_values[j] > _MANY]
    tracks += take(Kind.DISTINCT, in_turn(varied, 1.5))
    courses = [
        (i, j)
        for i, j in in_turn(numbers, _MOST_TRACKS[Kind.COURSE])
        if i == subjects[0] or (ties[i] > _WEAK_TIE and not survey.is_name[j])
    ]
    tracks += [
        track
        for place, track in enumerate(take(Kind.COURSE, courses))
        if track[0] == subjects[0] or place < _FEW_COURSES
    ]
    return np.array(tracks, np.int64).reshape(-1, 3)


def _without_copies(
    names: list[int], fields: Sequence[Field], sample: Floats
) -> list[int]:
    """Leave out a field that says the same as an earlier one, as a code and a title."""

    def n_distinct(values: Integers) -> int:
        return 1 + int(np.count_nonzero(np.diff(np.sort(values))))

    kept: dict[int, tuple[Integers, int]] = {}
    for i in names:
        ranks = _ranks(sample[:, fields[i].start])
        n = n_distinct(ranks)
        # Columns of nearly all new values look alike whatever they are.
        if not 2 < n < len(sample) / 2 or not any(
            max(m, n) < _COPY_SHARE * min(m, n)
            and n_distinct(other * len(sample) + ranks) < _COPY_SHARE * min(m, n)
            for other, m in kept.values()
        ):
            kept[i] = ranks, n
    return list(kept)


def _ties(
    survey: Survey, names: list[int], numbers: list[int], sample: Floats
) -> dict[int, float]:
    """How far some number keeps to a level of each entity's own, from 0 to 1."""
    numbers = [j for j in numbers if not survey.is_name[j] and survey.n_values[j] > 1]
    if not numbers or not names:
        return dict.fromkeys(names, 0.0)
    ranks = np.column_stack(
        [_ranks(sample[:, survey.fields[j].start]) for j in numbers]
    )
    # Against neighbouring rows, since a number that follows the time is no one's own.
    any_step = np.abs(np.diff(ranks, axis=0)).mean(axis=0)
    ties = {}
    for i in names:
        values = sample[:, survey.fields[i].start]
        order = np.argsort(values, kind="stable")
        is_same = values[order][1:] == values[order][:-1]
        steps = np.abs(np.diff(ranks[order], axis=0))[is_same].sum(axis=0)
        # Labels that have seldom come back yet get the benefit of the doubt.
        doubt = 75 if survey.fields[i].role is Role.CODE else 50
        doubt = doubt if survey.is_label[i] else 100
        shares = (steps / any_step + doubt) / (is_same.sum() + 100)
        ties[i] = 1 - shares[np.not_equal(numbers, i)].min(initial=1.0)
    return ties


def _ranks(values: Floats) -> Integers:
    return np.searchsorted(np.sort(values), values)
