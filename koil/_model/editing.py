"""A memory's state made from others': grown, resized, merged, or less an entity.

These are rare, so they work on saved states, in NumPy, and a new memory is filled.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from koil._core.memory.directory import MOST_WORTH
from koil._core.memory.memory import EPOCH, Memory
from koil._core.memory.scout import N_RECORDS
from koil._core.memory.signals import (
    LABEL_SCALES,
    N_SIGNALS,
    SIGHTING,
    TIME_SCALES,
    Kind,
)
from koil._core.memory.tokens import Reading
from koil._core.state import State
from koil._model.base import Flags, Floats, Integers
from koil._model.plan import Plan, find, kind_of
from koil._model.survey import Survey
from koil._records import Role

Keys = NDArray[np.uint64]
Column = NDArray[np.generic]

# What a table's state holds besides a row for each key.
_NOT_BY_KEY = "priors", "variety", "clock", "places", "sightings", "noises", "labels"
_PROVEN_GAIN = 10  # in units of the loss
# The multipliers of `mix` in bits.pxd.
_FIRST, _SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9


class Shard(NamedTuple):
    """A memory's state, with the plan that it follows."""

    plan: Plan
    state: State


# Growing and merging


def united(surveys: Sequence[Survey]) -> Survey:
    """The first survey, followed by the fields that only the others have."""
    whole = surveys[0]
    for other in surveys[1:]:
        _check_kinds(whole, other)
        places = find(map(kind_of, other.fields), map(kind_of, whole.fields))
        new, fields = np.flatnonzero(places < 0).tolist(), []
        start = max(field.start + field.width for field in whole.fields)
        for i in new:
            fields.append(replace(other.fields[i], start=start))
            start += fields[-1].width
        whole = whole.followed_by(other, new, fields)
    return whole


def _check_kinds(ours: Survey, theirs: Survey) -> None:
    def describe(name: str, roles: set[Role]) -> str:
        kinds = ("words" if r is Role.WORDS else f"a {r}" for r in sorted(roles))
        return f"{name!r} as {' and '.join(kinds)}"

    roles: dict[str, tuple[set[Role], set[Role]]] = {}
    for side, survey in enumerate((ours, theirs)):
        for name, role in map(kind_of, survey.fields):
            roles.setdefault(name, (set(), set()))[side].add(role)
    for name, (one, other) in roles.items():
        if one and other and not one & other:
            raise ValueError(
                f"The models cannot be merged: one reads {describe(name, one)} where "
                f"another reads {describe(name, other)}."
            )


def cells_in(plan: Plan, other: Plan) -> Integers:
    """For each cell of `plan`'s traces, its place in `other`'s, or -1."""
    return find((c.meaning for c in plan.cells), (c.meaning for c in other.cells))


def translated(traces: Floats, origin: Plan, plan: Plan) -> Floats:
    """Traces that were made by another shard's plan, in the layout of this one."""
    places = cells_in(plan, origin)
    return np.where(places < 0, plan.blank, origin.current(traces)[..., places])


