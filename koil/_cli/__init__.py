"""The `koil` command.

Each subcommand is a module of its name, with a `DESCRIPTION`, an `add_arguments` and a
`run`. Only the one that is asked for is imported.
"""

import argparse
import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

import koil
from koil._cli.console import note, show_warning, with_flags

COMMANDS = {
    "train": "learn a file and save the model",
    "score": "score the rows of a file",
    "label": "give a model the reports, corrections and blocks in a file",
    "forget": "erase an entity from a model",
    "withdraw": "take back the labels that came since some time",
    "serve": "score and learn over HTTP",
    "stream": "score and learn from Kafka",
    "backtest": "replay history with its late labels, and report",
    "evaluate": "measure a learner on a file",
    "compare": "find out whether a policy, kernel or budget is better",
    "inspect": "describe a saved model",
    "demo": "learn some generated problems and print AUC and speed",
    "reproduce": "repeat the experiments of the KOIL paper",
}

FAILED = 1  # argparse takes 2 for a wrong command line
INTERRUPTED = 130
PIPE_CLOSED = 141


def make_parser(command: str | None = None) -> argparse.ArgumentParser:
    """Return a parser that lists every command, and knows the flags of this one."""
    parser = argparse.ArgumentParser(prog="koil", description=koil.__doc__)
    parser.add_argument("--version", action="version", version=koil.__version__)
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary)
        if name == command:
            module = importlib.import_module(f"koil._cli.{name}")
            subparser.description = module.DESCRIPTION
            subparser.set_defaults(run=module.run)
            module.add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if argv is None:  # The process is ours, and importing makes many objects to keep.
        gc.set_threshold(50_000)
    try:
        args = make_parser(words[0] if words else None).parse_args(words)
        _prepare_stdout()
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more at exit, and would report the pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ImportError, MemoryError, OSError, ValueError) as error:
        note(f"error: {_describe(error)}")
        return FAILED
    except KeyboardInterrupt:
        note("interrupted")
        return INTERRUPTED
    return status


def _prepare_stdout() -> None:
    """Results hold text from users' files, which the locale may not encode."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def _describe(error: Exception) -> str:
    from koil._cli.plugins import plugin_advice

    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError) and not str(error):
        return "out of memory."
    return with_flags(str(error)) + plugin_advice(error)
