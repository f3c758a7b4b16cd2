"""What `koil train` does: a learning pass that can be stopped and resumed."""

import argparse
import hashlib
import math
import os
import warnings
from pathlib import Path

from koil._cli.checkpoints import Checkpoints, Stopped
from koil._cli.detector import Detector
from koil._cli.learning import LearningPass
from koil._cli.report import Results, note, print_results

_FINGERPRINT_BYTES = 1 << 16


class Training:
    """One run of `koil train`."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._output = Path(args.output)
        self._partial = Path(f"{args.output}.partial")
        self._fingerprint = _fingerprint(args.file)
        if self._fingerprint and args.shuffle:
            self._fingerprint += f":shuffled by seed {args.seed or 0}"
        _check_output(self._output, args.file)

        # A half-trained model must not replace a whole one that it does not extend.
        replacing = self._output.exists() and not args.resume
        self._checkpoint = self._partial if replacing else self._output
        saved = self._load() if args.resume else None
        self._skip = self._rows_to_skip(saved) if args.skip is None else args.skip
        self._pass = LearningPass(args, saved, title="Training")

    def run(self) -> int:
        """Train, save and report; return the exit code."""
        checkpoints = Checkpoints(self._save_checkpoint, self._args.checkpoint_every)
        try:
            with self._pass, checkpoints:
                for batch in self._pass.batches(self._skip):
                    with checkpoints.step():
                        self._pass.learn(batch)
                checkpoints.finish()
                results = self._save_finished()
        except Stopped as stop:
            self._save_after_stop()
            return stop.exit_code
        print_results(results | {"model": str(self._output)}, as_json=self._args.json)
        return 0

    def _load(self) -> Detector:
        if self._partial.exists():
            partial = Detector.load_to_learn(self._partial)
            if self._stopped_in_this_file(partial):
                self._checkpoint = self._partial
                return partial
            note(f"leaving {self._partial} aside: it was made from other input")
        if not self._output.exists():
            raise ValueError(
                f"There is no {self._output} to resume. Leave out --resume to start it."
            )
        return Detector.load_to_learn(self._output)

    def _stopped_in_this_file(self, saved: Detector) -> bool:
        unfinished = saved.unfinished
        return unfinished is not None and unfinished["file"] == self._fingerprint

    def _rows_to_skip(self, saved: Detector | None) -> int:
        if saved is None or saved.unfinished is None:
            return 0
        rows = saved.unfinished["rows"]
        if self._fingerprint and self._stopped_in_this_file(saved):
            note(f"resuming after the {rows:,} rows already learned from this file")
            return rows
        note(
            f"the last run stopped after {rows:,} rows of a pipe or another file. All "
            f"of this input will be learned; if it repeats them, pass --skip {rows}"
        )
        return 0

    def _save_checkpoint(self) -> None:
        rows = self._skip + self._pass.n_rows
        self._pass.detector.unfinished = {"file": self._fingerprint, "rows": rows}
        self._pass.save(self._checkpoint)

    def _save_after_stop(self) -> None:
        if not self._pass.n_rows:
            note("stopped before any row was learned; nothing was saved")
            return
        self._save_checkpoint()
        note(
            f"stopped after {self._skip + self._pass.n_rows:,} rows, which are saved "
            f"in {self._checkpoint}. Add --resume to go on"
        )

    def _save_finished(self) -> Results:
        detector = self._pass.detector
        if not self._pass.n_rows and not self._args.resume:
            raise ValueError(f"{self._pass.reader.name} has no labelled rows to learn.")
        results = self._pass.results()
        if results["auc"] is None and not self._args.resume:
            warnings.warn(
                "Every row is of one class. The model cannot rank until it has learned "
                "the other too; add such rows with --resume.",
                stacklevel=1,
            )
        if self._pass.n_rows:
            detector.last_run = results
        detector.unfinished = None
        self._pass.save(self._output)
        if detector.alerts is not None and math.isinf(detector.alerts.threshold):
            warnings.warn(
                "There are too few rows to place a threshold for so low a rate. "
                "Nothing will alert until the model has seen more.",
                stacklevel=1,
            )
        if self._checkpoint == self._partial:
            self._partial.unlink(missing_ok=True)
        return results


def _check_output(output: Path, file: str) -> None:
    """Refuse now what would otherwise fail, or do harm, after the training."""
    if (output.exists() and not output.is_file()) or str(output) == "-":
        raise ValueError(f"-o must name a file for the model, not '{output}'.")
    if not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        raise ValueError(f"Cannot save {output}: no writable folder {output.parent}.")
    if output.exists() and os.path.exists(file) and output.samefile(file):
        raise ValueError(f"Saving the model as {output} would overwrite the data.")


def _fingerprint(path: str) -> str | None:
    """Identify a file by its size and both its ends; a pipe has no identity."""
    if path == "-" or not os.path.isfile(path):
        return None
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        digest = hashlib.sha256(file.read(_FINGERPRINT_BYTES))
        file.seek(max(size - _FINGERPRINT_BYTES, 0))
        digest.update(file.read(_FINGERPRINT_BYTES))
    return f"{size}:{digest.hexdigest()}"
