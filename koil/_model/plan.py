"""What the memory makes of each field: its tokens, histories and features."""

from collections import Counter
from collections.abc import Hashable, Iterable
from hashlib import blake2b
from math import nan
from typing import NamedTuple

import numpy as np

from koil._core.memory.directory import BYTES_A_SLOT
from koil._core.memory.histories import ENTITY, HISTORY, Fact
from koil._core.memory.ranks import find_knots
from koil._core.memory.scout import SIGNAL, TOKENS_A_SIGNAL
from koil._core.memory.signals import HEADER, N_SIGNALS, SIGHTING, SUBJECT, TRACK, Kind
from koil._core.memory.tokens import FAMILY, Reading
from koil._model.base import Floats, Integers
from koil._model.priors import BIAS, FORMAT_2_PRIORS, PRIORS, Prior
from koil._model.survey import NOMINAL, NUMERIC, Survey, room
from koil._records import Field, Role

_N_LANES = len(BIAS.spans)
_BELIEF_BYTES = 2 * 4 * _N_LANES + BYTES_A_SLOT
_HISTORY_BYTES = HISTORY.itemsize + BYTES_A_SLOT
_MOST_ENTITIES, _MOST_CANDIDATES = 16, 64
_MOST_PAIRS, _MOST_SIGNALS = 36, 9  # that have seats at one time
_FEW = 12  # values, up to which whole numbers are paired by value
_DAY, _WEEK = 86_400, 604_800
_PAIRS, _CODES = 1, 2  # effects that no one column owns


class Blend(NamedTuple):
    """The learner's shares of the final score, and how fast weight moves among them."""

    shares: tuple[float, ...]
    rate: float


# An even blend is hard to beat, unless the learner has only numbers to go by.
_BLEND = Blend((0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.9), 0.005)
_NUMERIC_BLEND = Blend((0.0, 0.4, 0.6, 0.75, 0.85, 0.95, 1.0, 1.0), 0.05)


class Cell(NamedTuple):
    """A cell of a trace. `meaning` is the same in every shard that has such a cell."""

    meaning: Hashable
    columns: tuple[str, ...]  # those that it alone stands for
    blank: float  # its value in the traces that were made before it


class Part(NamedTuple):
    reading: int
    cell: int = 0
    size: int = 0
    start: int = 0
    centre: float = 0.0
    gain: float = 0.0


_NO_PART = Part(Reading.NEVER)


class Family(NamedTuple):
    salt: int
    first: Part
    second: Part = _NO_PART
    effect: int = 0
    usual_cell: int = 0
    usual: float = nan


class Entity(NamedTuple):
    salt: int
    cell: int
    partner: int
    facts_cell: int
    is_own: bool


class Track(NamedTuple):
    """Six signals of the entities in a field, which fill one cell."""

    field: int
    book: int  # the field whose records it reads: its own, or its twin's
    kind: int
    other: int
    cell: int


