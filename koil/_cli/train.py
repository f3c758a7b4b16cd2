"""`koil train`: from a labelled file to a measured, saved model."""

import argparse
from typing import Any

from koil._cli import options

DESCRIPTION = """\
Learn FILE in one pass and save the model. Each row is scored before it is learned,
and the report measures those scores. The model is also saved as training goes, and on
Ctrl-C or SIGTERM."""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "train", help="learn a file and save the model", description=DESCRIPTION
    )
    add = parser.add_argument_group("saving").add_argument
    add("-o", "--output", required=True, metavar="MODEL", help="where to save it")
    add(
        "--resume",
        action="store_true",
        help="go on from MODEL and learn all of FILE; but if the run that saved MODEL "
        "was cut short in this very file, start where it stopped",
    )
    add(
        "--skip",
        type=options.at_least(0),
        metavar="ROWS",
        help="pass over this many labelled rows first, whatever --resume would do",
    )
    add(
        "--checkpoint-every",
        type=options.seconds,
        default=5.0,
        metavar="SECONDS",
        help="default: %(default)g",
    )
    # Low enough that measuring adds little to the memory of training.
    options.add_learning_options(parser, exact_up_to=50_000)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from koil._cli.training import Training

    return Training(args).run()
