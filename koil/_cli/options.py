"""The flags that commands share, each declared once, and the parsers of values."""

import argparse
import json
import re
from collections.abc import Callable
from pathlib import Path

from koil._core.state import State
from koil._events.spans import to_span
from koil._learners import LEARNER_NAMES
from koil._runs.files import FileOptions
from koil.io import DIALECT_OPTIONS

PLUGIN_FORMS = "NAME, FILE.py:CLASS or MODULE:CLASS"

# Options of a file, under the names that `koil.io.read` has for them.
_FILE_OPTIONS = (
    *DIALECT_OPTIONS,
    *("label", "id_column", "weight", "missing"),
    *("positive", "negative", "one_vs_rest", "blank_is_negative"),
    *("ignore", "categories", "numbers", "words", "time", "time_format", "keep_case"),
)
_RATES = ("false_positive_rate", "alert_rate")
_LIVE_SETTINGS = (
    *_RATES,
    *("let_through", "negative_after", "max_waiting", "store", "memory_size"),
)
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


def source_of(args: argparse.Namespace) -> str | list[str]:
    return args.files[0] if len(args.files) == 1 else args.files


def reader_options(args: argparse.Namespace) -> State:
    """Return the options for `koil.io.read` that the user gave."""
    given = {name: getattr(args, name, None) for name in _FILE_OPTIONS}
    return {name: value for name, value in given.items() if value is not None}


def file_options(args: argparse.Namespace) -> FileOptions:
    return FileOptions.of(**reader_options(args))


def live_settings(args: argparse.Namespace) -> State:
    """Return the detector's parameters that `add_live_options` were given."""
    given = {name: vars(args)[name] for name in _LIVE_SETTINGS if name in args}
    # A new rate replaces a saved rate of the other kind.
    return dict.fromkeys(_RATES) | given if given.keys() & _RATES else given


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
    add("--escape", choices=["backslash", "\\"], metavar="backslash", help="of quotes")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    add("--dates", choices=["day-first", "month-first"])
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1252")
    add("--index-base", type=int, choices=[0, 1], help="LIBSVM's first index")
    add("--header", action=argparse.BooleanOptionalAction, help="a row names columns")
    add(
        "--id",
        dest="id_column",
        metavar="COLUMN",
        help="names the events, so that labels can find them; never a feature",
    )
    add(
        "--skip-bad-rows",
        action="store_true",
        help="report a row that cannot be read, and go on",
    )


def add_model_options(
    parser: argparse.ArgumentParser, *, is_saved: bool = True
) -> None:
    """Add FILE and every flag that shapes a model, for `configure.make_pipeline`."""
    columns = parser.add_argument_group("columns")
    add_column_options(columns)
    add = columns.add_argument
    add("--weight", metavar="COLUMN", help="how much each row counts, in any unit")
    add_files(parser)
    _add_learner_options(parser.add_argument_group("learner"))
    add_live_options(parser, is_saved=is_saved)


def add_force(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--force",
        action="store_true",
        help="replace a model even if events wait in it or in its journal",
    )


def add_plugin_option(parser: argparse._ActionsContainer) -> None:
    """Add --plugin, whose `args.plugins` are for `plugins.load_plugins`."""
    parser.add_argument(
        "--plugin",
        dest="plugins",
        action="append",
        default=[],
        metavar="FILE.py[:CLASS]",
        help="load the policies and kernels in this file or module (may be repeated)",
    )


def add_saved_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    add_plugin_option(parser)


def add_checkpoint_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--checkpoint-every",
        type=seconds,
        default=5.0,
        metavar="SECONDS",
        help="default: %(default)g",
    )


