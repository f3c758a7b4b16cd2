"""Which label is the positive one, and labels as 1 and 0."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from koil.io._cells import MISSING, TRUTH, key, read_number
from koil.io._options import Options
from koil.io._report import Reporter, listed, shown
from koil.io._rows import LineNumbers, distinct, first_line

UNLABELLED = -1

_IF_NEGATIVE = "If only the positives are marked, pass --blank-is-negative."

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


@dataclass
class Classes:
    """The spellings of the two labels. The negative is None until one is seen."""

    positive: str
    negative: str | None
    one_vs_rest: bool
    blank_is_negative: bool


def label_key(text: str) -> str:
    """Return what identifies a label: 1, +1 and 1.000e+00 are the same."""
    text = key(text)
    readings, unit = read_number(text)
    if readings and not unit and len(text) > 1 and ("." in text or "e" in text):
        value = next(iter(readings.values()))
        return str(int(value)) if value.is_integer() else text
    return text


def infer_classes(cells: pa.Array, options: Options, report: Reporter) -> Classes:
    """Take the positive label from the options, or else from convention."""
    positive, negative = _infer_labels(cells, options, report)
    return Classes(positive, negative, options.one_vs_rest, options.blank_is_negative)


def _infer_labels(
    cells: pa.Array, options: Options, report: Reporter
) -> tuple[str, str | None]:
    if options.positive is not None:
        return options.positive, None
    if options.frozen:  # No more rows can be awaited, and these may have no labels.
        return "1", "0"
    spellings: dict[str, str] = {}
    for text in distinct(cells)[0]:
        spellings.setdefault(label_key(text), text.strip())
    blanks = MISSING | {key(text) for text in options.missing}
    labels = [label for label in spellings if label not in blanks]
    if not labels and options.blank_is_negative:
        return "1", "0"
    if not labels:
        raise report.error(
            f"none of the first {len(cells):,} rows has a label. {_IF_NEGATIVE}"
        )
    by_truth = {TRUTH.get(label): label for label in reversed(labels)}
    # With both usual labels there, any other is a fault, reported later with its line.
    has_both = by_truth.keys() >= {True, False} and len(labels) <= 10
    if not has_both and (None in by_truth or _RIVALS.get(labels[0]) in labels):
        found = listed([spellings[label] for label in labels], 10)
        more = {1: ", even if it only comes later", 2: ""}
        raise report.error(
            f"which label is the positive one? The first rows have {found}. Name it "
            f"with --positive{more.get(len(labels), ', and add --one-vs-rest')}."
        )
    positive, negative = next(pair for pair in _OPPOSITES if {*pair} & {*labels})
    positive, negative = by_truth.get(True, positive), by_truth.get(False, negative)
    return spellings.get(positive, positive), spellings.get(negative, negative)


class LabelEncoder:
    """Turns the labels of one file into 1, 0 and `UNLABELLED`."""

    def __init__(
        self, classes: Classes, missing: list[str], report: Reporter, *, frozen: bool
    ) -> None:
        self._classes = classes
        self._positive = label_key(classes.positive)
        self._report = report
        self._frozen = frozen
        self._negatives_seen: set[str] = set()
        # Beside "fraud", "none" is a class; beside 1 it is Python's empty cell.
        blanks = MISSING if self._positive in TRUTH else MISSING - {"none"}
        if self._positive == "+":
            blanks -= {"-"}
        self._blanks = blanks | set(missing)

    def encode(self, cells: pa.Array, lines: LineNumbers) -> NDArray[np.int8]:
        texts, places = distinct(cells)
        codes = np.empty(len(texts), np.int8)
        for place, text in enumerate(texts):
            code = self._classify(text)
            if code is None:
                self._refuse(text, first_line(lines, places, place))
            codes[place] = UNLABELLED if code is None else code
        return codes[places]

    def keep(self, y: NDArray[np.int8], lines: LineNumbers) -> NDArray[np.bool_]:
        """Return which rows go on: there is nothing to learn from one with no label."""
        keep = (y != UNLABELLED) | self._frozen
        if not keep.all():
            self._report.warn(
                f"this row has no label. Such rows are skipped. {_IF_NEGATIVE}",
                lines[np.argmin(keep)],
            )
        return keep

    def _classify(self, text: str) -> int | None:
        label, classes = label_key(text), self._classes
        if label == self._positive:
            return 1
        if label in self._blanks:
            return 0 if classes.blank_is_negative else UNLABELLED
        if classes.one_vs_rest:
            return 0
        truth = TRUTH.get(label) if TRUTH.get(self._positive) else None
        if truth:
            return 1
        if classes.negative is None and not self._frozen:
            classes.negative = text.strip()[:1000]
        negative = label if classes.negative is None else label_key(classes.negative)
        if label != negative and not (truth is False and negative in TRUTH):
            return None
        if _RIVALS.get(label) in self._negatives_seen:
            return None
        if label in _RIVALS:
            self._negatives_seen.add(label)
        return 0

    def _refuse(self, text: str, line: int) -> None:
        classes = self._classes
        fault = (
            f"the label {shown(text)} is neither the positive {shown(classes.positive)}"
            f" nor the negative {shown(classes.negative or '')}."
        )
        if not self._frozen:
            raise self._report.error(
                f"{fault} Correct it or --positive, or pass --one-vs-rest to count "
                "every other label as negative.",
                line,
            )
        self._report.warn(f"{fault} It counts as no label.", line, topic="third label")
