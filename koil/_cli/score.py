"""`koil score`: a score, and an alert if the model has a threshold, for each row."""

import argparse
import sys
from collections.abc import Callable
from operator import attrgetter

import numpy as np

from koil._cli import options
from koil._cli.amend import amending
from koil._cli.configure import load_model
from koil._cli.console import StopRequest, file_progress, note
from koil._cli.writer import WRITERS, Cells
from koil._detector.pipeline import Pipeline, Rows
from koil._detector.verdicts import Verdicts
from koil._runs.files import Checkpoints
from koil._runs.score import ScoredRows, Scoring

DESCRIPTION = """\
Write a row to standard output for each row of FILE: its score, higher for the
positive label, and whether it alerts if the model was trained with a rate of alerts.
Rows from a pipe are answered as they come. The model changes only with --observe,
and then no row that was answered is lost to a kill."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_saved_model(parser)
    options.add_files(parser)

    group = parser.add_argument_group("live events")
    group.add_argument(
        "--observe",
        action="store_true",
        help="add the rows to their entities' histories, keep them waiting for "
        "`koil label`, and save MODEL",
    )
    options.add_checkpoint_option(group)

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


def run(args: argparse.Namespace) -> int:
    if not args.observe:
        _write(args, _open(args, load_model(args, args.model)[0]), Checkpoints(None))
        return 0
    with amending(args) as scribe, StopRequest() as stop:
        scoring = _open(args, scribe.pipeline, scribe.observe, stop.is_made)
        try:
            with Checkpoints(scribe.save, args.checkpoint_every) as checkpoints:
                _write(args, scoring, checkpoints)
        except (ValueError, BrokenPipeError):
            # The rows before the fault have had their verdicts, so they must wait.
            if scoring.n_rows:
                scribe.save()
            raise
        if scoring.n_rows:
            scribe.save()
    return stop.exit_code


def _open(
    args: argparse.Namespace,
    pipeline: Pipeline,
    observe: Callable[[Rows, object], Verdicts] | None = None,
    should_stop: Callable[[], bool] = bool,
) -> Scoring:
    scoring = Scoring(
        pipeline,
        options.source_of(args),
        options.file_options(args),
        alert_rate=args.alert_rate,
        observe=observe,
        should_stop=should_stop,
    )
    if args.probability and not pipeline.is_calibrated:
        raise ValueError(
            f"{args.model} gives no probabilities: the paper's learners have none when "
            "bare or from a format-1 file."
        )
    if args.only_alerts and not scoring.has_alerts:
        raise ValueError(
            f"{args.model} has no threshold for --only-alerts. Add --alert-rate, or "
            "train with --false-positive-rate."
        )
    if pipeline.is_bare_learner and args.positive is None:
        note(f"scores rise towards the label {scoring.positive} (see --positive)")
    return scoring


def _write(
    args: argparse.Namespace, scoring: Scoring, checkpoints: Checkpoints
) -> None:
    columns = _columns(args, scoring)
    n_reasons = min(args.reasons, scoring.n_columns)
    writer = WRITERS[args.output_format](sys.stdout, list(columns), n_reasons)
    # A terminal that shows the scores needs no progress bar among them.
    with scoring, file_progress("Scoring", hidden=sys.stdout.isatty()) as advance:
        for scored in scoring.run(checkpoints):
            rows = np.arange(len(scored.scores))
            if args.only_alerts:
                rows = rows[scored.alerts]
            with checkpoints.lock:
                explained = scoring.explain(scored, rows) if n_reasons else []
            cells = [column(scored)[rows] for column in columns.values()]
            writer.write(*cells, reasons=[why.reasons for why in explained])
            advance(len(scored.scores), scoring.reader.progress)
    writer.write(*(np.empty(0) for _ in columns))  # the header of a file with no rows
    if n_skipped := scoring.reader.n_skipped:
        note(f"{n_skipped:,} bad row{'s were' if n_skipped > 1 else ' was'} skipped")


def _columns(
    args: argparse.Namespace, scoring: Scoring
) -> dict[str, Callable[[ScoredRows], Cells]]:
    wanted = {
        "score": ("scores", True),
        "probability": ("probabilities", args.probability),
        "alert": ("alerts", scoring.has_alerts),
        "let_through": ("let_through", scoring.lets_through),
    }
    columns = {name: field for name, (field, is_on) in wanted.items() if is_on}
    if args.id_column is not None or args.observe:
        is_free = args.id_column not in [*columns, "reasons", None]
        columns = {args.id_column if is_free else "id": "ids"} | columns
    if args.id_column is None and (args.only_alerts or args.skip_bad_rows):
        columns = {"line": "lines"} | columns
    return {name: attrgetter(field) for name, field in columns.items()}
