"""`koil serve`: a model behind HTTP, which scores events and learns their labels."""

import argparse
import logging
import os
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from koil._cli import options
from koil._cli.plugins import add_plugin_option, load_plugins
from koil._cli.report import note
from koil._cli.signals import StopRequest
from koil._cli.spelling import with_flags
from koil._extras import require
from koil._serve.follower import Follower
from koil._serve.guard import TOKEN_VARIABLE, Guard
from koil._serve.keeper import Keeper
from koil._serve.notices import log

DESCRIPTION = f"""\
Answer POST /events, /labels and /score, and GET /health, /metrics and /openapi.json.
Whatever is acknowledged is in MODEL or in MODEL.journal, and survives a kill. MODEL is
saved as it learns, and on Ctrl-C, SIGTERM or SIGHUP. If {TOKEN_VARIABLE} is set,
callers must send it as a bearer token."""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "serve", help="score and learn over HTTP", description=DESCRIPTION
    )
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path)
    add(
        "--host",
        default="127.0.0.1",
        help=f"default: %(default)s; any but loopback needs {TOKEN_VARIABLE}",
    )
    add("--port", type=port, default=8000, help="default: %(default)s; 0 for any")
    add(
        "--read-only",
        action="store_true",
        help="only score, and load MODEL again whenever it is replaced",
    )
    add(
        "--checkpoint-every",
        type=options.seconds,
        default=60.0,
        metavar="SECONDS",
        help="default: %(default)g",
    )
    add(
        "--sync",
        action="store_true",
        help="wait for the disk before each answer, to survive a power cut too",
    )
    add_plugin_option(parser)
    kept = parser.add_argument_group("settings, which are saved in MODEL")
    options.add_waiting_options(kept)
    options.add_alert_options(kept)
    parser.set_defaults(run=run)


def port(text: str) -> int:
    if not 0 <= int(text) < 2**16:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to 65535")
    return int(text)


def run(args: argparse.Namespace) -> int:
    for module in ("starlette", "uvicorn", "prometheus_client"):
        require(module, extra="serve")
    from koil._serve.server import find_address, listen, run_server, url_of

    guard = Guard(args.host, os.fsencode(os.environ.get(TOKEN_VARIABLE, "").strip()))
    address = find_address(args.host, args.port, guard)
    load_plugins(args.plugins)
    with (
        _logging(),
        StopRequest() as stop,
        _open(args) as model,
        listen(*address) as listener,
    ):
        print(f"Serving {args.model} on {url_of(listener)}", flush=True)
        run_server(model, listener, guard, stop.is_made)
    return 0


def _open(args: argparse.Namespace) -> AbstractContextManager[Keeper | Follower]:
    settings = options.handling_options(args)
    if not args.read_only:
        return Keeper.open(
            args.model, settings, save_every=args.checkpoint_every, sync=args.sync
        )
    if settings:
        raise ValueError(
            "--read-only serves the model as it was saved. Give rates and waits to "
            "koil train, or to the server that learns."
        )
    return nullcontext(Follower(args.model))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_news = record.levelno <= logging.INFO
        level = "" if is_news else f"{record.levelname.lower()}: "
        with suppress(OSError):  # the terminal may be gone, or the log's disk full
            note(level + with_flags(record.getMessage()))
            if record.exc_info:
                traceback.print_exception(record.exc_info[1])


@contextmanager
def _logging() -> Iterator[None]:
    log.setLevel(logging.INFO)
    log.addHandler(handler := _Notes())
    try:
        yield
    finally:
        log.removeHandler(handler)
