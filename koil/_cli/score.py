"""`koil score`: a score, and an alert if the model has a threshold, for each row."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from koil import Detector
from koil._cli import options
from koil._cli.plugins import add_plugin_option, load_plugins
from koil._cli.progress import Progress
from koil._cli.report import note
from koil._cli.writer import WRITERS

if TYPE_CHECKING:
    from koil._detector.file_scores import FileScores, ScoredBatch

DESCRIPTION = """\
Write a row to standard output for each row of FILE: its score, higher for the
positive label, and whether it alerts if the model was trained with a rate of alerts.
Rows from a pipe are answered as they come. The model does not change."""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "score", help="score the rows of a file", description=DESCRIPTION
    )
    parser.add_argument("model", type=Path, metavar="MODEL")
    add_plugin_option(parser)
    options.add_files(parser)

    add = parser.add_argument_group("output").add_argument
    add("--output-format", choices=WRITERS, default="csv", help="default: csv")
    add(
        "--json",
        dest="output_format",
        action="store_const",
        const="jsonl",
        help="short for --output-format jsonl",
    )
    add("--probability", action="store_true", help="add the positive label's chance")
    add(
        "--reasons",
        type=options.at_least(1),
        default=0,
        metavar="N",
        help="add the N columns that raise each score most",
    )
    add(
        "--alert-rate",
        type=options.rate,
        metavar="RATE",
        help="alert on this share of the rows, whatever the model was trained with",
    )
    add(
        "--only-alerts",
        action="store_true",
        help="write only the rows that alert, by --id or else by line number",
    )

    add = parser.add_argument_group("for a learner saved from Python").add_argument
    add("--label", metavar="COLUMN", help="the label column, if FILE has one")
    add("--positive", metavar="LABEL", help="the label that scores rise towards")
    add("--ignore", action="append", metavar="COLUMN", help="any other non-feature")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from koil._detector.file_scores import FileScores

    load_plugins(args.plugins)
    detector = Detector.load(args.model)
    source, given = options.source_of(args), options.reader_options(args)
    batches = FileScores(detector, source, given, alert_rate=args.alert_rate)
    names = _output_names(batches, args)
    if detector._fitted().origin == "learner" and args.positive is None:
        note(f"scores rise towards the label {detector.classes_[1]} (see --positive)")
    n_reasons = min(args.reasons, batches.stream.ranker.n_columns)
    # A terminal that shows the scores needs no progress line among them.
    with batches, Progress("Scoring", hidden=sys.stdout.isatty()) as progress:
        writer = WRITERS[args.output_format](sys.stdout, names, n_reasons)
        for batch in batches:
            rows = np.arange(len(batch.scores))
            if args.only_alerts:
                rows = rows[batch.alerts]
            columns = [column[rows] for column in _output_columns(batch, args)]
            explained = batches.explain(batch, rows) if n_reasons else []
            writer.write(*columns, reasons=[why.reasons for why in explained])
            progress.advance(len(batch.lines), batches.reader.progress)
    if n_skipped := batches.reader.n_skipped:
        note(f"{n_skipped:,} bad row{'s were' if n_skipped > 1 else ' was'} skipped")
    return 0


def _output_names(batches: "FileScores", args: argparse.Namespace) -> list[str]:
    if args.probability:
        batches.stream.require_probabilities()
    if args.only_alerts and batches.threshold is None:
        raise ValueError(
            f"{args.model} has no threshold for --only-alerts. Add --alert-rate, or "
            "train with --false-positive-rate."
        )
    names = ["score"]
    if args.probability:
        names.append("probability")
    if batches.threshold is not None:
        names.append("alert")
    if args.id_column is not None:
        is_taken = args.id_column in [*names, "reasons"]
        names.insert(0, "id" if is_taken else args.id_column)
    elif args.only_alerts or args.skip_bad_rows:
        names.insert(0, "line")
    return names


def _output_columns(batch: "ScoredBatch", args: argparse.Namespace) -> list[Any]:
    columns: list[Any] = [batch.scores]
    if args.probability:
        columns.append(batch.probabilities)
    if batch.alerts is not None:
        columns.append(batch.alerts)
    if batch.ids is not None:
        columns.insert(0, np.array(batch.ids, dtype=object))
    elif args.only_alerts or args.skip_bad_rows:
        columns.insert(0, batch.lines)
    return columns
