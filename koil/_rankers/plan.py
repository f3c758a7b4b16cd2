"""What the memory makes of each field: its tokens, histories and features."""

from hashlib import blake2b
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from koil._core.memory.histories import ENTITY, Fact
from koil._core.memory.ranks import find_knots
from koil._core.memory.tokens import FAMILY, Reading
from koil._features.fields import Field, Role
from koil._rankers.base import Floats
from koil._rankers.survey import Survey

# The lanes: first guesses at prior variances, and the rows over which beliefs fade.
CATEGORY = np.array([0.01, 0.05, 0.3, 0.1, 0.05, 1, 0.3, 0.05])
NUMBER = np.array([0.01, 0.02, 0.03, 0.03, 0.02, 0.03, 0.03, 0.02])
WORD = np.array([0.3, 1, 3, 0.3, 1, 1, 1, 1])
SPANS = np.array([np.inf, np.inf, np.inf, np.inf, 300_000, 100_000, 10_000, 3_000])

K = dict(inertia=0.2, bias=4, hv=0.5, pv=0.2, code=0.05, mag=(2, 0.3), q=4, seats=36, codemany=200, seed=True,
    numt=[("SLOPE", 1, 3), ("TENT", 1, 2), ("TENT", 2, 1), ("TENT", 4, 0.5)],
    hist=[[("POSITIVES", 1), ("NEGATIVES", 1)], [("COUNT", 1)], [("GAP", 0.5)], [("LATEST", 1), ("SINCE_POSITIVE", 1)], [("RELATIVE", 8)]],
    cand=[("COUNT", 1)], extra=None, time=[(86400, (4, 24)), (604800, (7,))], few=12, twin=None, amt=200, many=50, bshare=0.6)  # fmt: skip

_MOST_CANDIDATES = 64
_PAIRS, _CODES = 1, 2  # effects that no one column owns
_NUMERIC = Role.NUMBER, Role.CODE


class Part(NamedTuple):
    reading: int
    cell: int = 0
    scale: float = 0.0


_NO_PART = Part(Reading.NEVER)


