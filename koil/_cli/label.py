"""`koil label`: reports, corrections and blocks for the events that a model keeps."""

import argparse
import json

from koil._cli import options
from koil._cli.amend import amending
from koil._cli.console import note, print_table
from koil._runs.label import label_file

DESCRIPTION = """\
Give MODEL the labels in FILE, each for the event with its ID, and save it. If FILE has
no label column, each row reports a positive. A label that differs from an earlier one
corrects it, and one whose event has not come waits for it."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_saved_model(parser)
    options.add_files(parser)
    add = parser.add_argument_group("labels").add_argument
    add("--label", metavar="COLUMN", help="default: the model's own, or 'label'")
    add("--label-time", metavar="COLUMN", help="when each came; default: 'at', or now")
    add("--time-format", metavar="FORMAT", help="of those times, if it is not found")
    add(
        "--block",
        action="store_true",
        help="rows with no label name events that were blocked, and are not learned",
    )
    add("--json", action="store_true", help="print the counts as one JSON object")


def run(args: argparse.Namespace) -> int:
    with amending(args) as scribe:
        counts = label_file(
            scribe.pipeline,
            options.source_of(args),
            options.file_options(args),
            time_column=args.label_time,
            block=args.block,
        )
        scribe.save()
    if counts["unknown"]:
        note(
            f"no event is kept under {counts['unknown']:,} of the IDs; each such label "
            "is learned if its event comes"
        )
    if args.json:
        print(json.dumps(counts, indent=2))
    else:
        shown = {name: n for name, n in counts.items() if n or name == "rows"}
        print_table(
            [
                (name.replace("_", " ").capitalize(), f"{n:,}")
                for name, n in shown.items()
            ]
        )
    return 0
