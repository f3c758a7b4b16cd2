"""The options that train, evaluate and score share."""

import argparse
import json
import re
from typing import Any

from koil._cli.plugins import FORMS, add_plugin_option
from koil._detector.clock import to_span
from koil._rankers.learners import LEARNERS

DEFAULT_LEARNER = "bayesian"

# Options that go to koil.io.read under the same name.
_READER_OPTIONS = (
    *("format", "separator", "decimal", "dates", "encoding", "header", "id_column"),
    *("label", "positive", "negative", "one_vs_rest", "blank_is_negative", "weight"),
    *("ignore", "text", "numeric", "words", "time", "keep_case", "missing"),
    *("max_categories", "n_features", "index_base", "skip_bad_rows"),
)
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


def source_of(args: argparse.Namespace) -> str | list[str]:
    return args.files[0] if len(args.files) == 1 else args.files


def reader_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options for `koil.io.read` that the user gave."""
    given = {name: getattr(args, name, None) for name in _READER_OPTIONS}
    return {name: value for name, value in given.items() if value is not None}


def handling_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the parameters that the user gave for how events alert and wait."""
    waits = {k: getattr(args, k, None) for k in ("negative_after", "max_waiting")}
    given = {name: value for name, value in waits.items() if value is not None}
    rates = {k: getattr(args, k) for k in ("false_positive_rate", "alert_rate")}
    return given | rates if any(rates.values()) else given


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="CSV, Parquet, JSON Lines, LIBSVM, ARFF or Zeek, plain or compressed; "
        "several, or a folder, as one stream; - for standard input",
    )
    add_file_options(parser)


def add_file_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say how FILE is written."""
    group = parser.add_argument_group("reading FILE (detected unless given)")
    add = group.add_argument
    add("--format", choices=["csv", "parquet", "jsonl", "libsvm", "arff", "zeek"])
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
    add(
        "--skip-bad-rows",
        action="store_true",
        help="report a row that cannot be read, and go on",
    )


def add_learning_options(parser: argparse.ArgumentParser, *, exact_up_to: int) -> None:
    """Add everything that train and evaluate have in common."""
    columns = parser.add_argument_group("columns")
    add_column_options(columns)
    add = columns.add_argument
    add(
        "--words",
        action="append",
        metavar="COLUMN",
        help="read this column as free text",
    )
    add("--weight", metavar="COLUMN", help="how much each row counts, in any unit")
    add_files(parser)
    _add_learner_options(parser.add_argument_group("learner"))
    _add_result_options(parser.add_argument_group("alerts and results"), exact_up_to)


def add_waiting_options(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--negative-after",
        type=wait,
        metavar="ROWS|TIME",
        help="learn an event as negative if it has no label by then, such as 30d",
    )
    group.add_argument(
        "--max-waiting",
        type=at_least(1),
        metavar="N",
        help="how many events may wait for their labels",
    )


def add_column_options(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--label", metavar="COLUMN", help="name, or position from 1; not for LIBSVM")
    for flag, meaning in [
        ("--positive", "the label to find, unless 1, yes or true"),
        ("--negative", "the usual label; alone, it makes every other positive"),
    ]:
        add(flag, action="append", metavar="LABEL", help=f"{meaning} (may be repeated)")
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
        ("--keep-case", "COLUMN", "tell this column's categories apart by case"),
        ("--missing", "TEXT", "one more spelling of a missing value"),
    ]:
        add(flag, action="append", metavar=metavar, help=f"{meaning} (may be repeated)")
    add("--time", metavar="COLUMN", help="the time that the rows are in order of")
    add("--max-categories", type=at_least(1), metavar="N", help="of a one-hot column")
    add("--n-features", type=at_least(1), metavar="N", help="the width of LIBSVM rows")


def _add_learner_options(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--learner", choices=LEARNERS, help=f"default: {DEFAULT_LEARNER}")
    add("--policy", help=f"{FORMS}, such as least-loss or rs++")
    add("--kernel", help="likewise, such as gaussian; for mkl, several with commas")
    add_plugin_option(group)
    add("--memory-size", type=size, metavar="BYTES", help="for entities, such as 20MB")
    add("--budget", type=at_least(1), metavar="N", help="vectors kept of each class")
    add(
        "--set",
        dest="settings",
        action="append",
        type=setting,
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
        help="no scaling and no memory: the learner gets the numbers as they are",
    )


def add_alert_options(group: argparse._ArgumentGroup) -> None:
    alert_on = group.add_mutually_exclusive_group().add_argument
    alert_on(
        "--false-positive-rate",
        type=rate,
        metavar="RATE",
        help="raise alerts on this share of the negatives, as 0.01 or 1%%",
    )
    alert_on("--alert-rate", type=rate, metavar="RATE", help="or of all the rows")


def _add_result_options(group: argparse._ArgumentGroup, exact_up_to: int) -> None:
    add_alert_options(group)
    add = group.add_argument
    add(
        "--delay",
        type=wait,
        default=0,
        metavar="ROWS|TIME",
        help="learn each label only after so many more rows, or a time such as 7d",
    )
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


def wait(text: str) -> int | str:
    """Parse a number of rows, or check a duration."""
    return text if to_span("wait", text).is_time else int(to_span("wait", text).length)


def size(text: str) -> int:
    """Parse a number of bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg]?)b?", text.lower())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text} is not a size, such as 20MB")
    return round(float(match[1]) * _BYTES[match[2]])


def at_least(minimum: int) -> Any:
    """Return a parser of whole numbers from `minimum` up."""

    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text} is less than {minimum}")
        return int(text)

    return integer


def setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    spelled_as_in_python = {"None": "null", "True": "true", "False": "false"}
    try:
        return name, json.loads(spelled_as_in_python.get(value, value))
    except ValueError:
        return name, value