class Plan:
    """The layout of a trace, and the tables that `Memory` runs on.

    A trace begins with the learner's features: the memory's score, the summed effects
    of groups of tokens, and the numbers. They depend on the fields alone, so that
    shards can be merged. Then come the cells that only tokens are made from, the
    lanes' scores and the learner's.
    """

    def __init__(self, survey: Survey, memory_size: int, sample: Floats | None) -> None:
        self.survey = survey
        fields = survey.fields
        self.columns = list(dict.fromkeys(field.name for field in fields))
        self.row_width = max(field.start + field.width for field in fields)
        self.belief_bytes = int(memory_size * K["bshare"])
        self.history_bytes = memory_size - self.belief_bytes
        self._clock = next((f.start for f in fields if f.role is Role.CLOCK), -1)
        # For each cell, the columns that it is made from.
        self.sources: list[tuple[str, ...]] = [(), (), ()]
        self._copies: list[tuple[int, int, int, int]] = []
        self._ranked: list[tuple[int, int]] = []
        self._families: list[Any] = []
        self._variances: list[Floats] = []
        self._candidates: list[Any] = []
        self._entities: list[Any] = []
        self._names: list[int] = []  # the candidates that are entities' names

        effects = [_CODES if f.role in _NUMERIC else self._cell(f.name) for f in fields]
        self.n_effects = len(self.sources) - 1
        features = [self._add_features(field) for field in fields]
        self.n_features = len(self.sources)
        self.names: list[str | None] = [None] * self.n_features
        self.row_cell = self._cell()
        self.clock_cell = -1
        self._amounts = [
            (field.name, features[i][0])
            for i, field in enumerate(fields)
            if field.role in _NUMERIC and survey.has_many(i, K["amt"])
        ][:3]

        self._add_family("bias", np.full(8, K["bias"]), 0, Part(Reading.ALWAYS))
        cells = [
            self._add_field(i, field, effects[i], features[i])
            for i, field in enumerate(fields)
        ]
        for i, field in enumerate(fields):
            least = K["codemany"] if field.role is Role.CODE else K["many"]
            if field.role in (Role.CATEGORY, Role.CODE) and survey.has_many(i, least):
                self._add_entity(field.name, field.name, effects[i], cells[i])
        for i, j in survey.twins.tolist():
            first, second = fields[i].name, fields[j].name
            self._add_entity(
                (first, second), second, effects[i], cells[i], writes=False
            )
            self._add_entity((second, first), first, effects[j], cells[j], writes=False)
            self._add_entity("forth", "twins", _PAIRS, cells[i], cells[j])
            self._add_entity("back", "twins", _PAIRS, cells[j], cells[i], writes=False)
        if K["extra"]:
            K["extra"](self, locals())
        self._add_seats()
        self.lanes_cell = len(self.sources)
        self.trace_width = self.lanes_cell + len(SPANS) + 1
        self._tabulate(sample)

    def _cell(self, *columns: str) -> int:
        self.sources.append(columns)
        return len(self.sources) - 1

    def _copy(
        self, field: Field, offset: int = 0, period: int = 0, origin: int = -1
    ) -> int:
        cell = self._cell(field.name)
        self._copies.append((field.start + offset, cell, period, origin))
        return cell

    def _add_features(self, field: Field) -> list[int]:
        if field.role in _NUMERIC:
            return [self._copy(field)]
        if field.role in (Role.CATEGORY, Role.WORDS):
            return []
        cells = [self._copy(field, period=period) for period, _ in K["time"]]
        if field.role is Role.TIME:
            cells.append(self._copy(field, origin=self._clock))
        return cells

    def _add_field(
        self, index: int, field: Field, effect: int, features: list[int]
    ) -> int:
        """Add a field's own tokens; return the cell with its value."""
        name = field.name
        if field.role is Role.WORDS:
            cell, *_ = [self._copy(field, offset) for offset in range(field.width)]
            self._add_family(name, WORD, effect, Part(Reading.WORDS, cell, field.width))
        elif field.role is Role.CATEGORY:
            cell = self._copy(field)
            self._add_family(name, CATEGORY, effect, Part(Reading.VALUE, cell))
            self._add_candidate(
                name, Part(Reading.VALUE, cell), self.survey.has_many(index)
            )
        elif field.role in _NUMERIC:
            cell = features[0]
            self.names[cell] = name
            self._add_number(index, field, cell)
        else:
            for (period, steps), cell in zip(K["time"], features, strict=False):
                for n in steps:
                    self._add_family(
                        (name, period), NUMBER, effect, Part(Reading.STEP, cell, n)
                    )
                self._add_candidate((name, period), Part(Reading.STEP, cell, steps[0]))
            if field.role is Role.TIME:
                self._add_number(index, field, features[-1])
            else:
                self.clock_cell = self._copy(field)
        return cell

    def _add_number(self, index: int, field: Field, cell: int) -> None:
        name, n_values = field.name, self.survey.n_values[index]
        value = Part(Reading.VALUE, cell)
        is_code = field.role is Role.CODE
        rank = self._cell(name)
        self._ranked.append((cell, rank))
        for reading, scale, share in K["numt"][: 1 if n_values <= 2 else None]:
            self._add_family(
                name, NUMBER * share, 0, Part(Reading[reading], rank, scale)
            )
        if not is_code or n_values > 30:
            part = Part(Reading.MAGNITUDE, cell, K["mag"][0])
            self._add_family(name, NUMBER * K["mag"][1], 0, part)
        if is_code:
            is_name = self.survey.has_many(index, K["codemany"])
            self._add_family(name, CATEGORY * K["code"], _CODES, value)
            if n_values <= K["few"] or is_name:
                self._add_candidate(name, value, is_name)
        if not is_code or n_values > K["few"]:
            self._add_candidate(name, Part(Reading.STEP, rank, K["q"]))

    def _add_entity(
        self,
        name: Any,
        book: str,
        effect: int,
        cell: int,
        partner: int = -1,
        *,
        writes: bool = True,
    ) -> None:
        """Look `cell` up among the histories in `book`, and make tokens of its own."""
        columns = self.sources[cell] + (self.sources[partner] if partner >= 0 else ())
        is_own = name == book
        facts = [-1] * Fact.N_FACTS

        def part(fact: str, scale: float, reading: str = "STEP") -> Part:
            if facts[Fact[fact]] < 0:
                more = (
                    (self._amounts[int(fact[8:] or 1) - 1][0],)
                    if fact.startswith("REL")
                    else ()
                )
                facts[Fact[fact]] = self._cell(*columns, *more)
            return Part(Reading[reading], facts[Fact[fact]], scale)

        for parts in K["hist"] if is_own else K["twin"] or K["hist"]:
            if any(
                p[0].startswith("REL")
                and (not is_own or int(p[0][8:] or 1) > len(self._amounts))
                for p in parts
            ):
                continue
            if any(p[0] == "PAUSE" for p in parts) and self.clock_cell < 0:
                continue
            self._add_family(
                (name, str(parts)),
                CATEGORY * K["hv"],
                effect,
                *[part(*p) for p in parts],
            )
        for p in K["cand"]:
            if p[0].startswith("REL") and not (is_own and self._amounts):
                continue
            self._add_candidate((name, p), part(*p))
        self._entities.append((_salt(book), cell, partner, writes, facts))

    def _add_family(
        self,
        name: Any,
        variances: Floats,
        effect: int,
        first: Part,
        second: Part = _NO_PART,
    ) -> None:
        scale = 0 if first.reading == Reading.WORDS else first.scale
        salt = _salt(name, int(first.reading), scale)
        self._families.append((salt, first, second, effect))
        self._variances.append(variances)

    def _add_candidate(self, name: Any, part: Part, is_name: bool = False) -> None:
        if len(self._candidates) < _MOST_CANDIDATES:
            self._names += [len(self._candidates)] * is_name
            salt = _salt(name, int(part.reading))
            self._candidates.append((salt, part, _NO_PART, 0))

    def _add_seats(self) -> None:
        pairs = list(combinations(range(len(self._candidates)), 2))
        n_seats = min(len(pairs), K["seats"])
        # Pairs of names recur too seldom for a trial on recent rows to show their worth.
        first = [pairs.index(pair) for pair in combinations(self._names[:9], 2)] * K[
            "seed"
        ]
        self.pairs = np.array(pairs, np.int64).reshape(-1, 2)
        self.seated = np.array((first + [-1] * n_seats)[:n_seats], np.int64)
        for _ in range(n_seats):
            self._add_family("seat", CATEGORY * K["pv"], _PAIRS, _NO_PART)

    def _tabulate(self, sample: Floats | None) -> None:
        self.copies = np.array(self._copies, np.int64)
        self.families = np.array(self._families, FAMILY)
        self.candidates = np.array(self._candidates, FAMILY)
        self.entities = np.array(self._entities, ENTITY)
        self.variances = np.array(self._variances)
        self.inertia = np.full_like(self.variances, 1) * K["inertia"]
        self.inertia[0] = 1e9
        self.amounts = np.array([cell for _, cell in self._amounts], np.int64)
        self.ranked = np.array(self._ranked, np.int64).reshape(-1, 2)
        sample = np.zeros((1, self.row_width)) if sample is None else sample
        copies = {copy[1]: copy for copy in self._copies}
        starts = [copies[cell][0] for cell, _ in self._ranked]
        origins = np.array([copies[cell][3] for cell, _ in self._ranked], np.int64)
        values = sample[:, starts] - np.where(origins < 0, 0.0, sample[:, origins])
        self.knots = find_knots(values)


def _salt(*names: Any) -> int:
    return int.from_bytes(blake2b(ascii(names).encode(), digest_size=8).digest())
