"""What the memory makes of each field: its tokens, histories and features."""

from hashlib import blake2b
from math import nan
from typing import Any, NamedTuple

import numpy as np

from koil._core.memory.histories import ENTITY, Fact
from koil._core.memory.ranks import find_knots
from koil._core.memory.tokens import FAMILY, Reading
from koil._features.fields import Field, Role
from koil._rankers import priors
from koil._rankers.base import Floats
from koil._rankers.priors import Prior
from koil._rankers.survey import Survey

# Of the memory's bytes. The rest is for the scout's records and the numbers' ranks.
_BELIEFS_SHARE, _HISTORIES_SHARE = 0.62, 0.32
_MOST_ENTITIES, _MOST_CANDIDATES, _MOST_SEATS = 16, 64, 36
_FEW = 12  # values, up to which whole numbers are paired by value
_DAY, _WEEK = 86_400, 604_800
_PAIRS, _CODES = 1, 2  # effects that no one column owns
_NUMERIC = Role.NUMBER, Role.CODE


class Part(NamedTuple):
    reading: int
    cell: int = 0
    size: int = 0
    start: int = 0


_NO_PART = Part(Reading.NEVER)


class Plan:
    """The layout of a trace, and the tables that `Memory` runs on.

    A trace begins with the learner's features: the memory's score, the summed effects
    of groups of tokens, and the numbers. They depend on the fields alone, so that
    shards can be merged. Then come the cells that only tokens are made from, the
    lanes' scores and the learner's.

    A saved model keeps only the survey, so a change here needs a new file format.
    """

    def __init__(self, survey: Survey, memory_size: int, sample: Floats | None) -> None:
        self.survey, fields = survey, survey.fields
        self.columns = list(dict.fromkeys(field.name for field in fields))
        self.row_width = max(field.start + field.width for field in fields)
        self.belief_bytes = int(memory_size * _BELIEFS_SHARE)
        self.history_bytes = int(memory_size * _HISTORIES_SHARE)
        self.sources: list[tuple[str, ...]] = [(), (), ()]  # each cell's columns
        self._clock = next((f.start for f in fields if f.role is Role.CLOCK), -1)
        self._copies: dict[int, tuple[int, int, int, int]] = {}
        self._ranked: list[tuple[int, int]] = []
        self._families: list[tuple[Any, Prior]] = []
        self._entities: list[tuple[Any, bool]] = []
        self._candidates: list[tuple[int, Any]] = []

        effects = [_CODES if f.role in _NUMERIC else self._cell(f.name) for f in fields]
        self.n_effects = len(self.sources) - 1
        features = [self._add_features(field) for field in fields]
        self.n_features = len(self.sources)
        # Numbers alone reach the learner as they would with no memory in front of it.
        self.is_numeric = all(field.role in _NUMERIC for field in fields)
        first = self.n_effects + 1 if self.is_numeric else 0
        self.features = slice(first, self.n_features)
        self.names: list[str | None] = [None] * self.n_features
        self.amounts = np.array([features[i][0] for i in survey.amounts], np.int64)
        self.row_cell, self.clock_cell = self._cell(), -1

        self._add_family("bias", priors.BIAS, 0, Part(Reading.ALWAYS))
        self._add_family("mood", priors.MOOD, 0, Part(Reading.ALWAYS))
        cells = [
            self._add_field(i, effects[i], features[i]) for i in range(len(fields))
        ]
        self._add_entities(effects, cells)
        self._add_seats()
        self.lanes_cell = len(self.sources)
        self.trace_width = self.lanes_cell + len(priors.BIAS.spans) + 1
        self._tabulate(np.zeros((1, self.row_width)) if sample is None else sample)

    def _cell(self, *columns: str) -> int:
        self.sources.append(columns)
        return len(self.sources) - 1

    def _copy(
        self, field: Field, offset: int = 0, *, period: int = 0, origin: int = -1
    ) -> int:
        cell = self._cell(field.name)
        self._copies[cell] = field.start + offset, cell, period, origin
        return cell

    def _add_features(self, field: Field) -> list[int]:
        if field.role in _NUMERIC:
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
            self._add_family(field.name, priors.WORD, effect, words)
        elif field.role is Role.CATEGORY:
            cell = self._copy(field)
            self._add_value(index, cell, priors.CATEGORY, effect)
            self._add_candidate(index, Part(Reading.VALUE, cell))
        elif field.role in _NUMERIC:
            (cell,) = features
            self.names[cell] = field.name
            self._add_number(index, cell)
        else:
            day, week, *rest = features
            quarter, weekday = Part(Reading.STEP, day, 4), Part(Reading.STEP, week, 7)
            for part in quarter, Part(Reading.STEP, day, 24), weekday:
                self._add_family(field.name, priors.NUMBER, effect, part)
            self._add_candidate(index, quarter)
            self._add_candidate(index, weekday)
            if field.role is Role.TIME:
                self._add_number(index, cell := rest[0])
            else:
                cell = self.clock_cell = self._copy(field)
        return cell

    def _add_value(self, index: int, cell: int, prior: Prior, effect: int) -> None:
        prior = priors.NAME if self.survey.is_name[index] else prior
        usual = cell, self.survey.usual[index]
        name = self.survey.fields[index].name
        self._add_family(name, prior, effect, Part(Reading.VALUE, cell), usual=usual)

    def _add_number(self, index: int, cell: int) -> None:
        field, n_values = self.survey.fields[index], self.survey.n_values[index]
        is_code, is_name = field.role is Role.CODE, self.survey.is_name[index]
        if n_values == 2:  # most likely yes and no
            self._add_value(index, cell, priors.NUMBER, 0)
            self._add_candidate(index, Part(Reading.VALUE, cell))
            return
        rank = self._cell(field.name)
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
        for part, share in parts.items():
            prior = priors.NUMBER.times(share / 10 if is_name else share)
            self._add_family(field.name, prior, 0, part)
        if is_code:
            self._add_value(index, cell, priors.CATEGORY.times(0.05), _CODES)
        if is_name or (is_code and 1 < n_values <= _FEW):
            self._add_candidate(index, Part(Reading.VALUE, cell))
        else:
            self._add_candidate(index, Part(Reading.STEP, rank, 4))

    def _add_entities(self, effects: list[int], cells: list[int]) -> None:
        survey, fields = self.survey, self.survey.fields
        may_be = np.array([f.role in (Role.CATEGORY, Role.CODE) for f in fields])
        # Those that have shown one value or none sleep until they show many.
        chosen = np.flatnonzero(survey.is_name | (may_be & (survey.n_values <= 1)))
        order = np.lexsort((survey.n_values[chosen], ~survey.is_name[chosen]))
        for i in chosen[order][:_MOST_ENTITIES].tolist():
            self._add_entity(i, fields[i].name, effects[i], cells[i])
        if len(survey.twins):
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
        name, is_awake = self.survey.fields[index].name, self.survey.is_name[index]
        facts = self._cell(name, *(self.sources[partner] if partner >= 0 else ()))
        self._entities.append(((_salt(book), cell, partner, facts, is_own), is_awake))

        def bits(start: int, size: int) -> Part:
            return Part(Reading.BITS, facts, size, start)

        def add(first: Part, second: Part = _NO_PART) -> None:
            self._add_family((name, book), priors.HISTORY, effect, first, second)

        count = bits(Fact.COUNT, 5)
        add(count)
        add(bits(Fact.GAP, 5))
        add(bits(Fact.NEGATIVES, 8))  # with the positives
        add(bits(Fact.LATEST, 9))  # with the rows since a positive
        add(bits(Fact.STREAK, 7))
        candidates = [count, bits(Fact.SINCE_POSITIVE + 1, 4)]
        for j, amount in enumerate(self.amounts.tolist() if book == name else ()):
            # The second part adds nothing but the amount's column, for explanations.
            add(bits(Fact.RELATIVE + 5 * j, 5), Part(Reading.ALWAYS, amount))
            candidates += [bits(Fact.RELATIVE + 1, 4)] * (j == 0)
        for part in candidates if is_awake else ():
            self._add_candidate(index, part, book)

    def _add_family(
        self,
        name: Any,
        prior: Prior,
        effect: int,
        first: Part,
        second: Part = _NO_PART,
        *,
        usual: tuple[int, float] = (0, nan),
    ) -> None:
        family = _salt(name, *_manner(first)), first, second, effect, *usual
        self._families.append((family, prior))

    def _add_candidate(self, index: int, part: Part, book: str | None = "") -> None:
        """Offer a part to the scout, to be paired with others."""
        if self.survey.is_name[index] and part.reading == Reading.VALUE:
            standing = 0
        else:
            standing = 1 if self.survey.n_values[index] > 1 else 2
        salt = _salt(self.survey.fields[index].name, book, *_manner(part))
        self._candidates.append((standing, (salt, part, _NO_PART, 0, 0, nan)))

    def _add_seats(self) -> None:
        chosen = sorted(self._candidates, key=lambda c: c[0])[:_MOST_CANDIDATES]
        self.candidates = np.array([candidate for _, candidate in chosen], FAMILY)
        seconds, firsts = np.tril_indices(len(chosen), -1)
        self.pairs = np.column_stack([firsts, seconds]).astype(np.int64)
        is_name = np.array([standing == 0 for standing, _ in chosen], bool)
        self.pair_variances = np.where(
            is_name[firsts, None],
            priors.PAIR_WITH_NAME.variances,
            priors.PAIR.variances,
        )
        # Pairs of names start seated: they recur too seldom to prove their worth in a
        # trial on recent rows.
        seats = np.arange(min(len(self.pairs), _MOST_SEATS))
        self.seated = np.where(is_name[seconds[seats]], seats, -1).astype(np.int64)
        for _ in seats:
            self._add_family("seat", priors.PAIR, _PAIRS, _NO_PART)

    def _tabulate(self, sample: Floats) -> None:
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


def _manner(part: Part) -> tuple[int, int, int]:
    """What tells a part from others of its column, and is the same in every shard."""
    size = 0 if part.reading == Reading.WORDS else part.size
    return int(part.reading), size, int(part.start)


def _salt(*names: Any) -> int:
    return int.from_bytes(blake2b(ascii(names).encode(), digest_size=8).digest())
