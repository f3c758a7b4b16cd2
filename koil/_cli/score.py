"""`koil score`: a score, and an alert if the model has a threshold, for each row."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from koil._cli import options
from koil._cli.progress import Progress
from koil._cli.report import note
from koil._cli.writer import CsvWriter

if TYPE_CHECKING:
    from koil._cli.detector import Detector
    from koil.io import Batch, Reader

DESCRIPTION = """\
Write a CSV row to standard output for each row of FILE: its score, higher for the
positive label, and whether it alerts if the model was trained with a rate of alerts.
Rows from a pipe are answered as they come. The model does not change."""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "score", help="score the rows of a file", description=DESCRIPTION
    )
    parser.add_argument("model", type=Path, metavar="MODEL")
    options.add_file_options(parser)

    add = parser.add_argument_group("output").add_argument
    add(
        "--probability",
        action="store_true",
        help="add the chance of the positive label (Bayesian learner only)",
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

    add = parser.add_argument_group("for a model saved from Python").add_argument
    add("--label", metavar="COLUMN", help="the label column, if FILE has one")
    add("--positive", metavar="LABEL", help="the label that scores rise towards")
    add("--ignore", action="append", metavar="COLUMN", help="any other non-feature")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from koil._cli.alerting import choose_threshold
    from koil._cli.detector import Detector

    detector = Detector.load(args.model)
    detector.alerts = choose_threshold(args, detector.alerts)
    names = _output_names(detector, args)
    side = _positive_side(detector, args.positive)
    # A terminal that shows the scores needs no progress line among them.
    progress = Progress("Scoring", hidden=sys.stdout.isatty())
    with _open(detector, side, args) as reader, progress:
        writer = CsvWriter(sys.stdout, names)
        for batch in reader:
            writer.write(*_output_columns(detector, side, batch, reader, args))
            progress.advance(len(batch.lines), fraction=reader.progress)
    return 0


def _positive_side(detector: "Detector", positive: str | None) -> int:
    """Return the place in `classes_` of the label that scores are to rise towards."""
    if detector.schema is not None or positive is None:
        return 1
    labels = [str(label) for label in detector.model.classes_]
    if positive not in labels:
        raise ValueError(f"--positive {positive}: the model's labels are {labels}.")
    return labels.index(positive)


def _open(detector: "Detector", side: int, args: argparse.Namespace) -> "Reader":
    from koil.io import read

    given = options.reader_options(args)
    if detector.schema is not None:
        return read(args.file, schema=detector.schema, frozen=True, **given)

    model = detector.model
    if args.positive is None:
        note(f"scores rise towards the label {model.classes_[side]} (see --positive)")
    given["positive"] = str(model.classes_[side])
    # The reader matches the names, and hands the learner a bare array.
    names = vars(model).pop("feature_names_in_", None)
    features = model.n_features_in_ if names is None else names.tolist()
    return read(args.file, features=features, frozen=True, **given)


def _output_names(detector: "Detector", args: argparse.Namespace) -> list[str]:
    if args.probability and not hasattr(detector.model, "predict_proba"):
        learner = type(detector.model).__name__
        raise ValueError(f"--probability takes a Bayesian model, not a {learner}.")
    if args.only_alerts and detector.alerts is None:
        raise ValueError(
            f"{args.model} has no threshold for --only-alerts. Add --alert-rate, or "
            "train with --false-positive-rate."
        )
    names = ["score"]
    if args.probability:
        names.append("probability")
    if detector.alerts is not None:
        names.append("alert")
    if args.id_column is not None:
        names.insert(0, "id" if args.id_column in names else args.id_column)
    elif args.only_alerts:
        names.insert(0, "line")
    return names


def _output_columns(
    detector: "Detector",
    side: int,
    batch: "Batch",
    reader: "Reader",
    args: argparse.Namespace,
) -> list[Any]:
    X = detector.features(batch, reader)
    scores = detector.model.decision_function(X) * (1 if side else -1)
    columns = [scores]
    if args.probability:
        columns.append(detector.model.predict_proba(X)[:, side])
    if batch.ids is not None:
        columns.insert(0, np.array(batch.ids, dtype=object))
    elif args.only_alerts:
        columns.insert(0, batch.lines)
    if detector.alerts is None:
        return columns
    alerts = detector.alerts.update(scores)
    columns.append(alerts.astype(np.int8))
    return [column[alerts] for column in columns] if args.only_alerts else columns
