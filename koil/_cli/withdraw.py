"""`koil withdraw`: the way back after a faulty feed of labels."""

import argparse

from koil._cli import options
from koil._cli.amend import amending

DESCRIPTION = """\
Take back every label that MODEL was given since some time, and save it. The events
stay, and wait for their right labels."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_saved_model(parser)
    parser.add_argument(
        "--since",
        required=True,
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="TIME",
        help="by the events' own clock, such as '2025-03-01 14:00'; if they have none, "
        "a number of rows",
    )


def run(args: argparse.Namespace) -> int:
    with amending(args) as scribe:
        n_labels = scribe.pipeline.withdraw(args.since)
        scribe.save()
    print(f"Took back {n_labels:,} labels from {args.model}.")
    return 0
