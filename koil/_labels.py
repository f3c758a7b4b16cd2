"""Labels: which class is positive, and which event a label is for."""

import inspect
import warnings
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict
from decimal import Decimal
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from koil._records import (
    LOST_DIGITS,
    MISSING,
    TRUTH,
    BadCell,
    Classes,
    InputError,
    Plain,
    Reporter,
    Scanner,
    Table,
    as_series,
    count_texts,
    digits_of,
    has_lost_digits,
    identities,
    identity,
    is_missing,
    label_key,
    listed,
    plain,
    plain_values,
    scanned,
    shown,
    text_of,
)

__all__ = [
    "UNLABELLED",
    "Classes",
    "LabelEncoder",
    "Labelling",
    "check_labels",
    "check_present",
    "check_scores",
    "find_missing",
    "find_positives",
    "identities",
    "ids_of",
    "infer_classes",
    "is_many",
    "is_missing",
    "is_one_run",
    "is_sorted_by_class",
    "label_key",
    "spellings",
    "to_id",
    "to_ids",
    "warn_if_mostly_positive",
]

Labels: TypeAlias = NDArray[Any]  # The caller's own values.
Label: TypeAlias = Any
Lines: TypeAlias = Sequence[int | None] | NDArray[np.int64]

UNLABELLED = -1

_IF_NEGATIVE = "If only the positives are marked, pass `blank_is_negative=True`."

# Each of these is a usual negative, but a file that has both means two things by them.
_RIVALS = {"0": "-1", "-1": "0", "f": "n", "n": "f"}
_OPPOSITES = [
    ("1", "0"),
    ("1", "-1"),
    ("true", "false"),
    ("t", "f"),
    ("yes", "no"),
    ("y", "n"),
    ("positive", "negative"),
    ("pos", "neg"),
]
_LABELS_TRIED = 2000


# Which labels are positive


def spellings(labels: object) -> list[str]:
    """Spell None, one label or several."""
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        labels = [] if labels is None else [labels]
    return list(dict.fromkeys(text_of(plain(label)) for label in labels))


def infer_classes(
    labels: object,
    *,
    positive: object = None,
    negative: object = None,
    one_vs_rest: bool = False,
    blank_is_negative: bool = False,
    missing: Collection[str] = (),
    report: Reporter | None = None,
) -> Classes:
    """Take the positive and negative labels as given, or else from convention."""
    positives, negatives = spellings(positive), spellings(negative)
    if not positives and not negatives:
        report = report or Reporter()
        values = as_series(labels)
        found: dict[str, str] = {}
        for text in count_texts(values):
            found.setdefault(label_key(text), text.strip())
        for blank in MISSING | set(missing):
            found.pop(blank, None)
        if not found and not blank_is_negative:
            advice = _IF_NEGATIVE if report.is_file else ""
            fault = f"none of the first {len(values):,} rows has a label. {advice}"
            raise report.error(fault.strip())
        positives, negatives = _conventional(found or {"1": "1"}, report)
    return Classes(positives, negatives, one_vs_rest, blank_is_negative)


def _conventional(
    found: dict[str, str], report: Reporter
) -> tuple[list[str], list[str]]:
    labels = list(found)
    by_truth = {TRUTH.get(label): label for label in reversed(labels)}
    # With both usual labels there, any other is a fault, reported later with its line.
    has_both = by_truth.keys() >= {True, False} and len(labels) <= 10
    if not has_both and (None in by_truth or _RIVALS.get(labels[0]) in labels):
        more = {1: ", even if it only comes later", 2: ""}.get(
            len(labels), " (or several), or name the usual label with `negative=`"
        )
        raise report.error(
            "which label is the positive one? The first rows have "
            f"{listed(list(found.values()), 10)}. Name it with `positive=`{more}."
        )
    positive, negative = next(pair for pair in _OPPOSITES if {*pair} & {*labels})
    positive, negative = by_truth.get(True, positive), by_truth.get(False, negative)
    return [found.get(positive, positive)], [found.get(negative, negative)]