def combined(plan: Plan, shards: Sequence[Shard]) -> State:
    """The state for a plan that goes on from the first shard's, with what all know.

    The shards are taken to have ended together, on the first's count of rows.
    """
    new, first = Memory(plan).get_state(), shards[0].state
    shards = [
        _moved(shard, first["n_rows"] - shard.state["n_rows"]) for shard in shards
    ]

    def gather(
        part: str, name: str, keys: Callable[[Plan], Iterable[Hashable]]
    ) -> Column:
        """Each row of an array from the first shard that has one for its key."""
        rows: Column = new[part][name]
        for shard in reversed(shards):
            places = find(keys(plan), keys(shard.plan))
            rows[places >= 0] = shard.state[part][name][places[places >= 0]]
        return rows

    beliefs = _merge_beliefs([s.state["beliefs"] for s in shards], plan.n_beliefs)
    beliefs["priors"] = gather("beliefs", "priors", lambda p: p.families["salt"])
    histories = _merge_histories([s.state["histories"] for s in shards], plan)
    histories["variety"] = gather(
        "histories", "variety", lambda p: _meanings(p, p.entities["facts_cell"])
    )
    ranks = {
        name: _padded(first["ranks"][name], len(plan.ranked), 0)
        for name in ("windows", "is_known")
    }
    ranks["knots"] = gather("ranks", "knots", lambda p: _meanings(p, p.ranked[:, 1]))
    scout = _merge_records(plan, shards)
    scout["seated"] = _padded(scout["seated"], len(plan.seated), -1)
    scout["gains"] = _padded(scout["gains"], len(plan.seated), 0)
    parts = {"beliefs": beliefs, "histories": histories, "ranks": ranks, "scout": scout}
    if plan.survey.has_signals:
        parts["signals"] = _merge_signals(plan, new["signals"], shards)
        parts["signal_scout"] = _merge_signal_records(plan, new["signal_scout"], shards)
    return first | parts | _typical(shards[0].plan, first, plan)


