"""`koil evaluate`: how well a learner ranks a file's rows before learning each."""

import argparse
from pathlib import Path

from koil._cli import options
from koil._cli.configure import check_image, make_pipeline
from koil._cli.console import note
from koil._cli.train import make_training, print_results, run_with_progress
from koil._runs.train import Tally

UNDEFINED = 3
DESCRIPTION = f"""\
Score each row of FILE and then learn it, in order of time, and measure the scores.
Nothing is saved. The exit code is {UNDEFINED} if FILE lacks one of the classes."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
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
    options.add_model_options(parser, is_saved=False)
    options.add_pass_options(parser, exact_up_to=1_000_000)


def run(args: argparse.Namespace) -> int:
    if args.plot:
        check_image(args.plot)
    pipeline, _ = make_pipeline(args, args.model)
    training = make_training(
        args, pipeline, keeps_events=False, over_time=bool(args.plot)
    )
    run_with_progress(training, "Evaluating")
    results = training.finish()
    if passed := training.describe_passed():
        if not training.n_rows:
            raise ValueError(
                f"{args.model} has learned every row of {results['file']}, so its "
                "scores of them would flatter it. To measure them, pass --skip 0."
            )
        note(passed)
    print_results(results, as_json=args.json)
    if results["auc"] is None:
        return UNDEFINED
    if args.plot:
        _draw(training.tally, args.plot)
    return 0


def _draw(tally: Tally, path: Path) -> None:
    from matplotlib.figure import Figure

    from koil import plot

    figure = Figure(figsize=(13, 4), layout="constrained")
    over_time, roc, precision_recall = figure.subplots(1, 3)
    for label, evaluator in [("model", tally.model), ("control", tally.control)]:
        ranking = evaluator.overall()
        plot.auc_over_time(evaluator, label=label, ax=over_time)
        plot.roc(ranking, label=label, log_scale=True, ax=roc)
        plot.precision_recall(ranking, label=label, ax=precision_recall)
    figure.savefig(path)