class LabelEncoder(Scanner):
    """Turns labels of any type into 1, 0 and `UNLABELLED`.

    Unless `frozen`, `classes` may gain its negative, and a third label is an error.
    """

    def __init__(
        self,
        classes: Classes,
        missing: Collection[str] = (),
        report: Reporter | None = None,
        *,
        frozen: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._classes, self._missing = classes, missing
        self._report = report or Reporter()
        self._frozen, self._name = frozen, name
        self._positives = identities(classes.positives)
        self._is_conventional = bool(self._positives) and all(
            TRUTH.get(label) for label in self._positives
        )
        self._negatives_seen: set[str] = set()
        self._lines: Lines = ()
        # Beside "fraud", "none" is a class; beside 1 it is Python's empty cell.
        blanks = MISSING
        if self._positives - TRUTH.keys():
            blanks -= {"none"}
        if "+" in self._positives:
            blanks -= {"-"}
        self._blanks = blanks | set(missing)

    def __reduce__(self) -> tuple[object, ...]:
        state = {"_frozen": self._frozen, "_name": self._name}
        return type(self), (self._classes, self._missing), state

    def encode(self, labels: object, lines: Lines | None = None) -> NDArray[np.int8]:
        """Encode a sequence, an array or a column. An error changes nothing."""
        series = as_series(labels)
        self._lines = range(len(series)) if lines is None else lines
        negatives, seen = list(self._classes.negatives), set(self._negatives_seen)
        try:
            codes = scanned(series, self)
        except BadCell as bad:
            self._classes.negatives[:], self._negatives_seen = negatives, seen
            self.memo = {}
            raise self._report.error(*bad.args, field=self._name) from None
        codes[np.isnan(codes)] = 0 if self._classes.blank_is_negative else UNLABELLED
        return codes.astype(np.int8)

    def encode_one(self, label: object) -> int:
        assert self.memo is not None
        label = plain(label)
        if isinstance(label, bool):
            label = text_of(label)
        if not isinstance(label, list) and isinstance(
            code := self.memo.get(label), int
        ):
            return code
        return int(self.encode([label], [None])[0])

    def keep(self, y: NDArray[np.int8], lines: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return which rows go on: there is nothing to learn from one with no label."""
        keep = (y != UNLABELLED) | self._frozen
        if not keep.all():
            self._report.warn(
                f"this row has no label. Such rows are skipped. {_IF_NEGATIVE}",
                lines[np.argmin(keep)],
            )
        return keep

    def read_cell(self, cell: object, row: int) -> int:
        value = plain(cell)
        if isinstance(value, list):
            raise BadCell(f"{shown(str(value))} is not one label.", self._lines[row])
        code = self._classify(text_of(value))
        if code is None:
            self._refuse(text_of(value), self._lines[row])
        return UNLABELLED if code is None else code

    def _classify(self, text: str) -> int | None:
        label, classes = identity(text), self._classes
        if label in self._positives:
            return 1
        negatives = identities(classes.negatives)
        if label in self._blanks and label not in negatives:
            return 0 if classes.blank_is_negative else UNLABELLED
        if not self._positives:
            return int(label not in negatives)
        if classes.one_vs_rest:
            return 0
        truth = TRUTH.get(label) if self._is_conventional else None
        if truth and label not in negatives:
            return 1
        if not negatives:
            negatives = {label}
            if not self._frozen:
                classes.negatives.append(text.strip()[:1000])
        if len(negatives) > 1:
            return 0 if label in negatives else None
        if label not in negatives and not (
            truth is False and negatives <= TRUTH.keys()
        ):
            return None
        if _RIVALS.get(label_key(text)) in self._negatives_seen:
            return None
        if label_key(text) in _RIVALS:
            self._negatives_seen.add(label_key(text))
        return 0

    def _refuse(self, text: str, line: int | None) -> None:
        classes = self._classes
        fault = (
            f"the label {shown(text)} is neither the positive "
            f"{listed(classes.positives)} nor the negative {listed(classes.negatives)}."
        )
        if self._frozen:
            self._report.warn(f"{fault} It counts as no label.", line, topic="label")
            return
        advice = "Correct it, or name it with `positive=` or `negative=`"
        if self._report.is_file:
            advice += ", or pass `one_vs_rest=True` to count every other as negative"
        raise BadCell(f"{fault} {advice}.", line)


def warn_if_mostly_positive(
    classes: Classes, n_positive: int, n_labelled: int, report: Reporter | None = None
) -> None:
    """Warn if the rare class seems to have been named as the negative one."""
    # Three standard errors above a half, so that balanced classes pass.
    if n_labelled >= 20 and n_positive > max(
        0.6 * n_labelled, n_labelled / 2 + 1.5 * n_labelled**0.5
    ):
        (report or Reporter()).warn(
            f"{n_positive / n_labelled:.0%} of the rows have the positive label, "
            f"{shown(classes.positive)}, though it should mark the rare events. If it "
            "is the usual label, name it with `negative=`.",
            topic="mostly positive",
        )


class Labelling:
    """Which labels are positive, and the values that the caller has used for them.

    Attributes
    ----------
    pair : ndarray of shape (2,)
        The labels, sorted; False and True if a class has several, or none so far.
    sign : float
        1 if the positive label is the second of `pair`, and otherwise -1.
    """

    def __init__(self, classes: Classes, seen: list[list[Label]] | None = None) -> None:
        self.classes = classes
        self._seen = seen or [[], []]  # of each class, up to two
        self._encoder = LabelEncoder(classes)
        self._codes: dict[object, int] = {}
        self.arrange()

    @classmethod
    def infer(cls, labels: Labels, positive: object, negative: object) -> Self:
        """Go by the caller's word, by convention, or else by which label is rarer."""
        is_named = bool(spellings(positive) or spellings(negative))
        if _may_be_recoded(labels):
            return cls(_recoded(labels, spellings(positive), spellings(negative)))
        try:
            self = cls(infer_classes(labels, positive=positive, negative=negative))
            LabelEncoder(deepcopy(self.classes)).encode(labels[:_LABELS_TRIED])
            return self
        except InputError as error:
            if labels.dtype.kind in "fc":
                from sklearn.utils.multiclass import check_classification_targets

                check_classification_targets(labels)
            present = labels[~find_missing(labels)].astype(str)
            values, counts = np.unique(present, return_counts=True)
            if len(values) > 2:
                fault = f"Only binary classification is supported. {error}"
                raise InputError(fault) from None
            if len(values) < 2 or is_named:
                raise
        rarer = values[int(counts[1] <= counts[0])].item()
        warnings.warn(
            f"The label {rarer!r} is taken as the positive one, as the rarer. Confirm "
            "that with `positive=`.",
            stacklevel=5,
        )
        return cls(infer_classes(labels, positive=rarer))

    def after(self, labels: Labels) -> tuple["Labelling", NDArray[np.uint8]]:
        """Return the labelling once these labels are seen, and their codes."""
        classes = deepcopy(self.classes)
        if not any(self._seen) and _may_be_recoded(labels):
            classes = _recoded(labels, classes.positives, classes.negatives)
        later = Labelling(classes, deepcopy(self._seen))
        y = later._encoder.encode(labels)
        if (y == UNLABELLED).any():
            row = int(np.argmin(y))
            raise InputError(f"The label of row {row} is missing: {labels[row]!r}.")
        for side, seen in enumerate(later._seen):
            values = labels[y == side]
            if len(values) and len(seen) < 2:
                others = values[values != values[0]]
                for value in [*values[:1].tolist(), *others[:1].tolist()]:
                    known = identities(spellings(seen))
                    if len(seen) < 2 and not identities(spellings([value])) <= known:
                        seen.append(value)
        later.arrange()
        if later._seen == self._seen:
            return self, y.view(np.uint8)
        if all(self._seen) and later.sign != self.sign:
            warnings.warn(
                "A class now has several labels, so classes_ becomes False and True, "
                "and decision_function rises towards the positive class from here on.",
                stacklevel=5,
            )
        return later, y.view(np.uint8)

    def after_one(self, label: object) -> tuple["Labelling", int]:
        try:
            return self, self._codes[label]
        except (KeyError, TypeError):
            if LabelEncoder(deepcopy(self.classes)).encode_one(label) == UNLABELLED:
                raise InputError(f"The label is missing: {label!r}.") from None
            later, (y,) = self.after(np.fromiter([label], object, 1))
        if (
            isinstance(label, str | int | float | np.generic)
            and len(later._codes) < 256
        ):
            later._codes[label] = int(y)
        return later, int(y)

    def arrange(self) -> None:
        """Set `pair` and `sign`, for instance after a reader has met a new label."""
        named = [self.classes.negatives, self.classes.positives]
        sides = [
            seen if len(seen) >= len(texts) and seen else list(map(_typed, texts))
            for seen, texts in zip(self._seen, named, strict=True)
        ]
        values = [False, True]
        if not self.classes.one_vs_rest and len(sides[0]) == len(sides[1]) == 1:
            values = np.array([*sides[0], *sides[1]]).tolist()
        self.negative, self.positive = values
        self.pair, self.sign = np.unique(values), 1.0 if values[0] < values[1] else -1.0

    def get_state(self) -> dict[str, Any]:
        return {"classes": asdict(self.classes), "seen": deepcopy(self._seen)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(Classes(**state["classes"]), state["seen"])


def _may_be_recoded(labels: Labels) -> bool:
    """Whether scikit-learn may have put 0 and 1 in place of the caller's labels.

    Its ensembles and `cross_val_predict` do, and leave no sign of it but the call.
    """
    if (
        labels.dtype.kind not in "iu"
        or not len(labels)
        or labels.max() > 1
        or labels.min() < 0
    ):
        return False
    frame = inspect.currentframe()
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("sklearn.ensemble.", "sklearn.multiclass")) or (
            module.startswith("sklearn.") and frame.f_code.co_name == "_fit_and_predict"
        ):
            return True
        frame = frame.f_back
    return False


def _recoded(labels: Labels, positives: list[str], negatives: list[str]) -> Classes:
    """Return the classes as their places among the caller's two sorted labels."""
    share, named = labels.mean(), identities(positives or negatives)
    if len(positives) == len(negatives) == 1:
        pair = np.array([_typed(positives[0]), _typed(negatives[0])])
        code = int(pair[0] > pair[1])
    elif 0.4 <= share <= 0.6 and named <= {"0", "1"}:
        code = int(("0" in named) == bool(negatives))
    else:  # The other label's name is gone, but the positive one marks the rare events.
        code = int(share <= 0.5)
    return Classes([str(code)], [str(1 - code)])


def _typed(text: str) -> Plain:
    """The value that a label in a file has once pandas has read it."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() else text


# Checks, for the learners and the metrics


def check_labels(y: ArrayLike | None, n_rows: int) -> Labels:
    if y is None:
        raise ValueError("Learning requires y to be passed, but the target y is None.")
    if type(y) is np.ndarray and y.ndim == 1:
        labels: Labels = y
    else:
        from sklearn.utils import column_or_1d

        labels = column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(labels)}."
        )
    return labels


def check_present(labels: Labels, name: str) -> None:
    if labels.dtype.kind == "f":
        missing = ~np.isfinite(labels)
    elif labels.dtype.kind == "O":
        missing = find_missing(labels)
    else:
        return
    if missing.any():
        row = int(missing.argmax())
        raise ValueError(
            f"{name} contains NaN, infinity or a missing label in row {row}: "
            f"{labels[row]}."
        )


def is_sorted_by_class(sides: NDArray[np.uint8]) -> bool:
    n_positive = int(np.count_nonzero(sides))
    n_changes = int(np.count_nonzero(sides[1:] != sides[:-1]))
    return is_one_run(min(n_positive, len(sides) - n_positive), n_changes)


def is_one_run(n_rarer: int, n_changes: int) -> bool:
    """Whether labels that change so seldom leave a class in a run beyond chance."""
    return n_rarer >= 10 and n_changes <= 2


def check_scores(scores: ArrayLike) -> NDArray[np.float64]:
    """Return `scores`, one number or a sequence of them, as a 1-D array."""
    values = np.atleast_1d(np.asarray(scores, dtype=np.float64))
    if values.ndim != 1:
        raise ValueError(f"Expected one score a row, got shape {values.shape}.")
    finite = np.isfinite(values)
    if not finite.all():
        row = finite.argmin()
        raise ValueError(f"The score of row {row} is {values[row]}: not finite.")
    return values


def find_missing(labels: Labels) -> NDArray[np.bool_]:
    if labels.dtype == object:
        return np.array([is_missing(label) for label in labels], dtype=bool)
    return labels != labels


def find_positives(
    y: ArrayLike, positive: object, n_rows: int | None = None
) -> NDArray[np.bool_]:
    """Return which of the labels `y` are `positive`; None stands for 1 or True."""
    labels = np.atleast_1d(np.asarray(y))
    if labels.ndim != 1:
        raise ValueError(f"Expected one label a row, got shape {labels.shape}.")
    if n_rows is not None and len(labels) != n_rows:
        raise ValueError(f"Got {len(labels)} labels for {n_rows} rows.")
    if labels.dtype == bool and positive is None:
        return labels

    missing = find_missing(labels)
    if missing.any():
        raise ValueError(f"The label of row {missing.argmax()} is missing.")

    is_positive = labels == (1 if positive is None else positive)
    others = labels[~is_positive]
    if len(others):
        _check_negative_labels(others, positive)
    return is_positive


def _check_negative_labels(labels: Labels, positive: object) -> None:
    first = labels.item(0)
    if positive is None and first not in (0, -1):
        raise ValueError(
            f"Cannot tell whether the label {first!r} is the positive one. "
            "Name that one with positive=."
        )
    differs = labels != first
    if differs.any():
        raise ValueError(
            f"Expected {1 if positive is None else positive!r} and one other label, "
            f"got {first!r} and {labels.item(differs.argmax())!r}."
        )


# The IDs of events


def to_id(id: object) -> Hashable:
    """Return text, a whole number or a tuple of them. IDs match by their `str`.

    So 17, "17", 17.0, Decimal(17) and b"17" are one event, and a UUID is its text.
    """
    if type(id) is str or type(id) is int or id is None:
        return id
    if isinstance(id, tuple):
        return tuple(map(to_id, id))
    if hasattr(id, "as_py"):
        return to_id(id.as_py())
    if is_many(id) or (value := plain(id)) is None:
        raise _bad_id(f"An ID must be a text or a whole number, not {id!r:.60}.")
    if isinstance(id, float | np.floating):
        exact = 2 ** (
            np.finfo(type(id) if isinstance(id, np.floating) else float).nmant + 1
        )
        if abs(id) >= exact:
            raise _bad_id(
                f"The ID {id} is a float, and has lost digits. Give IDs as text or as "
                "whole numbers."
            )
        return int(id) if id.is_integer() else str(id)
    if isinstance(id, Decimal | np.integer | np.str_ | bytes | bytearray):
        return value if isinstance(value, int | str) else str(value)
    return str(id)


def _bad_id(reason: str) -> InputError:
    return Reporter().error(reason, field="id")


def to_ids(ids: object, n_rows: int | None = None) -> list[Hashable]:
    """Return an ID for each row; None stands for as many rows without one."""
    if ids is None:
        return [None] * (n_rows or 0)
    if not isinstance(ids, Iterable) or not (isinstance(ids, tuple) or is_many(ids)):
        raise ValueError(f"A batch needs an ID for each row, not the one ID {ids!r}.")
    # As a Python float, a narrower one would no longer show that it has lost digits.
    if getattr(ids, "dtype", None) == np.float32:
        ids = list(np.asarray(ids))
    found = list(ids.tolist() if hasattr(ids, "tolist") else ids)
    if not set(map(type, found)) <= {str, int}:
        found = list(map(to_id, found))
    if n_rows is not None and len(found) != n_rows:
        raise ValueError(f"Got {len(found)} IDs for {n_rows} rows.")
    return found


def ids_of(column: object, table: Table, name: str = "id") -> list[str | None]:
    """Return the text of each ID in a column beside a table, and None for a blank."""
    ids: list[str | None] = []
    for row, value in enumerate(plain_values(as_series(column))):
        if type(value) is str and value.endswith(".0") and value[:-2].isdecimal():
            value = float(value)  # as pandas writes whole numbers that have a gap
        if type(value) is not int and (found := digits_of(value)):
            if has_lost_digits(value):
                fault = f"{shown(str(value))} in column {shown(name)} {LOST_DIGITS}."
                raise table.report.error(fault, table.line(row), field=name)
            value = found[0]
        ids.append(text_of(value).strip() or None)
    return ids


def is_many(values: object) -> bool:
    """Whether these are several values. A tuple is one, so that it can be an ID."""
    is_one = isinstance(values, str | bytes | bytearray | tuple)
    return not is_one and isinstance(values, Iterable)