def add_live_options(parser: argparse.ArgumentParser, *, is_saved: bool = True) -> None:
    """Add the settings that may change in mid-stream. Those not given stay unset."""
    group = parser.add_argument_group(
        "alerts and late labels (saved in the model)" if is_saved else "alerts",
        argument_default=argparse.SUPPRESS,
    )
    alert_on = group.add_mutually_exclusive_group().add_argument
    alert_on(
        "--false-positive-rate",
        type=rate,
        metavar="RATE",
        help="raise alerts on this share of the negatives, as 0.01 or 1%%",
    )
    alert_on("--alert-rate", type=rate, metavar="RATE", help="or of all the rows")
    add = group.add_argument
    add("--memory-size", type=size, metavar="BYTES", help="for entities, such as 20MB")
    if not is_saved:
        return
    add(
        "--let-through",
        type=share,
        metavar="SHARE",
        help="draw this share of the alerts not to be blocked, so that they get labels",
    )
    add(
        "--negative-after",
        type=presumption,
        metavar="auto|never|ROWS|TIME",
        help="when an event with no label is presumed negative: at the pace of the "
        "reports (the default), never, or after a wait such as 30d",
    )
    add(
        "--max-waiting",
        type=at_least(1),
        metavar="N",
        help="keep at most so many events open to labels",
    )
    add("--store", metavar="FOLDER", help="where events wait; default: MODEL.ledger")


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
    for flag, name, meaning in [
        ("--ignore", "ignore", "leave this column out"),
        ("--text", "categories", "read this column as categories"),
        ("--words", "words", "read this column as free text"),
        ("--numeric", "numbers", "read this column as numbers"),
        ("--keep-case", "keep_case", "tell this column's categories apart by case"),
    ]:
        meaning += " (may be repeated)"
        add(flag, dest=name, action="append", metavar="COLUMN", help=meaning)
    add(
        "--missing",
        action="append",
        metavar="TEXT",
        help="one more spelling of a missing value (may be repeated)",
    )
    add("--time", metavar="COLUMN", help="the time that the rows are in order of")
    add("--time-format", metavar="FORMAT", help="of times, such as '%%d.%%m.%%Y %%Hh'")
    add("--n-features", type=at_least(1), metavar="N", help="the width of LIBSVM rows")


def _add_learner_options(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--learner", choices=LEARNER_NAMES, help="default: bayesian")
    add("--policy", help=f"{PLUGIN_FORMS}, such as least-loss or rs++")
    add("--kernel", help="likewise, such as gaussian; for mkl, several with commas")
    add_plugin_option(group)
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


def add_pass_options(parser: argparse.ArgumentParser, *, exact_up_to: int) -> None:
    """Add the flags of the pass over FILE that train and evaluate both make."""
    group = parser.add_argument_group("the pass")
    add = group.add_argument
    add(
        "--delay",
        type=wait,
        default=0,
        metavar="ROWS|TIME",
        help="learn each label only after so many more rows, or a time such as 7d",
    )
    order = group.add_mutually_exclusive_group().add_argument
    order(
        "--shuffle",
        action="store_true",
        help="learn the rows in random order, which takes them all into memory",
    )
    order(
        "--keep-order",
        action="store_true",
        help="learn the rows as they come, even if they seem out of order",
    )
    add(
        "--skip",
        type=at_least(0),
        metavar="ROWS",
        help="pass over this many labelled rows, and not those that were learned",
    )
    add(
        "--threads",
        type=int,
        choices=[1, 2, 3],
        default=3,
        help="the second reads ahead, and the third helps to learn; default: 3",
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


def share(text: str) -> float:
    """Parse a share from 0 up to 1, written as a fraction or a percentage."""
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 <= value < 1:
        raise argparse.ArgumentTypeError(
            f"{text} is not between 0 and 1; one in a hundred is 0.01 or 1%"
        )
    return value


def rate(text: str) -> float:
    """Parse a share above 0."""
    if not share(text):
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return share(text)


def seconds(text: str) -> float:
    """Parse a length of time."""
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return float(text)


def wait(text: str) -> int | str:
    """Parse a number of rows, or check a duration."""
    return text if to_span("wait", text).is_time else int(to_span("wait", text).length)


def presumption(text: str) -> int | str | None:
    """Parse the value of --negative-after."""
    if text == "never":
        return None
    return text if text == "auto" else wait(text)


def size(text: str) -> int:
    """Parse a number of bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg]?)b?", text.lower())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text} is not a size, such as 20MB")
    return round(float(match[1]) * _BYTES[match[2]])


def at_least(minimum: int) -> Callable[[str], int]:
    """Return a parser of whole numbers from `minimum` up."""

    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text} is less than {minimum}")
        return int(text)

    return integer


def setting(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    spelled_as_in_python = {"None": "null", "True": "true", "False": "false"}
    try:
        return name, json.loads(spelled_as_in_python.get(value, value))
    except ValueError:
        return name, value
