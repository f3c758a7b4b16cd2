"""Which labels are the positive ones, and labels as 1 and 0."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._features.cells import MISSING, TRUTH, key, read_number
from koil._features.plain import plain, text_of
from koil._features.readers import BadCell
from koil._features.report import Reporter, listed, shown
from koil._features.scanner import Scanner
from koil._features.series import as_series, count_texts, scanned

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
_AS_NUMBER = {"true": "1", "false": "0"}


@dataclass
class Classes:
    """The spellings of the labels on each side.

    With no positives, every other label is one. With no negatives, the first other
    label to come is the one; or, if `one_vs_rest`, they all are.
    """

    positives: list[str]
    negatives: list[str] = field(default_factory=list)
    one_vs_rest: bool = False
    blank_is_negative: bool = False

    def __post_init__(self) -> None:
        if not self.positives and not self.negatives:
            raise ValueError("Name a label with `positive=` or `negative=`.")
        for text in self.positives:
            if _identity(text) in identities(self.negatives):
                raise ValueError(
                    f"The label {shown(text)} is named by both `positive=` and "
                    "`negative=`."
                )

    @property
    def positive(self) -> str:
        return ", ".join(self.positives) or f"not {', '.join(self.negatives)}"

    @property
    def negative(self) -> str | None:
        """None if it is any other label, or not yet seen."""
        if self.one_vs_rest and self.positives:
            return None
        return ", ".join(self.negatives) if self.negatives else None


def label_key(text: str) -> str:
    """Return what identifies a label: 1, +1 and 1.000e+00 are the same."""
    text = key(text)
    readings, unit = read_number(text)
    if readings and not unit and len(text) > 1 and ("." in text or "e" in text):
        value = next(iter(readings.values()))
        return str(int(value)) if value.is_integer() else text
    return text


def _identity(text: str) -> str:
    label = label_key(text)
    return _AS_NUMBER.get(label, label)


def identities(texts: Iterable[str]) -> set[str]:
    return set(map(_identity, texts))


def spellings(labels: Any) -> list[str]:
    """Spell None, one label or several."""
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        labels = [] if labels is None else [labels]
    return list(dict.fromkeys(text_of(plain(label)) for label in labels))


def infer_classes(
    labels: Any,
    *,
    positive: Any = None,
    negative: Any = None,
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
        self._lines: Any = None
        # Beside "fraud", "none" is a class; beside 1 it is Python's empty cell.
        blanks = MISSING
        if self._positives - TRUTH.keys():
            blanks -= {"none"}
        if "+" in self._positives:
            blanks -= {"-"}
        self._blanks = blanks | set(missing)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"_frozen": self._frozen, "_name": self._name}
        return type(self), (self._classes, self._missing), state

    def encode(self, labels: Any, lines: Any = None) -> NDArray[np.int8]:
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

    def encode_one(self, label: Any) -> int:
        assert self.memo is not None
        label = plain(label)
        if isinstance(label, bool):
            label = text_of(label)
        if not isinstance(label, list) and label in self.memo:
            return self.memo[label]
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

    def read_cell(self, value: Any, row: int) -> int:
        value = plain(value)
        if isinstance(value, list):
            raise BadCell(f"{shown(str(value))} is not one label.", self._lines[row])
        code = self._classify(text_of(value))
        if code is None:
            self._refuse(text_of(value), self._lines[row])
        return UNLABELLED if code is None else code

    def _classify(self, text: str) -> int | None:
        label, classes = _identity(text), self._classes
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
