"""The options that train, evaluate and score share."""

import argparse
import json
from typing import Any

LEARNERS = {
    "bayesian": "BayesianKOILClassifier",
    "koil": "KOILClassifier",
    "mkl": "MKLClassifier",
}
DEFAULT_LEARNER = "bayesian"

# Options that go to koil.io.read under the same name.
_READER_OPTIONS = (
    *("format", "separator", "decimal", "dates", "encoding", "header", "id_column"),
    *("label", "positive", "one_vs_rest", "blank_is_negative"),
    *(
        "ignore",
        "text",
        "numeric",
        "missing",
        "max_categories",
        "n_features",
        "index_base",
    ),
)


def reader_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options for `koil.io.read` that the user gave."""
    given = {name: getattr(args, name, None) for name in _READER_OPTIONS}
    return {name: value for name, value in given.items() if value is not None}


def add_file_options(parser: argparse.ArgumentParser) -> None:
    """Add FILE and the options that say how it is written."""
    parser.add_argument(
        "file",
        metavar="FILE",
        help="CSV, TSV, Parquet or LIBSVM, plain or compressed; - for standard input",
    )
    group = parser.add_argument_group("reading FILE (detected unless given)")
    add = group.add_argument
    add("--format", choices=["csv", "parquet", "libsvm"])
    add("--separator", metavar="CHARACTER")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    add("--dates", choices=["day-first", "month-first"])
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1252")
    add("--index-base", type=int, choices=[0, 1], help="LIBSVM's first index")
    add("--header", action=argparse.BooleanOptionalAction, help="a row names columns")
    add(
        "--id",
        dest="id_column",
        metavar="COLUMN",
        help="identifies the rows: never a feature, and copied out by score",
    )


def add_learning_options(parser: argparse.ArgumentParser, *, exact_up_to: int) -> None:
    """Add everything that train and evaluate have in common."""
    _add_column_options(parser.add_argument_group("columns"))
    add_file_options(parser)
    _add_learner_options(parser.add_argument_group("learner"))
    _add_result_options(parser.add_argument_group("alerts and results"), exact_up_to)


def _add_column_options(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--label", metavar="COLUMN", help="name, or position from 1; not for LIBSVM")
    add("--positive", metavar="LABEL", help="the label to find, unless 1, yes or true")
    add("--one-vs-rest", action="store_true", help="take every other label as negative")
    add(
        "--blank-is-negative",
        action="store_true",
        help="take a row with no label as negative, instead of skipping it",
    )
    for flag, metavar, meaning in [
        ("--ignore", "COLUMN", "leave this column out"),
        ("--text", "COLUMN", "read this column as categories"),
        ("--numeric", "COLUMN", "read this column as numbers"),
        ("--missing", "TEXT", "one more spelling of a missing value"),
    ]:
        add(flag, action="append", metavar=metavar, help=f"{meaning} (may be repeated)")
    add("--max-categories", type=at_least(1), metavar="N", help="for a text column")
    add("--n-features", type=at_least(1), metavar="N", help="the width of LIBSVM rows")


def _add_learner_options(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--learner", choices=LEARNERS, help=f"default: {DEFAULT_LEARNER}")
    add("--policy", metavar="NAME", help="least-loss, fifo++, rs++ or another")
    add("--kernel", metavar="NAME", help="gaussian, laplacian, linear or another")
    add("--budget", type=at_least(1), metavar="N", help="vectors kept of each class")
    add(
        "--set",
        dest="settings",
        action="append",
        type=_setting,
        metavar="NAME=VALUE",
        help="any other parameter, such as half_life=100000 (may be repeated)",
    )
    add("--seed", type=at_least(0), metavar="N", help="default: 0")
    add(
        "--shuffle",
        action="store_true",
        help="learn the rows in random order, which takes them all into memory",
    )
    add(
        "--no-scaling",
        action="store_true",
        help="give the learner the features in their own units",
    )


def _add_result_options(group: argparse._ArgumentGroup, exact_up_to: int) -> None:
    alert_on = group.add_mutually_exclusive_group().add_argument
    alert_on(
        "--false-positive-rate",
        type=rate,
        metavar="RATE",
        help="raise alerts on this share of the negatives, as 0.01 or 1%%",
    )
    alert_on("--alert-rate", type=rate, metavar="RATE", help="or of all the rows")
    add = group.add_argument
    add(
        "--window",
        type=at_least(2),
        default=10_000,
        metavar="ROWS",
        help="also measure the last ROWS rows (default: %(default)s)",
    )
    add(
        "--exact",
        dest="exact_up_to",
        action="store_const",
        const=None,
        default=exact_up_to,
        help=f"keep every score, for exact results past {exact_up_to:,} rows a class",
    )
    add("--json", action="store_true", help="print the results as one JSON object")


def rate(text: str) -> float:
    """Parse a share, written as a fraction or a percentage."""
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(
            f"{text} is not between 0 and 1; one in a hundred is 0.01 or 1%"
        )
    return value


def seconds(text: str) -> float:
    """Parse a length of time."""
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return float(text)


def at_least(minimum: int) -> Any:
    """Return a parser of whole numbers from `minimum` up."""

    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text} is less than {minimum}")
        return int(text)

    return integer


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    spelled_as_in_python = {"None": "null", "True": "true", "False": "false"}
    try:
        return name, json.loads(spelled_as_in_python.get(value, value))
    except ValueError:
        return name, value