def _moved(shard: Shard, lag: int) -> Shard:
    """A shard whose rows are all so much later."""
    if not lag:
        return shard
    beliefs, histories = shard.state["beliefs"], shard.state["histories"]
    stamps = np.maximum(beliefs["stamps"].astype(np.int64) + lag // EPOCH, 0)
    in_rows = ["last_positive", "earlier_positive", "streak_start"]
    in_rows += ["last_seen"] * (shard.plan.clock_cell < 0)
    histories = histories | {name: histories[name] + lag for name in in_rows}
    histories["rows"] = histories["rows"] + np.uint32(lag % 2**32)
    beliefs = beliefs | {"stamps": stamps.astype(np.uint32)}
    moved = {"beliefs": beliefs, "histories": histories}
    if signals := shard.state.get("signals"):
        in_rows = ["labelled"] + ["seen"] * (not shard.plan.survey.pace)
        moved["signals"] = signals | {name: signals[name] + lag for name in in_rows}
    return Shard(shard.plan, shard.state | moved)


def _padded(rows: Column, length: int, value: int) -> Column:
    more = np.full((length - len(rows), *rows.shape[1:]), value, rows.dtype)
    return np.concatenate([rows, more])


def _typical(origin: Plan, state: State, plan: Plan) -> State:
    traces = translated(
        np.where(state["is_known"], state["typical"], np.nan), origin, plan
    )
    return {"typical": np.nan_to_num(traces), "is_known": ~np.isnan(traces)}


def _pooled_records(shards: Sequence[Shard]) -> list[Integers]:
    """Which records are kept of each scout: its share of the latest."""
    scouts = [state["scout"] for _, state in shards]
    places = [np.arange(len(scout["rows"])) for scout in scouts]
    if len(shards) == 1:
        return places
    return [
        np.roll(own, -scout["n_records"])[-(N_RECORDS // len(shards)) :]
        for own, scout in zip(places, scouts, strict=True)
    ]


def _merge_records(plan: Plan, shards: Sequence[Shard]) -> State:
    """Pool what the scouts saw, which may show pairs that no one shard could find."""
    codes, residuals, rows = [], [], []
    for (own, state), kept in zip(shards, _pooled_records(shards), strict=True):
        scout = state["scout"]
        places = find(plan.candidates["salt"], own.candidates["salt"])
        codes.append(_rows_at(scout["codes"][:, kept], places))
        residuals.append(scout["residuals"][kept])
        rows.append(scout["rows"][kept])
    pooled: State = shards[0].state["scout"] | {
        "codes": np.hstack(codes),
        "residuals": np.vstack(residuals),
        "rows": np.hstack(rows),
    }
    if len(shards) > 1:
        n_records = len(pooled["rows"])
        pooled |= {"n_records": n_records, "next_review": 2 * n_records}
    return pooled


def _merge_signal_records(plan: Plan, new: State, shards: Sequence[Shard]) -> State:
    codes = []
    for (own, state), kept in zip(shards, _pooled_records(shards), strict=True):
        places = find(
            plan.signals["salt"][::N_SIGNALS], own.signals["salt"][::N_SIGNALS]
        )
        known = np.zeros((0, len(kept)), np.uint64)
        if own.survey.has_signals:
            known = state["signal_scout"]["codes"][:, kept]
        codes.append(_rows_at(known, places))
    first: State = shards[0].state["signal_scout"]
    if len(shards) > 1:
        # A signal of little use to one shard is noise in the others' rows.
        is_proven = first["gains"] > _PROVEN_GAIN
        first = first | {
            "seated": np.where(is_proven, first["seated"], -1),
            "gains": first["gains"] * is_proven,
        }
    return (first if len(first["seated"]) else new) | {"codes": np.hstack(codes)}


def _rows_at(rows: Column, places: Integers) -> Column:
    """With zeros for a place of -1."""
    return _padded(rows, len(rows) + 1, 0)[places]


def _merge_signals(plan: Plan, new: State, shards: Sequence[Shard]) -> State:
    """The sketch of recent pairs of values is the first shard's."""
    parts = [_laid_out(plan, new, s) for s in shards if s.plan.survey.has_signals]
    sketch = _sketch(shards[0].plan, parts[0])
    sketch = sketch[np.arange(plan.n_sightings) % len(sketch)]
    if len(parts) == 1 or not len(plan.tracks):
        return _with_sketch(_within(parts[0], plan.n_courses), sketch)

    union = _Union(parts, plan.n_courses)
    tracks = union.column("tracks").reshape(
        -1, new["tracks"].shape[1] // N_SIGNALS, N_SIGNALS
    )
    kinds = np.full((len(plan.subjects), tracks.shape[1]), int(Kind.COURSE))
    for i, (first, n) in enumerate(plan.subjects[["first_track", "n_tracks"]].tolist()):
        kinds[i, :n] = plan.tracks["kind"][first : first + n]
    kinds = kinds[union.column("subject").astype(np.int64), :, None]
    # Counts are faded to the same moment and added; means are those of the busiest.
    idle = union.behind("seen")[:, None, None] / (plan.survey.pace or 1.0)
    kept = np.where(
        kinds == int(Kind.RATES),
        np.exp(-union.behind("labelled")[:, None, None] / np.tile(LABEL_SCALES, 2)),
        np.exp(-idle / np.array(TIME_SCALES)),
    )
    busiest = union.best(union.column("count"))
    sums = union.reduce(np.add, tracks * kept)
    tracks = np.where(kinds[busiest] == int(Kind.COURSE), tracks[busiest], sums)
    labels = np.array([part["labels"] for part in parts])
    merged = union.directory() | {
        "seen": union.reduce(np.maximum, "seen"),
        "labelled": union.reduce(np.maximum, "labelled"),
        "count": union.reduce(np.add, "count"),
        "subject": union.column("subject")[busiest],
        "tracks": tracks.astype(np.float32).reshape(
            len(busiest), new["tracks"].shape[1]
        ),
        "labels": np.array([labels[0, 0], *labels[:, 1:].sum(axis=0)]),
    }
    return _with_sketch(merged, sketch)


def _laid_out(plan: Plan, new: State, shard: Shard) -> State:
    """A shard's signals, with the subjects and the tracks of another plan."""
    own, signals = shard.plan, shard.state["signals"]
    places = find(
        _meanings(plan, plan.tracks["cell"]), _meanings(own, own.tracks["cell"])
    )
    subjects = np.full(len(signals["keys"]), -1, np.int32)
    tracks = np.zeros((len(subjects), new["tracks"].shape[1]), np.float32)
    for i, (first, n) in enumerate(plan.subjects[["first_track", "n_tracks"]].tolist()):
        # A subject is known by its first track.
        for old in np.flatnonzero(own.subjects["first_track"] == places[first]):
            rows = np.flatnonzero(signals["subject"] == old)
            subjects[rows] = i
            for j in np.flatnonzero(places[first : first + n] >= 0):
                start = N_SIGNALS * (places[first + j] - places[first])
                cells = signals["tracks"][rows, start : start + N_SIGNALS]
                tracks[rows, N_SIGNALS * j : N_SIGNALS * (j + 1)] = cells
    noises = _rows_at(signals["noises"], places)
    moved = signals | {"subject": subjects, "tracks": tracks, "noises": noises}
    return _only(moved, subjects >= 0)


def _sketch(plan: Plan, signals: State) -> Keys:
    sketch = np.zeros(plan.n_sightings, np.uint64)
    sketch[signals["places"]] = signals["sightings"]
    return sketch


def _with_sketch(signals: State, sketch: Keys) -> State:
    places = np.flatnonzero(sketch).astype(np.uint32)
    return signals | {"places": places, "sightings": sketch[places]}


def _meanings(plan: Plan, cells: Iterable[int]) -> list[Hashable]:
    return [plan.cells[cell].meaning for cell in cells]


def _merge_beliefs(parts: Sequence[State], capacity: int) -> State:
    if len(parts) == 1:
        return _within(parts[0], capacity)
    union = _Union(parts, capacity)
    return union.directory() | {"evidence": union.reduce(np.add, "evidence")}


def _merge_histories(parts: Sequence[State], plan: Plan) -> State:
    if len(parts) == 1:
        return _within(parts[0], plan.n_histories)
    union = _Union(parts, plan.n_histories)
    weighted = union.column("usual") * union.column("count")[:, None].astype(float)
    merged = {n: union.reduce(np.add, n) for n in ("count", "positives", "negatives")}
    usual = union.reduce(np.add, weighted) / np.maximum(merged["count"], 1)[:, None]
    # The order of labels across shards is not known, so one shard tells the latest.
    marks = union.column("marks")[:, None] >> np.arange(parts[0]["rows"].shape[1]) & 1
    last = (union.column("rows") * marks).max(axis=1, initial=0)
    last = np.maximum(last, union.column("last_positive"))
    latest = union.best(np.where(union.column("positives") > 0, last, -np.inf))
    for name in "last_positive", "earlier_positive", "streak_start", "latest":
        merged[name] = union.column(name)[latest]
    for name in "rows", "marks", "n_open":
        merged[name] = union.column(name)[latest]
    merged["last_seen"] = union.reduce(np.maximum, "last_seen")
    merged["usual"] = usual.astype(np.float32)
    merged["clock"] = np.max([part["clock"] for part in parts], axis=0)
    return union.directory() | merged


def _within(table: State, capacity: int) -> State:
    """A table with no more than its worthiest keys."""
    if len(table["keys"]) <= capacity and table["hand"] < capacity:
        return dict(table)
    worthiest = np.argsort(-table["worth"].astype(np.int64), kind="stable")[:capacity]
    return _only(table, np.sort(worthiest)) | {"hand": 0}


def _only(table: State, kept: Flags | Integers) -> State:
    return table | {
        name: column[kept]
        for name, column in table.items()
        if isinstance(column, np.ndarray) and name not in _NOT_BY_KEY
    }


class _Union:
    """The entries of several tables by key; the worthiest, if there are too many."""

    def __init__(self, parts: Sequence[State], capacity: int) -> None:
        self._parts = parts
        keys = np.concatenate([part["keys"] for part in parts])
        self._order = np.argsort(keys, kind="stable")
        self._keys, self._starts, self._groups = np.unique(
            keys[self._order], return_index=True, return_inverse=True
        )
        # A key that two shards have seen once has returned.
        worth = self.column("worth").astype(np.int64) + 1
        self._worth = np.add.reduceat(worth, self._starts) - 1
        self._kept = np.argsort(-self._worth, kind="stable")[:capacity]

    def column(self, name: str) -> Floats:
        return np.concatenate([part[name] for part in self._parts])[self._order]

    def reduce(self, function: np.ufunc, column: str | Floats) -> Floats:
        values = self.column(column) if isinstance(column, str) else column
        return function.reduceat(values, self._starts)[self._kept]

    def behind(self, name: str) -> Floats:
        """How far each entry of a column is below the greatest of its key's."""
        values = self.column(name)
        return np.maximum.reduceat(values, self._starts)[self._groups] - values

    def best(self, merits: Floats) -> Integers:
        """For each key, the place in a column of its entry with the greatest merit."""
        return np.lexsort((-merits, self._groups))[self._starts][self._kept]

    def directory(self) -> State:
        return self._parts[0] | {
            "keys": self._keys[self._kept],
            "worth": np.minimum(self._worth[self._kept], MOST_WORTH).astype(np.uint16),
            "stamps": self.reduce(np.maximum, "stamps"),
            "hand": 0,
            "n_evictions": sum(part["n_evictions"] for part in self._parts),
        }


# Forgetting


def names_in(plan: Plan, x: Floats) -> dict[int, float]:
    """The names in a row, by the cells of a trace that would hold them.

    Two columns that name the same entities have each other's too.
    """
    fields, twins = plan.survey.fields, plan.survey.twins.tolist()
    names = {
        i: float(x[field.start])
        for i, field in enumerate(fields)
        if field.role in (Role.CATEGORY, Role.CODE, Role.NUMBER)
        and field.start < len(x)
        and not np.isnan(x[field.start])
    }
    return {plan.values[i]: name for i, name in names.items()} | {
        plan.values[j]: names[i]
        for i, j in zip(twins, twins[::-1], strict=True)
        if i in names and j not in names
    }


def mentioning(traces: Floats, names: dict[int, float]) -> Flags:
    return np.asarray((traces[:, list(names)] == list(names.values())).any(axis=1))


def without(shard: Shard, names: dict[int, float]) -> State:
    """The state with no key, record or trace that has one of these names."""
    plan, state = shard
    beliefs, histories = state["beliefs"], state["histories"]
    scout, ranks = dict(state["scout"]), dict(state["ranks"])
    state = dict(state)
    for cell, name in names.items():
        bits = np.array([name + 0.0]).view(np.uint64)
        code = bits * np.uint64(_FIRST) >> np.uint64(32) | np.uint64(1)
        beliefs = _only(beliefs, ~_tokens_of(plan, beliefs["keys"], cell, code))
        histories = _only(
            histories, ~_histories_of(plan, histories["keys"], cell, bits)
        )
        is_own = (scout["codes"][_reads(plan.candidates, cell)] == code).any(axis=0)
        scout["codes"] = scout["codes"] * ~is_own
        scout["residuals"] = scout["residuals"] * ~is_own[:, None]
        if plan.survey.has_signals:
            state["signals"] = _signals_without(plan, state["signals"], cell, name)
            records = state["signal_scout"]
            state["signal_scout"] = records | {"codes": records["codes"] * ~is_own}
        is_own = (ranks["windows"] == name) & (plan.ranked[:, :1] == cell)
        ranks["is_known"] = ranks["is_known"] & ~is_own
        ranks["windows"] = np.where(is_own, 0.0, ranks["windows"])

    typical = np.where(state["is_known"], state["typical"], np.nan)
    is_own = mentioning(typical, names)
    others = plan.blank[None] if is_own.all() else typical[~is_own]
    typical[is_own] = others[np.arange(is_own.sum()) % len(others)]
    parts = {"beliefs": beliefs, "histories": histories, "ranks": ranks, "scout": scout}
    return (
        state
        | parts
        | {"typical": np.nan_to_num(typical), "is_known": ~np.isnan(typical)}
    )


def _signals_without(plan: Plan, signals: State, cell: int, name: float) -> State:
    bits, short = np.array([name + 0.0]).view(np.uint64), np.uint64(48)
    keys = _mix(plan.subjects["salt"][plan.subjects["cell"] == cell], bits)
    signals = _only(signals, ~np.isin(signals["keys"], keys))
    sketch = _sketch(plan, signals)
    sightings = sketch.view(SIGHTING)
    is_own = np.isin(sightings["subject"], keys >> short)
    is_own |= sightings["value"] == _mix(np.zeros(1, np.uint64), bits) >> short
    sketch[is_own] = 0
    # A name that is a number may be the last value in another entity's means.
    for i, (first, n) in enumerate(plan.subjects[["first_track", "n_tracks"]].tolist()):
        tracks = plan.tracks[first : first + n]
        is_mean = (tracks["kind"] == int(Kind.COURSE)) & (tracks["source"] == cell)
        for start in N_SIGNALS * np.flatnonzero(is_mean):
            means = signals["tracks"][:, start : start + N_SIGNALS]
            means[(signals["subject"] == i) & (means[:, 0] == np.float32(name))] = 0
    return _with_sketch(signals, sketch)


def _reads(families: NDArray[np.void], cell: int) -> Flags:
    first = families["first"]
    return np.asarray(
        (first["reading"] == int(Reading.VALUE)) & (first["cell"] == cell)
    )


def _tokens_of(plan: Plan, keys: Keys, cell: int, code: Keys) -> Flags:
    """Which keys are a value's own tokens, or of any pair that it is part of."""
    half = np.uint64(32)
    salts = plan.families["salt"][_reads(plan.families, cell)]
    is_own = np.isin(keys, _mix(salts, code << half | np.uint64(1)))
    # A key is mixed from its pair's salt and two codes, and the mixing can be undone.
    salts, is_value = plan.candidates["salt"], _reads(plan.candidates, cell)
    firsts, seconds = plan.pairs.T
    salts = _mix(_mix(salts[firsts], np.zeros(1, np.uint64)), salts[seconds])
    high, low = np.divmod(_unmix(keys), np.uint64(2**32))
    salt_high, salt_low = np.divmod(salts, np.uint64(2**32))
    is_own |= np.isin(high ^ code, salt_high[is_value[firsts]])
    is_own |= np.isin(high ^ low ^ code, (salt_high ^ salt_low)[is_value[seconds]])
    return is_own


def _histories_of(plan: Plan, keys: Keys, cell: int, bits: Keys) -> Flags:
    """Which keys are a name's histories, alone or with another that has a history."""
    entities = plan.entities
    books = entities["salt"][entities["partner"] < 0, None]
    own = []
    for salt, first, partner, *_ in entities.tolist():
        salts = np.array([salt], np.uint64)
        if first == cell and partner < 0:
            own.append(_mix(salts, bits))
        elif first == cell:
            others = (_unmix(keys) ^ books).ravel()
            others ^= others >> np.uint64(32)
            # Read from a book that a key is not in, its name is no whole number.
            names = np.abs(others.view(np.float64))
            others, names = others[names < 2**53], names[names < 2**53]
            others = others[names == np.floor(names)]
            own += [_mix(_mix(salts, bits), others), _mix(_mix(salts, others), bits)]
    return np.isin(keys, np.concatenate([keys[:0], *own]))


def _mix(keys: Keys, parts: Keys) -> Keys:
    keys = (keys ^ parts ^ parts >> np.uint64(32)) * np.uint64(_FIRST)
    return (keys ^ keys >> np.uint64(29)) * np.uint64(_SECOND)


def _unmix(keys: Keys) -> Keys:
    """`key ^ part ^ part >> 32`, from `_mix(key, part)`."""
    keys = keys * np.uint64(pow(_SECOND, -1, 2**64))
    keys ^= keys >> np.uint64(29) ^ keys >> np.uint64(58)
    return keys * np.uint64(pow(_FIRST, -1, 2**64))
