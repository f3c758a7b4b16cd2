"""The `koil` command. Each subcommand is a module with an `add_parser`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

import koil
from koil._cli import compare, demo, evaluate, inspect, reproduce, score, serve, train
from koil._cli.plugins import plugin_advice
from koil._cli.progress import erase_line
from koil._cli.report import note
from koil._cli.spelling import with_flags

COMMANDS = [
    train,
    score,
    serve,
    evaluate,
    compare,
    inspect,
    demo,
    reproduce,
]

FAILED = 1  # argparse takes 2 for a wrong command line
INTERRUPTED = 130
PIPE_CLOSED = 141


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="koil", description=koil.__doc__)
    parser.add_argument("--version", action="version", version=koil.__version__)
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    _prepare_stdout()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = args.run(args)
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
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return with_flags(str(error)) + plugin_advice(error)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    erase_line()  # of any progress
    note(f"warning: {with_flags(str(message))}")
