"""`koil train`: from a labelled file to a measured, saved model."""

import argparse
import json
import math
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from koil._cli import options
from koil._cli.configure import check_output, make_pipeline, replacing, require_replayed
from koil._cli.console import StopRequest, file_progress, note, percent, print_table
from koil._core.state import State
from koil._detector.pipeline import Pipeline
from koil._detector.saving import Snapshot
from koil._events.store import Store
from koil._persistence.disk import exclusive
from koil._runs.history import fingerprint
from koil._runs.train import Results, Tally, Training

DESCRIPTION = """\
Learn FILE in one pass and save the model. Each row is scored before it is learned,
and the report measures those scores. The model is also saved as training goes, and on
Ctrl-C, SIGTERM or SIGHUP. With --id, its recent events stay open to later reports."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("saving")
    add = group.add_argument
    add("-o", "--output", required=True, type=Path, metavar="MODEL")
    add(
        "--resume",
        action="store_true",
        help="go on from MODEL with the rows of FILE that it has not learned",
    )
    options.add_force(group)
    options.add_checkpoint_option(group)
    options.add_model_options(parser)
    # Low enough that measuring adds little to the memory of training.
    options.add_pass_options(parser, exact_up_to=50_000)


def run(args: argparse.Namespace) -> int:
    output = args.output
    check_output(output, args.files)
    with ExitStack() as stack:
        stack.enter_context(exclusive(output))
        stop = stack.enter_context(StopRequest())
        pipeline, metadata, checkpoint = _starting_point(args)
        if args.resume and checkpoint == output:
            require_replayed(output)
        else:
            stack.enter_context(replacing(output, force=args.force))
        last_run, unfinished = map(pipeline.bookmarks.get, ("last_run", "unfinished"))
        training = make_training(args, pipeline)

        def save(path: Path = checkpoint) -> None:
            Snapshot(pipeline, path, metadata).write()

        try:
            run_with_progress(
                training, "Training", save, args.checkpoint_every, stop.is_made
            )
        except ValueError:
            if training.n_rows or not stop.is_made():
                raise  # unless the input was cut before it made sense
        if stop.is_made():
            if training.n_rows:
                save()
            _note_stop(training, checkpoint)
            return stop.exit_code
        results = training.finish()
        save(output)
        if checkpoint != output and checkpoint.exists():
            # To save no events in its place removes those of the checkpoint.
            store = Store(pipeline.settings.folder)
            store.begin_save(checkpoint, []).write(checkpoint.unlink)
    if args.resume:
        _note_resumption(args, training, last_run, unfinished)
    _warn_if_unready(args, pipeline, results)
    print_results(results | {"model": str(output)}, as_json=args.json)
    return 0


def _starting_point(args: argparse.Namespace) -> tuple[Pipeline, State, Path]:
    """Return the pipeline to teach, its metadata, and where its checkpoints go."""
    output = args.output
    # A half-trained model must not replace a whole one that it does not extend.
    aside = Path(f"{output}.partial")
    if not args.resume:
        return *make_pipeline(args), aside if output.exists() else output
    if aside.exists():
        pipeline, metadata = make_pipeline(args, aside)
        seed = (args.seed or 0) if args.shuffle else None
        unfinished = pipeline.bookmarks.get("unfinished")
        if unfinished and unfinished["file"] == fingerprint(args.files, seed):
            return pipeline, metadata, aside
        note(f"leaving {aside} aside: it was made from other input")
    if not output.exists():
        raise ValueError(
            f"There is no {output} to resume. Leave out --resume to start it."
        )
    return *make_pipeline(args, output), output


def _note_stop(training: Training, checkpoint: Path) -> None:
    message = "stopped before any row was learned; nothing was saved"
    if training.n_rows:
        message = (
            f"stopped after {training.bookmark.n_rows + training.n_rows:,} rows, which "
            f"are saved in {checkpoint}. Add --resume to go on"
        )
    with suppress(OSError):  # after SIGHUP there is no terminal
        note(message)


def _note_resumption(
    args: argparse.Namespace,
    training: Training,
    last_run: State | None,
    unfinished: State | None,
) -> None:
    if passed := training.describe_passed():
        note(passed)
    elif unfinished and args.skip is None:
        note(f"the last run stopped after {unfinished['rows']:,} rows of other input")
    if last_run and last_run["delay"] and not args.delay and training.n_rows:
        note(
            f"the last run had --delay {last_run['delay']}; without it, these figures "
            "read higher"
        )


def _warn_if_unready(
    args: argparse.Namespace, pipeline: Pipeline, results: Results
) -> None:
    if results["auc"] is None and not args.resume:
        warnings.warn(
            "Every row is of one class. The model cannot rank until it has learned "
            "the other too; add such rows with --resume.",
            stacklevel=1,
        )
    if pipeline.threshold is not None and math.isinf(pipeline.threshold.threshold):
        warnings.warn(
            "There are too few rows to place a threshold for so low a rate. "
            "Nothing will alert until the model has seen more.",
            stacklevel=1,
        )


# What `koil evaluate` shares: the pass, and its report


def make_training(
    args: argparse.Namespace,
    pipeline: Pipeline,
    *,
    keeps_events: bool = True,
    over_time: bool = False,
) -> Training:
    return Training(
        pipeline,
        options.source_of(args),
        replace(options.file_options(args), n_threads=args.threads),
        delay=args.delay,
        shuffle_seed=(args.seed or 0) if args.shuffle else None,
        keep_order=args.keep_order,
        skip=args.skip,
        tally=Tally(
            window=args.window, exact_up_to=args.exact_up_to, over_time=over_time
        ),
        keeps_events=keeps_events,
    )


def run_with_progress(
    training: Training,
    title: str,
    save: Callable[[], None] | None = None,
    seconds: float = 0.0,
    should_stop: Callable[[], bool] = bool,
) -> None:
    with file_progress(title) as advance:
        for n_rows, share in training.run(save, seconds, should_stop):
            advance(n_rows, share)


def print_results(results: Results, *, as_json: bool) -> None:
    """Print `results` to standard output."""
    if as_json:
        print(json.dumps(results, indent=2, allow_nan=False))
    else:
        print_table(describe_results(results))


def describe_results(results: Results) -> list[tuple[str, str]]:
    """Return a name and a value for each line of the text form."""
    source = f"{results['rows']:,} from {results['file']}"
    if results["unlabelled_rows"]:
        source += f", and {results['unlabelled_rows']:,} skipped for want of a label"
    if results.get("skipped_rows"):
        source += f", and {results['skipped_rows']:,} skipped as bad"
    if results.get("sorted_by"):
        source += f", sorted by {results['sorted_by']}"
    rows = [
        ("Rows", source),
        ("Positive", _describe_positives(results)),
        ("Learner", results["learner"]),
    ]
    if delay := results["delay"]:
        waited = delay if isinstance(delay, str) else f"{delay:,} rows"
    else:
        waited = "none: labels were taken to be instant (see --delay and koil backtest)"
    rows.append(("Label delay", waited))
    if not results["rows"]:
        rows = rows[:1]
    elif results["auc"] is None:
        rows.append(("AUC", "undefined: it takes rows of both classes"))
    else:
        rows += _describe_metrics(results)
    if results["alerts"] and results["rows"]:
        rows.append(("Alerts", _describe_alerts(results["alerts"])))
    if "model" in results:
        rows.append(("Saved", results["model"]))
    return rows


def _describe_positives(results: Results) -> str:
    label = "label" if results["label"] is None else results["label"]
    share = results["positives"] / max(results["rows"], 1)
    return (
        f"{label} = {results['positive']}, "
        f"in {results['positives']:,} rows ({percent(share)})"
    )


def _describe_metrics(results: Results) -> list[tuple[str, str]]:
    recent = results["recent"]

    def with_recent(name: str) -> str:
        overall = f"{results[name]:.4f}"
        if recent["rows"] == results["rows"]:
            return overall
        value = "undefined" if recent[name] is None else f"{recent[name]:.4f}"
        return f"{overall}  (last {recent['rows']:,} rows: {value})"

    auc = with_recent("auc")
    if results["auc_error"] >= 0.00005:
        auc += f"  overall within {results['auc_error']:.4f} of exact"
    rate = percent(results["recall_false_positive_rate"])
    return [
        ("AUC", auc),
        ("Average precision", with_recent("average_precision")),
        (f"Recall at {rate} FPR", with_recent("recall")),
        ("Control AUC", f"{results['control_auc']:.4f}  (from past labels alone)"),
    ]


def _describe_alerts(alerts: Results) -> str:
    shares = [
        f"{percent(alerts[name])} of {whole}"
        for name, whole in [
            ("alert_rate", "rows"),
            ("false_positive_rate", "negatives"),
            ("recall", "positives"),
        ]
        if alerts[name] is not None
    ]
    return f"{alerts['count']:,}, on {', '.join(shares)}" if shares else "0"
