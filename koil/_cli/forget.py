"""`koil forget`: erase an entity from a model and from its waiting events."""

import argparse
import warnings
from pathlib import Path

from koil._cli import options
from koil._cli.amend import amending

DESCRIPTION = """\
Erase each entity, such as customer=C17, from MODEL's histories, beliefs, stored cases
and waiting events, and save it."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_saved_model(parser)
    parser.add_argument("entities", nargs="+", type=entity, metavar="COLUMN=VALUE")


def entity(text: str) -> dict[str, str]:
    column, _, value = text.partition("=")
    if not column or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=VALUE")
    return {column: value}


def run(args: argparse.Namespace) -> int:
    with amending(args) as scribe:
        n_events = sum(map(scribe.pipeline.forget, args.entities))
        scribe.save()
    if (aside := Path(f"{args.model}.partial")).exists():
        warnings.warn(f"{aside} is another model, and is left as it was.", stacklevel=1)
    print(f"Erased from {args.model}, with {n_events:,} kept events.")
    return 0
