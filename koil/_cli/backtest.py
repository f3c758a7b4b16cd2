"""`koil backtest`: what koil would have caught, with labels as late as they came."""

import argparse
import json
import os
from contextlib import nullcontext
from pathlib import Path

from koil._cli import options
from koil._cli.configure import claimed, make_pipeline
from koil._cli.console import note
from koil._detector.saving import Snapshot
from koil._extras import require
from koil._runs.backtest import Given
from koil.evaluation._backtest.result import backtest_pipeline

UNDEFINED = 3
DESCRIPTION = f"""\
Replay FILE as the service would have met it, each label at the time that it arrived,
and say what a given number of reviews would have caught. The exit code is {UNDEFINED}
if the events that can be judged lack one of the classes."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("late labels").add_argument
    add(
        "--labels",
        action="append",
        metavar="FILE",
        help="reports, joined by --id; without a --label column each is a positive",
    )
    add("--label-id", metavar="COLUMN", help="their IDs, if not named as in FILE")
    add(
        "--label-time",
        metavar="COLUMN",
        help="when each label arrived: a time, or a row from 0; blank means never",
    )
    add(
        "--delay",
        type=options.wait,
        metavar="ROWS|TIME",
        help="or one wait for all, such as 7d; with neither, labels are instant",
    )
    add = parser.add_argument_group("judging").add_argument
    add(
        "--review",
        metavar="CAPACITY",
        help="such as 200/day, 20/1000rows or 1%%; default: one for each positive",
    )
    add("--amount", metavar="COLUMN", help="the money in each event")
    add("--against", metavar="COLUMN", help="an existing score; never a feature")
    add(
        "--warm-up",
        type=options.wait,
        metavar="ROWS|TIME",
        help="leave this much of the start out; default: until the first reports came",
    )
    group = parser.add_argument_group("results")
    add = group.add_argument
    add("--json", action="store_true", help="print the summary as one JSON object")
    add("--report", type=Path, metavar="HTML", help="write a report, as one file")
    add("-o", "--output", type=Path, metavar="MODEL", help="save the model, to serve")
    options.add_force(group)
    options.add_model_options(parser)


def run(args: argparse.Namespace) -> int:
    read = [*args.files, *(args.labels or ())]
    if args.report:
        check_report(args.report, [*read, *filter(None, [args.output])])
    right = (
        claimed(args.output, read, force=args.force) if args.output else nullcontext()
    )
    with right:
        pipeline, metadata = make_pipeline(args)
        result = backtest_pipeline(
            pipeline,
            options.source_of(args),
            Given(None, None, args.label_time, args.against, args.amount),
            options.file_options(args),
            labels=args.labels,
            label_id=args.label_id,
            delay=args.delay,
            review=args.review,
            warm_up=args.warm_up,
            progress=True,
        )
        if args.output:
            Snapshot(pipeline, args.output, metadata).write()
    summary = result.summary()
    print(json.dumps(summary, indent=2) if args.json else result, flush=True)
    if args.output:
        note(f"saved {args.output}, with {pipeline.n_open:,} events open to reports")
    if args.report:
        result.to_html(args.report)
        note(f"wrote {args.report}")
    return UNDEFINED if summary["auc"] is None else 0


def check_report(path: Path, others: list[str | Path]) -> None:
    """Refuse now what would otherwise fail, or do harm, after the replay."""
    require("matplotlib", extra="plot")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise ValueError(f"--report must name a file in a writable folder, not {path}.")
    is_other_kind = path.exists() and path.suffix.lower() not in (".html", ".htm")
    if is_other_kind or any(
        path.resolve().is_relative_to(Path(o).resolve()) for o in others
    ):
        raise ValueError(
            f"--report {path} would overwrite, or lie among, other files. Give it a "
            "name of its own that ends in .html."
        )