class Plan:
    """The layout of a trace, and the tables that `Memory` runs on.

    A trace begins with the learner's features: the memory's score, the summed effects
    of groups of tokens, and the numbers. They depend on the fields alone, so that
    shards can be merged. Then come the cells that only tokens are made from, the
    lanes' scores and the learner's. Fields that come later add their cells at the end,
    so an older trace is only shorter.

    A saved model keeps only the survey, so a change here needs a new file format.
    """

    def __init__(self, survey: Survey, memory_size: int, sample: Floats | None) -> None:
        self.survey, self.memory_size, fields = survey, memory_size, survey.fields
        self.columns = list(dict.fromkeys(field.name for field in fields))
        self.row_width = max(field.start + field.width for field in fields)
        self.cells: list[Cell] = []
        self._names: dict[int, str] = {}  # of the cells that hold a column's own number
        self.values: list[int] = []  # each field's first cell
        self.clock_cell = -1
        self.priors = PRIORS if survey.has_signals else FORMAT_2_PRIORS
        self._may_name = survey.may_name
        self._effect_cells = [self._cell(name) for name in ("score", "pairs", "codes")]
        self._effects: list[int] = []  # each field's
        self._numbers: list[int] = []
        self._copies: dict[int, tuple[int, int, int, int]] = {}
        self._ranked: list[tuple[int, int]] = []
        self._families: list[tuple[Family, Prior]] = []
        self._entities: list[tuple[Entity, bool]] = []
        self._candidates: list[tuple[int, Family]] = []
        self.watched: list[Track] = []  # in the order of `signals`
        self._trace_widths: list[int] = []
        for stop in survey.stages.tolist():
            self._add_stage(range(len(self.values), stop))
        self._add_subjects()
        self._add_seats()
        self._divide_memory()
        self._tabulate(np.zeros((1, self.row_width)) if sample is None else sample)

    def current(self, traces: Floats) -> Floats:
        """Traces of any stage, with the cells that have been added since."""
        width = traces.shape[-1]
        if width not in self._trace_widths:
            raise ValueError(f"This model has never made a trace of {width} cells.")
        if len(self._trace_widths) == 1:
            return traces
        wider = np.full((*traces.shape[:-1], self.trace_width), nan)
        wider[..., :width] = traces
        return np.where(np.isnan(wider), self.blank, wider)

    def _add_stage(self, new: range) -> None:
        fields, is_first = self.survey.fields, not new.start
        clocks = [f.start for f in fields[: new.stop] if f.role is Role.CLOCK]
        self._clock = clocks[0] if clocks else -1
        self._effects += [
            _CODES if field.role in NUMERIC else self._add_effect(field)
            for field in fields[new.start : new.stop]
        ]
        features = {i: self._add_features(fields[i]) for i in new}
        self._numbers += [cell for cells in features.values() for cell in cells]
        if is_first:
            amounts = [features[i][0] for i in self.survey.amounts]
            self.amounts = np.array(amounts, np.int64)
            self.row_cell = self._cell("row")
            self._add_family("bias", BIAS, 0, Part(Reading.ALWAYS))
            self._add_family("mood", self.priors.mood, 0, Part(Reading.ALWAYS))

        n_old = len(self._candidates)
        self.values += [self._add_field(i, self._effects[i], features[i]) for i in new]
        self._add_entities(new)
        self._add_tracks(new)
        offered = sorted(self._candidates[n_old:], key=lambda candidate: candidate[0])
        self._candidates[n_old:] = offered[: room(_MOST_CANDIDATES, n_old, is_first)]
        if is_first:
            self.lanes_cell, *_ = [self._cell("lane") for _ in range(_N_LANES)]
            self.learner_cell = self._cell("learner")
        self._trace_widths.append(len(self.cells))

    def _cell(self, meaning: Hashable, *columns: str, blank: float = 0.0) -> int:
        self.cells.append(Cell(meaning, columns, blank))
        return len(self.cells) - 1

    def _add_effect(self, field: Field) -> int:
        self._effect_cells.append(self._cell((kind_of(field), "effect"), field.name))
        return len(self._effect_cells) - 1

    def _copy(
        self, field: Field, offset: int = 0, *, period: int = 0, origin: int = -1
    ) -> int:
        cell = self._cell((kind_of(field), offset, period), field.name, blank=nan)
        self._copies[cell] = field.start + offset, cell, period, origin
        return cell

    def _add_features(self, field: Field) -> list[int]:
        if field.role in NUMERIC:
            return [self._copy(field)]
        if field.role in (Role.CATEGORY, Role.WORDS):
            return []
        cells = [self._copy(field, period=period) for period in (_DAY, _WEEK)]
        if field.role is Role.TIME:
            cells.append(self._copy(field, origin=self._clock))
        return cells

    def _add_field(self, index: int, effect: int, features: list[int]) -> int:
        """Add a field's own tokens; return the cell with its value."""
        field = self.survey.fields[index]
        if field.role is Role.WORDS:
            cell, *_ = [self._copy(field, offset) for offset in range(field.width)]
            words = Part(Reading.WORDS, cell, field.width)
            self._add_family(field.name, self.priors.word, effect, words)
        elif field.role is Role.CATEGORY:
            cell = self._copy(field)
            self._add_value(index, cell, self.priors.category, effect)
            self._add_candidate(index, Part(Reading.VALUE, cell))
        elif field.role in NUMERIC:
            (cell,) = features
            self._names[cell] = field.name
            self._add_number(index, cell)
        else:
            day, week, *rest = features
            quarter, weekday = Part(Reading.STEP, day, 4), Part(Reading.STEP, week, 7)
            for part in quarter, Part(Reading.STEP, day, 24), weekday:
                self._add_family(field.name, self.priors.number, effect, part)
            self._add_candidate(index, quarter)
            self._add_candidate(index, weekday)
            if field.role is Role.TIME:
                self._add_number(index, cell := rest[0])
            else:
                cell = self.clock_cell = self._copy(field)
        return cell

    def _add_value(self, index: int, cell: int, prior: Prior, effect: int) -> None:
        prior = self.priors.name if self.survey.is_entity[index] else prior
        usual = cell, self.survey.usual[index]
        name = self.survey.fields[index].name
        self._add_family(name, prior, effect, Part(Reading.VALUE, cell), usual=usual)

    def _add_number(self, index: int, cell: int) -> None:
        field, n_values = self.survey.fields[index], self.survey.n_values[index]
        is_code, is_name = field.role is Role.CODE, self.survey.is_name[index]
        if n_values == 2:  # most likely yes and no
            self._add_value(index, cell, self.priors.number, 0)
            self._add_candidate(index, Part(Reading.VALUE, cell))
            return
        rank = self._cell((kind_of(field), "rank"), field.name, blank=nan)
        self._ranked.append((cell, rank))
        # A line, and tents that bend it ever more locally; a tail for the far values.
        parts = {
            Part(Reading.SLOPE, rank): 3.0,
            Part(Reading.TENT, rank, 1): 2.0,
            Part(Reading.TENT, rank, 2): 1.0,
            Part(Reading.TAIL, rank): 10.0,
        }
        if not is_code or n_values > 2 * _FEW:
            parts[Part(Reading.MAGNITUDE, cell, 2)] = 0.3
        if is_name and self.survey.has_signals:
            del parts[Part(Reading.TENT, rank, 1)], parts[Part(Reading.TENT, rank, 2)]
        for part, share in parts.items():
            variances, spans = self.priors.number
            factor = share / 10 if is_name else share
            prior = Prior(tuple(factor * variance for variance in variances), spans)
            self._add_family(field.name, prior, 0, part)
        is_label = self.survey.is_label[index]
        if is_code:
            prior = self.priors.category if is_label else self.priors.code
            self._add_value(index, cell, prior, _CODES)
        if is_name or is_label or (is_code and 1 < n_values <= _FEW):
            self._add_candidate(index, Part(Reading.VALUE, cell))
        else:
            self._add_candidate(index, Part(Reading.STEP, rank, 4))

    def _add_entities(self, new: range) -> None:
        survey, fields = self.survey, self.survey.fields
        effects, cells = self._effects, self.values
        may_be = np.array([f.role in NOMINAL for f in fields])
        # Those that have shown one value or none sleep until they show many.
        chosen = np.flatnonzero(self._may_name | may_be & (survey.n_values <= 1))
        chosen = chosen[(chosen >= new.start) & (chosen < new.stop)]
        order = np.lexsort(
            (survey.n_values[chosen], ~self._may_name[chosen], ~survey.is_name[chosen])
        )
        n = room(_MOST_ENTITIES, len(self._entities), not new.start)
        for i in chosen[order][:n].tolist():
            self._add_entity(i, fields[i].name, effects[i], cells[i])
        if len(survey.twins) and not new.start:
            i, j = survey.twins.tolist()
            # What each did in the other's place, and what passed between the two.
            self._add_entity(i, fields[j].name, effects[i], cells[i], is_own=False)
            self._add_entity(j, fields[i].name, effects[j], cells[j], is_own=False)
            self._add_entity(i, None, _PAIRS, cells[i], cells[j])
            self._add_entity(j, None, _PAIRS, cells[j], cells[i], is_own=False)

    def _add_entity(
        self,
        index: int,
        book: str | None,
        effect: int,
        cell: int,
        partner: int = -1,
        *,
        is_own: bool = True,
    ) -> None:
        """Look a name up among the histories in `book`, and make tokens of its own."""
        name, is_awake = self.survey.fields[index].name, self._may_name[index]
        others = self.cells[partner].columns if partner >= 0 else ()
        facts = self._cell((self.cells[cell].meaning, book), name, *others)
        entity = Entity(_salt(book), cell, partner, facts, is_own)
        self._entities.append((entity, is_awake))

        def bits(start: int, size: int) -> Part:
            return Part(Reading.BITS, facts, size, start)

        def add(first: Part, second: Part = _NO_PART) -> None:
            prior, unknown = self.priors.history, (facts, 0.0)
            self._add_family((name, book), prior, effect, first, second, usual=unknown)

        count = bits(Fact.COUNT, 5)
        add(count)
        add(bits(Fact.GAP, 5))
        add(bits(Fact.NEGATIVES, 8))  # with the positives
        add(bits(Fact.LATEST, 9))  # with the rows since a positive
        add(bits(Fact.STREAK, 7))
        candidates = [count, bits(Fact.SINCE_POSITIVE + 1, 4)]
        if self.survey.has_signals:
            candidates.append(bits(Fact.GAP + 1, 4))
        for j, amount in enumerate(self.amounts.tolist() if book == name else ()):
            # The second part adds nothing but the amount's column, for explanations.
            add(bits(Fact.RELATIVE + 5 * j, 5), Part(Reading.ALWAYS, amount))
            candidates += [bits(Fact.RELATIVE + 1, 4)] * (j == 0)
        for part in candidates if is_awake else ():
            self._add_candidate(index, part, book)

    def _add_tracks(self, new: range) -> None:
        fields, twins = self.survey.fields, self.survey.twins.tolist()
        chosen = [t for t in self.survey.tracks.tolist() if max(t[0], t[2]) in new]
        tracks = [(i, i, kind, j) for i, kind, j in chosen]
        # What each of two twins did in the other's place.
        tracks += [
            (sum(twins) - i, i, kind, sum(twins) - i)
            for i, kind, _ in chosen
            if i in twins and kind in (Kind.COUNTS, Kind.RATES)
        ]
        for i, book, kind, j in tracks:
            meaning = kind_of(fields[i]), fields[book].name, kind, kind_of(fields[j])
            cell = self._cell(meaning, *dict.fromkeys([fields[i].name, fields[j].name]))
            self.watched.append(Track(i, book, kind, j, cell))

    def _add_subjects(self) -> None:
        """Gather the tracks by their subjects, and make seats for their signals."""
        survey, ranks = self.survey, dict(self._ranked)
        units = dict(zip(survey.amounts.tolist(), survey.units.tolist(), strict=True))
        groups: dict[tuple[int, int], list[Track]] = {}
        for track in self.watched:
            groups.setdefault((track.field, track.book), []).append(track)
        subjects = []
        tracks: list[tuple[int, int, int, int, float]] = []
        for (i, book), group in groups.items():
            salt = _salt(kind_of(survey.fields[book]))
            subjects.append((salt, self.values[i], len(tracks), len(group), i == book))
            for _, _, kind, j, cell in group:
                source, unit = self.values[j], units.get(j) or 1.0
                tracks.append((kind, cell, source, ranks.get(source, 0), unit))
        self.subjects = np.array(subjects, SUBJECT)
        self.tracks = np.array(tracks, TRACK)
        # A signal adds to its subject's effect, which is how the learner sees it.
        signals = [
            (_salt(self.cells[cell].meaning, place), cell, self._effects[field])
            for field, *_, cell in self.watched
            for place in range(N_SIGNALS)
        ]
        self.signals, first = np.array(signals, SIGNAL), len(self._families)
        for _ in range(TOKENS_A_SIGNAL * _MOST_SIGNALS if signals else 0):
            self._add_family("signal", self.priors.signal, 0, _NO_PART)
        self.signal_seats = slice(first, len(self._families))
        self.time_cell = self.clock_cell if survey.pace else self.row_cell
        # No step in time that is shorter than this is a stray one.
        self.reach = 4096 * survey.pace or 2 * _DAY

    def _divide_memory(self) -> None:
        """How many keys each table holds. A little is left for the scouts' records."""
        size = self.memory_size
        if not self.survey.has_signals:
            self.n_beliefs = int(0.62 * size) // _BELIEF_BYTES
            self.n_histories = int(0.32 * size) // 76  # as many as in format 2
            self.n_courses = self.n_sightings = 1
            return
        # Beliefs come first; a larger memory is mostly for more entities.
        beliefs = min(0.6 * size, 0.18 * size + 6e6)
        sketch = 2 ** (min(size // 30, 2**24).bit_length() - 1)
        left = 0.98 * size - beliefs - sketch
        n_tracks = int(self.subjects["n_tracks"].max(initial=0))
        course_bytes = BYTES_A_SLOT + HEADER.itemsize + 4 * N_SIGNALS * n_tracks
        histories = left * _HISTORY_BYTES / (_HISTORY_BYTES + course_bytes)
        histories = max(histories, min(0.2 * size, 8e6))
        self.n_beliefs = int(beliefs // _BELIEF_BYTES)
        self.n_histories = int(histories // _HISTORY_BYTES)
        self.n_courses = max(int((left - histories) // course_bytes), 1)
        self.n_sightings = sketch // SIGHTING.itemsize

    def _add_family(
        self,
        name: Hashable,
        prior: Prior,
        effect: int,
        first: Part,
        second: Part = _NO_PART,
        *,
        usual: tuple[int, float] = (0, nan),
    ) -> None:
        family = Family(_salt(name, *_manner(first)), first, second, effect, *usual)
        self._families.append((family, prior))

    def _add_candidate(self, index: int, part: Part, book: str | None = "") -> None:
        """Offer a part to the scout, to be paired with others."""
        if self.survey.is_entity[index] and part.reading == Reading.VALUE:
            standing = 0
        else:
            standing = 1 if self.survey.n_values[index] > 1 else 2
        salt = _salt(self.survey.fields[index].name, book, *_manner(part))
        self._candidates.append((standing, Family(salt, part)))

    def _add_seats(self) -> None:
        chosen = self._candidates
        self.candidates = np.array([candidate for _, candidate in chosen], FAMILY)
        seconds, firsts = np.tril_indices(len(chosen), -1)
        self.pairs = np.column_stack([firsts, seconds]).astype(np.int64)
        # A review tries so many pairs, and the next one goes on from there.
        self.n_tried = min(len(self.pairs), 512 if self.survey.has_signals else 1024)
        is_name = np.array([standing == 0 for standing, _ in chosen], bool)
        self.pair_variances = np.where(
            (is_name[firsts] | is_name[seconds])[:, None],
            self.priors.pair_with_name.variances,
            self.priors.pair.variances,
        )
        # Pairs of names start seated: they recur too seldom to prove their worth in a
        # trial on recent rows.
        seats = np.arange(min(len(self.pairs), _MOST_PAIRS))
        self.seated = np.where(is_name[seconds[seats]], seats, -1).astype(np.int64)
        for _ in seats:
            self._add_family("seat", self.priors.pair, _PAIRS, _NO_PART)

    def _tabulate(self, sample: Floats) -> None:
        self.trace_width = len(self.cells)
        self.blank = np.array([cell.blank for cell in self.cells])
        self.effect_cells = np.array(self._effect_cells, np.int64)
        self.numbers = np.array(self._numbers, np.int64)
        self.is_numeric = all(field.role in NUMERIC for field in self.survey.fields)
        has_labels = not self.is_numeric or self.survey.is_label.any()
        self.blend = _BLEND if has_labels else _NUMERIC_BLEND
        effects = [] if self.survey.is_plain else self._effect_cells
        seen = sorted(self._numbers + effects)
        self.features = np.array(seen, np.int64)
        self.feature_names = [self._names.get(cell) for cell in seen]
        self.copies = np.array(list(self._copies.values()), np.int64)
        self.families = np.array([family for family, _ in self._families], FAMILY)
        self.variances = np.array([prior.variances for _, prior in self._families])
        self.fading = 1 / np.array([prior.spans for _, prior in self._families])
        self.entities = np.array([entity for entity, _ in self._entities], ENTITY)
        self.awake = np.array([is_awake for _, is_awake in self._entities], bool)
        self.ranked = np.array(self._ranked, np.int64).reshape(-1, 2)
        copies = np.array([self._copies[cell] for cell, _ in self._ranked], np.int64)
        starts, _, _, origins = copies.reshape(-1, 4).T
        self.knots = find_knots(
            sample[:, starts] - np.where(origins < 0, 0.0, sample[:, origins])
        )


def kind_of(field: Field) -> tuple[str, Role]:
    """What a field must have in common with another shard's to be merged with it."""
    return field.name, Role.NUMBER if field.role is Role.CODE else field.role


def find(wanted: Iterable[Hashable], among: Iterable[Hashable]) -> Integers:
    """The place of each of `wanted`, or -1. Equal ones are matched in their order."""

    def numbered(keys: Iterable[Hashable]) -> Iterable[Hashable]:
        seen: Counter[Hashable] = Counter()
        for key in keys:
            yield key, seen[key]
            seen[key] += 1

    places = {key: place for place, key in enumerate(numbered(among))}
    return np.array([places.get(key, -1) for key in numbered(wanted)], np.int64)


def _manner(part: Part) -> tuple[int, int, int]:
    """What tells a part from others of its column, and is the same in every shard."""
    size = 0 if part.reading == Reading.WORDS else part.size
    return int(part.reading), size, int(part.start)


def _salt(*names: Hashable) -> int:
    return int.from_bytes(blake2b(ascii(names).encode(), digest_size=8).digest())
