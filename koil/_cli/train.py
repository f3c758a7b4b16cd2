"""`koil train`: from a labelled file to a measured, saved model."""

import argparse
import math
import os
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from koil import Detector
from koil._cli import options
from koil._cli.configure import make_detector, make_pass
from koil._cli.progress import Progress
from koil._cli.report import note, print_results
from koil._cli.signals import StopRequest
from koil._detector.fingerprint import fingerprint
from koil._detector.results import Results
from koil._persistence.lock import exclusive
from koil._serve.journal import count_unsaved, journal_path

if TYPE_CHECKING:
    from koil._detector.file_pass import FilePass

DESCRIPTION = """\
Learn FILE in one pass and save the model. Each row is scored before it is learned,
and the report measures those scores. The model is also saved as training goes, and on
Ctrl-C, SIGTERM or SIGHUP."""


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
    options.add_waiting_options(parser.add_argument_group("for koil serve"))
    # Low enough that measuring adds little to the memory of training.
    options.add_learning_options(parser, exact_up_to=50_000)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    output = Path(args.output)
    _check_output(output, args.files)
    with exclusive(output), StopRequest() as stop:
        _check_journal(output, is_resumed=args.resume)
        detector, checkpoint = _starting_point(args, output)
        learning = make_pass(args, detector)
        _choose_skip(args, detector, learning)
        if args.resume and not args.delay:
            _recall_delay(detector)
        if not _learn(args, learning, partial(detector.save, checkpoint), stop):
            _save_after_stop(detector, learning, checkpoint)
            return stop.exit_code
        if not learning.n_rows and not args.resume:
            raise ValueError(f"{learning.reader.name} has no labelled rows to learn.")
        results = learning.finish()
        detector.save(output)
        if checkpoint != output:
            checkpoint.unlink(missing_ok=True)
    _warn_if_unready(args, detector, results)
    print_results(results | {"model": str(output)}, as_json=args.json)
    return 0


def _starting_point(args: argparse.Namespace, output: Path) -> tuple[Detector, Path]:
    """Return the detector to teach, and where its checkpoints go."""
    # A half-trained model must not replace a whole one that it does not extend.
    aside = Path(f"{output}.partial")
    if not args.resume:
        return make_detector(args), aside if output.exists() else output
    if aside.exists():
        detector = make_detector(args, aside)
        seed = (args.seed or 0) if args.shuffle else None
        if detector._fitted().stopped_in(fingerprint(args.files, seed)):
            return detector, aside
        note(f"leaving {aside} aside: it was made from other input")
    if not output.exists():
        raise ValueError(
            f"There is no {output} to resume. Leave out --resume to start it."
        )
    return make_detector(args, output), output


def _choose_skip(
    args: argparse.Namespace, detector: Detector, learning: "FilePass"
) -> None:
    if args.skip is not None:
        learning.skip = args.skip
    elif learning.skip:
        note(
            f"resuming after the {learning.skip:,} rows already learned from this file"
        )
    elif args.resume and (n_rows := detector._fitted().n_rows_before_stop):
        note(
            f"the last run stopped after {n_rows:,} rows of a pipe or another file. "
            f"All of this input will be learned; if it repeats them, pass "
            f"--skip {n_rows}"
        )


def _recall_delay(detector: Detector) -> None:
    if delay := detector._fitted().last_run.get("delay"):
        note(f"the last run had --delay {delay}; without it, these figures read higher")


def _learn(
    args: argparse.Namespace, learning: "FilePass", save: Any, stop: StopRequest
) -> bool:
    with Progress("Training") as progress:
        try:
            return learning.run(
                save=save,
                seconds=args.checkpoint_every,
                should_stop=stop.is_made,
                on_progress=progress.advance,
            )
        except ValueError:
            if stop.is_made() and not learning.n_rows:
                return False  # the input was cut before it made sense
            raise


def _save_after_stop(detector: Detector, learning: "FilePass", path: Path) -> None:
    message = "stopped before any row was learned; nothing was saved"
    if learning.n_rows:
        detector.save(path)
        message = (
            f"stopped after {learning.skip + learning.n_rows:,} rows, which are saved "
            f"in {path}. Add --resume to go on"
        )
    with suppress(OSError):  # after SIGHUP there is no terminal
        note(message)


def _warn_if_unready(
    args: argparse.Namespace, detector: Detector, results: Results
) -> None:
    if results["auc"] is None and not args.resume:
        warnings.warn(
            "Every row is of one class. The model cannot rank until it has learned "
            "the other too; add such rows with --resume.",
            stacklevel=1,
        )
    threshold = detector._fitted().engine.stream.threshold
    if threshold is not None and math.isinf(threshold.threshold):
        warnings.warn(
            "There are too few rows to place a threshold for so low a rate. "
            "Nothing will alert until the model has seen more.",
            stacklevel=1,
        )


def _check_journal(output: Path, *, is_resumed: bool) -> None:
    """A killed server's journal can be replayed only on the model that it left."""
    if not (n_requests := count_unsaved(output)):
        return
    journal = journal_path(output)
    found = f"{journal} holds {n_requests:,} requests that a server has not saved"
    if is_resumed:
        raise ValueError(
            f"{found}. Start `koil serve {output}` and stop it to take them in, or "
            "delete the journal to give them up."
        )
    warnings.warn(
        f"{found}. They belong to the old model; delete the journal to serve the new.",
        stacklevel=1,
    )


def _check_output(output: Path, files: list[str]) -> None:
    """Refuse now what would otherwise fail, or do harm, after the training."""
    if (output.exists() and not output.is_file()) or str(output) == "-":
        raise ValueError(f"-o must name a file for the model, not '{output}'.")
    if not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        raise ValueError(f"Cannot save {output}: no writable folder {output.parent}.")
    for file in filter(os.path.exists, files):
        if output.exists() and output.samefile(file):
            raise ValueError(f"Saving the model as {output} would overwrite the data.")
        if output.resolve().is_relative_to(Path(file).resolve()):
            raise ValueError(
                f"Save the model outside {file}, whose files are the data."
            )
