"""`koil serve`: a model behind HTTP, which scores events and learns their labels."""

import argparse
import logging
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from koil._cli import options
from koil._cli.console import StopRequest, note, with_flags
from koil._cli.plugins import load_plugins
from koil._extras import require

if TYPE_CHECKING:
    from koil._serve.keeper import Relay
    from koil._serve.monitoring import Served

DESCRIPTION = """\
Answer POST /events, /labels, /score, /forget and /withdraw, and GET /health, /metrics
and /openapi.json. Whatever is acknowledged is in MODEL or in MODEL.journal, and
survives a kill. MODEL is saved as it learns, and on Ctrl-C, SIGTERM or SIGHUP. If
KOIL_TOKEN is set, callers must send it as a bearer token."""

MODULES = "httptools", "msgspec", "prometheus_client"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=port, default=8000, help="default: %(default)s; 0 for any"
    )
    add_serving_options(parser)


def run(args: argparse.Namespace) -> int:
    for module in MODULES:
        require(module, extra="serve")
    from koil._serve.app import App
    from koil._serve.guard import Guard
    from koil._serve.server import find_address, listen, run_until_stopped, url_of

    guard = Guard.from_environment(args.host)
    address = find_address(args.host, args.port, guard)
    with (
        logging_to_console(),
        StopRequest() as stop,
        open_model(args) as model,
        listen(*address) as listener,
    ):
        print(f"Serving {args.model} on {url_of(listener)}", flush=True)
        run_until_stopped(model, App(model, guard), listener, stop.is_made)
    return 0


def add_serving_options(parser: argparse.ArgumentParser) -> None:
    """Add what `koil stream` has too."""
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path)
    add(
        "--host",
        default="127.0.0.1",
        help="default: %(default)s; any but loopback needs KOIL_TOKEN",
    )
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
    add(
        "--replay",
        choices=["events", "all"],
        help="what to take from the journal, if MODEL was replaced after a kill",
    )
    options.add_plugin_option(parser)
    options.add_live_options(parser)


def port(text: str) -> int:
    if not 0 <= int(text) < 2**16:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to 65535")
    return int(text)


def open_model(
    args: argparse.Namespace, relay: "Relay | None" = None
) -> "AbstractContextManager[Served]":
    from koil._serve.follower import Follower
    from koil._serve.keeper import Upkeep, keep

    load_plugins(args.plugins)
    settings = options.live_settings(args)
    if not args.read_only:
        upkeep = Upkeep(settings, args.checkpoint_every, args.sync, args.replay)
        return keep(args.model, upkeep, relay)
    if settings:
        raise ValueError(
            "--read-only serves the model as it was saved. Give rates and waits to "
            "koil train, or to the process that learns."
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
def logging_to_console() -> Iterator[None]:
    log = logging.getLogger("koil.serve")
    log.setLevel(logging.INFO)
    log.addHandler(handler := _Notes())
    try:
        yield
    finally:
        log.removeHandler(handler)
