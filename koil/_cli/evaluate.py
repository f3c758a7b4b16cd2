"""`koil evaluate`: how well a learner ranks a file's rows before learning each."""

import argparse
from pathlib import Path
from typing import Any

from koil._cli import options
from koil._cli.configure import make_detector, make_pass
from koil._cli.progress import Progress
from koil._cli.report import print_results
from koil._detector.results import Tally
from koil._extras import require

UNDEFINED = 3
DESCRIPTION = f"""\
Score each row of FILE and then learn it, in the order given, and measure the scores.
Nothing is saved. The exit code is {UNDEFINED} if FILE lacks one of the classes."""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "evaluate", help="measure a learner on a file", description=DESCRIPTION
    )
    add = parser.add_argument
    add(
        "--model", type=Path, help="start from this saved model, which is left as it is"
    )
    add(
        "--plot",
        type=Path,
        metavar="IMAGE",
        help="draw AUC over time, ROC and precision-recall to a .png, .svg or .pdf",
    )
    options.add_learning_options(parser, exact_up_to=1_000_000)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    figure = _new_figure(args.plot) if args.plot else None
    learning = make_pass(args, make_detector(args, args.model))
    learning.skip = 0
    with Progress("Evaluating") as progress:
        learning.run(on_progress=progress.advance)
    if not learning.n_rows:
        raise ValueError(f"{learning.reader.name} has no labelled rows to evaluate.")

    results = learning.finish()
    print_results(results, as_json=args.json)
    if results["auc"] is None:
        return UNDEFINED
    if figure is not None:
        _draw(learning.tally, figure)
        figure.savefig(args.plot)
    return 0


def _new_figure(path: Path) -> Any:
    """Make the figure first, so that nothing about it fails after a long pass."""
    figures = require("matplotlib.figure", extra="plot")
    figure = figures.Figure(figsize=(13, 4), layout="constrained")
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"--plot {path}: end the name with .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise ValueError(f"--plot {path}: there is no folder {path.parent}.")
    return figure


def _draw(tally: Tally, figure: Any) -> None:
    from koil import plot

    over_time, roc, precision_recall = figure.subplots(1, 3)
    for label, evaluator in [("model", tally.model), ("control", tally.control)]:
        ranking = evaluator.overall()
        plot.auc_over_time(evaluator, label=label, ax=over_time)
        plot.roc(ranking, label=label, log_scale=True, ax=roc)
        plot.precision_recall(ranking, label=label, ax=precision_recall)
